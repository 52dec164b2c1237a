"""The posterior of the hyperparameters, from as few evaluations of the evidence as it takes.

The evidence is interpolated; the interpolant times the exact prior is sampled; and the evidence is evaluated where
that sample is furthest from the points already known. Each new point is first a test of the interpolant, and the
loop ends when a whole batch passes.
"""

from dataclasses import dataclass

import numpy as np

from ..model.arrays import Floats
from ..model.progress import announce
from .coordinates import Coordinates
from .evidence import Integrator
from .importance import Proposal, Sample, adapt
from .mode import Point, find_mode, jacobian, visit
from .surrogate import Surrogate

LARGEST_SYSTEM = 4500
MOST_POINTS = 300
WANTED_EFFECTIVE = 4000
LARGEST_SAMPLE = 2**18


@dataclass(frozen=True, eq=False)
class Exploration:
    """Evaluated `points` and a weighted `sample` of the posterior, with the smooth coordinates of both."""

    points: list[Point]
    point_places: Floats
    sample: Sample
    sample_places: Floats
    error: float
    """The root mean square error of the interpolated log density at the last batch, before that batch was used."""
    unusable: int
    """Points that the posterior reaches, at which the evidence could not be found."""


def explore(integrator: Integrator, coordinates: Coordinates) -> Exploration:
    points, centre, covariance = find_mode(integrator, coordinates)
    if not coordinates.dimension:
        nowhere, heights = np.empty((WANTED_EFFECTIVE, 0)), np.full(WANTED_EFFECTIVE, points[0].height)
        unusable = int(not points[0].evidence.converged)
        return Exploration(points, nowhere[:1], Sample(nowhere, heights, heights), nowhere, 0.0, unusable)
    return _Explorer(integrator, coordinates, points).run(centre, covariance)


