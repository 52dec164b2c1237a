"""The one-dimensional priors: each has its argument names, normalised log density and quantiles here."""

from collections.abc import Callable
from dataclasses import dataclass
from math import lgamma, log, pi

import numpy as np
from scipy import special

from ...common.arrays import Floats


@dataclass(frozen=True)
class Form:
    arguments: tuple[str, ...]
    log_density: Callable[..., Floats]
    quantile: Callable[..., Floats]


FORMS = {
    "normal": Form(
        ("mean", "sd"),
        lambda x, mean, sd: -0.5 * ((x - mean) / sd) ** 2 - log(sd) - 0.5 * log(2 * pi),
        lambda p, mean, sd: mean + sd * special.ndtri(p),
    ),
    "half_normal": Form(
        ("scale",),
        lambda x, scale: -0.5 * (x / scale) ** 2 - log(scale) + 0.5 * log(2 / pi),
        lambda p, scale: scale * special.ndtri((1 + p) / 2),
    ),
    "half_t": Form(
        ("df", "scale"),
        lambda x, df, scale: (
            log(2 / scale)
            - 0.5 * log(df)
            - special.betaln(df / 2, 0.5)
            - (df + 1) / 2 * np.log1p((x / scale) ** 2 / df)
        ),
        lambda p, df, scale: scale * special.stdtrit(df, (1 + p) / 2),
    ),
    "exponential": Form(("rate",), lambda x, rate: log(rate) - rate * x, lambda p, rate: -np.log1p(-p) / rate),
    "gamma": Form(
        ("shape", "rate"),
        lambda x, shape, rate: shape * log(rate) - lgamma(shape) + (shape - 1) * np.log(x) - rate * x,
        lambda p, shape, rate: special.gammaincinv(shape, p) / rate,
    ),
    "inv_gamma": Form(
        ("shape", "scale"),
        lambda x, shape, scale: shape * log(scale) - lgamma(shape) - (shape + 1) * np.log(x) - scale / x,
        lambda p, shape, scale: scale / special.gammainccinv(shape, p),
    ),
    "beta": Form(
        ("a", "b"),
        lambda x, a, b: special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b),
        lambda p, a, b: special.betaincinv(a, b, p),
    ),
    "uniform": Form(
        ("low", "high"),
        lambda x, low, high: np.full(np.shape(x), -log(high - low)),
        lambda p, low, high: low + p * (high - low),
    ),
    # A known value adds no dimension, and so no density.
    "fixed": Form(("value",), lambda x, value: np.zeros(np.shape(x)), lambda p, value: np.full(np.shape(p), value)),
}


@dataclass(frozen=True)
class Distribution:
    """One of `FORMS` with its arguments, such as `half_normal(1)`."""

    name: str
    arguments: tuple[float, ...]

    @property
    def is_fixed(self) -> bool:
        return self.name == "fixed"

    def log_density(self, values: Floats) -> Floats:
        return FORMS[self.name].log_density(values, *self.arguments)

    def quantile(self, probabilities: Floats) -> Floats:
        return FORMS[self.name].quantile(probabilities, *self.arguments)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{argument:.6g}' for argument in self.arguments)})"
