"""The mass of a normal in an interval: the likelihood of a censored record, or of a liability between thresholds."""

import math

import numba
import numpy as np

from ...common.arrays import Floats
from ..families.base import log_normal_cdf


@numba.njit(cache=True, nogil=True, error_model="numpy")
def tilt_interval(bounds: Floats, normal: Floats) -> Floats:
    """log Z, where Z = Φ(high) − Φ(low) at the standardised bounds, and its two derivatives in the mean."""
    result = np.empty((3, bounds.shape[1]))
    for i in range(bounds.shape[1]):
        scale = 1 / math.sqrt(normal[1, i])
        low, high = (bounds[0, i] - normal[0, i]) * scale, (bounds[1, i] - normal[0, i]) * scale
        # By symmetry the interval can lie in the lower tail, where Φ keeps its digits.
        if low + high > 0:
            low, high, scale = -high, -low, -scale
        log_mass = log_normal_cdf(high)
        if low > -math.inf:
            log_mass += math.log(-math.expm1(log_normal_cdf(low) - log_mass))
        slope = -math.exp(-0.5 * high**2 - log_mass) / math.sqrt(2 * math.pi)
        curve = high * slope
        if low > -math.inf:
            edge = math.exp(-0.5 * low**2 - log_mass) / math.sqrt(2 * math.pi)
            slope, curve = slope + edge, curve + low * edge
        result[0, i], result[1, i], result[2, i] = log_mass, slope * scale, (curve - slope**2) * scale**2
    return result
