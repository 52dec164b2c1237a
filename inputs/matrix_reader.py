"""Relationship matrices: labelled squares, and the triplets of sparse inverses."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from ..common.algebra.cholesky import NotPositiveDefinite
from ..common.arrays import Floats, Labels
from ..common.errors import InputError
from ..common.runtime.progress import announce
from ..structures.matrices import DenseMatrix, SparseInverse
from .columns import read_numbers
from .ids import distinct, id_text, index_of, locate, natural_order, quote
from .tables import Source, Table, read_table

EIGENVALUE_FLOOR = 1e-6
ASYMMETRY = 1e-5
LEAST_ADDITIVE_DIAGONAL = 0.75


@dataclass(frozen=True, eq=False)
class MatrixFile:
    structure: DenseMatrix | SparseInverse
    name: str
    file_hash: str | None
    notes: tuple[str, ...] = ()


def read_matrix(source: Source, what: str) -> MatrixFile:
    table = read_table(source, what, is_matrix=True)
    labels, matrix = _align(table)
    _check_diagonal(table, labels, np.diag(matrix))
    if np.isnan(matrix).any():
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    if (empty := np.isnan(matrix).any(axis=1)).any():
        raise InputError(f"{table.name} has empty cells in the rows of {quote(labels[empty])}. Write 0 if unrelated.")
    _check_symmetry(table, labels, matrix)
    matrix, notes = _make_definite(table, (matrix + matrix.T) / 2)
    return MatrixFile(DenseMatrix(labels, matrix), table.name, table.file_hash, notes)


def read_inverse(source: Source) -> MatrixFile:
    table = read_table(source, "inverse", ("id1", "id2", "value"))
    columns = [table.find([name]) for name in ("id1", "id2", "value")]
    first, second, value = map(str, columns if all(columns) else _three_columns(table))
    rows, others, values = id_text(table, first), id_text(table, second), read_numbers(table, value)
    if (empty := (rows == "") | (others == "") | np.isnan(values)).any():
        raise InputError(f"{table.where(empty)}: an id or the value is missing. Fill it in or delete the row.")
    labels = distinct(np.concatenate([rows, others]))
    pairs = np.sort([locate(labels, rows), locate(labels, others)], axis=0)
    _, kept, entry = np.unique(pairs[0] * len(labels) + pairs[1], return_index=True, return_inverse=True)
    if (differs := ~np.isclose(values, values[kept][entry], rtol=ASYMMETRY)).any():
        raise InputError(
            f"{table.where(entry == entry[differs][0], values)}: the matrix is not symmetric, or a pair is listed "
            "twice with different values. Give each pair one value, in one triangle or in both."
        )
    means = np.bincount(entry, values) / np.bincount(entry)
    upper = sparse.csc_array((means, tuple(pairs[:, kept])), shape=(len(labels), len(labels)))
    _check_diagonal(table, labels, upper.diagonal())
    structure = SparseInverse(labels, sparse.csc_array(upper + sparse.triu(upper, 1).T))
    try:
        _ = structure.cholesky
    except NotPositiveDefinite as error:
        raise InputError(
            f"{table.name} is indefinite, so it is not the inverse of a relationship matrix. "
            "Export it again, whole and with more digits."
        ) from error
    return MatrixFile(structure, table.name, table.file_hash)


def on_additive_scale(file: MatrixFile, scale: str | None) -> DenseMatrix | SparseInverse:
    """Coancestries are half the relationships; taken for them, they would double the additive variance."""
    structure = file.structure
    if scale == "coancestry" and isinstance(structure, DenseMatrix):
        return replace(structure, matrix=2 * structure.matrix)
    if scale == "coancestry":
        return SparseInverse(structure.labels, structure.precision / 2)
    # K[i, i] is at least 1 / K⁻¹[i, i], which spares most inverses the work of finding it.
    is_clear = (
        isinstance(structure, SparseInverse) and structure.precision.diagonal().min() * LEAST_ADDITIVE_DIAGONAL < 1
    )
    if scale is None and not is_clear and (mean := structure.diagonal.mean()) < LEAST_ADDITIVE_DIAGONAL:
        raise InputError(
            f"{file.name}: the relationships have a mean diagonal of {mean:.2f}. Coancestry (kinship) has 0.5 where "
            'additive relationship has 1. Say which this is: relationship_scale = "coancestry" or "additive".'
        )
    return structure


def _three_columns(table: Table) -> list[str]:
    columns = list(table.frame.columns)
    if len(set(columns)) != 3 or len(columns) != 3 or not pd.isna(pd.to_numeric(columns[-1], errors="coerce")):
        raise InputError(f"{table.name} must have the header id1,id2,value; its columns are {quote(columns)}.")
    return columns


def _align(table: Table) -> tuple[Labels, Floats]:
    """The labels in canonical order, and the matrix with both its rows and its columns in that order."""
    header = list(table.frame.columns)
    if len(header) == len(table.frame) and header[0] not in ("", "id"):
        # With labels in the header alone, the rows must follow it, or the matrix would not be symmetric.
        table = replace(table, frame=pd.concat([pd.Series(header, table.frame.index), table.frame], axis=1))
        header = ["", *header]
    while len(header) > len(table.frame) + 1 and not header[-1]:
        header.pop()
    cells = replace(table, frame=table.frame.iloc[:, : len(header)].set_axis(["id", *range(1, len(header))], axis=1))
    rows = id_text(cells, "id")
    columns = id_text(replace(table, frame=pd.DataFrame({"id": header[1:]})), "id")
    # R's read.csv puts an X before column names that are numbers.
    columns = rows if np.array_equal(columns, "X" + rows) else columns
    for side in (rows, columns):
        if (twice := index_of(side).duplicated()).any():
            raise InputError(f"{table.name} is unlabelled, or repeats the labels {quote(side[twice])}. {_LABELS}")
    if strays := sorted(set(rows) ^ set(columns)):
        raise InputError(f"{table.name} is unlabelled, or its rows and columns differ in {quote(strays)}. {_LABELS}")
    order = natural_order(rows)
    body = cells.frame.iloc[:, 1:]
    if all(dtype.kind in "fiu" for dtype in body.dtypes) and np.isfinite(matrix := body.to_numpy(dtype=float)).all():
        return rows[order], matrix[np.ix_(order, locate(columns, rows[order]))]
    named = replace(table, frame=body.set_axis(columns, axis=1))
    return rows[order], np.column_stack([read_numbers(named, label)[order] for label in rows[order]])


_LABELS = "A matrix needs each animal's id once in its header and once in its first column."


def _check_diagonal(table: Table, labels: Labels, diagonal: Floats) -> None:
    if (faulty := ~(diagonal > 0)).any():
        raise InputError(
            f"{table.name} has a zero, negative or missing diagonal for {quote(labels[faulty])}. Give each animal's "
            "entry with itself; a matrix of distances is not one of relationships."
        )


def _check_symmetry(table: Table, labels: Labels, matrix: Floats) -> None:
    i, j = np.unravel_index(np.argmax(matrix - matrix.T), matrix.shape)
    if matrix[i, j] - matrix[j, i] > ASYMMETRY * np.diag(matrix).mean():
        raise InputError(
            f"{table.name} is not symmetric: {labels[i]!r} with {labels[j]!r} is {matrix[i, j]:g} one way and "
            f"{matrix[j, i]:g} the other. Give both triangles the same values, or leave one empty."
        )


def _make_definite(table: Table, matrix: Floats) -> tuple[Floats, tuple[str, ...]]:
    scale = np.diag(matrix).mean()
    floor = EIGENVALUE_FLOOR * scale
    if _is_definite(matrix, -floor):
        return matrix, ()
    # Entries rounded to d decimals move the eigenvalues by less than √n / 10^d.
    decimals = next((d for d in range(2, 6) if np.allclose(matrix[:50], matrix[:50].round(d), 0, 1e-12)), 6)
    rounding = min(np.sqrt(len(matrix)) * 10.0**-decimals, 0.1 * scale) + floor
    if not _is_definite(matrix, rounding):
        raise InputError(
            f"{table.name} is indefinite: it has an eigenvalue below {-rounding:.2g}, which rounding cannot explain, "
            "so it is not a covariance matrix. Compute all its entries from the same markers or pedigree."
        )
    announce(f"Lifting the zero eigenvalues of {table.name}")
    values, vectors = linalg.eigh(matrix, subset_by_value=(-np.inf, floor))
    root = vectors * np.sqrt(np.maximum(floor - values, 0))
    note = f"{table.name} is singular: {len(values):,} eigenvalues were raised to {floor:.2g}."
    return matrix + root @ root.T, (note,)


def _is_definite(matrix: Floats, shift: float) -> bool:
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += shift
    return linalg.lapack.dpotrf(shifted.T, overwrite_a=True)[1] == 0
