"""The contract of a likelihood.

In every method `size` is the number of trials or the exposure, `eta` is the latent value without the exposure, and
`parameter` is the family's own (`Response.parameter`). A Gaussian's is its residual variance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numba
import numpy as np

from ...common.arrays import Flags, Floats
from ..parameters.distributions import Distribution

KERNEL = numba.float64(numba.float64, numba.float64, numba.float64, numba.float64)
SHAPE_PRIOR = Distribution("inv_gamma", (0.4, 0.3))
"""Its tail is heavy enough to reach the limit of no extra dispersion. It is brms's default for the same parameter."""
STIRLING_BASE = 300.0
"""From here two terms of Stirling's series are within 1e-10."""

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
    parameter_is_vector: ClassVar[bool] = False
    """Whether it has several values, along a last axis, as thresholds do."""
    is_exact: ClassVar[bool] = False
    """Whether a record is its latent value, which then always has a residual."""
    is_overdispersed: ClassVar[bool] = False
    """Whether it takes a residual for overdispersion. A record of one trial never does."""
    has_thresholds: ClassVar[bool] = False
    """Whether a record of one trial says in which interval its latent value plus noise lies. See `bounds`."""
    has_intercept: ClassVar[bool] = True
    can_be_censored: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = True
    needs_rate: ClassVar[bool] = False
    """Whether `link_variance` depends on the mean rate."""
    link_variance_text: ClassVar[str]
    """`link_variance` as a caption says it."""
    total_sd_scale: ClassVar[float]
    """The scale of the default prior on the total SD; for the Gaussian, in units of sd(y)."""
    probit_mixture: ClassVar[tuple[tuple[float, float], ...]] = ()
    """Pairs (weight, slope) with P(success in one trial) = Σ weight·Φ(slope·eta), where the family has them."""
    is_probit_interval: ClassVar[bool] = False
    """Whether the noise of `has_thresholds` is standard normal in every record, which gives closed forms."""
    zeros_hide_counts: ClassVar[bool] = False
    """Whether a zero may come from the count as well as from `zero_probability`, as it cannot in a hurdle."""

    @staticmethod
    def kernel(y: float, size: float, eta: float, parameter: float) -> float:
        """Scalar code that numba can compile. The Laplace engine needs nothing else to fit the family."""
        raise NotImplementedError

    def kernel_arguments(self, data: Floats, parameter: Any) -> tuple[Floats, float]:
        """What the kernel takes for (y, size), which are `data` (2, records), and for the parameter."""
        return data, float(parameter)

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

    def parameter_start(self, y: Floats) -> list[float]:
        """A rough value for each of the family's parameters."""
        return [0.25 if self.parameter_is_probability else 7.0] * bool(self.parameter)

    def bounds(self, y: Floats, parameter: Any) -> tuple[Floats, Floats]:
        """With `has_thresholds`: the interval in which a record of one trial puts its liability."""
        raise NotImplementedError

    def from_liability(self, liability: Floats, parameter: Any) -> Floats:
        """The record that a liability gives, where `Response.is_liability`."""
        raise NotImplementedError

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


@numba.vectorize(cache=True)
def log_rising_ratio(base: float, count: float) -> float:
    """log[Γ(base + count) / (Γ(base) · base^count)], by Stirling's series where the gammas would cancel."""
    if base < STIRLING_BASE:
        return math.lgamma(base + count) - math.lgamma(base) - count * math.log(base)
    return (base + count - 0.5) * math.log1p(count / base) - count - count / (12 * base * (base + count))


class Counted(Family):
    def faults(self, y: Floats, size: Floats) -> dict[str, Flags]:
        return {"is negative": y < 0, "is not a whole number": y != np.round(y)}
