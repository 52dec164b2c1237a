"""The tuned program's likelihood: the family's fragment, on records whose variance has the integrated effects in it."""

from scipy import sparse

from ...common.arrays import indicator
from ..families import Records, Value
from ..source import Source, matrix_data
from .reduction import Reduction, takes_integrated_effects


def add_records(source: Source, reduction: Reduction) -> None:
    design, (load, kind) = reduction.design, reduction.kinds
    family = design.responses[0].family
    is_joint = design.is_gaussian and design.is_multivariate
    if takes_integrated_effects(design):
        source.add("kinds", load=load, kind=kind, correlated=design.is_multivariate, is_joint=is_joint)
    y = reduction.rotation.apply(design.response)
    if is_joint:
        source.add("joint_normal", y=y)
        return
    parameter = Value(family.parameter) if family.parameter else None
    Records(source, family, "", y, design.size, design.censoring, parameter, is_tuned=True).add_likelihood()
    if design.is_gaussian:
        grouping = reduction.grouping
        member = grouping.matrix.T if grouping else sparse.csr_array((0, len(kind)))
        source.data |= matrix_data("member", member) | matrix_data("group_kinds", member.power(2) @ indicator(kind))
        source.add("groups", count=member.shape[0], owner=grouping.position + 1 if grouping else 0)
