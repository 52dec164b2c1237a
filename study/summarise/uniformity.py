"""The simultaneous test that ranks are uniform, by their empirical distribution function (Säilynoja et al. 2022).

The statistic is the smallest two-sided binomial tail probability of the ECDF over a grid. Its distribution is exact.
"""

import numpy as np
from scipy import special

from ...common.arrays import Floats

LEVEL = 0.01
GRID = np.arange(1, 50) / 50


def counts_below(ranks: Floats) -> Floats:
    return np.searchsorted(np.sort(ranks), GRID)


def p_value(ranks: Floats) -> float:
    """The chance that uniform ranks stray as far from the diagonal at some point of the grid."""
    tails = _tails(len(ranks))
    return _escape(tails > tails[np.arange(len(GRID)), counts_below(ranks)].min() * (1 + 1e-9))


def band(count: int, level: float) -> tuple[Floats, Floats]:
    """The lowest and highest counts at each point of the grid that the test accepts."""
    tails, low, high = _tails(count), level / len(GRID), level
    for _ in range(12):
        middle = np.sqrt(low * high)
        low, high = (middle, high) if _escape(tails > middle) <= level else (low, middle)
    return np.argmax(tails > low, axis=1), count - np.argmax(tails[:, ::-1] > low, axis=1)


def _tails(count: int) -> Floats:
    """(grid, count + 1): the two-sided tail probability of each count at each point."""
    below, chance = np.arange(count + 1), GRID[:, None]
    return 2 * np.minimum(special.bdtr(below, count, chance), special.bdtr(count - below, count, 1 - chance))


def _escape(allowed: Floats) -> float:
    """The chance of leaving the allowed counts. Uniform points are a Poisson process, given their number."""
    count = allowed.shape[1] - 1
    step = np.trim_zeros(_poisson(np.arange(count + 1), count / (len(GRID) + 1)), "b")
    chances = np.eye(1, count + 1)[0]
    for inside in allowed:
        chances = np.convolve(chances, step)[: count + 1] * inside
    return float(np.clip(1 - np.convolve(chances, step)[count] / _poisson(np.array(count), count), 0, 1))


def _poisson(counts: Floats, mean: float) -> Floats:
    return np.exp(counts * np.log(mean) - mean - special.gammaln(counts + 1))
