"""One-dimensional integrals of a family's likelihood against a normal density, for every record.

The trapezoid rule converges geometrically once its step is below both the integrand's SD and the likelihood's own
scale. Unlike a Gauss-Hermite rule of fixed length, it stays accurate at large variances: it just takes more steps.
"""

import math

import numba
import numpy as np

from ...common.arrays import Floats
from ...model.families.catalogue import Kernel

MOST_STEPS = 600
LONGEST_STEP = 0.65
SMALLEST_MIXTURE_MASS = 2e-3


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _nodes(
    kernel: Kernel, data: tuple[float, float, float], normal: tuple[float, float], power: float, start: float,
    sd: float, nodes: Floats
) -> tuple[int, float, float, float]:  # fmt: skip
    """Quadrature for N(eta; normal) · exp(kernel)^power, marching out from a guess at its mean and SD.

    It fills the columns of `nodes` with eta, kernel and normalised weight, and returns their count, the log integral
    and the integrand's mean and variance. Where the guess proves too wide, it starts again from what it found.
    """
    y, size, parameter = data
    centre, variance = normal
    # A narrow normal turns small errors in the moments into large errors in EP's sites.
    depth = 17.0 if variance > 0.05 else 27.0
    count, top, total, mean, spread, step = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for _ in range(40):
        step = min(0.85 * sd, max(LONGEST_STEP, sd / 30))
        count, top = 0, -np.inf
        for direction in (1.0, -1.0):
            eta = start if direction > 0 else start - step
            for _ in range(MOST_STEPS):
                value = kernel(y, size, eta, parameter)
                height = power * value - 0.5 * (eta - centre) ** 2 / variance
                nodes[0, count], nodes[1, count], nodes[2, count] = eta, value, height
                count += 1
                top = max(top, height)
                if not height > top - depth:
                    break
                eta += direction * step
        total, mean, spread = 0.0, 0.0, 0.0
        for k in range(count):
            weight = nodes[2, k] = math.exp(nodes[2, k] - top)
            total += weight
            mean += weight * (nodes[0, k] - start)
            spread += weight * (nodes[0, k] - start) ** 2
        mean, spread = start + mean / total, spread / total - (mean / total) ** 2
        if count >= MOST_STEPS and height > top - depth or abs(mean - start) > 0.5 * MOST_STEPS * step:
            sd *= 8
        elif spread < step**2:
            sd = max(math.sqrt(max(spread, 0)), step / 4)
        else:
            break
        start = mean
    nodes[2, :count] /= total
    return count, top + math.log(total * step / math.sqrt(2 * math.pi * variance)), mean, spread


@numba.njit(cache=True, inline="always", error_model="numpy")
def _mixture_moments(mixture: Floats, sign: float, centre: float, variance: float) -> tuple[float, float, float]:
    """The mass, mean and variance of N(eta; centre, variance) · Σ weight·Φ(sign·slope·eta), in closed form."""
    mass, slope, curve = 0.0, 0.0, 0.0
    for k in range(len(mixture)):
        scale = sign * mixture[k, 1] / math.sqrt(1 + mixture[k, 1] ** 2 * variance)
        z = scale * centre
        density = mixture[k, 0] * math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
        mass += mixture[k, 0] * 0.5 * math.erfc(-z / math.sqrt(2))
        slope += density * scale
        curve -= density * z * scale**2
    slope /= mass
    return mass, centre + variance * slope, variance + variance**2 * (curve / mass - slope**2)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def tilted_moments(
    kernel: Kernel, mixture: Floats, parameter: float, y: Floats, size: Floats, cavity: Floats, guess: Floats
) -> Floats:
    """The log mass, mean and variance (3, records) of cavity × exp(kernel). Normals are (mean, variance)."""
    result, nodes = np.empty((3, len(y))), np.empty((3, 2 * MOST_STEPS))
    for i in range(len(y)):
        if len(mixture) and size[i] == 1:
            mass, result[1, i], result[2, i] = _mixture_moments(mixture, 2 * y[i] - 1, cavity[0, i], cavity[1, i])
            if mass > SMALLEST_MIXTURE_MASS:
                result[0, i] = math.log(mass)
                continue
        data, normal = (y[i], size[i], parameter), (cavity[0, i], cavity[1, i])
        _, result[0, i], result[1, i], result[2, i] = _nodes(
            kernel, data, normal, 1.0, guess[0, i], math.sqrt(guess[1, i]), nodes
        )
    return result


@numba.njit(cache=True, nogil=True, error_model="numpy")
def kernel_moments(
    kernel: Kernel, parameter: float, power: float, cap: float, y: Floats, size: Floats, normal: Floats, guess: Floats
) -> Floats:
    """Under normal × exp(kernel)^power: E kernel, Var kernel, log E exp(kernel) and E 1 / (exp(−eta) + cap).

    The last is the mean of the inverse link: the log link's for a `cap` of 0, the logit's for 1, skipped if negative.
    """
    result, nodes = np.empty((4, len(y))), np.empty((3, 2 * MOST_STEPS))
    for i in range(len(y)):
        data, density = (y[i], size[i], parameter), (normal[0, i], normal[1, i])
        count = _nodes(kernel, data, density, power, guess[0, i], math.sqrt(guess[1, i]), nodes)[0]
        top, mean, square, likelihood, rate = nodes[1, :count].max(), 0.0, 0.0, 0.0, 0.0
        for k in range(count):
            value, weight = nodes[1, k] - top, nodes[2, k]
            if weight > 0:
                mean += weight * value
                square += weight * value**2
                likelihood += weight * math.exp(value)
                rate += weight / (math.exp(-nodes[0, k]) + cap) if cap >= 0 else 0.0
        result[0, i], result[1, i] = mean + top, square - mean**2
        result[2, i], result[3, i] = top + math.log(likelihood), rate
    return result


@numba.njit(cache=True, nogil=True, error_model="numpy")
def kernel_derivatives(kernel: Kernel, parameter: float, y: Floats, size: Floats, eta: Floats) -> Floats:
    """The kernel and its first three derivatives in eta (4, records), by five-point differences."""
    result, step = np.empty((4, len(y))), 0.02
    for i in range(len(y)):
        centre = kernel(y[i], size[i], eta[i], parameter)
        up, down = kernel(y[i], size[i], eta[i] + step, parameter), kernel(y[i], size[i], eta[i] - step, parameter)
        above = kernel(y[i], size[i], eta[i] + 2 * step, parameter)
        below = kernel(y[i], size[i], eta[i] - 2 * step, parameter)
        result[0, i] = centre
        result[1, i] = (8 * (up - down) - (above - below)) / (12 * step)
        result[2, i] = (16 * (up + down) - (above + below) - 30 * centre) / (12 * step**2)
        result[3, i] = (above - below - 2 * (up - down)) / (2 * step**3)
    return result
