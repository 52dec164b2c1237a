"""E[m], E[m²] and E[m'] for an inverse link m of a normal latent value. They hold at any variance."""

import numpy as np
from scipy import special

from ...common.arrays import Floats
from ...model.families.proportions import BinomialLogit, BinomialProbit

type Moments = tuple[Floats, Floats, Floats]

LARGEST_LOG_VARIANCE = 200
"""On a log link, h² has long reached zero by then, and more would overflow."""
NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
"""Gauss-Hermite's rule for a standard normal. It gives E[exp(2·eta)] to 0.1% up to a variance of 4."""
GUMBEL_STEP, NARROW = 0.5, 0.7


def mixture_mean_and_slope(mixture: tuple[tuple[float, float], ...], mean: Floats, variance: Floats) -> Floats:
    """E[m] and E[m'] for m(eta) = Σ weight·Φ(slope·eta)."""
    result = np.zeros((2, *np.broadcast_shapes(mean.shape, variance.shape)))
    for weight, slope in mixture:
        flattened = slope / np.sqrt(1 + slope**2 * variance)
        score = flattened * mean
        result[0] += weight * special.ndtr(score)
        result[1] += weight / np.sqrt(2 * np.pi) * flattened * np.exp(-0.5 * score**2)
    return result


def _logit(mean: Floats, variance: Floats) -> Moments:
    chance, slope = mixture_mean_and_slope(BinomialLogit.probit_mixture, mean, variance)
    return chance, chance - slope, slope  # the logistic has m' = m − m²


def _probit(mean: Floats, variance: Floats) -> Moments:
    chance, slope = mixture_mean_and_slope(BinomialProbit.probit_mixture, mean, variance)
    return chance, chance - 2 * special.owens_t(mean / np.sqrt(1 + variance), 1 / np.sqrt(1 + 2 * variance)), slope


def _log(mean: Floats, variance: Floats) -> Moments:
    variance = np.minimum(variance, LARGEST_LOG_VARIANCE)
    rate = np.exp(mean + variance / 2)
    return rate, rate**2 * np.exp(variance), rate


def _identity(mean: Floats, variance: Floats) -> Moments:
    return mean, mean**2 + variance, np.ones_like(mean)


def _cloglog(mean: Floats, variance: Floats) -> Moments:
    """m is the distribution function of a Gumbel variable e, so E[m] is also the mean of Φ((mean − e)/sd) over e.

    The sum runs over whichever of the two is narrower, since the integrand is then smooth.
    """
    result, sd = np.zeros((3, *mean.shape)), np.sqrt(variance)
    narrow = sd < NARROW
    centre, spread, sums = mean[narrow], sd[narrow], np.zeros((3, narrow.sum()))
    for node, weight in zip(NODES, WEIGHTS, strict=True):
        hazard = np.exp(np.minimum(centre + spread * node, 300))
        chance = -np.expm1(-hazard)
        sums += weight * np.array([chance, chance**2, hazard * (1 - chance)])
    result[:, narrow] = sums
    centre, spread, sums = mean[~narrow], sd[~narrow], np.zeros((3, (~narrow).sum()))
    for point in np.arange(-16, 3.1, GUMBEL_STEP):
        weight, score = GUMBEL_STEP * np.exp(point - np.exp(point)), (centre - point) / spread
        below = weight * special.ndtr(score)
        density = weight / np.sqrt(2 * np.pi) * np.exp(-0.5 * score**2) / spread
        sums += [below, -2 * np.expm1(-np.exp(point)) * below, density]
    result[:, ~narrow] = sums
    return result[0], result[1], result[2]


LINK_MOMENTS = {"identity": _identity, "logit": _logit, "probit": _probit, "cloglog": _cloglog, "log": _log}
