"""Adaptive quasi-Monte Carlo importance sampling of a density that is cheap to evaluate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from ...common.arrays import Floats, Integers

KNOTS = np.array([-2.2, -1.4, -0.7, 0.0, 0.7, 1.4, 2.2])
"""The normal scores at which a proposal matches each coordinate's quantiles."""
DEGREES_OF_FREEDOM = 3


@dataclass(frozen=True, eq=False)
class Sample:
    """Points (count, dimension) with the log of the target density and of its ratio to the proposal's."""

    points: Floats
    heights: Floats
    log_ratios: Floats

    def tempered(self, power: float) -> Floats:
        weights = np.exp(power * (self.log_ratios - self.log_ratios.max()))
        return weights / weights.sum()

    @cached_property
    def weights(self) -> Floats:
        return self.tempered(1.0)

    @property
    def effective(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @cached_property
    def typical(self) -> float:
        """The mean of the log density."""
        return float(self.weights @ np.where(self.weights > 0, self.heights, 0))

    def flattened(self) -> Floats:
        """The weights, flattened as far as it takes to leave enough effective points to learn a shape from."""
        count, dimension = self.points.shape
        weights, power = self.weights, 1.0
        while 1 / (weights @ weights) < min(30 + 15 * dimension, count / 4) and power > 1e-6:
            power *= 0.7
            weights = self.tempered(power)
        return weights

    @property
    def log_mass(self) -> float:
        """The log integral of the target."""
        return float(self.log_ratios.max() - np.log(self.weights.max() * len(self.weights)))


@dataclass(frozen=True, eq=False)
class Proposal:
    """A Student t copula whose margins are piecewise linear in the scores, so that each can be skewed."""

    quantiles: Floats
    root: Floats

    @classmethod
    def normal(cls, centre: Floats, covariance: Floats) -> "Proposal":
        sd = np.sqrt(covariance.diagonal())
        return cls(centre[:, None] + sd[:, None] * KNOTS, np.linalg.cholesky(covariance) / sd[:, None])

    @classmethod
    def fitted(cls, sample: Sample) -> "Proposal":
        (count, dimension), weights = sample.points.shape, sample.flattened()
        quantiles, scores = np.empty((dimension, len(KNOTS))), np.empty((dimension, count))
        for k, values in enumerate(sample.points.T):
            order = np.argsort(values)
            below = np.cumsum(weights[order]) - weights[order] / 2
            quantiles[k] = np.interp(special.ndtr(KNOTS), below, values[order]) + 1e-9 * KNOTS
            scores[k] = np.interp(values, *_extended(quantiles[k])[::-1])
        covariance = np.atleast_2d(np.cov(scores, aweights=weights))
        return cls(quantiles, np.linalg.cholesky(covariance + 1e-9 * np.eye(dimension)))

    def sample(self, log_density: Callable[[Floats], Floats], count: int) -> Sample:
        base, log_proposal = _student_points(len(self.root), count)
        points = self.root @ base
        log_proposal = log_proposal - np.log(self.root.diagonal()).sum()
        for row, quantiles in zip(points, self.quantiles, strict=True):
            slopes, piece = np.diff(quantiles) / np.diff(KNOTS), np.searchsorted(KNOTS[1:-1], row)
            row[:] = quantiles[piece] + slopes[piece] * (row - KNOTS[piece])
            log_proposal -= np.log(slopes)[piece]
        with np.errstate(all="ignore"):
            heights = log_density(points.T)
        heights[~np.isfinite(heights)] = -np.inf
        return Sample(points.T, heights, heights - log_proposal)


def adapt(
    proposal: Proposal, log_density: Callable[[Floats], Floats], count: int, passes: int
) -> tuple[Proposal, Sample]:
    """Refit the proposal until it is efficient or stops improving. Returns the best one, with its sample."""
    best = current = proposal, proposal.sample(log_density, count)
    for _ in range(passes):
        if best[1].effective > 0.6 * count:
            break
        proposal = Proposal.fitted(current[1])
        current, before = (proposal, proposal.sample(log_density, count)), best[1].effective
        if current[1].effective > before:
            best = current
        if before > 0.1 * count and current[1].effective < 1.15 * before:
            break
    return best


def resample(weights: Floats, count: int, start: float = 0.5) -> Integers:
    """Systematic resampling: the positions at evenly spaced points of the cumulative weight."""
    below = np.cumsum(weights)
    return np.searchsorted(below, (np.arange(count) + start) / count * below[-1])


def evenly_spread(count: int) -> Floats:
    """Multiples of the golden ratio in (0, 1): every stretch of them is even, and they are unrelated to Sobol's."""
    return (0.5 + np.arange(count) * (np.sqrt(5) - 1) / 2) % 1


def _extended(quantiles: Floats) -> tuple[Floats, Floats]:
    """The knots and quantiles with the outer pieces continued to a score of ±5."""
    reach = (5 - KNOTS[-1]) / (KNOTS[-1] - KNOTS[-2])
    low = quantiles[0] - reach * (quantiles[1] - quantiles[0])
    high = quantiles[-1] + reach * (quantiles[-1] - quantiles[-2])
    return np.array([-5, *KNOTS, 5]), np.array([low, *quantiles, high])


@lru_cache(maxsize=16)
def _student_points(dimension: int, count: int) -> tuple[Floats, Floats]:
    """Sobol points (dimension, count) of a standard multivariate t, and their log density. They ignore the seed."""
    from scipy.stats import qmc

    uniform, freedom = qmc.Sobol(dimension + 1, rng=0).random(count).T + 2.0**-32, DEGREES_OF_FREEDOM + dimension
    points = special.ndtri(uniform[:-1]) / np.sqrt(2 * special.gammaincinv(freedom / 2, uniform[-1]) / freedom)
    constant = special.gammaln((freedom + dimension) / 2) - special.gammaln(freedom / 2)
    shape = (freedom + dimension) / 2 * np.log1p((points**2).sum(axis=0) / freedom)
    return points, constant - dimension / 2 * np.log(freedom * np.pi) - shape
