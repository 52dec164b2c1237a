"""The contract of the three ways to integrate out the latent vector: exactly, by its mode, and by EP."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ...common.arrays import Floats
from ..solver.conditional import Conditional, LatentModel, LatentPrior

MOST_KEPT_ENTRIES = 15_000_000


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


class Integrator(ABC):
    def __init__(self, model: LatentModel) -> None:
        self.model, self.design = model, model.design
        self.factorisations = 0
        self._kept: dict[bytes, Conditional] = {}

    @abstractmethod
    def evaluate(self, hyper: Floats, *, information: bool = False, slack: float = 0.0) -> Evidence:
        """`slack` is a squared error that the caller can bear. Raises `NotPositiveDefinite` on failure."""

    @abstractmethod
    def sites_at(self, hyper: Floats) -> Floats:
        """Sites that are good enough for the latent distribution, at a point within the explored region."""

    @abstractmethod
    def record_moments(self, conditional: Conditional, sites: Floats) -> RecordMoments: ...

    @abstractmethod
    def _condition(self, prior: LatentPrior, sites: Floats) -> Conditional: ...

    def condition(self, model: LatentModel, hyper: Floats, sites: Floats) -> Conditional:
        """The latent distribution at known sites, perhaps on a model with more unrecorded animals."""
        kept = self._kept.get(hyper.tobytes()) if model is self.model else None
        return kept or self._condition(LatentPrior(model, hyper), sites)

    def _keep(self, conditional: Conditional) -> None:
        """Hold the latest conditionals, within a memory budget, since many become nodes."""
        self._kept[conditional.prior.hyper.tobytes()] = conditional
        if len(self._kept) * self.model.system.analysis.entries > MOST_KEPT_ENTRIES:
            del self._kept[next(iter(self._kept))]
