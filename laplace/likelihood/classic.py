"""INLA as published: the latent vector's mode and curvature."""

import numpy as np

from ...common.arrays import Floats
from ..solver.conditional import LatentPrior
from .evidence import Evidence
from .sites import SMALLEST_PRECISION, SiteApproximation

TOLERANCE = 1e-7


class Classic(SiteApproximation):
    tilts = False

    def evaluate(self, hyper: Floats, *, information: bool = False, slack: float = 0.0) -> Evidence:
        warm = self._warm_sites(hyper)
        conditional, sites, converged = self._find_mode(
            LatentPrior(self.model, hyper), warm[0] if warm else None, TOLERANCE
        )
        system, variance = self.model.system, conditional.pair_covariance
        kernel, _, curvature, third = self._derivatives(conditional.eta, self._parameter(hyper))
        # The curvature, and so the determinant, moves with the mode.
        pull = 0.5 * variance * np.where(-curvature > SMALLEST_PRECISION, third, 0)
        adjoint = conditional.covariance_times(system.transposed @ pull)
        # The mode follows the true curvature, of which the sites leave out any convex part.
        for _ in range(12 if curvature.max() > 1e-6 else 0):
            left_out = np.maximum(curvature, 0) * (system.matrix @ adjoint)
            adjoint = conditional.covariance_times(system.transposed @ (pull + left_out))

        def by_record(parameter: float) -> Floats:
            moved, slope, curve, _ = self._derivatives(conditional.eta, parameter)
            return moved + 0.5 * variance * np.minimum(curve, 0) + (system.matrix @ adjoint) * slope

        return self._finish(
            conditional,
            sites,
            value=conditional.log_volume + float(kernel.sum()),
            gradient=conditional.gradient(adjoint),
            by_record=by_record,
            information=information,
            converged=converged,
        )
