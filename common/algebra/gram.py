"""The cross products of the fixed effects' columns, and which of the columns depend on earlier ones."""

import numpy as np
from scipy import linalg, sparse

from ..arrays import Flags, Floats, Integers

ALIASED = 1e-10
"""A column is aliased when earlier ones leave less than this share of its sum of squares."""
PANEL = 128
DISTANT = 0.99
"""A column is far from zero when its mean has this share of its mean square: a coefficient of variation of 10%."""
ROUNDING = 1e-13
"""The share of a column's length that rounding its entries can leave unexplained."""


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


def orthogonalise(matrix: sparse.csr_array, floors: Floats | None = None) -> tuple[sparse.csr_array, Floats]:
    """W and R with X = W R and det R = 1, where W'W keeps the digits that X'X loses. W is as sparse as X.

    Columns far from zero, such as a year and its powers, are nearly parallel. Each is replaced by its residual on the
    constant, the factors' columns and the earlier such columns that fill the same rows, by Gram–Schmidt done twice.
    A residual becomes zero if it is rounding, or has less than the share `floors` of the column's variation.
    """
    columns = sparse.csc_array(matrix, copy=True)
    columns.eliminate_zeros()
    columns.sort_indices()
    counts, root = np.diff(columns.indptr), np.eye(matrix.shape[1])
    rows, values = (np.split(x, columns.indptr[1:-1]) for x in (columns.indices, columns.data))
    sums, squares = abs(columns).sum(axis=0), columns.power(2).sum(axis=0)
    is_unit = (sums == counts) & (squares == counts) & (counts > 0)
    distant = np.flatnonzero((sums**2 > DISTANT * counts * squares) & ~is_unit)
    if not len(distant):
        return matrix, root
    # For each set of rows, orthogonal vectors on them, each with the combination of W's columns that makes it.
    bases: dict[bytes, list[tuple[Floats, Floats]]] = {rows[j].tobytes(): [] for j in distant}
    everywhere, places = np.arange(matrix.shape[0], dtype=columns.indices.dtype).tobytes(), np.arange(len(root))
    if (levels := _partition(columns, is_unit & (columns.sum(axis=0) == counts))) is not None:
        bases[everywhere] = [(np.ones(matrix.shape[0]), 1.0 * np.isin(places, levels))]
    for j in (*np.flatnonzero(is_unit), *distant):
        if (basis := bases.get(rows[j].tobytes())) is None:
            continue
        column, removed = values[j].copy(), np.zeros(len(root))
        floor = max(ROUNDING**2 * squares[j], 0 if floors is None else floors[j] * counts[j] * column.var())
        for earlier, combination in basis * 2:
            slope = (earlier @ column) / (earlier @ earlier)
            column -= slope * earlier
            removed += slope * combination
        if is_new := column @ column > floor:
            basis.append((column, (places == j) - removed * is_unit[j]))
        if not is_unit[j]:
            values[j][:] = column * is_new
            root[:, j] += removed
    return sparse.csr_array(columns), root


def _partition(columns: sparse.csc_array, is_indicator: Flags) -> Integers | None:
    """The first columns of zeros and ones, if they add up to one in every row."""
    indicators = np.flatnonzero(is_indicator)
    first = indicators[np.cumsum(np.diff(columns.indptr)[indicators]) <= columns.shape[0]]
    return first if len(first) and (columns[:, first].sum(axis=1) == 1).all() else None
