"""A model with two variances, in the coordinates where its records are independent and its covariates are gone."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..common.arrays import Floats, Integers
from ..common.runtime.progress import announce
from .working_model import WorkingModel

MOST_IN_DOUBLE = 1000
"""Records. Above this, single precision halves the time, and moves an effect by about 1e-5 of its standard error."""
CONFOUNDED = 1e-7
"""The share of a marker's sum of squares below which the covariates count as explaining all of it."""


@dataclass(frozen=True, eq=False)
class Eigenbasis:
    """`contrasts`' y is N(0, scale·(λ·values + 1)), independently, and `contrasts`' X is zero.

    The likelihood of these contrasts is the restricted likelihood. `rotation` takes centred dosages to them.
    """

    model: WorkingModel
    values: Floats
    contrasts: Floats
    response: Floats
    rotation: Floats
    gain: float
    """About how much `rotation` would scale a sum of squares if there were no covariates."""

    @classmethod
    def of(cls, model: WorkingModel) -> "Eigenbasis":
        announce("Decomposing the relationships")
        genetic, residual = (part.matrix for part in model.parts)
        precision = np.float64 if len(residual) <= MOST_IN_DOUBLE else np.float32
        root = residual**-0.5
        basis = np.linalg.qr(root[:, None] * model.covariates)[0]
        matrix = genetic * root * root[:, None]
        # M K M − Q Q', where M = I − Q Q'. The covariates' directions get the eigenvalue −1, and so come first.
        across = matrix @ basis
        across -= basis @ (basis.T @ across - np.eye(basis.shape[1])) / 2
        matrix -= np.hstack([basis, across]) @ np.hstack([across, basis]).T
        values, vectors = linalg.eigh(matrix.T.astype(precision), overwrite_a=True, check_finite=False, driver="evd")
        values, contrasts = values[basis.shape[1] :].astype(float).clip(0), vectors[:, basis.shape[1] :]
        response = root * model.response
        response = contrasts.T @ (response - basis @ (basis.T @ response))
        contrasts *= root[:, None]
        gain = float(np.mean((model.carrier**2).T @ root**2))
        return cls(model, values, contrasts, response, (model.carrier.T.astype(precision) @ contrasts).T, gain)

    def rotate(self, markers: Integers) -> Floats:
        """(markers, contrasts), with zeros for a marker that the covariates explain."""
        centred = self.model.centred(markers).astype(self.rotation.dtype, copy=False)
        rotated = centred.T @ self.rotation.T
        typical = self.gain * np.einsum("ij,ij->j", centred, centred)
        rotated[np.einsum("ij,ij->i", rotated, rotated) <= CONFOUNDED * typical] = 0
        return rotated
