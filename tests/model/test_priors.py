import numpy as np
import pytest
from animalbayes.model.parameters.distributions import Distribution
from animalbayes.model.parameters.priors import Lkj, Partition, Single, correlation_matrix
from scipy import integrate, stats

HALF_NORMAL = Distribution("half_normal", (1.5,))


@pytest.mark.parametrize(
    ("name", "arguments", "twin"),
    [
        ("normal", (1, 2), stats.norm(1, 2)),
        ("half_normal", (2,), stats.halfnorm(scale=2)),
        ("half_t", (1, 2), stats.halfcauchy(scale=2)),
        ("exponential", (3,), stats.expon(scale=1 / 3)),
        ("gamma", (2, 0.1), stats.gamma(2, scale=10)),
        ("inv_gamma", (0.5, 3), stats.invgamma(0.5, scale=3)),
        ("beta", (2, 5), stats.beta(2, 5)),
    ],
)
def test_distributions_match_scipy(name, arguments, twin):
    points = np.array([0.05, 0.4, 0.9])
    np.testing.assert_allclose(Distribution(name, arguments).log_density(points), twin.logpdf(points))
    np.testing.assert_allclose(Distribution(name, arguments).quantile(points), twin.ppf(points))


def test_a_prior_on_the_sd_is_a_density_on_the_variance():
    prior = Single(0, HALF_NORMAL, on_sd=True)
    mass = integrate.quad(lambda variance: np.exp(prior.log_density(np.array([variance]))), 0, 4)[0]
    assert mass == pytest.approx(stats.halfnorm.cdf(2, scale=1.5))


def test_partition_density_matches_its_draws():
    prior = Partition((0, 1), (1.0, 3.0), (2.0, 1.5), HALF_NORMAL)
    mass = integrate.dblquad(lambda b, a: np.exp(prior.log_density(np.array([a, b]))), 0.2, 2, 0.1, 0.5)[0]
    draws = prior.sample(np.random.default_rng(0), 400_000)
    assert ((draws > (0.2, 0.1)) & (draws < (2, 0.5))).all(axis=1).mean() == pytest.approx(mass, abs=0.002)


def test_partition_of_a_fixed_total_is_normalised():
    prior = Partition((0, 1), (2.0, 3.0), (2.0, 1.5), Distribution("fixed", (2.0,)))
    mass = integrate.quad(lambda a: np.exp(prior.log_density(np.array([a, (4 - 2 * a) / 3]))), 0, 2)[0]
    assert mass == pytest.approx(1)


@pytest.mark.parametrize("eta", [1.0, 2.5])
def test_lkj_is_normalised_and_has_its_known_margins(eta):
    prior, rng = Lkj((0, 1, 2), 3, eta), np.random.default_rng(0)
    cube = rng.uniform(-1, 1, (400_000, 3))
    valid = cube[np.linalg.det(correlation_matrix(cube, 3)) > 0]
    assert 8 * np.exp(prior.log_density(valid)).sum() / len(cube) == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(prior.sample(rng, 100_000).var(axis=0), 1 / (2 * eta + 2), rtol=0.02)
