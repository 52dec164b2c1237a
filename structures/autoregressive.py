"""First-order autoregression on a line or a grid of whole-number positions."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from math import prod

import numpy as np
from scipy import sparse

from ..common.arrays import Floats
from .base import Structure


@dataclass(frozen=True, eq=False)
class Autoregressive(Structure):
    """K = K₁ ⊗ K₂ over the axes of a grid, where Kₐ[i, j] = ρₐ^|i − j|. The last axis varies fastest.

    Kₐ⁻¹ = (I − ρ·N + ρ²·E)/(1 − ρ²), where N marks neighbours and E the positions that are not at an end.
    """

    axes: tuple[str, ...]
    first: tuple[int, ...]
    """The first position along each axis."""
    shape: tuple[int, ...]
    correlations: tuple[float, ...]

    stan_form = "autoregressive"

    @classmethod
    def over(cls, axes: tuple[str, ...], first: tuple[int, ...], last: tuple[int, ...]) -> "Autoregressive":
        """Every position from `first` to `last`, labelled like `3:17`."""
        ranges = [list(map(str, range(low, high + 1))) for low, high in zip(first, last, strict=True)]
        labels = np.array(list(map(":".join, product(*ranges))), dtype=object)
        return cls(labels, axes, first, tuple(map(len, ranges)), (0.5,) * len(axes))

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(f"autocorrelation[{axis}]" for axis in self.axes)

    def at(self, values: Floats) -> "Autoregressive":
        moved = replace(self, correlations=tuple(map(float, values)))
        vars(moved)["basis"] = self.basis
        return moved

    @cached_property
    def basis(self) -> list[sparse.csc_array]:
        return [sparse.csc_array(reduce(_kronecker, parts)) for parts in product(*map(_line_basis, self.shape))]

    def coefficients(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        own = [np.array([1, -rho, rho**2]) / (1 - rho**2) for rho in values]
        slopes = [np.array([2 * rho, -1 - rho**2, 2 * rho]) / (1 - rho**2) ** 2 for rho in values]
        derivatives = [reduce(np.kron, [*own[:axis], slopes[axis], *own[axis + 1 :]]) for axis in range(len(own))]
        return reduce(np.kron, own), np.array(derivatives), -2 * values / (1 - values**2) * self._steps

    @cached_property
    def precision(self) -> sparse.csc_array:
        weights = self.coefficients(np.array(self.correlations))[0]
        return sparse.csc_array(sum(weight * matrix for weight, matrix in zip(weights, self.basis, strict=True)))

    @property
    def diagonal(self) -> Floats:
        return np.ones(self.size)

    @property
    def log_determinant(self) -> float:
        return float(self._steps @ np.log1p(-np.square(self.correlations)))

    @property
    def _steps(self) -> Floats:
        """The pairs of neighbours along each axis."""
        return np.array([prod(self.shape) * (1 - 1 / length) for length in self.shape])

    def colour(self, noise: Floats) -> Floats:
        result = np.array(noise, dtype=float, order="C")
        for rho, line in self._lines(result):
            line[1:] *= np.sqrt(1 - rho**2)
            _accumulate(line, rho)
        return result

    def multiply(self, values: Floats) -> Floats:
        result = np.array(values, dtype=float, order="C")
        for rho, line in self._lines(result):
            _accumulate(line[::-1], rho)
            line[1:] *= 1 - rho**2
            _accumulate(line, rho)
        return result

    def _lines(self, values: Floats) -> list[tuple[float, Floats]]:
        """For each axis, its ρ and a view of the values with that axis first."""
        grid = values.reshape(*self.shape, -1)
        return [(rho, np.moveaxis(grid, axis, 0)) for axis, rho in enumerate(self.correlations)]


def _accumulate(line: Floats, rho: float) -> None:
    for position in range(1, len(line)):
        line[position] += rho * line[position - 1]


def _kronecker(left: sparse.sparray, right: sparse.sparray) -> sparse.sparray:
    return sparse.kron(left, right, format="csc")


def _line_basis(length: int) -> list[sparse.sparray]:
    """I, N and E, for a line of two positions or more."""
    inner = np.arange(1, length - 1)
    neighbours = sparse.eye_array(length, k=1) + sparse.eye_array(length, k=-1)
    return [
        sparse.eye_array(length),
        neighbours,
        sparse.csc_array((np.ones(len(inner)), (inner, inner)), (length,) * 2),
    ]
