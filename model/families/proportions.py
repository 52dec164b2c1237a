"""Successes out of trials."""

import math
from typing import Any

import numpy as np
from scipy import special

from ...common.arrays import Flags, Floats
from .base import SHAPE_PRIOR, Counted, log_normal_cdf, log_rising_ratio


class _Trials(Counted):
    link, size_key = "logit", "trials"
    link_variance_text = "π²/3"
    total_sd_scale = 2.5

    def inverse_link(self, eta: Floats) -> Floats:
        return special.expit(eta)

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return special.gammaln(size + 1) - special.gammaln(y + 1) - special.gammaln(size - y + 1)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return size * self.inverse_link(eta) * self.inverse_link(-eta)

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return rng.binomial(size.astype(int), self.inverse_link(eta)).astype(float)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return np.pi**2 / 3

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return special.logit((y + 0.5) / (size + 1))

    def faults(self, y: Floats, size: Floats) -> dict[str, Flags]:
        return super().faults(y, size) | {
            "has trials that are not a whole number above zero": (size < 1) | (size != np.round(size)),
            "has more successes than trials": y > size,
        }


class _Binomial(_Trials):
    name = "binomial"
    is_overdispersed = has_thresholds = True

    def bounds(self, y: Floats, parameter: Any) -> tuple[Floats, Floats]:
        return np.where(y > 0, 0, -np.inf), np.where(y > 0, np.inf, 0)

    def from_liability(self, liability: Floats, parameter: Any) -> Floats:
        return (liability > 0).astype(float)


class BinomialLogit(_Binomial):
    # Fitted to the logistic curve by least squares; within 0.1% of it for |eta| < 10.
    probit_mixture = (
        (0.0083855488, 0.2679462283),
        (0.1053306754, 0.364016756),
        (0.3399764714, 0.4968652197),
        (0.4187364418, 0.6930185933),
        (0.1275708626, 0.9937933749),
    )

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        return y * eta - size * (max(eta, 0) + math.log1p(math.exp(-abs(eta))))


class BinomialProbit(_Binomial):
    link = "probit"
    link_variance_text = "1"
    total_sd_scale = 1.5
    probit_mixture = ((1.0, 1.0),)

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        successes = y * log_normal_cdf(eta) if y > 0 else 0.0
        return successes + (size - y) * log_normal_cdf(-eta) if y < size else successes

    def inverse_link(self, eta: Floats) -> Floats:
        return special.ndtr(eta)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return 1.0

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return special.ndtri((y + 0.5) / (size + 1))


class BinomialCloglog(_Binomial):
    """An event in one interval of time, under the hazard exp(eta)."""

    link = "cloglog"
    link_variance_text = "π²/6"
    total_sd_scale = 1.5

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        hazard = math.exp(min(eta, 300))
        return y * (math.log(-math.expm1(-hazard)) if eta > -30 else eta) - (size - y) * hazard

    def inverse_link(self, eta: Floats) -> Floats:
        return -np.expm1(-np.exp(np.minimum(eta, 300)))

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return size * self.inverse_link(eta) * (1 - self.inverse_link(eta))

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return np.pi**2 / 6

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        return np.log(-np.log1p(-(y + 0.5) / (size + 1)))


class BetaBinomial(_Trials):
    """Each record's success probability is Beta(p·shape, (1 − p)·shape)."""

    name = "beta_binomial"
    link_variance_text = "π²/3 and the variance of the beta variable's logit"
    needs_rate = True
    parameter, parameter_prior = "shape", SHAPE_PRIOR

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        odds = math.exp(min(max(eta, -300), 300))
        extra = log_rising_ratio(parameter * odds / (1 + odds), y) + log_rising_ratio(parameter / (1 + odds), size - y)
        return y * min(max(eta, -300), 300) - size * math.log1p(odds) + extra

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return super().constant(y, size, parameter) - log_rising_ratio(parameter, size)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return super().variance(eta, size, parameter) * (size + parameter) / (1 + parameter)

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        eta = np.clip(eta, -300, 300)
        chance = rng.beta(parameter * special.expit(eta), parameter * special.expit(-eta))
        return rng.binomial(size.astype(int), chance).astype(float)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return np.pi**2 / 3 + special.polygamma(1, rate * parameter) + special.polygamma(1, (1 - rate) * parameter)
