"""CHOLMOD, behind one analysis that serves any number of factorisations."""

import numpy as np
from scipy import sparse
from sksparse import cholmod

from .arrays import Floats, Integers
from .errors import InputError

MOST_FACTOR_ENTRIES = 200_000_000


class NotPositiveDefinite(ArithmeticError):
    """The matrix has no Cholesky factor."""


class Analysis:
    """A fill-reducing order for one symmetric pattern, of which only the upper triangle is read.

    `factorise` returns L with L L' = Q[order][:, order], always on the same pattern.
    """

    def __init__(self, pattern: sparse.csc_array) -> None:
        self._matrix = sparse.csc_array(
            (pattern.data.astype(float), pattern.indices.astype(np.int32), pattern.indptr.astype(np.int32)),
            shape=pattern.shape,
        )
        self._symbolic = cholmod.CholeskyFactor(self._matrix, order="amd")
        self.order: Integers = np.array(self._symbolic.perm)
        entries = int(np.sum(self._symbolic.colcount, dtype=np.int64))
        if entries > MOST_FACTOR_ENTRIES:
            raise InputError(
                f"The Cholesky factor of this model would have {entries:,} entries; the limit is "
                f"{MOST_FACTOR_ENTRIES:,}. Drop a term that cuts across families, or fit fewer generations or traits."
            )

    def factorise(self, values: Floats) -> sparse.csc_array:
        """The lower factor of the matrix that has these values on the analysed pattern."""
        self._matrix.data = values
        try:
            # A factor that is used twice stops being supernodal, so each call starts from the symbolic one.
            return self._symbolic.copy().factorize(self._matrix).L
        except cholmod.CholmodNotPositiveDefiniteError as error:
            raise NotPositiveDefinite from error