class _Explorer:
    def __init__(self, integrator: Integrator, coordinates: Coordinates, points: list[Point]) -> None:
        self.integrator, self.coordinates, self.dimension = integrator, coordinates, coordinates.dimension
        best = max(points, key=lambda point: point.height)
        self.points = [point for point in points if point.height > best.height - 50 - 2 * self.dimension]
        self.noise = coordinates.noise(best.evidence.hyper, best.evidence.sites)
        self.failed: list[Floats] = []

    def place(self, free: Floats) -> Floats:
        return self.coordinates.smooth(free, self.noise)

    def run(self, centre: Floats, covariance: Floats) -> Exploration:
        dimension = self.dimension
        corners = centre + np.clip(_simplex(dimension) @ np.linalg.cholesky(covariance).T * (1 + dimension**0.5), -2, 2)
        self._visit(corners)
        chain = jacobian(self.place, centre)
        spread = self.place(centre), chain.T @ covariance @ chain + np.cov(self.place(corners).T) / 10
        proposal, count = Proposal.normal(centre, covariance), 512 * 2 ** int(np.log2(dimension))
        tolerance, error, unusable = 0.025 * max(2, dimension) ** 0.75, np.inf, 0
        budget = min(MOST_POINTS, LARGEST_SYSTEM // (dimension + 1))
        while error > tolerance and len(self.points) + 5 * len(self.failed) < budget:
            announce("Exploring the posterior of the variances", min(tolerance / error, 1) ** 0.3)
            self._fit(*spread)
            proposal, sample = adapt(proposal, self._log_density, count, passes=6)
            places = self.place(sample.points)
            spread = _moments(places, sample, spread)
            batch = self._choose(sample, places, max(2, dimension, len(self.points) // 4))
            error, lost = self._test(batch, sample)
            unusable += lost
        self._fit(*spread)
        sample = self._final_sample(proposal, count)
        top = sample.weights @ np.where(sample.weights > 0, sample.heights, 0)
        unusable += sum(not point.evidence.converged and point.height > top - 5 for point in self.points)
        known = self.place(np.array([point.free for point in self.points]))
        return Exploration(self.points, known, sample, self.place(sample.points), float(error), unusable)

    def _visit(self, batch: Floats) -> list[Point | None]:
        visited = [visit(self.integrator, self.coordinates, free) for free in self.coordinates.clip(batch, 0.01)]
        self.points += [point for point in visited if point]
        self.failed += [free for free, point in zip(batch, visited, strict=True) if point is None]
        return visited

    def _fit(self, centre: Floats, covariance: Floats) -> None:
        free, heights = (
            np.array([point.free for point in self.points]),
            np.array([point.height for point in self.points]),
        )
        values = np.array([point.evidence.value for point in self.points])
        natural = np.array([point.evidence.gradient for point in self.points])[:, :, None]
        gradients = np.linalg.solve(
            jacobian(self.place, free, 1e-3), jacobian(self.coordinates.natural, free, 1e-3) @ natural
        )
        self.surrogate = Surrogate(
            self.place(free), values, gradients[:, :, 0], heights.max() - heights, centre, covariance
        )

    def _log_density(self, free: Floats) -> Floats:
        return self.surrogate(self.place(free)) + self.coordinates.log_prior(free)

    def _relevance(self, heights: Floats, sample: Sample) -> Floats:
        """1 in the bulk of the posterior, falling as the root of the density outside it."""
        typical = sample.weights @ np.where(sample.weights > 0, sample.heights, 0)
        return np.exp(np.minimum(heights - typical + 1.5 + self.dimension**0.5 / 2, 0) / 2)

    def _choose(self, sample: Sample, places: Floats, count: int) -> Floats:
        """Greedily, the sampled points where an error is most likely and would matter most."""
        candidates = self.surrogate.whiten(places)
        known = self.surrogate.whiten(self.place(np.array([*(point.free for point in self.points), *self.failed])))
        squares = (candidates**2).sum(axis=1)
        # A cliff in the interpolant must be seen to be believed: assume no steeper fall than a normal's.
        relevance = self._relevance(np.maximum(sample.heights, sample.heights.max() - 1 - squares / 1.5), sample)
        nearest = (squares[:, None] - 2 * candidates @ known.T + (known**2).sum(axis=1)).min(axis=1)
        chosen = []
        for _ in range(count):
            chosen.append(np.argmax(relevance * np.abs(nearest) ** 1.25))
            nearest = np.minimum(nearest, squares - 2 * candidates @ candidates[chosen[-1]] + squares[chosen[-1]])
        return self.coordinates.clip(sample.points[chosen], 0.01)

    def _test(self, batch: Floats, sample: Sample) -> tuple[float, int]:
        """Evaluate a batch. Returns the interpolant's error on it, and how many points that matter were lost."""
        expected = self._log_density(batch)
        found = np.array([point.height if point else np.nan for point in self._visit(batch)])
        relevance = self._relevance(np.fmax(found, expected), sample)
        errors = np.nan_to_num((found - expected) * relevance)
        return float(np.sqrt(np.mean(errors**2))), int(np.sum(np.isnan(found) & (relevance > 0.1)))

    def _final_sample(self, proposal: Proposal, count: int) -> Sample:
        proposal, sample = adapt(proposal, self._log_density, 2 * count, passes=4)
        while sample.effective < WANTED_EFFECTIVE and len(sample.weights) < LARGEST_SAMPLE:
            wanted = len(sample.weights) * min(WANTED_EFFECTIVE / sample.effective, 8)
            count = min(2 ** int(np.ceil(np.log2(wanted))), LARGEST_SAMPLE)
            sample = Proposal.fitted(sample).sample(self._log_density, count)
        return sample


def _moments(places: Floats, sample: Sample, previous: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """The sample's mean and covariance, leaning on the previous covariance where few points are effective."""
    mean = sample.weights @ places
    trust = sample.effective / (sample.effective + 2 * len(mean))
    return mean, trust * ((places - mean).T * sample.weights) @ (places - mean) + (1 - trust) * previous[1]


def _simplex(dimension: int) -> Floats:
    """The corners of a regular simplex on the unit sphere."""
    corners = np.vstack([np.eye(dimension), np.full(dimension, (1 - np.sqrt(dimension + 1)) / dimension)])
    corners -= corners.mean(axis=0)
    return corners / np.linalg.norm(corners[0])
