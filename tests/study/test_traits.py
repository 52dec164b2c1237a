"""Simulation, studies and model choice for every kind of trait and term."""

from dataclasses import replace

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from animalbayes.common.runtime.fingerprint import digest
from animalbayes.study.plan import replicates
from animalbayes.study.simulate.censoring import draw_limits
from animalbayes.study.simulate.responses import draw_response
from animalbayes.study.simulate.true_values import make_truth
from scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore:Caution")
SIZE = 160
PEDIGREE = ab.island_pedigree(SIZE, cohorts=4)
MIXED = {"formula": ["y ~ x + animal(id)", "b ~ animal(id)"], "family": {"b": "binomial"}}


@pytest.fixture(scope="module")
def records():
    rng = np.random.default_rng(0)
    y = rng.normal(size=SIZE)
    return PEDIGREE[["id", "sex"]].assign(
        x=np.where(rng.random(SIZE) < 0.2, np.nan, rng.normal(10, 2, SIZE)),
        y=y,
        life=np.minimum(y, 0.5),
        limit=np.where(y > 0.5, "right", "none"),
        b=rng.integers(2, size=SIZE),
        k=rng.poisson(2, SIZE),
        days=rng.integers(1, 9, SIZE),
        score=pd.Categorical.from_codes(rng.integers(3, size=SIZE), ["low", "mid", "high"], ordered=True),
        w=rng.uniform(0.5, 2, SIZE),
        pen=np.arange(SIZE) // 4,
        row=np.arange(SIZE) % 16,
    )


@pytest.fixture(scope="module")
def build(records):
    return lambda formula, **keys: ab.Model(formula, keys.pop("data", records), pedigree=PEDIGREE, **keys)


def draws(model, values, count=2000):
    truth, rng = make_truth(model.design, values), np.random.default_rng(1)
    return np.array([draw_response(model.design, truth, rng).response for _ in range(count)])


def assert_covariance(sample, expected):
    scale = np.sqrt(np.diag(expected))
    assert np.abs((np.cov(sample.T) - expected) / np.outer(scale, scale)).max() < 5.5 * np.sqrt(2 / len(sample))


def test_autoregression_weights_groups_and_known_errors_have_the_dense_covariance(build, records):
    few = records[:30].assign(se=np.linspace(0, 2, 30))
    model = build("y ~ ar1(row)", data=few, weights="w", residual_by="sex", standard_error="se")
    values = {"variance[row]": 3, "autocorrelation[row]": -0.7}
    values |= {"variance[residual, sex[female]]": 0.5, "variance[residual, sex[male]]": 4}
    own = np.where(few["sex"] == "male", 4, 0.5) / few["w"] + few["se"] ** 2
    distance = np.abs(np.subtract.outer(few["row"].to_numpy(), few["row"].to_numpy()))
    assert_covariance(draws(model, values), 3 * (-0.7) ** distance + np.diag(own))


def test_a_trait_measured_once_has_its_whole_residual(records):
    rows = records.loc[records.index[:8].repeat(2), ["id"]].assign(
        y=np.arange(16.0) % 5, once=np.where(np.arange(16) % 2, np.nan, np.arange(16))
    )
    model = ab.Model(["y ~ (1|id)", "once ~ 1"], rows)
    design = model.design
    values = dict(zip(design.hyper_names, [2, 3, 0.5, 0.8], strict=True))
    assert list(values)[:3] == ["variance[id, y]", "variance[residual, once]", "variance[residual, y]"]
    lasting, animal = np.array([[2, 0.8 * 6**0.5], [0.8 * 6**0.5, 3]]), design.animal[design.record]
    expected = np.equal.outer(animal, animal) * lasting[np.ix_(design.trait, design.trait)]
    assert_covariance(draws(model, values), expected + np.diag(0.5 * (design.trait == 0)))


def test_a_binary_record_is_correlated_with_a_gaussian_one_through_its_liability(build):
    model = build(["y ~ 1", "b ~ 1"], family={"b": "binomial"})
    values = {"variance[residual, y]": 4, "correlation[residual, y, b]": 0.6, "beta[b, Intercept]": 0.5}
    y, b = draws(model, values, 200).reshape(-1, 2).T
    assert b.mean() == pytest.approx(stats.norm.cdf(0.5), abs=0.01)
    assert np.cov(y, b)[0, 1] == pytest.approx(0.6 * 2 * stats.norm.pdf(0.5), abs=0.02)


def test_ordinal_records_keep_their_labels_and_have_the_thresholds_chances(build):
    model = build("score ~ animal(id)", family="ordinal")
    values = {"variance[animal]": 0, "threshold[1]": -0.5, "threshold[2]": 1}
    chances = np.bincount(draws(model, values, 200).astype(int).ravel()) / (200 * SIZE)
    assert chances == pytest.approx(np.diff(stats.norm.cdf([-np.inf, -0.5, 1, np.inf])), abs=0.01)
    assert model.replace(data=ab.simulate(model, values)).design.responses == model.design.responses
    with pytest.raises(ab.InputError, match="must increase"):
        ab.simulate(model, values | {"threshold[2]": -1})


def test_counts_are_overdispersed_only_if_that_is_named(build):
    model = build("k ~ 1", family="poisson")
    plain, spread = (draws(model, values, 300).ravel() for values in ({}, {"variance[residual]": 0.5}))
    assert plain.var() / plain.mean() == pytest.approx(1, abs=0.03)
    assert spread.var() / spread.mean() == pytest.approx(1 + np.exp(0.25) * np.expm1(0.5), rel=0.06)


