"""Which way of integrating out the latent vector a design gets."""

from ..solver.conditional import LatentModel
from .classic import Classic
from .evidence import Integrator
from .propagation import Propagation


def choose_integrator(model: LatentModel, *, classic: bool) -> Integrator:
    """For Gaussian data both are exact, and expectation propagation has the less to do."""
    return Classic(model) if classic and not model.design.is_gaussian else Propagation(model)
