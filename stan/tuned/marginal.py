"""The reduction of `stan-marginal`: the eigenvectors of Z K Z' make the records independent without the term."""

import numpy as np
from scipy import linalg, sparse

from ...common.arrays import Floats
from ...common.runtime.progress import announce
from ...model.design import Design
from ...model.term import Term
from ...structures.matrices import Independent
from .level_splits import Split

MOST_RECORDS = 10_000
MOST_DENSE_ENTRIES = 1_000_000
"""Rotation makes the other terms' design dense. Past this, `stan` is much the faster."""
_BLOCK_VALUES = 20_000_000


def diagonalise(design: Design, term: Term, split: Split) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of Z K Z'."""
    announce("Finding the eigenvectors of the relationships")
    matrix = _among_records(next(iter(trait_entries(design, term).values())), split)
    values, vectors = linalg.eigh(matrix, overwrite_a=True, driver="evd")
    return np.maximum(values, 0), vectors


def obstacle(design: Design) -> str | None:
    """Why the design cannot be rotated, if it cannot."""
    if not design.is_gaussian:
        return "it needs Gaussian traits, with no record censored"
    main, records = main_term(design), design.record_count
    if main is None:
        return None
    if records > MOST_RECORDS:
        return f"it rotates at most {MOST_RECORDS:,} records, and there are {records:,}"
    if records * len(design.traits) != len(design.record):
        return "it needs every trait in every record"
    noise = np.c_[design.trait, design.noise.position, design.noise.weight, design.noise.known_variance]
    if len(np.unique(noise, axis=0)) > len(design.traits):
        return "it needs one residual variance for all the records of a trait"
    first, *others = trait_entries(design, main).values()
    if any((other != first).nnz for other in others):
        return "no one rotation removes a genetic slope or a direct-maternal covariance"
    columns = sum(len(term.informed) * term.covariance.size for term in design.terms if term is not main)
    if columns > (most := MOST_DENSE_ENTRIES // len(design.record)):
        return f"its other terms have {columns:,} levels, and with this many records it takes at most {most:,}"
    return None


def main_term(design: Design) -> Term | None:
    structured = [term for term in design.terms if not isinstance(term.structure, Independent)]
    return max(structured, key=lambda term: len(np.unique(term.level)), default=None)


def trait_entries(design: Design, term: Term) -> dict[tuple[int, int], sparse.csr_array]:
    """Z (records, levels) for each pair of a component and a trait that it enters."""
    return {
        (component, trait): part
        for component, matrix in enumerate(term.matrices)
        for trait in range(len(design.traits))
        if (part := matrix[design.trait == trait]).nnz
    }


def _among_records(matrix: sparse.csr_array, split: Split) -> Floats:
    """Z K Z', a block of columns at a time because K may have a million rows."""
    width = max(1, _BLOCK_VALUES // matrix.shape[1])
    starts = range(0, matrix.shape[0], width)
    return np.hstack([matrix @ split.spread(matrix[start : start + width].T.toarray()) for start in starts])
