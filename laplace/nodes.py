"""A quadrature rule over the hyperparameters: a few evaluated points, weighted to have the posterior's moments."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from ..model.arrays import Floats, Integers
from .conditional import upper_triangle
from .evidence import Evidence
from .exploration import Exploration


@dataclass(frozen=True, eq=False)
class Nodes:
    """Places are smooth coordinates, whitened by the posterior."""

    evidence: list[Evidence]
    weights: Floats
    places: Floats
    sample_places: Floats

    @property
    def regression(self) -> Floats:
        """The matrix (dimension, nodes) that turns a quantity's values at the nodes into its slopes."""
        centred = self.places - self.weights @ self.places
        gram = (centred.T * self.weights) @ centred
        return np.linalg.solve(gram + 1e-3 * np.eye(len(gram)), centred.T * self.weights)

    def assign(self, places: Floats, rng: np.random.Generator) -> Integers:
        """A nearby node for each draw, such that nodes get their weights (Sinkhorn's optimal transport)."""
        cost = (places**2).sum(axis=1)[:, None] - 2 * places @ self.places.T + (self.places**2).sum(axis=1)
        chance = np.exp(-np.minimum((cost - cost.min(axis=1, keepdims=True)) / 1.5, 50))
        scale = self.weights.copy()
        for _ in range(30):
            scale = self.weights / ((1 / (chance @ scale)) @ chance)
        below = np.cumsum(chance * scale, axis=1)
        return (below[:, :-1] < rng.random((len(places), 1)) * below[:, -1:]).sum(axis=1)


def choose_nodes(exploration: Exploration, hyper: Floats, variances: int) -> Nodes:
    """Non-negative least squares on the moments, which leaves most points with no weight.

    `hyper` holds the hyperparameters of the exploration's sample, of which the first are `variances`.
    """
    weights, places = exploration.sample.weights, exploration.sample_places
    evidence = [point.evidence for point in exploration.points]
    if not places.shape[1]:
        return Nodes(evidence, np.ones(1), places[:1], places)
    centre = weights @ places
    covariance = ((places - centre).T * weights) @ (places - centre)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + 1e-14 * np.eye(len(centre)))).T
    places, known = (places - centre) @ whiten, (exploration.point_places - centre) @ whiten
    upper = upper_triangle(len(centre))
    rows = [np.ones((1, len(known))) * 100, 10 * known.T, (known[:, upper[0]] * known[:, upper[1]]).T]
    goals = [[100.0], np.zeros(len(centre)), np.eye(len(centre))[upper]]
    # An effect is nearly a function of its SD, so the moments of any SD that the data leave vague must hold too.
    sd, known_sd = np.sqrt(hyper[:, :variances]), np.sqrt([each.hyper[:variances] for each in evidence])
    for values, at_points in zip(sd.T, known_sd.T, strict=True):
        mean = weights @ values
        values = np.minimum(values, at_points.max()) / mean - 1
        spread = np.sqrt(weights @ values**2)
        for power in range(1, 5) if spread > 0.04 else ():
            size = np.sqrt(weights @ (moment := values**power) ** 2) * 2.0 ** (power - 2)
            rows.append((at_points[None] / mean - 1) ** power / size)
            goals.append([weights @ moment / size])
    solution = optimize.nnls(np.vstack(rows), np.concatenate(goals), maxiter=50 * len(known))[0]
    kept = np.flatnonzero(solution > 1e-4)
    return Nodes([evidence[k] for k in kept], solution[kept] / solution[kept].sum(), known[kept], places)
