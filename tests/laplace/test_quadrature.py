import numpy as np
import pytest
from animalbayes.laplace.likelihood.quadrature import kernel_moments, tilted_moments
from animalbayes.laplace.posterior.mixture import mixture_marginals
from animalbayes.model.families import catalogue as families
from scipy import special, stats

SITES = [
    (families.BinomialLogit(), 1, 1, 0),
    (families.BinomialLogit(), 0, 40, 0),
    (families.BinomialProbit(), 0, 1, 0),
    (families.BinomialProbit(), 2, 5, 0),
    (families.BetaBinomial(), 7, 9, 3),
    (families.Poisson(), 0, 2, 0),
    (families.Poisson(), 700, 1, 0),
    (families.ZeroInflatedPoisson(), 0, 30, 0.1),
    (families.NegativeBinomial(), 12, 1, 0.7),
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

    found = tilted_moments(family.compiled, mixture, float(parameter), *data, cavity, cavity)[:, 0]
    assert found[0] == pytest.approx(special.logsumexp(height) + np.log(eta[1] - eta[0]), abs=1e-3)
    assert found[1] == pytest.approx(mean, abs=1e-3 * np.sqrt(spread))
    assert found[2] == pytest.approx(spread, rel=2e-3)
    expected = kernel_moments(family.compiled, float(parameter), 1.0, 1.0, *data, cavity, cavity)[:, 0]
    assert expected[0] == pytest.approx(weights @ kernel, abs=5e-3)
    assert expected[3] == pytest.approx(weights @ special.expit(eta), abs=1e-3)


@pytest.mark.parametrize("variances", [[1, 1.1, 0.9], [1e-4, 1, 9]])
def test_mixture_quantiles_invert_the_distribution_function(variances):
    weights, means, variances = np.array([0.5, 0.3, 0.2]), np.array([0, 0.2, 0.5]), np.array(variances, float)
    mean, sd, *quantiles = mixture_marginals(weights, means[:, None], variances[:, None])[0]
    assert (mean, sd**2 + mean**2) == pytest.approx((weights @ means, weights @ (variances + means**2)))
    below = [weights @ stats.norm.cdf(value, means, np.sqrt(variances)) for value in quantiles]
    assert below == pytest.approx([0.025, 0.5, 0.975], abs=2e-4)
