import numpy as np
import pytest
from animalbayes.model.families.catalogue import FAMILIES
from scipy import special, stats

SIZE, ETA, PARAMETER = 6.0, 0.4, 0.3
RATE, CHANCE = SIZE * np.exp(ETA), special.expit(ETA)
TWINS = {
    ("gaussian", "identity"): stats.norm(ETA, np.sqrt(PARAMETER)).pdf,
    ("binomial", "logit"): stats.binom(6, CHANCE).pmf,
    ("binomial", "probit"): stats.binom(6, stats.norm.cdf(ETA)).pmf,
    ("beta_binomial", "logit"): stats.betabinom(6, CHANCE * PARAMETER, (1 - CHANCE) * PARAMETER).pmf,
    ("poisson", "log"): stats.poisson(RATE).pmf,
    ("zero_inflated_poisson", "log"): lambda y: PARAMETER * (y == 0) + (1 - PARAMETER) * stats.poisson.pmf(y, RATE),
    ("negative_binomial", "log"): stats.nbinom(PARAMETER, PARAMETER / (PARAMETER + RATE)).pmf,
}
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: f"{family.name}-{family.link}")


@each_family
def test_density_matches_scipy(family):
    y = np.arange(7.0)
    np.testing.assert_allclose(np.exp(family.log_density(y, SIZE, ETA, PARAMETER)), TWINS[family.name, family.link](y))


@each_family
def test_samples_have_the_stated_moments(family):
    eta, size = np.full(400_000, ETA), np.full(400_000, 1.0 if family.name == "gaussian" else SIZE)
    y = family.sample(np.random.default_rng(0), eta, size, PARAMETER)
    assert y.mean() == pytest.approx(family.mean(eta, size, PARAMETER)[0], rel=0.01)
    assert y.var() == pytest.approx(family.variance(eta, size, PARAMETER)[0], rel=0.03)


@each_family
def test_density_is_finite_far_out(family):
    eta = np.array([[-500.0], [-40], [40], [500]])
    assert np.isfinite(family.log_density(np.array([0.0, 3, 6]), SIZE, eta, PARAMETER)).all()


@pytest.mark.parametrize("family", [family for family in FAMILIES if family.probit_mixture], ids=lambda f: f.link)
def test_probit_mixture_is_the_inverse_link(family):
    eta, (weights, slopes) = np.linspace(-10, 10, 401), np.array(family.probit_mixture).T
    np.testing.assert_allclose(special.ndtr(np.outer(eta, slopes)) @ weights, family.inverse_link(eta), rtol=1e-3)
