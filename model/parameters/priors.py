"""The blocks of the hyperparameters' prior, as densities on the values themselves.

Each block covers some `positions`, and its methods take or give arrays (..., len(positions)). `from_free` maps
unconstrained values to the block's, and gives the log Jacobian of that map. It reads only the `free_positions`, and
takes zeros in the others.
"""

from dataclasses import dataclass
from math import inf, lgamma, log

import numpy as np
from scipy import special

from ...common.arrays import Floats, upper_triangle
from .distributions import Distribution

LARGEST_LOG = 200.0
"""The square of a larger value would overflow."""
LARGEST_LOGIT = 30.0
"""A larger value would round to its bound."""


@dataclass(frozen=True)
class Single:
    """One value with a prior of its own. With `on_sd`, the value is a variance and the prior is on its root."""

    position: int
    distribution: Distribution
    on_sd: bool = False
    bounds: tuple[float, float] = (0.0, inf)

    @property
    def positions(self) -> tuple[int, ...]:
        return (self.position,)

    def log_density(self, values: Floats) -> Floats:
        value = values[..., 0]
        if self.on_sd and not self.distribution.is_fixed:
            return self.distribution.log_density(np.sqrt(value)) - 0.5 * np.log(4 * value)
        return self.distribution.log_density(value)

    @property
    def free_positions(self) -> tuple[int, ...]:
        return () if self.distribution.is_fixed else self.positions

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        """The exponential, or between two bounds the logistic."""
        low, high = self.bounds
        if self.distribution.is_fixed:
            return self.quantile(np.full(free.shape, 0.5)), np.zeros(free.shape[:-1])
        if high == inf:
            free = free.clip(-LARGEST_LOG, LARGEST_LOG)
            return np.exp(free), free[..., 0]
        slope = log(high - low) + special.log_expit(free) + special.log_expit(-free)
        part = special.expit(free.clip(-LARGEST_LOGIT if low else -LARGEST_LOG, LARGEST_LOGIT))
        return low + (high - low) * part, slope[..., 0]

    def to_free(self, values: Floats) -> Floats:
        low, high = self.bounds
        return np.log(values) if high == inf else special.logit((values - low) / (high - low))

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

    @property
    def free_positions(self) -> tuple[int, ...]:
        return self.positions[:-1] if self.total.is_fixed else self.positions

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        """Free values are log variances, or under a fixed total the log ratios of the shares to the last."""
        free = free.clip(-LARGEST_LOG, LARGEST_LOG)
        if not self.total.is_fixed:
            return np.exp(free), free.sum(axis=-1)
        total = self.total.arguments[0] ** 2
        parts = total * special.softmax(free, axis=-1)
        return parts / self.weights, np.log(parts).sum(axis=-1) - log(total) - np.log(self.weights[:-1]).sum()

    def to_free(self, values: Floats) -> Floats:
        parts = values * self.weights
        return np.log(parts / parts[..., -1:] if self.total.is_fixed else values)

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

    @property
    def free_positions(self) -> tuple[int, ...]:
        return self.positions

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        """Free values are the atanh of the partial correlations."""
        powers = (self.size - upper_triangle(self.size, 1)[0]) / 2
        partial = np.tanh(free.clip(-LARGEST_LOGIT / 2, LARGEST_LOGIT / 2))
        return self.from_partial(partial), (log(4) - 2 * np.logaddexp(free, -free)) @ powers

    def to_free(self, values: Floats) -> Floats:
        root = np.linalg.cholesky(correlation_matrix(values, self.size))
        left = 1 - (np.cumsum(root**2, axis=-1) - root**2)
        rows, columns = upper_triangle(self.size, 1)
        return np.arctanh(root[..., columns, rows] / np.sqrt(left[..., columns, rows]))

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


@dataclass(frozen=True)
class KnownCorrelations:
    """A correlation matrix with known entries, laid out as for `Lkj`."""

    positions: tuple[int, ...]
    values: tuple[float, ...]

    free_positions = ()

    def log_density(self, values: Floats) -> Floats:
        return np.zeros(values.shape[:-1])

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        return np.broadcast_to(self.values, free.shape), np.zeros(free.shape[:-1])

    def to_free(self, values: Floats) -> Floats:
        return np.zeros(values.shape)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return np.tile(self.values, (count, 1))


@dataclass(frozen=True)
class Ordered:
    """Thresholds: independent values from one distribution, given that they increase."""

    positions: tuple[int, ...]
    distribution: Distribution

    @property
    def free_positions(self) -> tuple[int, ...]:
        return self.positions

    def log_density(self, values: Floats) -> Floats:
        return self.distribution.log_density(values).sum(axis=-1) + lgamma(len(self.positions) + 1)

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        """Free values are the first threshold and the logs of the gaps."""
        gaps = free[..., 1:].clip(-LARGEST_LOG, LARGEST_LOG)
        return np.concatenate([free[..., :1], np.exp(gaps)], axis=-1).cumsum(axis=-1), gaps.sum(axis=-1)

    def to_free(self, values: Floats) -> Floats:
        return np.concatenate([values[..., :1], np.log(np.diff(values))], axis=-1)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return np.sort(self.distribution.quantile(rng.random((count, len(self.positions)))), axis=1)


type Prior = Single | Partition | Lkj | KnownCorrelations | Ordered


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
