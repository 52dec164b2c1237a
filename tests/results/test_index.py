"""Indices, reaction norms and new animals, against the mixed-model equations in dense algebra."""

from dataclasses import replace

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from scipy import linalg

from .conftest import known_fit

G, R = np.array([[1.0, 0.5], [0.5, 0.8]]), np.array([[1.2, -0.3], [-0.3, 0.9]])


def solve(fixed, random, y, genetic, residual):
    """The mean and covariance of (beta, u), with a flat prior on beta."""
    matrix, weight = np.hstack([fixed, random]), np.linalg.inv(residual)
    precision = matrix.T @ weight @ matrix + linalg.block_diag(0 * np.eye(fixed.shape[1]), np.linalg.inv(genetic))
    covariance = np.linalg.inv(precision)
    return covariance @ matrix.T @ weight @ y, covariance


def assert_table(table, weights, mean, covariance, prior=None, tolerance=1e-5):
    error = np.diag(weights @ covariance @ weights.T)
    assert table["mean"].to_numpy() == pytest.approx(weights @ mean, abs=1e-5)
    assert table["sd"].to_numpy() == pytest.approx(np.sqrt(error), rel=tolerance)
    if prior is not None:
        assert table["reliability"].to_numpy() == pytest.approx(1 - error / prior, abs=2 * tolerance)


def two_traits(population, genetic, fixed=None):
    """`mass` lacks every fifth record. The effects run by trait, and then by animal."""
    y = population.records[["mass", "tarsus"]].to_numpy().T.ravel()
    used, fixed = ~np.isnan(y), np.kron(np.eye(2), np.ones((250, 1)) if fixed is None else fixed)
    residual = np.kron(R, np.eye(250))[used][:, used]
    return solve(fixed[used], np.eye(500)[used], y[used], np.kron(genetic, population.relationship), residual)


@pytest.fixture(scope="module")
def pair(population):
    return known_fit(population.model("mvbind(mass, tarsus) ~ animal(id)"), {"animal": G, "residual": R})


WEIGHTS, INDEX = np.array([0.5, -2]), {"mass": 0.5, "tarsus": -2}
ON_EFFECTS = np.kron(WEIGHTS, np.eye(250))


def test_an_index_has_its_exact_reliability(pair, population):
    table, prior = pair.index(INDEX).loc[population.ids], np.diag(population.relationship) * (WEIGHTS @ G @ WEIGHTS)
    assert list(table.columns) == list(pair.breeding_values("mass").columns)
    assert_table(table, np.pad(ON_EFFECTS, ((0, 0), (2, 0))), *two_traits(population, G), prior)
    flipped, own = pair.index({"mass": -2}), pair.breeding_values("mass")
    assert flipped["q2.5"].to_numpy() == pytest.approx(-2 * own["q97.5"].to_numpy())


def test_joint_draws_stand_in_for_covariances_that_a_fit_lacks(pair, population):
    weights = np.pad(ON_EFFECTS, ((0, 0), (2, 0)))
    older = ab.Fit(pair.model, replace(pair.posterior, level_covariances={}))
    assert_table(older.index(INDEX).loc[population.ids], weights, *two_traits(population, G), tolerance=0.07)
    model = population.model("mvbind(mass, tarsus) ~ animal(1||id)")
    apart = known_fit(model, {"animal, mass": 1, "animal, tarsus": 0.8, "residual": R}).index(INDEX)
    assert_table(apart.loc[population.ids], weights, *two_traits(population, np.diag([1, 0.8])), tolerance=0.03)


def test_values_with_genetic_groups_are_computed_not_sampled(population):
    pedigree = population.pedigree.copy()
    pedigree.loc[:49, ["sire", "dam"]] = np.where(np.arange(50) < 20, "immigrant", "native")[:, None].repeat(2, axis=1)
    keys = {"pedigree": pedigree, "genetic_groups": ["native", "immigrant"]}
    fit = known_fit(population.model("mvbind(mass, tarsus) ~ animal(id)", **keys), {"animal": G, "residual": R})
    share = population.relationship[:, :20].sum(axis=1)
    solution = two_traits(population, G, np.column_stack([np.ones(250), share]))
    for table, weights in ((fit.index(INDEX), WEIGHTS), (fit.breeding_values("tarsus"), np.array([0, 1]))):
        total = np.hstack([np.kron(weights, np.outer(share, [0, 1])), np.kron(weights, np.eye(250))])
        assert_table(table.loc[population.ids], total, *solution)
    older = ab.Fit(fit.model, replace(fit.posterior, total_marginals={}, total_covariances={})).index(INDEX)
    pd.testing.assert_frame_equal(older, fit.index(INDEX), rtol=0.05, atol=0.08)


