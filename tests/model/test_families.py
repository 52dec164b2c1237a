from dataclasses import replace

import numpy as np
import pytest
from animalbayes.model.families.catalogue import FAMILIES
from animalbayes.model.families.counts import NegativeBinomial
from animalbayes.model.families.proportions import BetaBinomial
from scipy import special, stats

SIZE, ETA, PARAMETER = 6.0, 0.4, 0.3
THRESHOLDS = np.array([-2, -1, 0, 0.1, 1, 3])
RATE, CHANCE = SIZE * np.exp(ETA), special.expit(ETA)
TWINS = {
    ("gaussian", "identity"): stats.norm(ETA, np.sqrt(PARAMETER)).pdf,
    ("binomial", "logit"): stats.binom(6, CHANCE).pmf,
    ("binomial", "probit"): stats.binom(6, stats.norm.cdf(ETA)).pmf,
    ("beta_binomial", "logit"): stats.betabinom(6, CHANCE * PARAMETER, (1 - CHANCE) * PARAMETER).pmf,
    ("poisson", "log"): stats.poisson(RATE).pmf,
    ("zero_inflated_poisson", "log"): lambda y: PARAMETER * (y == 0) + (1 - PARAMETER) * stats.poisson.pmf(y, RATE),
    ("negative_binomial", "log"): stats.nbinom(PARAMETER, PARAMETER / (PARAMETER + RATE)).pmf,
    ("binomial", "cloglog"): stats.binom(6, stats.gumbel_l.cdf(ETA)).pmf,
    ("gamma", "log"): stats.gamma(PARAMETER, scale=np.exp(ETA) / PARAMETER).pdf,
    ("hurdle_poisson", "log"): lambda y: np.where(
        y, (1 - PARAMETER) * stats.poisson.pmf(y, RATE) / stats.poisson.sf(0, RATE), PARAMETER
    ),
    ("ordinal", "probit"): lambda y: np.diff(stats.norm.cdf([-np.inf, *THRESHOLDS, np.inf], ETA)),
    ("ordinal", "logit"): lambda y: np.diff(stats.logistic.cdf([-np.inf, *THRESHOLDS, np.inf], ETA)),
}
CASES = [
    (replace(f, categories=tuple("abcdefg")), THRESHOLDS) if f.parameter_is_vector else (f, PARAMETER) for f in FAMILIES
]
each_family = pytest.mark.parametrize(("family", "parameter"), CASES, ids=[f"{f.name}-{f.link}" for f in FAMILIES])


def support(family, values):
    return values if family.is_discrete else values + 0.5


@each_family
def test_density_matches_scipy(family, parameter):
    y = support(family, np.arange(7.0))
    np.testing.assert_allclose(np.exp(family.log_density(y, SIZE, ETA, parameter)), TWINS[family.name, family.link](y))


@each_family
def test_samples_have_the_stated_moments(family, parameter):
    eta, size = np.full(400_000, ETA), np.full(400_000, SIZE if family.size_key else 1.0)
    y = family.sample(np.random.default_rng(0), eta, size, parameter)
    assert y.mean() == pytest.approx(family.mean(eta, size, parameter)[0], rel=0.01)
    assert y.var() == pytest.approx(family.variance(eta, size, parameter)[0], rel=0.03)


@each_family
def test_density_is_finite_far_out(family, parameter):
    eta = np.array([[-500.0], [-40], [40], [500]])
    assert np.isfinite(family.log_density(support(family, np.array([0.0, 3, 6])), SIZE, eta, parameter)).all()


@pytest.mark.parametrize("shape", [299.0, 301.0, 1e6, 1e14])
def test_a_large_shape_keeps_its_digits(shape):
    """Against the rising factorials as products."""
    y, steps = np.arange(7.0), np.arange(6)

    def rising(base):
        return np.append(0, np.cumsum(np.log1p(steps / base)))

    counts = stats.poisson.logpmf(y, RATE) + RATE + rising(shape) - (y + shape) * np.log1p(RATE / shape)
    np.testing.assert_allclose(NegativeBinomial().log_density(y, SIZE, ETA, shape), counts, atol=1e-9)
    wins = (
        stats.binom.logpmf(y, 6, CHANCE)
        + rising(shape * CHANCE)
        + rising(shape * (1 - CHANCE))[::-1]
        - rising(shape)[-1]
    )
    np.testing.assert_allclose(BetaBinomial().log_density(y, SIZE, ETA, shape), wins, atol=1e-9)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family.probit_mixture], ids=lambda f: f.link)
def test_probit_mixture_is_the_inverse_link(family):
    eta, (weights, slopes) = np.linspace(-10, 10, 401), np.array(family.probit_mixture).T
    np.testing.assert_allclose(special.ndtr(np.outer(eta, slopes)) @ weights, family.inverse_link(eta), rtol=1e-3)
