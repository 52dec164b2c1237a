"""Counts, each with its exposure."""

import math
from typing import Any

import numpy as np
from scipy import special

from ...common.arrays import Flags, Floats
from ..parameters.distributions import Distribution
from .base import SHAPE_PRIOR, Counted, Family, log_rising_ratio


class Poisson(Counted):
    name, link, size_key = "poisson", "log", "exposure"
    link_variance_text = "1/λ"
    needs_rate = is_overdispersed = True
    total_sd_scale = 1.5

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        return y * eta - size * math.exp(min(eta, 300))

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return y * np.log(size) - special.gammaln(y + 1)

    def inverse_link(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return size * np.exp(eta)

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return rng.poisson(np.minimum(size * np.exp(eta), 1e15)).astype(float)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return 1 / rate

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return np.log((y + 0.5) / size)

    def faults(self, y: Floats, size: Floats) -> dict[str, Flags]:
        return super().faults(y, size) | {"has an exposure that is not above zero": size <= 0}


class ZeroInflatedPoisson(Poisson):
    """A zero with probability `zero_probability`, and otherwise a Poisson count."""

    name = "zero_inflated_poisson"
    parameter, parameter_prior = "zero_probability", Distribution("beta", (1.0, 1.0))
    parameter_is_probability = zeros_hide_counts = True

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        expected = size * math.exp(min(eta, 300))
        if y == 0:
            return math.log(parameter + (1 - parameter) * math.exp(-expected)) if parameter > 0 else -expected
        return math.log1p(-parameter) + y * eta - expected

    def mean(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return (1 - parameter) * size * np.exp(eta)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return self.mean(eta, size, parameter) * (1 + parameter * size * np.exp(eta))

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        counts = super().sample(rng, eta, size, parameter)
        return counts * (rng.random(counts.shape) >= parameter)


class HurdlePoisson(ZeroInflatedPoisson):
    """A zero with probability `zero_probability`, and otherwise a Poisson count that is above zero."""

    name = "hurdle_poisson"
    zeros_hide_counts = False

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        if y == 0:
            return math.log(parameter)
        expected = size * math.exp(min(eta, 300))
        above_zero = math.log(-math.expm1(-expected)) if expected > 1e-12 else eta + math.log(size)
        return math.log1p(-parameter) + y * eta - expected - above_zero

    def mean(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return (1 - parameter) / special.exprel(-size * np.exp(eta))

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        mean = self.mean(eta, size, parameter)
        return mean * (1 + size * np.exp(eta) - mean)

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        """The first event of a Poisson process that has one, and then the events in the time that is left."""
        expected = np.minimum(size * np.exp(eta), 1e15)
        left = expected + np.log1p(rng.random(expected.shape) * np.expm1(-expected))
        return (1.0 + rng.poisson(left.clip(0))) * (rng.random(expected.shape) >= parameter)


class ZeroProbability(Family):
    """The predictor of another trait's `zero_probability`. That trait's density has all of the likelihood.

    Its response is 1 where the other's is zero.
    """

    name, link = "zero_probability", "logit"
    link_variance_text = "π²/3"
    total_sd_scale = 2.5

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        return 0.0

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return np.zeros(np.shape(y))

    def inverse_link(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return special.expit(eta) * special.expit(-eta)

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return (rng.random(np.shape(eta)) < special.expit(eta)).astype(float)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return np.pi**2 / 3

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return special.logit((y + 0.5) / 2)


class NegativeBinomial(Poisson):
    """Counts with mean μ and variance μ + μ²/shape."""

    name = "negative_binomial"
    link_variance_text = "1/λ + 1/shape"
    is_overdispersed = False
    parameter, parameter_prior = "shape", SHAPE_PRIOR

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        return y * eta - (y + parameter) * math.log1p(size * math.exp(min(eta, 300)) / parameter)

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return super().constant(y, size, parameter) + log_rising_ratio(parameter, y)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        expected = size * np.exp(eta)
        return expected + expected**2 / parameter

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return super().sample(rng, eta, size * rng.gamma(parameter, 1 / parameter, np.shape(eta)), parameter)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return 1 / rate + 1 / parameter