def test_values_at_and_summed_over_a_covariate(population, repeated):
    matrix = np.array([[1, 0.1, 0.01], [0.1, 0.2, 0.01], [0.01, 0.01, 0.02]])
    model = population.model("y ~ animal(1 + x + I(x^2)|id)", data=repeated)
    fit, x = known_fit(model, {"animal": matrix, "residual": 1}), repeated.x.to_numpy()[:, None]
    random = np.hstack([np.eye(250).repeat(3, axis=0) * x**power for power in range(3)])
    solution = solve(np.ones((750, 1)), random, repeated.y, np.kron(matrix, population.relationship), np.eye(750))
    for keys, z in (({"at": {"x": 2}}, [1, 2, 4]), ({"summed_over": {"x": range(1, 5)}}, [4, 10, 30])):
        weights = np.pad(np.kron(z, np.eye(250)), ((0, 0), (1, 0)))
        prior = np.diag(population.relationship) * (z @ matrix @ z)
        assert_table(fit.breeding_values(**keys).loc[population.ids], weights, *solution, prior)
        assert_table(fit.index({"y": 3}, **keys).loc[population.ids], 3 * weights, *solution, 9 * prior)


def test_a_slope_that_is_left_open_is_refused(population, repeated):
    model = population.model("y ~ animal(1 + x + age|id)", data=repeated)
    fit = known_fit(model, {"animal": np.diag([1, 0.1, 0.1]), "residual": 1})
    with pytest.raises(ab.InputError, match="'animal, age' depends on more"):
        fit.breeding_values(at={"x": 1})
    with pytest.raises(ab.InputError, match="takes one value"):
        fit.breeding_values(at={"x": [1, 2], "age": 0})


NEW = pd.DataFrame({"id": ["n1", "n2", "n3"], "sire": ["a200", "a150", "a202"], "dam": ["a201", "a249", None]})


def test_new_animals_get_what_a_refit_with_them_in_the_pedigree_gives(pair, population):
    refit = ab.fit(pair.model.replace(pedigree=pd.concat([population.pedigree, NEW])))
    for found, expected in (
        (pair.breeding_values("mass", new=NEW), refit.breeding_values("mass")),
        (pair.index(INDEX, new=NEW), refit.index(INDEX)),
    ):
        expected = expected.loc[NEW.id]
        pd.testing.assert_frame_equal(found[["mean", "inbreeding"]], expected[["mean", "inbreeding"]], atol=1e-5)
        assert found["sd"].to_numpy() == pytest.approx(expected["sd"].to_numpy(), rel=0.01)
        assert found["reliability"].to_numpy() == pytest.approx(expected["reliability"].to_numpy(), abs=0.015)
    assert found["inbreeding"].max() > 0
    predicted = (fit.predict(NEW, draws=4000) for fit in (pair, refit))
    pd.testing.assert_frame_equal(*(table[["mean", "sd"]] for table in predicted), atol=0.07)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW.assign(sire="nobody"), "does not have these parents"),
        (NEW.assign(id="a1"), "not new"),
        (NEW.drop(columns="dam"), "id, sire and dam"),
    ],
)
def test_unusable_new_animals_are_refused(pair, new, message):
    with pytest.raises(ab.InputError, match=message):
        pair.breeding_values("mass", new=new)


@pytest.mark.parametrize("weights", [{}, {"mass": 0}, {"mass": "1"}, {"mass": np.nan}, ["mass"], {"mas": 1}])
def test_unusable_weights_are_refused(pair, weights):
    with pytest.raises(ab.InputError, match=r"a number for each|Did you mean 'mass'"):
        pair.index(weights)
