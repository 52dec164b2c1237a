"""Kernel density estimates of draws."""

import numpy as np

from ..arrays import Floats


def _bandwidth(draws: Floats, effective: float | None) -> float:
    """Silverman's rule, for the effective number of draws."""
    spread = min(draws.std(), np.ptp(np.quantile(draws, [0.25, 0.75])) / 1.349)
    return 1.06 * float(spread) * (effective or draws.size) ** -0.2


def bulk_edges(draws: Floats) -> Floats:
    """Even bins that leave out the far tails, which would squeeze the rest into a corner."""
    low, first, third, high = np.quantile(draws, [0.0005, 0.25, 0.75, 0.9995])
    reach = 6 * (third - first)
    return np.linspace(max(low, first - reach), min(high, third + reach), 257)


def smooth_density(draws: Floats, edges: Floats, effective: float | None = None) -> Floats:
    """The density in even bins. The kernel is reflected at both ends, so that it holds at a bound such as zero."""
    step = edges[1] - edges[0]
    width = max(_bandwidth(draws, effective) / step, 0.5)
    reach = min(int(4 * width) + 1, len(edges) - 1)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    counts = np.pad(np.histogram(draws, edges)[0], reach, mode="symmetric")
    return np.convolve(counts, kernel / kernel.sum(), mode="valid") / (draws.size * step)
