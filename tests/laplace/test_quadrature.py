import numpy as np
import pytest
from animalbayes.laplace.posterior.mixture import mixture_marginals
from animalbayes.model.families.continuous import Gamma
from animalbayes.model.families.counts import HurdlePoisson, NegativeBinomial, Poisson, ZeroInflatedPoisson
from animalbayes.model.families.proportions import BetaBinomial, BinomialCloglog, BinomialLogit, BinomialProbit
from animalbayes.model.sites.inflated_zeros import tilt_inflated_zeros
from animalbayes.model.sites.intervals import tilt_interval
from animalbayes.model.sites.quadrature import kernel_moments, tilt_kernel
from scipy import special, stats

SITES = [
    (BinomialLogit(), 1, 1, 0),
    (BinomialLogit(), 0, 40, 0),
    (BinomialProbit(), 0, 1, 0),
    (BinomialProbit(), 2, 5, 0),
    (BetaBinomial(), 7, 9, 3),
    (Poisson(), 0, 2, 0),
    (Poisson(), 700, 1, 0),
    (ZeroInflatedPoisson(), 0, 30, 0.1),
    (NegativeBinomial(), 12, 1, 0.7),
    (NegativeBinomial(), 12, 1, 1e12),
    (BetaBinomial(), 7, 9, 1e12),
    (BinomialCloglog(), 1, 1, 0),
    (HurdlePoisson(), 1, 1, 0.3),
    (Gamma(), 2.5, 1, 3),
]


@pytest.mark.parametrize(("family", "y", "size", "parameter"), SITES)
@pytest.mark.parametrize(("centre", "variance"), [(0.3, 1e-3), (-2, 1), (-9, 0.5), (4, 60), (0, 900)])
def test_tilted_moments_match_a_fine_grid(family, y, size, parameter, centre, variance):
    eta = centre + np.linspace(-1, 1, 100_001) * (9 * np.sqrt(variance) + 16)
    kernel = family.log_density(y, size, eta, parameter) - family.constant(y, size, parameter)
    height = kernel + stats.norm.logpdf(eta, centre, np.sqrt(variance))
    weights = special.softmax(height)
    mean = weights @ eta
    spread = weights @ (eta - mean) ** 2
    data, cavity = np.array([[y], [size]], float), np.array([[centre], [variance]], float)
    mixture = np.array(family.probit_mixture).reshape(-1, 2)

    log_mass, slope, curvature = tilt_kernel(family.compiled, mixture, float(parameter), data, cavity, cavity)[:, 0]
    assert log_mass == pytest.approx(special.logsumexp(height) + np.log(eta[1] - eta[0]), abs=1e-3)
    assert centre + variance * slope == pytest.approx(mean, abs=1e-3 * np.sqrt(spread))
    assert variance + variance**2 * curvature == pytest.approx(spread, rel=2e-3)
    expected = kernel_moments(family.compiled, float(parameter), 1.0, data, cavity, cavity)[:, 0]
    assert expected[0] == pytest.approx(weights @ kernel, abs=5e-3)


@pytest.mark.parametrize("variance", [0, 1e-12, 1e-5, 2e-3])
def test_a_narrow_normal_keeps_the_digits_of_the_derivatives(variance):
    scores, weights = special.roots_hermitenorm(20)
    rate = np.exp(0.5 + np.sqrt(variance) * scores)
    weights = weights * stats.poisson.pmf(3, rate)
    slope = np.average(3 - rate, weights=weights)
    curvature = np.average((3 - rate - slope) ** 2 - rate, weights=weights)
    normal = np.array([[0.5], [variance]], float)
    found = tilt_kernel(Poisson().compiled, np.empty((0, 2)), 0.0, np.array([[3.0], [1.0]]), normal, normal)
    assert found[1:, 0] == pytest.approx([slope, curvature], abs=1e-6)


@pytest.mark.parametrize("bounds", [(-np.inf, 0.3), (1, 1.01), (-3, 8), (60, np.inf), (-41, -40)])
def test_an_interval_gives_a_truncated_normal(bounds):
    log_mass, slope, curvature = tilt_interval(np.array(bounds, float)[:, None], np.array([[1.0], [4.0]]))[:, 0]
    truncated, inside = stats.truncnorm(*(np.array(bounds) - 1) / 2, 1, 2), np.clip(0, *bounds)
    assert log_mass == pytest.approx(stats.norm.logpdf(inside, 1, 2) - truncated.logpdf(inside))
    assert (1 + 4 * slope, 4 + 16 * curvature) == pytest.approx(truncated.stats(), rel=1e-4)


@pytest.mark.parametrize("covariance", [[[0.3, -0.4], [-0.4, 2]], [[4, 5.9], [5.9, 9]], [[1e-3, 0], [0, 0.01]]])
def test_an_inflated_zero_matches_a_fine_grid(covariance):
    mean, covariance, scores = np.array([0.8, -1.0]), np.array(covariance), np.linspace(-8, 8, 401)
    grid = np.array(np.meshgrid(scores, scores)).reshape(2, -1)
    points = mean[:, None] + np.linalg.cholesky(covariance) @ grid
    likelihood = special.expit(points[1]) + special.expit(-points[1]) * np.exp(-2 * np.exp(points[0]))
    weights = special.softmax(-0.5 * (grid**2).sum(axis=0)) * likelihood
    found = tilt_inflated_zeros(np.array([2.0]), mean[:, None], covariance[:, :, None])[:, 0]
    assert found[0] == pytest.approx(np.log(weights.sum()), abs=1e-5)
    assert mean + covariance @ found[1:3] == pytest.approx(points @ weights / weights.sum(), abs=1e-4)
    spread = covariance + covariance @ found[3:].reshape(2, 2) @ covariance
    np.testing.assert_allclose(spread, np.cov(points, aweights=weights, ddof=0), rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize("variances", [[1, 1.1, 0.9], [1e-4, 1, 9]])
def test_mixture_quantiles_invert_the_distribution_function(variances):
    weights, means, variances = np.array([0.5, 0.3, 0.2]), np.array([0, 0.2, 0.5]), np.array(variances, float)
    mean, sd, *quantiles = mixture_marginals(weights, means[:, None], variances[:, None])[0]
    assert (mean, sd**2 + mean**2) == pytest.approx((weights @ means, weights @ (variances + means**2)))
    below = [weights @ stats.norm.cdf(value, means, np.sqrt(variances)) for value in quantiles]
    assert below == pytest.approx([0.025, 0.5, 0.975], abs=2e-4)
