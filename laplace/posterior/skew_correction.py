"""The leading term that EP leaves out of the evidence.

EP matches two moments of each record's eta. What is left is, to second order, a sum over pairs of records:
    log Z − log Z_EP ≈ Σ_{m<n} skew[m]·skew[n]·correlation[m, n]³ / 6.
It grows with the variances, so without it their posteriors lie about a tenth of an SD too low on a binary trait.
Each row of the sum costs one solve, so it is estimated from a few rows, and taken as linear in the hyperparameters.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ...common.arrays import Floats, Integers
from ..hyperparameters.exploration import Exploration
from ..hyperparameters.importance import Sample, resample
from ..hyperparameters.support_points import Nodes
from ..likelihood.propagation import Propagation
from ..solver.conditional import Conditional
from ..threads import each

ROWS = 32
FURTHEST = 4.0
"""The line is not extended past this many posterior SDs."""


def correct_for_skew(integrator: Propagation, exploration: Exploration, nodes: Nodes) -> Exploration:
    """The exploration with its sample reweighted."""
    basis = np.column_stack([np.ones(len(nodes.weights)), nodes.places])
    anchors = linalg.qr(basis.T * nodes.weights**0.25, mode="r", pivoting=True)[1][: basis.shape[1]]
    values, chosen = [], None
    for node in anchors:
        conditional = integrator.condition(integrator.model, nodes.hyper[node], nodes.sites[node])
        skew = integrator.skewness(conditional, nodes.sites[node])
        # The same rows at every anchor, so that their sampling error mostly cancels from the slopes.
        rows, weights = chosen = chosen or _choose_rows(skew)
        values.append(weights @ pair_sums(conditional, skew, rows))
    level, *slopes = np.linalg.lstsq(basis[anchors], values, rcond=0.01)[0]
    change = level + nodes.sample_places.clip(-FURTHEST, FURTHEST) @ np.array(slopes)
    sample = exploration.sample
    return replace(exploration, sample=Sample(sample.points, sample.heights + change, sample.log_ratios + change))


def pair_sums(conditional: Conditional, skew: Floats, rows: Integers) -> Floats:
    """Each of these records' half of its pairs' terms."""
    matrix, scaled = conditional.system.matrix, skew / np.maximum(conditional.pair_covariance, 1e-12) ** 1.5

    def pair_sum(row: int) -> float:
        own, load = slice(*matrix.indptr[row : row + 2]), np.zeros(matrix.shape[1])
        load[matrix.indices[own]] = matrix.data[own]
        covariance = matrix @ conditional.covariance_times(load)
        covariance[row] = 0
        return scaled[row] * ((covariance * covariance) @ (covariance * scaled)) / 12

    return np.array(each(pair_sum, rows.tolist(), len(skew)))


def _choose_rows(skew: Floats) -> tuple[Integers, Floats]:
    """A systematic sample in order of skewness, which the order of the records cannot change, and its weights."""
    if len(skew) <= ROWS:
        return np.arange(len(skew)), np.ones(len(skew))
    chance = np.abs(skew) + 0.1 * np.abs(skew).mean() + 1e-300
    order = np.argsort(skew)
    rows = order[resample(chance[order], ROWS)]
    return rows, chance.sum() / chance[rows] / ROWS
