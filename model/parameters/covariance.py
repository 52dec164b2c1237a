"""The small covariance Σ among a term's components, or among the traits' residuals."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...common.arrays import Floats, upper_triangle
from .priors import correlation_matrix


@dataclass(frozen=True)
class Covariance:
    """A small Σ, as positions among the hyperparameters. Correlations run along the upper triangle, row by row."""

    variances: tuple[int, ...]
    correlations: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return len(self.variances)

    def position(self, row: int, column: int) -> int:
        """The hyperparameter that stands for this entry of Σ."""
        if row == column:
            return self.variances[row]
        return self.correlations[list(combinations(range(self.size), 2)).index((min(row, column), max(row, column)))]

    def correlation(self, hyper: Floats) -> Floats:
        """The correlation matrix (..., size, size) at hyperparameters (..., count)."""
        return correlation_matrix(hyper[..., self.correlations], self.size)

    def matrix(self, hyper: Floats) -> Floats:
        """Σ (..., size, size) at hyperparameters (..., count)."""
        if self.size == 1:
            return hyper[..., self.variances, None]
        sd = np.sqrt(hyper[..., self.variances])
        return sd[..., :, None] * sd[..., None, :] * self.correlation(hyper)

    def correlation_root(self, hyper: Floats) -> Floats:
        """The symmetric root of the correlation matrix. Unlike a Cholesky factor, it exists at a correlation of one."""
        values, vectors = np.linalg.eigh(self.correlation(hyper))
        return (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.mT

    def root(self, hyper: Floats) -> Floats:
        """R with R R' = Σ."""
        return np.sqrt(hyper[..., self.variances, None]) * self.correlation_root(hyper)

    def assign(self, hyper: Floats, matrix: Floats) -> None:
        """Set the hyperparameters, in place, to those at which Σ is `matrix`."""
        variances, (rows, columns) = matrix.diagonal(axis1=-2, axis2=-1), upper_triangle(self.size, 1)
        hyper[..., self.variances] = variances
        scale = np.sqrt(variances[..., rows] * variances[..., columns])
        hyper[..., self.correlations] = (matrix[..., rows, columns] / np.where(scale > 0, scale, 1)).clip(-1, 1)
