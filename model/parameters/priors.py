"""Priors on the hyperparameters, as densities on the values themselves. Engines add their own Jacobians.

A vector of hyperparameters holds every variance, then every correlation, then the family's parameter. Each prior
covers some `positions` in it. `log_density` takes an array (..., len(positions)); `sample` returns one such row each.
"""

from dataclasses import dataclass
from math import lgamma, log

import numpy as np
from scipy import special

from ...common.arrays import Floats, upper_triangle
from .distributions import Distribution


@dataclass(frozen=True)
class Single:
    """One value with a prior of its own. With `on_sd`, the value is a variance and the prior is on its root."""

    position: int
    distribution: Distribution
    on_sd: bool = False

    @property
    def positions(self) -> tuple[int, ...]:
        return (self.position,)

    def log_density(self, values: Floats) -> Floats:
        value = values[..., 0]
        if self.on_sd and not self.distribution.is_fixed:
            return self.distribution.log_density(np.sqrt(value)) - 0.5 * np.log(4 * value)
        return self.distribution.log_density(value)

    def quantile(self, probabilities: Floats) -> Floats:
        return self.distribution.quantile(probabilities) ** (2 if self.on_sd else 1)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return self.quantile(rng.random((count, 1)))


@dataclass(frozen=True)
class Partition:
    """Variances v with T = Σ weight·v, shares weight·v/T ~ Dirichlet(concentration), and `total` the prior on √T.

    A weight is 1, or for a random slope the mean square of its covariate, which makes the prior free of its units.
    Under a fixed total, the density is that of all the variances but the last.
    """

    positions: tuple[int, ...]
    weights: tuple[float, ...]
    concentration: tuple[float, ...]
    total: Distribution

    def log_density(self, values: Floats) -> Floats:
        parts = values * self.weights
        total = parts.sum(axis=-1)
        alpha = np.array(self.concentration)
        density = lgamma(alpha.sum()) - sum(map(lgamma, alpha)) + np.log(parts) @ (alpha - 1)
        density = density - (alpha.sum() - 1) * np.log(total) + np.log(self.weights).sum()
        if self.total.is_fixed:
            return density - log(self.weights[-1])
        return density + Single(0, self.total, on_sd=True).log_density(total[..., None])

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return (
            self.total.quantile(rng.random((count, 1))) ** 2 * rng.dirichlet(self.concentration, count) / self.weights
        )


@dataclass(frozen=True)
class Lkj:
    """The LKJ density, ∝ det(R)^(eta − 1), on the upper triangle of a correlation matrix R, row by row."""

    positions: tuple[int, ...]
    size: int
    eta: float

    @property
    def shapes(self) -> Floats:
        """Under LKJ the partial correlations are independent betas on (−1, 1), with these shapes."""
        return self.eta + (self.size - 2 - upper_triangle(self.size, 1)[0]) / 2

    def log_density(self, values: Floats) -> Floats:
        constant = ((2 * self.shapes - 1) * log(2) + special.betaln(self.shapes, self.shapes)).sum()
        if self.eta == 1:
            return np.full(values.shape[:-1], -constant)
        return (self.eta - 1) * np.linalg.slogdet(correlation_matrix(values, self.size))[1] - constant

    def from_partial(self, partial: Floats) -> Floats:
        """The correlations that have these partial correlations (of a C-vine), in the same layout."""
        rows, columns = upper_triangle(self.size, 1)
        root = np.zeros((*partial.shape[:-1], self.size, self.size))
        left = np.ones((*partial.shape[:-1], self.size))
        for k, (row, column) in enumerate(zip(rows, columns, strict=True)):
            root[..., column, row] = partial[..., k] * np.sqrt(left[..., column])
            left[..., column] *= 1 - partial[..., k] ** 2
        root[..., range(self.size), range(self.size)] = np.sqrt(left)
        return (root[..., rows, :] * root[..., columns, :]).sum(axis=-1)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return self.from_partial(2 * rng.beta(self.shapes, self.shapes, (count, len(self.positions))) - 1)


type Prior = Single | Partition | Lkj


def correlation_matrix(upper: Floats, size: int) -> Floats:
    """(..., size, size) from the upper triangle, row by row."""
    matrix = np.ones((*upper.shape[:-1], size, size))
    rows, columns = upper_triangle(size, 1)
    matrix[..., rows, columns] = matrix[..., columns, rows] = upper
    return matrix


def log_prior(priors: tuple[Prior, ...], hyper: Floats) -> Floats:
    """The joint log density of hyperparameters (..., count)."""
    density = np.zeros(hyper.shape[:-1])
    for prior in priors:
        density += prior.log_density(hyper[..., prior.positions])
    return density


def sample_prior(priors: tuple[Prior, ...], rng: np.random.Generator, count: int) -> Floats:
    """Draws of the hyperparameters, (count, number of hyperparameters)."""
    hyper = np.empty((count, sum(len(prior.positions) for prior in priors)))
    for prior in priors:
        hyper[:, prior.positions] = prior.sample(rng, count)
    return hyper
