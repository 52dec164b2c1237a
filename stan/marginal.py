"""The reduction of `stan-marginal`: the eigenvectors of Z K Z' make the records independent without the term."""

from itertools import product

import numpy as np
from scipy import linalg, sparse

from ..model.arrays import Floats
from ..model.design import Design, Term
from ..model.errors import InputError
from ..model.progress import announce
from ..model.structures import Independent
from .reduction import Reduction, incidence, moment_position, reduce_design, residual_load
from .rotations import Rotation
from .splits import Split, integrate_all, needed_and_childless, split_levels

MOST_RECORDS = 10_000
MOST_DENSE_ENTRIES = 2_000_000
"""Rotation makes the other terms' design dense. Past this, `stan` is much the faster."""
_BLOCK_VALUES = 20_000_000


def reduce_marginally(design: Design) -> Reduction:
    """Integrates out the structured term. Independent terms are sampled."""
    if not design.is_gaussian:
        raise _refusal(f"it needs a Gaussian trait, and this one is {design.family.name}")
    structured = [term for term in design.terms if not isinstance(term.structure, Independent)]
    if not structured:
        return reduce_design(design)
    if len(structured) > 1:
        raise _refusal(f"it integrates out one term with a pedigree or matrix, and this model has {len(structured)}")
    main = structured[0]
    _check_size(design, main)
    common, enters = _common_incidence(design, main)
    announce("Finding the eigenvectors of the relationships")
    whole = integrate_all(main)
    values, vectors = linalg.eigh(_among_records(common, whole), overwrite_a=True, driver="evd")
    rotation = Rotation(design, vectors.T)
    load = residual_load(rotation)
    for (i, first), (j, second) in product(enters, repeat=2):
        load[:, first, second, moment_position(main.covariance, i, j)] += np.maximum(values, 0)
    splits = (whole if term is main else split_levels(term, needed_and_childless(term)[0]) for term in design.terms)
    return Reduction(design, rotation, tuple(splits), load, integrates=True)


def _refusal(reason: str) -> InputError:
    return InputError(f"`stan-marginal` cannot fit this model: {reason}. Use the engine `stan`.")


def _check_size(design: Design, main: Term) -> None:
    records = int(design.record[-1]) + 1
    if records > MOST_RECORDS:
        raise _refusal(f"it rotates at most {MOST_RECORDS:,} records, and there are {records:,}")
    if records * len(design.traits) != len(design.record):
        raise _refusal("it needs every trait in every record")
    columns = sum(term.structure.size * term.covariance.size for term in design.terms if term is not main)
    if columns * len(design.record) > MOST_DENSE_ENTRIES:
        raise _refusal(
            f"its independent terms have {columns:,} levels, and with this many records it takes at most "
            f"{MOST_DENSE_ENTRIES // len(design.record):,}"
        )


def _common_incidence(design: Design, term: Term) -> tuple[sparse.csr_array, list[tuple[int, int]]]:
    """The one Z (records, levels) through which components enter traits, and the pairs (component, trait) that do."""
    parts = {
        (component, trait): part
        for component, matrix in enumerate(incidence(term))
        for trait in range(len(design.traits))
        if (part := matrix[design.trait == trait]).nnz
    }
    common = next(iter(parts.values()))
    if any((part != common).nnz for part in parts.values()):
        raise _refusal("no one rotation removes a genetic slope or a direct-maternal covariance")
    return common, list(parts)


def _among_records(matrix: sparse.csr_array, split: Split) -> Floats:
    """Z K Z', a block of columns at a time because K may have a million rows."""
    width = max(1, _BLOCK_VALUES // matrix.shape[1])
    starts = range(0, matrix.shape[0], width)
    return np.hstack([matrix @ split.spread(matrix[start : start + width].T.toarray()) for start in starts])