def test_one_limit_censors_every_simulated_record_that_passes_it(build):
    model = build("life ~ 1", censored="limit")
    simulated = ab.simulate(model, {"variance[residual]": 1, "beta[Intercept]": 0.5})
    assert ((simulated["life"] == 0.5) == (simulated["limit"] == "right")).all() and simulated["life"].max() == 0.5
    assert (simulated["limit"] == "right").mean() == pytest.approx(0.5, abs=0.12)


def test_unseen_limits_are_drawn_from_the_distribution_of_all_limits():
    rng = np.random.default_rng(0)
    values, limits = rng.exponential(1, 20_000), rng.choice([0.5, 1, 2, np.inf], 20_000, p=[0.2, 0.3, 0.1, 0.4])
    drawn = draw_limits(np.minimum(values, limits), limits < values, rng)
    assert (drawn >= np.minimum(values, limits)).all()
    assert np.unique(drawn, return_counts=True)[1] / 20_000 == pytest.approx([0.2, 0.3, 0.1, 0.4], abs=0.02)


@pytest.mark.parametrize(
    "keys",
    [
        MIXED | {"priors": {"correlation": "fixed(0.3)", "variance[animal, b]": "fixed(0.5)"}},
        {"formula": "score ~ sex + animal(id)", "family": "ordinal"},
        {"formula": "life ~ animal(id)", "censored": "limit"},
        {"formula": "k ~ animal(id)", "family": "poisson", "exposure": "days"},
        {"formula": ["k ~ animal(id)", "zero_probability ~ sex"], "family": "hurdle_poisson"},
        {"formula": "y ~ animal(0 + sex|id)", "residual_by": "sex"},
        {"formula": "y ~ animal(id) + social(pen)", "weights": "w"},
    ],
    ids=lambda keys: str(keys["formula"]),
)
def test_a_replicate_has_its_heritability_and_is_the_fit_of_its_records(build, keys, monkeypatch):
    fitted, run = [], replicates.run_engine
    monkeypatch.setattr(replicates, "run_engine", lambda design, *a, **k: fitted.append(design) or run(design, *a, **k))
    model = build(**keys)
    names, vary = model.design.hyper_names, "h2" if len(model.design.traits) == 1 else f"h2[{model.design.traits[0]}]"
    free = (names[k] for k in model.design.parameters.free_positions)
    values = {name: {"threshold[1]": -0.5}.get(name, 0.4) for name in free}
    study = ab.Study(model, "bias", parameters=values, vary=vary, values=[0.25], replicates=1)
    row = study.run(workers=1).replicates.iloc[0]
    assert row[f"{vary}:true"] == pytest.approx(0.25, abs=0.04 if "k" in model.design.traits else 1e-8)
    assert row["status"] == "ok"
    again = model.replace(data=study.records(1)).design
    assert digest(replace(fitted[0], parameters=fitted[0].priors)) == digest(replace(again, parameters=again.priors))


def test_a_path_along_h2_keeps_the_total_variance_with_uncentred_slopes(build):
    model = build("y ~ animal(1 + x|id)")
    values = dict(zip(model.design.hyper_names, [5, 0.04, 1, -0.9], strict=True))
    z = np.column_stack([np.ones(model.design.record_count), model.records["x"]])

    def additive(intercept, slope, residual, correlation):
        covariance = correlation * np.sqrt(intercept * slope)
        return np.mean(np.sum(z @ [[intercept, covariance], [covariance, slope]] * z, axis=1))

    moved = ab.Study(model, "bias", parameters=values, vary="h2", values=[0.2]).settings.truths[0].hyper
    total = additive(*values.values()) + 1
    assert (additive(*moved), moved[2]) == pytest.approx((0.2 * total, 0.8 * total))


def test_a_trait_keeps_to_its_rows_when_it_loses_a_covariate(build):
    model = build(**MIXED)
    assert np.array_equal(model.without("x").design.trait, model.design.trait)
    assert len(build(**MIXED | {"formula": ["y ~ animal(id)", "b ~ animal(id)"]}).design.trait) > len(
        model.design.trait
    )


def test_families_with_and_without_a_hurdle_are_compared(build):
    blank = build("k ~ 1", family="hurdle_poisson", overdispersion=False)
    model = blank.replace(data=ab.simulate(blank, {"zero_probability": 0.5, "beta[Intercept]": 2}))
    assert "(hurdle_poisson)" in ab.select(model, families=["poisson", "hurdle_poisson"]).headline
    with pytest.raises(ab.InputError, match="family for hurdle_poisson data"):
        ab.select(model, families=["gamma"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"formula": "score ~ sex + animal(id)", "family": "ordinal", "priors": {"threshold": "normal(0, 1)"}},
        MIXED | {"priors": {"sd[residual, y]": "gamma(8, 8)", "correlation": "lkj(2)"}},
    ],
    ids=["ordinal", "gaussian with binary"],
)
def test_calibration_at_200_replicates(records, keys):
    priors = {"beta": "normal(0, 0.5)", "sd": "half_normal(1)"} | keys["priors"]
    model = ab.Model(data=records.assign(x=(records["x"] - 10) / 2), pedigree=PEDIGREE, **keys | {"priors": priors})
    result = ab.Study(model, "calibration", replicates=200).run(workers=1)
    assert result.verdicts == {"laplace": "passed"}
