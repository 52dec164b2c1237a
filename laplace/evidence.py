"""The contract of the three ways to integrate out the latent vector: exactly, by its mode, and by EP."""

from dataclasses import dataclass
from typing import Protocol

from ..model.arrays import Floats
from .conditional import Conditional, LatentModel


@dataclass(frozen=True, eq=False)
class Evidence:
    """log p(y | hyper) and its gradient, which is with respect to covariances where `hyper` holds correlations."""

    hyper: Floats
    value: float
    gradient: Floats
    information: Floats | None
    """An approximation to minus the Hessian, in the gradient's coordinates."""
    sites: Floats
    """The precision and shift (2, observations) of the Gaussians that stand in for the likelihood; empty if exact."""
    converged: bool = True


@dataclass(frozen=True, eq=False)
class RecordMoments:
    """For each record, given the hyperparameters: E log p, Var log p, log E p and its leave-one-out log density."""

    mean: Floats
    variance: Floats
    log_mean: Floats
    left_out: Floats
    inverse_link: Floats | None = None
    """E inverse_link(eta), where h² needs it."""


class Integrator(Protocol):
    model: LatentModel
    factorisations: int

    def evaluate(self, hyper: Floats, *, information: bool = False, slack: float = 0.0) -> Evidence:
        """`slack` is an error in the value that the caller can bear. Raises `NotPositiveDefinite` on failure."""

    def sites_at(self, hyper: Floats) -> Floats:
        """Sites that are good enough for the latent distribution, at a point within the explored region."""

    def condition(self, model: LatentModel, hyper: Floats, sites: Floats) -> Conditional:
        """The latent distribution at an evaluated point, perhaps on a system with more unrecorded animals."""

    def record_moments(self, conditional: Conditional, sites: Floats) -> RecordMoments: ...
