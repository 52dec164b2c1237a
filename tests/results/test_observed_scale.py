from types import SimpleNamespace

import animalbayes as ab
import numpy as np
import pytest
from animalbayes.model.design import Component
from animalbayes.model.families.catalogue import FAMILIES, BinomialLogit
from animalbayes.results.ratios.fixed_part import fixed_part
from animalbayes.results.ratios.observed_scale import observed_scale
from scipy import sparse


def design_of(family, matrix, size):
    """As much of a design as the observed scale reads: one variance, then the family's parameter."""
    fixed = SimpleNamespace(matrix=sparse.csr_array(matrix), offset=np.zeros(len(matrix)))
    return SimpleNamespace(
        family=family,
        fixed=fixed,
        size=size,
        trait=np.zeros(len(matrix), dtype=int),
        terms=(),
        components=(Component("animal", "animal"),),
        family_parameter=lambda hyper: hyper[..., -1],
    )


def by_quadrature(family, means, size, variance, parameter):
    noise = np.linspace(-12, 12, 6001)
    weights = np.exp(-(noise**2) / 2) / np.exp(-(noise**2) / 2).sum()
    eta, size = means[:, None] + np.sqrt(variance) * noise, size[:, None]
    expected = family.mean(eta, size, parameter) / size
    mean = (expected @ weights).mean()
    total = ((expected**2 + family.variance(eta, size, parameter) / size**2) @ weights).mean() - mean**2
    return mean, total, (expected @ (weights * noise)).mean() / np.sqrt(variance)  # Stein's lemma gives the slope


def test_the_published_binary_example():
    design = design_of(BinomialLogit(), np.ones((1, 1)), np.ones(1))
    found = observed_scale(design, np.array([[1.0]]), fixed_part(design, np.array([[0.5]])))
    additive = 0.5 * found.slope**2
    values = np.ravel([found.mean, found.variance, additive, additive / found.variance])
    assert values == pytest.approx([0.6020271, 0.2395905, 0.0197978, 0.08263184], rel=1e-4)


@pytest.mark.parametrize("family", FAMILIES[1:], ids=lambda family: f"{family.name}-{family.link}")
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("covariate", ["factor", "continuous"])
def test_every_family_matches_quadrature_over_each_record(family, large, covariate):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, 300) if covariate == "factor" else rng.normal(size=300)
    matrix, size = np.column_stack([np.ones(300), x, x**2]), rng.integers(1, 6, 300) + 1.0
    variance = (4.0 if family.link == "log" else 900.0) if large else 0.4
    beta, parameter = np.array([[-1.0, 0.8, -0.1], [-1.2, 0.7, -0.05]]), 0.3 if family.parameter_is_probability else 4.0
    design = design_of(family, matrix, size)
    found = observed_scale(design, np.array([[variance, parameter]] * 2), fixed_part(design, beta))
    for draw in range(2):
        expected = by_quadrature(family, matrix @ beta[draw], size, variance, parameter)
        assert (found.mean[draw], found.variance[draw], found.slope[draw]) == pytest.approx(expected, rel=3e-3)


def test_the_strata_keep_the_fixed_effects_variance_exactly():
    rng = np.random.default_rng(1)
    matrix = np.column_stack([np.eye(60)[rng.integers(0, 60, 2000)], rng.normal(2000, 5, 2000)])
    beta = rng.normal(size=(2, 3, 61))
    part = fixed_part(design_of(BinomialLogit(), matrix, np.ones(2000)), beta)
    assert len(part.share) <= 32
    assert part.overall_variance == pytest.approx((beta.reshape(6, 61) @ matrix.T).var(axis=1))


def test_the_phoenix_threshold_trait_matches_the_published_estimate(shared):
    folder = shared / "data" / "phoenix"
    priors = {"sd": "half_normal(1)", "beta": "normal(0, 100)"}
    model = ab.Model(
        "White ~ 1 + animal(id) + (1|Wood)",
        folder / "records.csv",
        pedigree=folder / "pedigree.csv",
        family="binomial",
        link="probit",
        priors=priors,
    )
    summary = ab.fit(model).summary()
    for name, published in (("h2", 0.452), ("h2_observed", 0.262)):
        assert abs(summary.loc[name, "mean"] - published) < 0.25 * summary.loc[name, "sd"]


def test_the_phoenix_count_matches_the_published_estimate(shared):
    folder = shared / "data" / "phoenix"
    model = ab.Model(
        "Nb_Revival ~ 1 + animal(id) + (1|Wood) + (1|id)",
        folder / "records.csv",
        pedigree=folder / "pedigree.csv",
        family="poisson",
        priors={"sd": "half_t(1, 31.6)", "variance[id]": "inv_gamma(0.5, 0.5)"},
    )
    estimate = ab.fit(model).summary().loc["h2_observed"]
    assert abs(estimate["mean"] - 0.1146) < 0.25 * estimate["sd"]
