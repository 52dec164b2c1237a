"""The Takahashi recurrences: the entries of Q⁻¹ on the pattern of Q's Cholesky factor, last column first.

For a block of columns J above the rows R, with M = L[R, J] L[J, J]⁻¹:
    Z[R, J] = −Z[R, R] M,    Z[J, J] = (L[J, J] L[J, J]')⁻¹ − M' Z[R, J].
"""

import numba
import numpy as np
from scipy.linalg import blas, lapack

from ..arrays import Floats, Index, Integers
from .elimination import Elimination, copy_supernode, locate

SMALLEST_LAPACK_BLOCK = 48
LEAST_LAPACK_WORK = 400_000
"""A supernode goes to LAPACK if it has that many columns, or width × height² is this much. A call costs about 50 µs."""
BISECTION_COST = 16
"""Of finding one row in a column, in rows that could be listed in that time."""


def selected_inverse(elimination: Elimination, values: Floats) -> Floats:
    """Z = Q⁻¹, laid out like L's `values`."""
    indptr, indices, inverse = elimination.indptr, elimination.indices, np.empty_like(values)
    end = elimination.size
    while end > elimination.thin:
        start, end = _invert_narrow(indptr, indices, values, inverse, elimination.thin, end)
        if start < end:
            _invert_wide(indptr, indices, values, inverse, start, end)
        end = start
    _invert_thin(indptr, elimination.updates, elimination.thin, values, inverse)
    return inverse


def _invert_wide(indptr: Integers, indices: Integers, values: Floats, inverse: Floats, start: int, end: int) -> None:
    """One supernode, through LAPACK."""
    width, rows = end - start, indices[indptr[end - 1] + 1 : indptr[end]]
    block = np.zeros((width, width + len(rows)))
    copy_supernode(indptr, values, start, block, True)
    top = block[:, :width].T
    if len(rows):
        multiplier = lapack.dtrtrs(top, block[:, width:], lower=True, trans=1)[0]
        below = np.empty((len(rows), len(rows)))
        _gather(indptr, indices, inverse, rows, below, np.empty(len(indptr), np.int64))
        block[:, width:] = blas.dsymm(-1.0, below.T, multiplier, side=1, lower=1)
    top[:] = lapack.dpotri(top, lower=True, overwrite_c=True)[0]
    if len(rows):
        top -= multiplier @ block[:, width:].T
    copy_supernode(indptr, inverse, start, block, False)


@numba.njit(cache=True, nogil=True)
def _gather(
    indptr: Integers, indices: Integers, inverse: Floats, rows: Integers, block: Floats, place: Integers
) -> None:
    """Fill the upper triangle of `block` with Z[rows, rows]. `place` is scratch space, one entry for each row of L.

    Columns of one supernode share their rows, and so one search.
    """
    from_end = np.empty(len(rows), np.int64)
    for a in range(len(rows)):
        column = np.int64(rows[a])
        end = indptr[column + 1]
        if a == 0 or not _shares_rows(indptr, indices, np.int64(rows[a - 1]), column):
            if end - indptr[column] < BISECTION_COST * (len(rows) - a):
                for position in range(np.uint64(indptr[column]), np.uint64(end)):
                    place[indices[position]] = position
                for b in range(a, len(rows)):
                    from_end[b] = end - place[rows[b]]
            else:
                for b in range(a, len(rows)):
                    from_end[b] = end - locate(indptr, indices, np.int64(rows[b]), column)
        line = block[a]
        for b in range(np.uint64(a), np.uint64(len(rows))):
            line[b] = inverse[np.uint64(end - from_end[b])]


@numba.njit(cache=True, inline="always")
def _shares_rows(indptr: Integers, indices: Integers, earlier: Index, later: Index) -> bool:
    """Whether the rows of column `later` are just the last rows of column `earlier`."""
    position = indptr[earlier + 1] - (indptr[later + 1] - indptr[later])
    return position > indptr[earlier] and indices[position] == later


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _invert_narrow(
    indptr: Integers, indices: Integers, values: Floats, inverse: Floats, thin: int, end: int
) -> tuple[int, int]:
    """Supernodes before `end`, column by column, up to the next wide one, whose first and end columns it returns."""
    place = np.empty(len(indptr), np.int64)
    while end > thin:
        start = end - 1
        while start > thin and indices[min(indptr[start - 1] + 1, indptr[start] - 1)] == start:
            if not _shares_rows(indptr, indices, start - 1, start):
                break
            start -= 1
        width, height = end - start, indptr[start + 1] - indptr[start]
        if width >= SMALLEST_LAPACK_BLOCK or width > 3 and width * height**2 > LEAST_LAPACK_WORK:
            return start, end
        block, totals = np.empty((height, height)), np.empty(height)
        _gather(indptr, indices, inverse, indices[indptr[end - 1] + 1 : indptr[end]], block[width:, width:], place)
        for j in range(width - 1, -1, -1):
            first = indptr[start + j]
            column, scale = values[first + 1 : first + height - j], 1 / values[first]
            diagonal, totals[:] = scale, 0.0
            for a in range(len(column)):
                row, rest, later = block[j + 1 + a, j + 2 + a :], column[a + 1 :], totals[a + 1 :]
                entry = column[a]
                total = totals[a] + block[j + 1 + a, j + 1 + a] * entry
                for b in range(len(row)):
                    total += row[b] * rest[b]
                    later[b] += row[b] * entry
                inverse[first + 1 + a] = block[j, j + 1 + a] = -total * scale
                diagonal += total * scale * entry
            inverse[first] = block[j, j] = diagonal * scale
        end = start
    return end, end


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _invert_thin(indptr: Integers, updates: Integers, thin: int, values: Floats, inverse: Floats) -> None:
    """The thin columns, whose Z[R, R] is at the positions that their elimination updated."""
    end, totals = len(updates), np.zeros(len(indptr))
    for j in range(thin - 1, -1, -1):
        column, scale = values[indptr[j] + 1 : indptr[j + 1]], 1 / values[indptr[j]]
        end -= len(column) * (len(column) + 1) // 2
        k, diagonal = np.uint64(end), scale
        for a in range(len(column)):
            entry = column[a]
            total = totals[a] + inverse[updates[k]] * entry
            k += np.uint64(1)
            for b in range(np.uint64(a + 1), np.uint64(len(column))):
                covariance = inverse[updates[k]]
                total += covariance * column[b]
                totals[b] += covariance * entry
                k += np.uint64(1)
            totals[a] = 0
            inverse[indptr[j] + 1 + a] = -total * scale
            diagonal += total * scale * entry
        inverse[indptr[j]] = diagonal * scale
