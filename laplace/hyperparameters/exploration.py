"""The posterior of the hyperparameters, from as few evaluations of the evidence as it takes.

The evidence is interpolated; the interpolant times the exact prior is sampled; and the evidence is evaluated where
that sample is furthest from the points already known. Each new point is first a test of the interpolant, and the
loop ends when a whole batch passes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...common.arrays import Floats
from ...common.runtime.progress import announce
from ..likelihood.evidence import Integrator
from .balanced_design import Strata
from .coordinates import Coordinates
from .importance import Proposal, Sample, adapt, resample
from .interpolant import Surrogate
from .mode import Point, find_mode, jacobian, visit

LARGEST_SYSTEM = 4500
MOST_POINTS = 300
WANTED_EFFECTIVE = 4000
LARGEST_SAMPLE = 2**18
FEWEST_FOR_STRATA = 5
"""With fewer hyperparameters, the strata cost about as much time as they save."""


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
        self.best = max(points, key=lambda point: point.height)
        self.points = [point for point in points if point.height > self.best.height - 50 - 2 * self.dimension]
        self.failed: list[Floats] = []
        design, self.strata = coordinates.design, None
        if design.is_gaussian and design.terms and self.dimension >= FEWEST_FOR_STRATA:
            self.strata = Strata(design, coordinates.natural(self.best.free))

    def run(self, centre: Floats, covariance: Floats) -> Exploration:
        dimension, count = self.dimension, 512 * 2 ** int(np.log2(self.dimension))
        corners = centre + np.clip(_simplex(dimension) @ np.linalg.cholesky(covariance).T * (1 + dimension**0.5), -2, 2)
        self._visit(corners)
        self._frame(centre + (corners - centre) / 2, np.full(len(corners), 1 / len(corners)))
        proposal, unusable, latest = Proposal.normal(centre, covariance), 0, 0.0
        tolerance, budget = 0.025 * max(2, dimension) ** 0.75, min(MOST_POINTS, LARGEST_SYSTEM // (dimension + 1))
        proposal, sample = adapt(proposal, self._interpolate(), count, passes=6)
        while True:
            batch = self._choose(sample, max(2, dimension, len(self.points) // 4))
            tested = self.density
            earlier, (latest, lost) = latest, self._test(batch, sample)
            # One small batch can pass by luck straight after a bad one.
            error = max(latest, earlier / 8)
            unusable += lost
            announce("Exploring the posterior of the variances", min(tolerance / (error + 1e-9), 1) ** 0.3)
            spent = len(self.points) + 5 * len(self.failed) >= budget
            self._frame(sample.points, sample.flattened())
            if error > tolerance and not spent:
                proposal, sample = adapt(proposal, self._interpolate(), count, passes=6)
                continue
            proposal, sample = _refine(proposal, self._interpolate(), 2 * count)
            # The sample that is returned must be of the density that passed, and lie where it was tested.
            drawn = resample(sample.weights, 256)
            error = max(error, float(np.std(tested(sample.points[drawn]) - sample.heights[drawn])) / 1.5)
            if error <= tolerance or spent:
                break
        if error > tolerance:
            # The batches seek out the worst places. What decides whether the fit stands is the typical error.
            drawn = resample(sample.weights, 40)
            found = [point.height if point else np.nan for point in self._visit(sample.points[drawn])]
            error = float(np.nanstd(found - sample.heights[drawn]))
        unusable += sum(not point.evidence.converged and point.height > sample.typical - 5 for point in self.points)
        known = self.place(np.array([point.free for point in self.points]))
        return Exploration(self.points, known, sample, self.place(sample.points), error, unusable)

    def place(self, free: Floats) -> Floats:
        return self.smooth(self.coordinates.natural(free))

    def _frame(self, free: Floats, weights: Floats) -> None:
        """Fit the smooth coordinates, and their centre and covariance, to weighted points from the posterior."""
        kept = resample(weights, min(len(weights), 64 * self.dimension))
        free = free[kept]
        low, typical, high = np.quantile(self.coordinates.hyper(self.coordinates.clip(free)), [0.16, 0.5, 0.84], axis=0)
        noise = self.coordinates.noise(typical, (high - low) / 2, self.best.evidence.sites)
        self.smooth = partial(self.coordinates.smooth, noise=noise)
        places = self.place(free)
        covariance = np.atleast_2d(np.cov(places.T))
        self.spread = places.mean(axis=0), covariance + np.diag(1e-4 * covariance.diagonal() + 1e-14)

    def _visit(self, batch: Floats) -> list[Point | None]:
        visited = [visit(self.integrator, self.coordinates, free) for free in self.coordinates.clip(batch, 0.01)]
        self.points += [point for point in visited if point]
        self.failed += [free for free, point in zip(batch, visited, strict=True) if point is None]
        return visited

    def _interpolate(self) -> Callable[[Floats], Floats]:
        """The log posterior density in free coordinates, with the evidence interpolated."""
        free = np.array([point.free for point in self.points])
        heights = np.array([point.height for point in self.points])
        values = np.array([point.evidence.value for point in self.points])[:, None]
        natural = np.array([point.evidence.gradient for point in self.points])[:, :, None]
        coordinates, place, smooth, strata = self.coordinates, self.place, self.smooth, self.strata
        if strata:
            functions, slopes = strata.basis(coordinates.natural(free))
            values, natural = np.hstack([values, functions]), np.dstack([natural, slopes])
        gradients = np.linalg.solve(jacobian(place, free, 1e-3), jacobian(coordinates.natural, free, 1e-3) @ natural)
        surrogate = Surrogate(place(free), values, gradients, heights.max() - heights, *self.spread)

        def density(free: Floats) -> Floats:
            """It keeps this frame's `smooth`, since it is still called after the next frame is fitted."""
            hyper = coordinates.natural(free)
            further = strata.combine(surrogate.further, hyper) if strata else 0.0
            return surrogate(smooth(hyper), further) + coordinates.log_prior(free)

        self.density, self.whiten = density, surrogate.whiten
        return density

    def _relevance(self, heights: Floats, sample: Sample) -> Floats:
        """1 in the bulk of the posterior, falling as the root of the density outside it."""
        return np.exp(np.minimum(heights - sample.typical + 1.5 + self.dimension**0.5 / 2, 0) / 2)

    def _choose(self, sample: Sample, count: int) -> Floats:
        """Greedily, the sampled points where an error is most likely and would matter most."""
        # The start of a Sobol sequence is spread like the whole of it.
        points, heights = sample.points[:8192], sample.heights[:8192]
        candidates = self.whiten(self.place(points))
        known = self.whiten(self.place(np.array([*(point.free for point in self.points), *self.failed])))
        squares = (candidates**2).sum(axis=1)
        # A cliff in the interpolant must be seen to be believed: assume no steeper fall than a normal's.
        relevance = self._relevance(np.maximum(heights, heights.max() - 1 - squares / 1.5), sample)
        nearest = (squares[:, None] - 2 * candidates @ known.T + (known**2).sum(axis=1)).min(axis=1)
        chosen = []
        for _ in range(count):
            chosen.append(np.argmax(relevance * np.abs(nearest) ** 1.25))
            nearest = np.minimum(nearest, squares - 2 * candidates @ candidates[chosen[-1]] + squares[chosen[-1]])
        return self.coordinates.clip(points[chosen], 0.01)

    def _test(self, batch: Floats, sample: Sample) -> tuple[float, int]:
        """Evaluate a batch. Returns the interpolant's error on it, and how many points that matter were lost."""
        expected = self.density(batch)
        found = np.array([point.height if point else np.nan for point in self._visit(batch)])
        relevance = self._relevance(np.fmax(found, expected), sample)
        errors = np.nan_to_num((found - expected) * relevance)
        return float(np.sqrt(np.mean(errors**2))), int(np.sum(np.isnan(found) & (relevance > 0.1)))


def _refine(proposal: Proposal, density: Callable[[Floats], Floats], count: int) -> tuple[Proposal, Sample]:
    """A sample large enough to report."""
    proposal, sample = adapt(proposal, density, count, passes=4)
    while sample.effective < WANTED_EFFECTIVE and len(sample.weights) < LARGEST_SAMPLE:
        wanted = len(sample.weights) * min(WANTED_EFFECTIVE / sample.effective, 8)
        proposal = Proposal.fitted(sample)
        sample = proposal.sample(density, min(2 ** int(np.ceil(np.log2(wanted))), LARGEST_SAMPLE))
    return proposal, sample


def _simplex(dimension: int) -> Floats:
    """The corners of a regular simplex on the unit sphere."""
    corners = np.vstack([np.eye(dimension), np.full(dimension, (1 - np.sqrt(dimension + 1)) / dimension)])
    corners -= corners.mean(axis=0)
    return corners / np.linalg.norm(corners[0])
