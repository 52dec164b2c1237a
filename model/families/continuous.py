"""Measurements."""

import math
from typing import Any

import numpy as np
from scipy import special

from ...common.arrays import Flags, Floats
from .base import SHAPE_PRIOR, Family


class Gaussian(Family):
    name, link = "gaussian", "identity"
    link_variance_text = "the residual"
    total_sd_scale = 2.0
    is_exact, is_discrete, can_be_censored = True, False, True

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        return -0.5 * (y - eta) ** 2 / parameter

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return -0.5 * np.log(2 * np.pi * parameter)

    def inverse_link(self, eta: Floats) -> Floats:
        return eta

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return parameter + np.zeros_like(eta)

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return rng.normal(eta, np.sqrt(parameter))

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return 0.0

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return y

    def from_liability(self, liability: Floats, parameter: Any) -> Floats:
        return liability


class Gamma(Family):
    """Positive values with mean μ and variance μ²/shape."""

    name, link = "gamma", "log"
    link_variance_text = "trigamma(shape)"
    total_sd_scale = 1.5
    is_discrete = False
    parameter, parameter_prior = "shape", SHAPE_PRIOR

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        return -parameter * (eta + y * math.exp(min(-eta, 300)))

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return parameter * np.log(parameter * y) - np.log(y) - special.gammaln(parameter)

    def inverse_link(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return np.exp(2 * eta) / parameter

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return np.maximum(rng.gamma(parameter, np.exp(eta) / parameter), np.finfo(float).tiny)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return special.polygamma(1, parameter)

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return np.log(y)

    def faults(self, y: Floats, size: Floats) -> dict[str, Flags]:
        return {"is not above zero": y <= 0}

    def parameter_start(self, y: Floats) -> list[float]:
        return [2 / float(np.log(y).var())]
