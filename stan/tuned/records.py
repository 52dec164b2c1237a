"""The records as the data of each family's Stan fragment."""

from typing import Any

import numpy as np
from scipy import sparse

from ...common.arrays import indicator
from .levels import matrix_data
from .reduction import Reduction
from .source import declared_by

type Data = dict[str, Any]


def record_data(reduction: Reduction) -> Data:
    """Of all the forms in which the records are on offer, those that the family's fragment declares."""
    design = reduction.design
    if design.is_gaussian:
        return _gaussian(reduction)
    forms = (form(reduction) for form in (_outcomes, _trials, _counts, _zeros, _distinct, _kinds))
    wanted = declared_by(design.family)
    return {name: value for form in forms for name, value in form.items() if name in wanted}


def _kinds(reduction: Reduction) -> Data:
    load, kind = reduction.kinds
    counts = {"n_records": len(kind), "n_kinds": len(load), "n_moments": load.shape[-1]}
    return counts | {"kind": kind + 1, "load": load[:, 0, 0]}


def _gaussian(reduction: Reduction) -> Data:
    load, kind = reduction.kinds
    response, correlated = reduction.rotation.apply(reduction.design.response), reduction.design.is_multivariate
    further = {"n_traits": load.shape[1], "load": load.transpose(1, 2, 0, 3)} if correlated else _groups(reduction)
    return _kinds(reduction) | {"response": response, "kind_count": np.bincount(kind)} | further


def _groups(reduction: Reduction) -> Data:
    grouping, kind = reduction.grouping, reduction.kinds[1]
    member = grouping.matrix.T if grouping else sparse.csr_array((0, len(kind)))
    by_kind = member.power(2) @ indicator(kind)
    sizes = {"n_groups": member.shape[0], "group_owner": grouping.position + 1 if grouping else 0}
    return sizes | matrix_data("member", member) | matrix_data("group_kinds", by_kind)


def _outcomes(reduction: Reduction) -> Data:
    design = reduction.design
    counts = np.column_stack([design.response, design.size - design.response])
    rows, failed = np.nonzero(counts)
    signed = {"outcome_sign": 1 - 2 * failed, "outcome_count": counts[rows, failed]}
    return {"n_outcomes": len(rows), "outcome_row": rows + 1} | signed


def _trials(reduction: Reduction) -> Data:
    return {"successes": reduction.design.response.astype(int), "trials": reduction.design.size.astype(int)}


def _counts(reduction: Reduction) -> Data:
    return {"count": reduction.design.response, "exposure": reduction.design.size}


def _zeros(reduction: Reduction) -> Data:
    zero = reduction.design.response == 0
    return {"n_zeros": zero.sum(), "zero_rows": np.flatnonzero(zero) + 1, "positive_rows": np.flatnonzero(~zero) + 1}


def _distinct(reduction: Reduction) -> Data:
    counts, frequency = np.unique(reduction.design.response, return_counts=True)
    return {"n_distinct": len(counts), "distinct_count": counts, "distinct_frequency": frequency}
