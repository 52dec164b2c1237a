"""What EP leaves out of the evidence (Opper, Paquet and Winther 2013).

EP matches two moments of each latent value. The leading term of what is left is a sum over pairs of them:
    log Z − log Z_EP ≈ Σ_{m<n} skew[m]·skew[n]·correlation[m, n]³ / 6.
It grows with the variances, so without it their posteriors lie about a tenth of an SD too low on a binary trait.
Each row of the sum costs one solve, so it is estimated from a few rows, and taken as linear in the hyperparameters.

Pairs within an animal or a record can be so strongly correlated that they move a posterior by half an SD and widen it.
Their part is integrated in full (`clusters`), and its curvature in the hyperparameters is kept.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ...common.algebra.threads import each
from ...common.arrays import Floats, Integers, upper_triangle
from ...model.sites.records import Latents
from ..hyperparameters.exploration import Exploration
from ..hyperparameters.importance import resample
from ..hyperparameters.support_points import Nodes
from ..likelihood.evidence import Fitted, Integrator
from .clusters import WithinRecords, find_clusters, latent_rows

ROWS = 32
"""For each trait. Their sampling error is a small part of a correction that is itself small."""
FURTHEST = 4.0
"""The correction is not extended past this many posterior SDs."""
STEEP = 0.1
"""A correction that moves the posterior by fewer SDs than this changes its width by under 1%."""
RIDGE = 0.02
"""It sets to zero any curvature that the nodes do not determine."""
STEP_IN_SDS = 0.15


def correct_for_skew(integrator: Integrator, exploration: Exploration, nodes: Nodes) -> Exploration:
    """The exploration with its sample reweighted."""

    def fitted_at(node: int) -> Fitted:
        return integrator.fitted(integrator.model, nodes.hyper[node], nodes.sites[node])

    basis, places = _linear(nodes.places), nodes.sample_places.clip(-FURTHEST, FURTHEST)
    anchors = linalg.qr(basis.T * nodes.weights**0.25, mode="r", pivoting=True)[1][: basis.shape[1]]
    between, within = np.zeros(len(basis)), np.zeros(len(basis))
    for node in anchors:
        skew = skewness((fitted := fitted_at(node)).latents)
        if node == anchors[0]:
            # The same rows at every anchor, so that their sampling error mostly cancels from the slopes.
            clusters, (rows, weights) = find_clusters(fitted, skew), _choose_rows(skew, integrator.design.trait)
        covered = np.zeros(len(skew))
        for part in (*clusters, *_own_sites(fitted)):
            covered += np.bincount(part.members, part.expanded(fitted, skew), len(skew))
        between[node] = weights @ (pair_sums(fitted, skew, rows) - covered[rows])
        within[node] = sum(part.integrated(fitted) for part in clusters)
    lines = np.linalg.lstsq(basis[anchors], np.column_stack([between, within])[anchors], rcond=0.01)[0]
    change = _linear(places) @ lines.sum(axis=1)
    if np.linalg.norm(lines[1:, 1]) > STEEP:
        for node in np.setdiff1d(np.arange(len(basis)), anchors):
            fitted = fitted_at(node)
            within[node] = sum(part.integrated(fitted) for part in clusters)
        change += _quadratic_fit(nodes, within - basis @ lines[:, 1], places)
    sample = exploration.sample
    sample = replace(sample, heights=sample.heights + change, log_ratios=sample.log_ratios + change)
    return replace(exploration, sample=sample)


def skewness(latents: Latents) -> Floats:
    """Of each tilted distribution. Its third cumulant is the derivative of its variance in its natural shift."""
    skew = np.zeros(len(latents.eta))
    for match in latents.matches:
        for axis, rows in enumerate(match.block.rows):
            variance, reach = np.maximum(latents.variance[rows], 1e-12), match.cavity.covariance[axis]
            step = STEP_IN_SDS / np.sqrt(variance)
            up, down = (match.moved(latents.records.hyper, axis, move).curvature for move in (step, -step))
            skew[rows] = np.einsum("an,abn,bn->n", reach, up - down, reach) / (2 * STEP_IN_SDS * variance)
    return skew


def pair_sums(fitted: Fitted, skew: Floats, rows: Integers) -> Floats:
    """Each of these observations' half of its pairs' terms, as far as their correlation comes through the effects."""
    matrix, scaled = latent_rows(fitted), skew / np.maximum(fitted.latents.variance, 1e-12) ** 1.5

    def pair_sum(row: int) -> float:
        own, load = slice(*matrix.indptr[row : row + 2]), np.zeros(matrix.shape[1])
        load[matrix.indices[own]] = matrix.data[own]
        covariance = matrix @ fitted.conditional.covariance_times(load)
        covariance[row] = 0
        return scaled[row] * ((covariance * covariance) @ (covariance * scaled)) / 12

    return np.array(each(pair_sum, rows.tolist(), len(skew)))


def _own_sites(fitted: Fitted) -> list[WithinRecords]:
    """The two latent values of one site are no pair, since EP has matched them together."""
    pairs = fitted.latents.records.likelihood.pairs
    return [WithinRecords.of(fitted, own[0, 1]) for own in pairs if len(own) == 2]


def _choose_rows(skew: Floats, trait: Integers) -> tuple[Integers, Floats]:
    """A systematic sample in order of skewness, which the order of the records cannot change, and its weights."""
    skewed = np.flatnonzero(skew)
    count = ROWS * len(np.unique(trait[skewed]))
    if len(skewed) <= count:
        return skewed, np.ones(len(skewed))
    order = skewed[np.lexsort((skew[skewed], trait[skewed]))]
    chance = np.abs(skew[order]) + 0.1 * np.abs(skew[order]).mean()
    chosen = resample(chance, count)
    return order[chosen], chance.sum() / chance[chosen] / count


def _linear(places: Floats) -> Floats:
    return np.column_stack([np.ones(len(places)), places])


def _quadratic_fit(nodes: Nodes, values: Floats, places: Floats) -> Floats:
    """At `places`, the quadratic that best fits the values at the nodes."""
    size = places.shape[1]
    (rows, columns), curvature = upper_triangle(size), np.zeros((size, size))
    terms = np.column_stack([_linear(nodes.places), nodes.places[:, rows] * nodes.places[:, columns]])
    weighted = terms.T * np.sqrt(nodes.weights)
    penalty = np.diag(np.where(np.arange(terms.shape[1]) > size, RIDGE, 1e-8))
    coefficients = np.linalg.solve(weighted @ terms + penalty, weighted @ values)
    curvature[rows, columns] = coefficients[size + 1 :]
    return _linear(places) @ coefficients[: size + 1] + (places @ curvature * places).sum(axis=1)
