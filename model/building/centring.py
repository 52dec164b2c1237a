"""Slopes made orthogonal over the records, so that their default prior does not depend on an origin or a coding."""

import numpy as np
from scipy import sparse

from ...common.arrays import Floats
from ...common.errors import InputError
from .random_terms import Bundle

NEGLIGIBLE = 1e-10
"""A covariate's projection on an earlier one, or what is left of it, as a part of its length."""


def centring_basis(bundle: Bundle, matrices: tuple[sparse.csr_array, ...]) -> Floats | None:
    """The unit upper triangle T for which the columns of Z T are orthogonal within each term and trait.

    This is Gram and Schmidt's process. None if they are orthogonal already.
    """
    basis = np.eye(len(matrices))
    done: list[sparse.csr_array] = []
    for place, effect in enumerate(bundle.effects):
        column, length = matrices[place], np.linalg.norm(matrices[place].data)
        for earlier, other in enumerate(bundle.effects[:place]):
            if (other.term, other.component.trait) != (effect.term, effect.component.trait):
                continue
            product, square = float((column * done[earlier]).sum()), float(done[earlier].power(2).sum())
            if abs(product) > NEGLIGIBLE * length * np.sqrt(square):
                column = column - product / square * done[earlier]
                basis[:, place] -= product / square * basis[:, earlier]
        if np.linalg.norm(column.data) <= NEGLIGIBLE * length:
            raise InputError(
                f"In {effect.term.text}, {effect.component.slope} adds nothing to the effects before it. Remove it."
            )
        done.append(column)
    return None if np.array_equal(basis, np.eye(len(basis))) else basis
