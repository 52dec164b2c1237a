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
from scipy import linalg, sparse

from ...common.algebra.threads import each
from ...common.arrays import Floats, Integers, upper_triangle
from ..hyperparameters.exploration import Exploration
from ..hyperparameters.importance import resample
from ..hyperparameters.support_points import Nodes
from ..likelihood.evidence import Fitted, Integrator
from .clusters import Clusters, find_clusters, latent_rows
from .skewness import Skewness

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
        self._chosen: tuple[list[Clusters], Floats] | None = None

    def at(self, hyper: Floats, sites: Floats) -> tuple[float, float]:
        """The parts of log Z − log Z_EP between clusters and within them."""
        integrator = self._integrator
        fitted = integrator.fitted(integrator.model, hyper, sites)
        skewness = Skewness.of(fitted.latents)
        skew = skewness.by_site(skewness.weights)
        self._chosen = self._chosen or (find_clusters(fitted, skew), _choose_sites(skewness, integrator.design.trait))
        clusters, weights = self._chosen
        terms = np.flatnonzero(weights[skewness.sites])
        between = weights[skewness.sites[terms]] @ pair_sums(fitted, skewness, terms)
        between -= sum(weights[part.members] @ part.expanded(fitted, skew) for part in clusters)
        return float(between), sum(part.integrated(fitted) for part in clusters)


def pair_sums(fitted: Fitted, skewness: Skewness, terms: Integers) -> Floats:
    """Each of these terms' half of its pairs with other sites, for the correlation that comes through the effects."""
    matrix = sparse.csr_array(skewness.directions @ latent_rows(fitted))

    def pair_sum(term: int) -> float:
        own, load = slice(*matrix.indptr[term : term + 2]), np.zeros(matrix.shape[1])
        load[matrix.indices[own]] = matrix.data[own]
        correlation = matrix @ fitted.conditional.covariance_times(load)
        correlation[skewness.sites == skewness.sites[term]] = 0
        return skewness.weights[term] * ((correlation * correlation) @ (correlation * skewness.weights)) / 12

    return np.array(each(pair_sum, terms.tolist(), matrix.shape[0]))


def _choose_sites(skewness: Skewness, trait: Integers) -> Floats:
    """By observation, the weights of a systematic sample by skewness, which the records' order cannot change."""
    size = skewness.by_site(np.abs(skewness.weights))
    skewed = np.flatnonzero(size)
    count = ROWS * len(np.unique(trait[skewed]))
    if len(skewed) <= count:
        return (size > 0).astype(float)
    order = skewed[np.lexsort((skewness.by_site(skewness.weights)[skewed], trait[skewed]))]
    chance = size[order] + 0.1 * size[order].mean()
    chosen = resample(chance, count)
    return np.bincount(order[chosen], chance.sum() / chance[chosen] / count, len(size))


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
