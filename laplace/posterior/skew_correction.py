"""What EP leaves out of the evidence (Opper, Paquet and Winther 2013).

EP matches two moments of each latent value. The leading term of what is left is a sum over pairs of them:
    log Z − log Z_EP ≈ Σ_{m<n} skew[m]·skew[n]·correlation[m, n]³ / 6.
It grows with the variances, so without it their posteriors lie about a tenth of an SD too low on a binary trait.
Each row of the sum costs one solve, so it is estimated from a few rows.

Pairs within an animal or a record can be so strongly correlated that they move a posterior by half an SD and widen it.
Their part is integrated in full (`clusters`). The whole is taken as linear in the hyperparameters where it is slight or
they are well known, and otherwise as a curve through all the nodes.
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
from .clusters import Clusters, WithinRecords, find_clusters, latent_rows

ROWS = 32
"""For each trait. Their sampling error is a small part of a correction that is itself small."""
FURTHEST, FURTHEST_LINE = 4.0, 8.0
"""In posterior SDs, how far the correction is extended. A curve's linear part goes further, to lift a long tail."""
STEEP = 0.1
"""A correction that moves the posterior by fewer SDs than this changes its width by under 1%."""
VAGUE = 0.4
"""A variance with this coefficient of variation spans too wide a range for a straight line."""
RIDGE = 0.02
"""It sets to zero any curvature that the nodes do not determine."""
TAIL = 0.015
"""The posterior's mass beyond each of two further points, about 2.2 SDs out."""
STEP_IN_SDS = 0.15


def correct_for_skew(integrator: Integrator, exploration: Exploration, nodes: Nodes) -> Exploration:
    """The exploration with its sample reweighted."""
    sample, basis, remainder = exploration.sample, _linear(nodes.places), _Remainder(integrator)
    anchors = linalg.qr(basis.T * nodes.weights**0.25, mode="r", pivoting=True)[1][: basis.shape[1]]
    anchors = anchors[np.argsort(np.linalg.norm(nodes.places[anchors], axis=1))]
    values = {node: remainder.at(nodes.hyper[node], nodes.sites[node]) for node in anchors}
    lines = np.linalg.lstsq(basis[anchors], np.array(list(values.values())), rcond=0.01)[0]
    places, line = nodes.sample_places.clip(-FURTHEST, FURTHEST), lines.sum(axis=1)
    variances = exploration.hyper[:, : len(integrator.design.components)]
    is_vague = (sample.weights @ variances**2 > (1 + VAGUE**2) * (sample.weights @ variances) ** 2).any()
    slope = np.linalg.norm(line[1:])
    if np.linalg.norm(lines[1:, 1]) > STEEP or is_vague and slope > STEEP / 2:
        # The nodes can be too few, or all to one side, to show how the correction bends towards both tails.
        order = np.argsort(places @ line[1:])
        ends = order[np.searchsorted(np.cumsum(sample.weights[order]), [TAIL, 1 - TAIL])]
        found = [values.get(node) or remainder.at(nodes.hyper[node], nodes.sites[node]) for node in range(len(basis))]
        found += [remainder.at(hyper, integrator.sites_at(hyper)) for hyper in exploration.hyper[ends]]
        known, weights = np.vstack([nodes.places, nodes.sample_places[ends]]), np.append(nodes.weights, [TAIL, TAIL])
        change = _curve(known, weights, np.sum(found, axis=1), line[1:] / slope, nodes.sample_places)
    else:
        change = _linear(places) @ line
    sample = replace(sample, heights=sample.heights + change, log_ratios=sample.log_ratios + change)
    return replace(exploration, sample=sample)


class _Remainder:
    """The rows and clusters of the first point, which should be central, serve at all: their error mostly cancels."""

    def __init__(self, integrator: Integrator) -> None:
        self._integrator = integrator
        self._chosen: tuple[list[Clusters], Integers, Floats] | None = None

    def at(self, hyper: Floats, sites: Floats) -> tuple[float, float]:
        """The parts of log Z − log Z_EP between clusters and within them."""
        integrator = self._integrator
        fitted = integrator.fitted(integrator.model, hyper, sites)
        skew, covered = skewness(fitted.latents), np.zeros(len(fitted.latents.eta))
        self._chosen = self._chosen or (find_clusters(fitted, skew), *_choose_rows(skew, integrator.design.trait))
        clusters, rows, weights = self._chosen
        for part in (*clusters, *_own_sites(fitted)):
            covered += np.bincount(part.members, part.expanded(fitted, skew), len(skew))
        between = weights @ (pair_sums(fitted, skew, rows) - covered[rows])
        return float(between), sum(part.integrated(fitted) for part in clusters)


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


def _curve(known: Floats, weights: Floats, values: Floats, direction: Floats, places: Floats) -> Floats:
    """At `places`, the quadratic with a cubic term along `direction` that best fits the values at the `known` ones."""
    size, near = places.shape[1], places.clip(-FURTHEST, FURTHEST)
    (rows, columns), curvature = upper_triangle(size), np.zeros((size, size))
    inner = known.clip(-FURTHEST, FURTHEST)
    cubes, near_cubes = ((points @ direction).clip(-FURTHEST, FURTHEST) ** 3 for points in (inner, near))
    terms = np.column_stack(
        [_linear(known.clip(-FURTHEST_LINE, FURTHEST_LINE)), inner[:, rows] * inner[:, columns], cubes]
    )
    weighted = terms.T * np.sqrt(weights)
    penalty = np.diag(np.where(np.arange(terms.shape[1]) > size, RIDGE, 1e-8))
    coefficients = np.linalg.solve(weighted @ terms + penalty, weighted @ values)
    curvature[rows, columns] = coefficients[size + 1 : -1]
    line = _linear(places.clip(-FURTHEST_LINE, FURTHEST_LINE)) @ coefficients[: size + 1]
    return line + (near @ curvature * near).sum(axis=1) + coefficients[-1] * near_cubes
