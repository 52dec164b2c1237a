"""Which way of integrating out the latent vector a design gets."""

from ..solver.conditional import LatentModel
from .classic import Classic
from .evidence import Integrator
from .exact import Exact
from .propagation import Propagation


def choose_integrator(model: LatentModel, *, classic: bool) -> Integrator:
    if model.design.is_gaussian:
        return Exact(model)
    return Classic(model) if classic else Propagation(model)
