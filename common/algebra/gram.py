"""The cross products of the fixed effects' columns, and which of the columns depend on earlier ones."""

import numpy as np
from scipy import linalg, sparse

from ..arrays import Flags, Floats

ALIASED = 1e-10
"""A column is aliased when earlier ones leave less than this share of its sum of squares."""
PANEL = 128


def centred_gram(matrix: sparse.csr_array, movable: Flags) -> tuple[Floats, Floats]:
    """Z'Z/n and the shifts in Z = X − shifts. Only full, movable columns are shifted, which keeps Z sparse.

    Without the shift, a covariate such as a date would lose its variation to rounding.
    """
    rows, columns = matrix.shape
    full = movable & (2 * np.bincount(matrix.indices, minlength=columns) > rows)
    shifts = np.where(full, matrix.mean(axis=0), 0.0)
    if full.any():
        dense = matrix[:, np.flatnonzero(full)].toarray()
        # The mean of a constant can miss it by a rounding error, which would then pass for variation.
        shifts[full] = np.where(np.ptp(dense, axis=0) == 0, dense[0], shifts[full])
        matrix = matrix - sparse.csr_array(np.ones((rows, 1))) @ sparse.csr_array(shifts[None])
    return (matrix.T @ matrix).toarray() / rows, shifts


def independent_columns(gram: Floats) -> Flags:
    """A blocked Cholesky factorisation that skips each column that the earlier ones explain."""
    scale = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    left, kept = gram / scale / scale[:, None], []
    while len(left):
        panel = left[:PANEL, :PANEL].copy()
        width, chosen = len(panel), []
        for j in range(width):
            kept.append(panel[j, j] > ALIASED)
            if kept[-1]:
                chosen.append(j)
                panel[j + 1 :, j + 1 :] -= np.outer(panel[j + 1 :, j], panel[j, j + 1 :] / panel[j, j])
        if chosen and len(left) > width:
            root = linalg.cholesky(left[np.ix_(chosen, chosen)], lower=True)
            explained = linalg.solve_triangular(root, left[chosen, width:], lower=True)
            left[width:, width:] -= explained.T @ explained
        left = left[width:, width:]
    return np.array(kept, dtype=bool)
