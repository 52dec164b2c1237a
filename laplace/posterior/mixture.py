"""Summaries of many mixtures of normals that share their weights."""

import math

import numba
import numpy as np

from ...common.arrays import Floats
from ...common.names import PROBABILITIES

NORMAL_QUANTILES = (-1.959963984540054, 0.0, 1.959963984540054)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def mixture_marginals(weights: Floats, means: Floats, variances: Floats) -> Floats:
    """MARGINAL_COLUMNS (count, 5) from components (nodes, count).

    Quantiles come from the Cornish-Fisher expansion, refined on the mixture itself where it is not close to normal.
    """
    result = np.empty((means.shape[1], 5))
    for i in range(len(result)):
        mean, second, third, fourth = 0.0, 0.0, 0.0, 0.0
        for j in range(len(weights)):
            mean += weights[j] * means[j, i]
        for j in range(len(weights)):
            gap, variance = means[j, i] - mean, variances[j, i]
            second += weights[j] * (gap**2 + variance)
            third += weights[j] * gap * (gap**2 + 3 * variance)
            fourth += weights[j] * (gap**4 + 6 * gap**2 * variance + 3 * variance**2)
        sd = math.sqrt(second)
        skew, excess = (third / sd**3, fourth / second**2 - 3) if second > 1e-100 else (0.0, 0.0)
        result[i, 0], result[i, 1] = mean, sd
        for k, z in enumerate(NORMAL_QUANTILES):
            if abs(skew) < 0.15 and abs(excess) < 0.3:
                bend = (z**2 - 1) * skew / 6 + (z**3 - 3 * z) * excess / 24 - (2 * z**3 - 5 * z) * skew**2 / 36
                result[i, 2 + k] = mean + sd * (z + bend)
            else:
                result[i, 2 + k] = _quantile(weights, means[:, i], variances[:, i], PROBABILITIES[k], mean, sd, z)
    return result


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _quantile(
    weights: Floats, means: Floats, variances: Floats, goal: float, mean: float, sd: float, z: float
) -> float:
    """Newton's method from the normal quantile, kept within Chebyshev's bounds by bisection."""
    low, high, value = mean - 7 * sd, mean + 7 * sd, mean + z * sd
    for _ in range(60):
        below, density = 0.0, 0.0
        for j in range(len(weights)):
            scale = 1 / math.sqrt(2 * variances[j] + 1e-300)
            score = (value - means[j]) * scale
            below += weights[j] * 0.5 * math.erfc(-score)
            density += weights[j] * scale * math.exp(-score * score) / math.sqrt(math.pi)
        low, high = (value, high) if below < goal else (low, value)
        step = (goal - below) / density
        if abs(goal - below) < 5e-4:
            return value + step
        value = value + step if low < value + step < high else (low + high) / 2
    return value
