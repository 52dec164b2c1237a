"""A design's hyperparameters: their names, the blocks of their prior, and unconstrained coordinates for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...common.arrays import Floats
from .covariance import Covariance
from .priors import Prior, log_prior, sample_prior


@dataclass(frozen=True, eq=False)
class Centring:
    """The effects u of one term as basis @ v, where the covariates of v are orthogonal over the records.

    For (1 + x|g), v is the effect at the mean of x and the slope. A prior on the covariance of v does not depend on
    the origin of x, as one on Σ = basis · Cov(v) · basis' would.
    """

    covariance: Covariance
    basis: Floats


@dataclass(frozen=True, eq=False)
class Parameters:
    """A vector of hyperparameters holds every variance, then every correlation, then the further ones.

    Those are the structures' and the families' own, and `start` has a rough value for each of them, by position.
    `priors` cover each position once. They are on the *centred* values, which are the values themselves unless there
    are `centrings`.
    """

    names: tuple[str, ...]
    priors: tuple[Prior, ...]
    start: dict[int, float]
    centrings: tuple[Centring, ...] = ()

    @cached_property
    def free_positions(self) -> list[int]:
        """The position that each unconstrained coordinate stands for. A known value has none."""
        return sorted(position for prior in self.priors for position in prior.free_positions)

    def prior_of(self, position: int) -> Prior:
        return next(prior for prior in self.priors if position in prior.positions)

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        """Centred values (..., count) at unconstrained points (..., dimension), and the log Jacobian of that map."""
        # Each hyperparameter's values lie together in memory, since they are handled one at a time.
        values, jacobian = np.zeros((*free.shape[:-1], len(self.names)), order="F"), np.zeros(free.shape[:-1])
        values[..., self.free_positions] = free
        for prior in self.priors:
            values[..., prior.positions], own = prior.from_free(values[..., prior.positions])
            jacobian += own
        return values, jacobian

    def to_free(self, centred: Floats) -> Floats:
        """The inverse of `from_free`."""
        free = np.zeros(centred.shape)
        for prior in self.priors:
            if prior.free_positions:
                free[..., prior.positions] = prior.to_free(centred[..., prior.positions])
        return free[..., self.free_positions]

    def log_density(self, centred: Floats) -> Floats:
        return log_prior(self.priors, centred)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws (count, hyperparameters) from the prior, as they are reported."""
        return self.uncentre(sample_prior(self.priors, rng, count))

    def uncentre(self, centred: Floats) -> Floats:
        """The hyperparameters as they are reported."""
        return self._rotate(centred, [centring.basis for centring in self.centrings])

    def centre(self, hyper: Floats) -> Floats:
        return self._rotate(hyper, [np.linalg.inv(centring.basis) for centring in self.centrings])

    def _rotate(self, values: Floats, bases: list[Floats]) -> Floats:
        values = values.copy() if bases else values
        for centring, basis in zip(self.centrings, bases, strict=True):
            centring.covariance.assign(values, basis @ centring.covariance.matrix(values) @ basis.T)
        return values
