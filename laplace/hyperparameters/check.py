"""The check of an interpolated posterior p̃ against the true one p, at random points that it had no part in choosing.

Mass that the interpolant has invented shows at points drawn from its own sample. Mass that it has missed shows at
points from wide distributions, one of which comes from the search for the mode and owes nothing to it. All are pooled
by their mixture's density m, into an estimate of

    error = ∫ |p − p̃|·influence / ∫ p̃·influence,

where a point's influence is 1 plus its largest squared distance, in SDs, from the mean of any hyperparameter. So a thin
tail that rules an SD counts as much as the bulk.
"""

from dataclasses import dataclass

import numpy as np

from ...common.arrays import Floats
from .importance import Density, Proposal, Sample, Spread, finite_heights, resample
from .target import Point, Target, heights_of

TIME_SHARE = 0.08
"""What the check of a regular posterior may add to a fit."""
SAMPLING_COST = 10
"""Times the dimension squared: the rest of a fit, in the units of `Target.cost`."""
REGULAR_EVALUATIONS = 7
"""For each dimension. A posterior that took more is irregular, and gets a further point for every two beyond them."""
MOST_POINTS = 96
FEWEST_FOR_LEVEL = 16
"""With this many points, an error that they all share is told apart, since it changes only the log evidence."""


@dataclass(frozen=True, eq=False)
class Check:
    free: Floats
    visited: list[Point | None]
    error: float
    level: float
    """The log of ∫ p / ∫ p̃."""

    @property
    def tolerance(self) -> float:
        """An error that is spread over more directions moves each marginal less."""
        return 0.04 * max(self.free.shape[1], 2) ** 0.6

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def check_size(target: Target) -> int:
    dimension = target.coordinates.dimension
    affordable = TIME_SHARE * (target.evaluations + SAMPLING_COST * dimension**2 / target.cost)
    irregular = max(target.evaluations - REGULAR_EVALUATIONS * dimension, 0) / 2
    return min(int(np.ceil(affordable + irregular)), MOST_POINTS)


def check_sample(
    target: Target, density: Density, sample: Sample, hyper: Floats, proposals: list[Proposal], count: int
) -> Check:
    """`sample` is of the interpolated `density` and has the values `hyper`. Half of the points are from `proposals`."""
    rng, weights = np.random.default_rng(target.evaluations), sample.weights
    spread = Spread.of(hyper, weights)

    def influence_at(values: Floats) -> Floats:
        return 1 + spread.squares(values).max(axis=1)

    influences, own = influence_at(hyper), count // 2
    # In order of influence, so that the bulk and the far tail each get their share.
    order = np.argsort(influences) if own > 1 else np.arange(len(weights))
    chosen = order[resample((weights * influences)[order], own, rng.random())]
    shares = np.bincount(np.arange(count - own) % len(proposals))
    wide = [(each.widened(1 + sample.points.shape[1] ** -0.5), n) for each, n in zip(proposals, shares, strict=False)]
    free = np.vstack([sample.points[chosen], *(each.draw(n, rng) for each, n in wide)])

    visited = target.visit_all(free)
    influence = np.minimum(influence_at(target.coordinates.hyper(free)), influences[weights > 0].max())
    influence /= weights @ influences
    interpolated = finite_heights(density, free) - sample.log_mass
    true = np.where(np.isnan(found := heights_of(visited)), interpolated, found - sample.log_mass)
    parts = [np.log(n) + each.log_density(free) for each, n in wide]
    mixture = np.logaddexp.reduce(parts + ([np.log(own * influence) + interpolated] if own else []))
    believed, actual = np.exp(np.minimum([interpolated - mixture, true - mixture], 50))
    ratio = max(actual.sum() / believed.sum(), 1e-9) if count >= FEWEST_FOR_LEVEL else 1.0
    # A shared error this large means that mass is in the wrong place, however evenly.
    ratio = float(np.clip(ratio, 1 / 2, 2))
    return Check(free, visited, float(np.abs(actual / ratio - believed) @ influence), float(np.log(ratio)))
