"""How the fixed part of the linear predictor is spread over the records, in each draw."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...common.arrays import Floats
from ...model.design import Design

STRATA = 32


@dataclass(frozen=True, eq=False)
class FixedPart:
    """The records in a few strata of similar fixed part, so that averaging over them does not grow with their number.

    `mean` and `variance` (draws, strata) are exact within each stratum. `share` is the stratum's part of the records
    and `size` the harmonic mean of its trials or exposures.
    """

    share: Floats
    size: Floats
    mean: Floats
    variance: Floats

    @property
    def overall_mean(self) -> Floats:
        return self.mean @ self.share

    @property
    def overall_variance(self) -> Floats:
        return (self.variance + (self.mean - self.overall_mean[:, None]) ** 2) @ self.share


def fixed_part(design: Design, beta: Floats, trait: int = 0) -> FixedPart:
    """From draws of beta with any leading axes, which are laid end to end."""
    beta = beta.reshape(int(np.prod(beta.shape[:-1])), -1)
    chosen = np.flatnonzero(design.trait == trait)
    matrix, offset = design.fixed.matrix[chosen], design.fixed.offset[chosen]
    centre = matrix @ beta.mean(axis=0) + offset
    edges = np.unique(centre)
    exact = len(edges) <= STRATA
    if not exact:
        # Quantiles resolve the bulk of the records, and even steps their tails.
        steps = np.linspace(0, 1, STRATA // 2)
        edges = np.union1d(np.quantile(centre, steps), edges[0] + steps * np.ptp(edges))
    stratum = np.searchsorted(edges, centre)
    if not exact:
        matrix = sparse.hstack([matrix, sparse.csr_array(offset[:, None])], format="csr")
        beta = np.column_stack([beta, np.ones(len(beta))])
    members = [np.flatnonzero(stratum == label) for label in np.unique(stratum)]
    if exact:
        first = [rows[0] for rows in members]
        mean = beta @ matrix[first].toarray().T + offset[first]
        variance = np.zeros_like(mean)
    else:
        mean, variance = np.stack([_moments(matrix[rows], beta) for rows in members], axis=-1)
    share = np.array([len(rows) for rows in members]) / len(chosen)
    size = np.array([1 / np.mean(1 / design.size[chosen[rows]]) for rows in members])
    return FixedPart(share, size, mean, variance)


def _moments(matrix: sparse.csr_array, beta: Floats) -> Floats:
    """The mean and variance over the rows of matrix @ beta, (2, draws)."""
    used = np.flatnonzero(np.bincount(matrix.indices))
    matrix, beta = matrix[:, used], beta[:, used]
    average = matrix.mean(axis=0)
    covariance = (matrix.T @ matrix).toarray() / matrix.shape[0] - np.outer(average, average)
    return np.array([beta @ average, np.maximum(((beta @ covariance) * beta).sum(axis=1), 0)])
