"""The likelihoods. A family is one class here and one Stan fragment.

In every method `size` is the number of trials or the exposure, `eta` is the linear predictor without the exposure,
and `parameter` is the family's own parameter (for the Gaussian, the residual variance; otherwise ignored).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numba
import numpy as np
from scipy import special

from ...common.arrays import Flags, Floats
from ..parameters.distributions import Distribution

KERNEL = numba.float64(numba.float64, numba.float64, numba.float64, numba.float64)
type Kernel = Callable[[float, float, float, float], float]


@dataclass(frozen=True)
class Family:
    """A likelihood with its link. log p(y | eta) = kernel + constant, and only the kernel depends on eta."""

    name: ClassVar[str]
    link: ClassVar[str]
    size_key: ClassVar[str | None] = None
    """The model key that names the column of sizes."""
    parameter: ClassVar[str | None] = None
    parameter_prior: ClassVar[Distribution | None] = None
    parameter_is_probability: ClassVar[bool] = False
    needs_rate: ClassVar[bool] = False
    """Whether `link_variance` depends on the mean rate."""
    link_variance_text: ClassVar[str]
    """`link_variance` as a caption says it."""
    total_sd_scale: ClassVar[float]
    """The scale of the default prior on the total SD; for the Gaussian, in units of sd(y)."""
    probit_mixture: ClassVar[tuple[tuple[float, float], ...]] = ()
    """Pairs (weight, slope) with P(success in one trial) = Σ weight·Φ(slope·eta), where the family has them."""

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        """Scalar code that numba can compile. The Laplace engine needs nothing else to fit the family."""
        raise NotImplementedError

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        raise NotImplementedError

    def inverse_link(self, eta: Floats) -> Floats:
        raise NotImplementedError

    def mean(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return size * self.inverse_link(eta)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        raise NotImplementedError

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        """What the distribution adds to the denominator of the latent h². `rate` is the mean of inverse_link(eta)."""
        raise NotImplementedError

    def rough_eta(self, y: Floats, size: Floats) -> Floats:
        """A finite guess at the linear predictor from each record alone."""
        raise NotImplementedError

    def faults(self, y: Floats, size: Floats) -> dict[str, Flags]:
        """For each way in which finite data can leave the support, the rows that do."""
        return {}

    @property
    def compiled(self) -> Any:
        """The kernel as a function pointer for numba code."""
        return _compile(self.kernel)

    def log_density(self, y: Floats, size: Floats, eta: Floats, parameter: Any) -> Floats:
        """log p(y | eta), broadcast over all four arguments."""
        return _vectorise(self.kernel)(y, size, eta, parameter) + self.constant(y, size, parameter)


@cache
def _compile(kernel: Kernel) -> Any:
    return numba.cfunc(KERNEL, cache=True, error_model="numpy")(kernel)


@cache
def _vectorise(kernel: Kernel) -> Any:
    def apply(*arguments: Floats) -> Floats:
        arrays = np.broadcast_arrays(*arguments)
        return _apply(_compile(kernel), *(np.array(a, dtype=float).ravel() for a in arrays)).reshape(arrays[0].shape)

    return apply


@numba.njit(cache=True)
def _apply(kernel: Kernel, y: Floats, size: Floats, eta: Floats, parameter: Floats) -> Floats:
    result = np.empty(len(y))
    for i in range(len(y)):
        result[i] = kernel(y[i], size[i], eta[i], parameter[i])
    return result


@numba.njit(cache=True)
def log_normal_cdf(x: float) -> float:
    """log Φ(x), by its asymptotic series where Φ underflows."""
    if x > -30:
        return math.log(0.5 * math.erfc(-x / math.sqrt(2)))
    return -0.5 * x * x - math.log(-x * math.sqrt(2 * math.pi)) + math.log1p(-1 / x**2 + 3 / x**4 - 15 / x**6)


class Gaussian(Family):
    name, link = "gaussian", "identity"
    link_variance_text = "the residual"
    total_sd_scale = 2.0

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


class _Counted(Family):
    def faults(self, y: Floats, size: Floats) -> dict[str, Flags]:
        return {"is negative": y < 0, "is not a whole number": y != np.round(y)}


class _Trials(_Counted):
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


class BinomialLogit(_Trials):
    name = "binomial"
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


class BinomialProbit(_Trials):
    name, link = "binomial", "probit"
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


class BetaBinomial(_Trials):
    """Each record's success probability is Beta(p·shape, (1 − p)·shape)."""

    name = "beta_binomial"
    link_variance_text = "π²/3 and the variance of the beta variable's logit"
    needs_rate = True
    parameter, parameter_prior = "shape", Distribution("gamma", (2.0, 0.1))

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        odds = math.exp(min(max(eta, -300), 300))
        a, b = parameter * odds / (1 + odds), parameter / (1 + odds)
        return math.lgamma(y + a) - math.lgamma(a) + math.lgamma(size - y + b) - math.lgamma(b)

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        return super().constant(y, size, parameter) + special.gammaln(parameter) - special.gammaln(size + parameter)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        return super().variance(eta, size, parameter) * (size + parameter) / (1 + parameter)

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        eta = np.clip(eta, -300, 300)
        chance = rng.beta(parameter * special.expit(eta), parameter * special.expit(-eta))
        return rng.binomial(size.astype(int), chance).astype(float)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return np.pi**2 / 3 + special.polygamma(1, rate * parameter) + special.polygamma(1, (1 - rate) * parameter)


class Poisson(_Counted):
    name, link, size_key = "poisson", "log", "exposure"
    link_variance_text = "1/λ"
    needs_rate = True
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
    parameter_is_probability = True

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


class NegativeBinomial(Poisson):
    """Counts with mean μ and variance μ + μ²/shape."""

    name = "negative_binomial"
    link_variance_text = "1/λ + 1/shape"
    parameter, parameter_prior = "shape", Distribution("gamma", (2.0, 0.1))

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        return y * eta - (y + parameter) * math.log1p(size * math.exp(min(eta, 300)) / parameter)

    def constant(self, y: Floats, size: Floats, parameter: Any) -> Floats:
        rising = special.gammaln(y + parameter) - special.gammaln(parameter)
        return super().constant(y, size, parameter) + rising - y * np.log(parameter)

    def variance(self, eta: Floats, size: Any, parameter: Any) -> Floats:
        expected = size * np.exp(eta)
        return expected + expected**2 / parameter

    def sample(self, rng: np.random.Generator, eta: Floats, size: Floats, parameter: Any) -> Floats:
        return super().sample(rng, eta, size * rng.gamma(parameter, 1 / parameter, np.shape(eta)), parameter)

    def link_variance(self, rate: Any, parameter: Any) -> Any:
        return 1 / rate + 1 / parameter


FAMILIES: tuple[Family, ...] = (
    Gaussian(),
    BinomialLogit(),
    BinomialProbit(),
    BetaBinomial(),
    Poisson(),
    ZeroInflatedPoisson(),
    NegativeBinomial(),
)
"""Of the families with one name, the first has the default link."""


def choose_family(name: Any, link: Any) -> Family:
    return next(f for f in FAMILIES if f.name == name and link in (None, f.link))
