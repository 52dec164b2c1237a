"""The reduction of `stan-marginal`: the eigenvectors of Z K Z' make the records independent without the term."""

from itertools import product

import numpy as np
from scipy import linalg, sparse

from ...common.arrays import Floats
from ...common.errors import InputError
from ...common.runtime.progress import announce
from ...model.design import Design, Term
from ...structures.matrices import Independent
from .level_splits import Split, integrate_all, needed_and_childless, split_levels
from .reduction import Reduction, reduce_design, residual_load
from .rotations import Rotation

MOST_RECORDS = 10_000
MOST_DENSE_ENTRIES = 1_000_000
"""Rotation makes the other terms' design dense. Past this, `stan` is much the faster."""
_BLOCK_VALUES = 20_000_000


def reduce_marginally(design: Design) -> Reduction:
    """Integrates out the structured term with the most recorded levels. Any other term is sampled."""
    if reason := obstacle(design):
        raise InputError(f"`stan-marginal` cannot fit this model: {reason}. Use the engine `stan`.")
    main = main_term(design)
    if main is None:
        return reduce_design(design)
    entries = _entries(design, main)
    announce("Finding the eigenvectors of the relationships")
    whole = integrate_all(main)
    values, vectors = linalg.eigh(_among_records(next(iter(entries.values())), whole), overwrite_a=True, driver="evd")
    rotation = Rotation(design, vectors.T)
    load = residual_load(rotation)
    for (i, first), (j, second) in product(entries, repeat=2):
        load[:, first, second, main.covariance.position(i, j)] += np.maximum(values, 0)
    splits = (whole if term is main else split_levels(term, needed_and_childless(term)[0]) for term in design.terms)
    return Reduction(design, rotation, tuple(splits), load, integrates=True)


def obstacle(design: Design) -> str | None:
    """Why the design cannot be rotated, if it cannot."""
    if not design.is_gaussian:
        return f"it needs a Gaussian trait, and this one is {design.family.name}"
    main, records = main_term(design), design.record_count
    if main is None:
        return None
    if records > MOST_RECORDS:
        return f"it rotates at most {MOST_RECORDS:,} records, and there are {records:,}"
    if records * len(design.traits) != len(design.record):
        return "it needs every trait in every record"
    first, *others = _entries(design, main).values()
    if any((other != first).nnz for other in others):
        return "no one rotation removes a genetic slope or a direct-maternal covariance"
    columns = sum(len(term.informed) * term.covariance.size for term in design.terms if term is not main)
    if columns > (most := MOST_DENSE_ENTRIES // len(design.record)):
        return f"its other terms have {columns:,} levels, and with this many records it takes at most {most:,}"
    return None


def main_term(design: Design) -> Term | None:
    structured = [term for term in design.terms if not isinstance(term.structure, Independent)]
    return max(structured, key=lambda term: len(np.unique(term.level)), default=None)


def _entries(design: Design, term: Term) -> dict[tuple[int, int], sparse.csr_array]:
    """Z (records, levels) for each pair of a component and a trait that it enters."""
    return {
        (component, trait): part
        for component, matrix in enumerate(term.incidence())
        for trait in range(len(design.traits))
        if (part := matrix[design.trait == trait]).nnz
    }


def _among_records(matrix: sparse.csr_array, split: Split) -> Floats:
    """Z K Z', a block of columns at a time because K may have a million rows."""
    width = max(1, _BLOCK_VALUES // matrix.shape[1])
    starts = range(0, matrix.shape[0], width)
    return np.hstack([matrix @ split.spread(matrix[start : start + width].T.toarray()) for start in starts])
