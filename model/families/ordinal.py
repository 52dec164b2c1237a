"""Ordered categories: P(y ≤ k) = F(threshold[k] − eta), where F is the inverse link."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ...common.arrays import Floats
from .base import Family, log_normal_cdf


@dataclass(frozen=True)
class Ordinal(Family):
    """The response is the category's position among `categories`, from 0. The parameter is the thresholds (..., cuts).

    The kernel takes the record's `bounds` in the places of `y` and `size`.
    """

    categories: tuple[str, ...] = ()

    name = "ordinal"
    parameter, parameter_is_vector = "threshold", True
    has_thresholds, has_intercept = True, False

    def link_function(self, chance: Floats) -> Floats:
        raise NotImplementedError

    def bounds(self, y: Floats, parameter: Any) -> tuple[Floats, Floats]:
        below = np.arange(np.shape(parameter)[-1]) < np.asarray(y)[..., None]
        return np.where(below, parameter, -np.inf).max(axis=-1), np.where(below, np.inf, parameter).min(axis=-1)

    def from_liability(self, liability: Floats, parameter: Any) -> Floats:
        return (liability[..., None] > parameter).sum(axis=-1).astype(float)

    def kernel_arguments(self, data: Floats, parameter: Any) -> tuple[Floats, float]:
        edges, category = np.array([-np.inf, *parameter, np.inf]), data[0].astype(int)
        return np.array([edges[category], edges[category + 1]]), 0.0

    def log_density(self, y: Floats, size: Floats, eta: Floats, parameter: Any) -> Floats:
        return super().log_density(*self.bounds(y, parameter), eta, 0.0)

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return np.zeros(np.shape(y))

    def probabilities(self, eta: Floats, parameter: Any) -> Floats:
        """Of each category, along a last axis."""
        return np.diff(self.inverse_link(parameter - eta[..., None]), prepend=0, append=1)

    def mean(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return self.probabilities(eta, parameter) @ np.arange(len(self.categories))

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        square = self.probabilities(eta, parameter) @ np.arange(len(self.categories)) ** 2
        return square - self.mean(eta, size, parameter) ** 2

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return self.from_liability(eta + self.link_function(rng.random(np.shape(eta))), parameter)

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return self.link_function((y + 0.5) / len(self.categories))

    def parameter_start(self, y: Floats) -> list[float]:
        counts = np.bincount(y.astype(int), minlength=len(self.categories)) + 0.5
        return (1.3 * self.link_function(np.cumsum(counts)[:-1] / counts.sum())).tolist()


class OrdinalProbit(Ordinal):
    link = "probit"
    link_variance_text = "1"
    total_sd_scale = 1.5
    is_probit_interval = True

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        # By symmetry the interval can lie in the lower tail, where Φ keeps its digits.
        low, high = (eta - size, eta - y) if y + size > 2 * eta else (y - eta, size - eta)
        top = log_normal_cdf(high)
        return top if low == -math.inf else top + math.log(-math.expm1(log_normal_cdf(low) - top))

    def inverse_link(self, eta: Floats) -> Floats:
        return special.ndtr(eta)

    def link_function(self, chance: Floats) -> Floats:
        return special.ndtri(chance)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return 1.0


class OrdinalLogit(Ordinal):
    link = "logit"
    link_variance_text = "π²/3"
    total_sd_scale = 2.5

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        # F(b) − F(a) = F(b) · F(−a) · (1 − exp(a − b)) for the logistic F.
        low, high = y - eta, size - eta
        tails = max(low, 0) + math.log1p(math.exp(-abs(low))) + max(-high, 0) + math.log1p(math.exp(-abs(high)))
        return math.log(-math.expm1(y - size)) - tails

    def inverse_link(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def link_function(self, chance: Floats) -> Floats:
        return special.logit(chance)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return np.pi**2 / 3
