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
FURTHEST, FURTHEST_WITHIN = 4.0, 8.0
"""In posterior SDs, how far the correction is extended. The clusters' line goes further, as it lifts a long tail."""
STEEP = 0.1
"""A correction that moves the posterior by fewer SDs than this changes its width by under 1%."""
RIDGE = 0.02
"""It sets to zero any curvature that the nodes do not determine."""
TAIL = 0.015
"""The posterior's mass beyond each of two further points, about 2.2 SDs out."""
STEP_IN_SDS = 0.15


def correct_for_skew(integrator: Integrator, exploration: Exploration, nodes: Nodes) -> Exploration:
    """The exploration with its sample reweighted."""

    def fitted_at(node: int) -> Fitted:
        return integrator.fitted(integrator.model, nodes.hyper[node], nodes.sites[node])

    def integrated(fitted: Fitted) -> float:
        return sum(part.integrated(fitted) for part in clusters)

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
        within[node] = integrated(fitted)
    lines = np.linalg.lstsq(basis[anchors], np.column_stack([between, within])[anchors], rcond=0.01)[0]
    far = nodes.sample_places.clip(-FURTHEST_WITHIN, FURTHEST_WITHIN)
    change = _linear(places) @ lines[:, 0] + _linear(far) @ lines[:, 1]
    sample, slopes = exploration.sample, lines[1:, 1]
    if np.linalg.norm(slopes) > STEEP:
        for node in np.setdiff1d(np.arange(len(basis)), anchors):
            within[node] = integrated(fitted_at(node))
        # The nodes can be too few, or all to one side, to show how the correction bends towards both tails.
        order = np.argsort(places @ slopes)
        ends = order[np.searchsorted(np.cumsum(sample.weights[order]), [TAIL, 1 - TAIL])]
        further = [
            integrated(integrator.fitted(integrator.model, h, integrator.sites_at(h))) for h in exploration.hyper[ends]
        ]
        known, weights = np.vstack([nodes.places, nodes.sample_places[ends]]), np.append(nodes.weights, [TAIL, TAIL])
        left = np.append(within, further) - _linear(known) @ lines[:, 1]
        change += _bend(known, weights, left, slopes / np.linalg.norm(slopes), places)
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


def _bend(known: Floats, weights: Floats, values: Floats, direction: Floats, places: Floats) -> Floats:
    """At `places`, the quadratic with a cubic term along `direction` that best fits the values at the `known` ones."""
    size = places.shape[1]
    (rows, columns), curvature = upper_triangle(size), np.zeros((size, size))
    terms = np.column_stack([_linear(known), known[:, rows] * known[:, columns], (known @ direction) ** 3])
    weighted = terms.T * np.sqrt(weights)
    penalty = np.diag(np.where(np.arange(terms.shape[1]) > size, RIDGE, 1e-8))
    coefficients = np.linalg.solve(weighted @ terms + penalty, weighted @ values)
    curvature[rows, columns] = coefficients[size + 1 : -1]
    quadratic = _linear(places) @ coefficients[: size + 1] + (places @ curvature * places).sum(axis=1)
    return quadratic + coefficients[-1] * (places @ direction).clip(-FURTHEST, FURTHEST) ** 3
