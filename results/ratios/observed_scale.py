"""Quantitative genetic parameters on the scale of the data (de Villemereuil et al. 2016, Genetics 204: 1281).

With m the inverse link and eta normal about each record's fixed part, all of them follow from E[m], E[m²] and E[m'],
because every family's variance is a quadratic in m. These have closed forms, which hold at any variance.
The trait is the response per trial or per unit of exposure.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...common.arrays import Floats
from ...model.design import Design
from ...model.families.catalogue import BinomialLogit, BinomialProbit
from .fixed_part import FixedPart
from .heritability import random_variance

type Moments = tuple[Floats, Floats, Floats]


def _mixture_mean_and_slope(mixture: tuple[tuple[float, float], ...], mean: Floats, variance: Floats) -> Floats:
    """E[m] and E[m'] for m(eta) = Σ weight·Φ(slope·eta)."""
    result = np.zeros((2, *mean.shape))
    for weight, slope in mixture:
        flattened = slope / np.sqrt(1 + slope**2 * variance)
        result[0] += weight * special.ndtr(flattened * mean)
        result[1] += weight * flattened * np.exp(-0.5 * (flattened * mean) ** 2) / np.sqrt(2 * np.pi)
    return result


def _logit(mean: Floats, variance: Floats) -> Moments:
    chance, slope = _mixture_mean_and_slope(BinomialLogit.probit_mixture, mean, variance)
    return chance, chance - slope, slope  # the logistic has m' = m − m²


def _probit(mean: Floats, variance: Floats) -> Moments:
    chance, slope = _mixture_mean_and_slope(BinomialProbit.probit_mixture, mean, variance)
    return chance, chance - 2 * special.owens_t(mean / np.sqrt(1 + variance), 1 / np.sqrt(1 + 2 * variance)), slope


def _log(mean: Floats, variance: Floats) -> Moments:
    variance = np.minimum(variance, 200)  # h² has long reached zero, and more would overflow
    rate = np.exp(mean + variance / 2)
    return rate, rate**2 * np.exp(variance), rate


LINK_MOMENTS = {"logit": _logit, "probit": _probit, "log": _log}


@dataclass(frozen=True, eq=False)
class ObservedScale:
    """Draws of the trait's mean and variance, and of Ψ: an additive variance v on the latent scale is Ψ²·v here."""

    mean: Floats
    variance: Floats
    slope: Floats


def observed_scale(design: Design, hyper: Floats, fixed: FixedPart) -> ObservedScale:
    """For a non-Gaussian family, from hyperparameters (draws, count) that are joint with `fixed`."""
    family, parameter = design.family, design.family_parameter(hyper)[:, None]
    spread = fixed.variance + random_variance(design, hyper)[:, None]
    first, second, slope = LINK_MOMENTS[family.link](fixed.mean, spread)
    # Two points give the coefficients of the family's variance, linear·m + quadratic·m².
    probes = np.array([-1.0, 0.0])[:, None, None]
    low, high = points = family.inverse_link(probes)
    at_low, at_high = family.variance(probes, fixed.size, parameter) / fixed.size**2 / points
    quadratic = (at_high - at_low) / (high - low)
    noise = (at_low - quadratic * low) * first + quadratic * second
    kept = family.mean(probes[0], 1.0, parameter) / low  # below one under zero inflation
    mean = (kept * first) @ fixed.share
    return ObservedScale(mean, (kept**2 * second + noise) @ fixed.share - mean**2, (kept * slope) @ fixed.share)
