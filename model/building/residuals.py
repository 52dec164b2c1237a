"""Which traits have a normal residual on the link scale, and which of those residuals are correlated."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from ...common.arrays import Integers
from ...common.errors import InputError
from ...common.names import join_label
from ..design import Component
from ..formula.terms import RandomTerm
from .data import Data
from .hyperpriors import Variance
from .levels import level_labels


@dataclass(frozen=True, eq=False)
class Residuals:
    """`blocks` are the sets of traits with correlated residuals. The traits in `single` are measured once, and their
    residual is a component of the repeated traits' term `lasting`. In `liabilities` the residual's variance is 1."""

    blocks: list[list[int]]
    liabilities: frozenset[int]
    single: frozenset[int] = frozenset()
    lasting: RandomTerm | None = None

    def variances(self, data: Data, trait: int) -> list[Variance]:
        """One for each level of `residual_by`, in the order of `groups`."""
        own, by = data.own(trait), data.traits[trait].columns.get("residual_by")
        levels, codes = groups(data, trait)
        # A variance's weight is its part in the mean variance of the records.
        weights = np.bincount(codes[data.present[:, trait]], 1 / own.weight) / len(own.weight)
        variances = []
        for level, weight in zip(levels, weights.tolist(), strict=True):
            slope = by and f"{by}[{level}]"
            component = Component(join_label("residual", data.trait_name(trait), slope), "residual", trait, slope)
            variances.append(Variance(component, join_label("residual", slope), weight, trait in self.liabilities))
        return variances


def groups(data: Data, trait: int) -> tuple[tuple[str, ...], Integers]:
    """The levels of `residual_by` that the trait has, and each record's position among them."""
    group = data.measures[trait].group
    used = np.bincount(group.codes[data.present[:, trait]], minlength=len(group.categories)) > 0
    return tuple(compress(group.categories.tolist(), used)), np.append(np.where(used, np.cumsum(used) - 1, -1), -1)[
        group.codes
    ]


def plan_residuals(data: Data, notes: list[str], *, correlated: bool, single_records: bool) -> Residuals:
    real = [index for index, trait in enumerate(data.traits) if trait.owner is None]
    own = [index for index in real if _has_residual(data, index)]
    for index in set(real) - set(own):
        if "residual_by" in (trait := data.traits[index]).columns:
            raise InputError(f"{trait.name} has no residual variance to differ by group. Remove its `residual_by`.")
    if len(real) == 1:
        return Residuals([own] if own else [], frozenset())
    together = data.present.T @ data.present if correlated else np.eye(len(data.traits), dtype=bool)
    lasting, single = _single_records(data, real) if single_records else (None, [])
    shared = [index for index in single if correlated and lasting and lasting.is_correlated]
    joined = [
        k for k in real if k in shared or (k not in single and together[k, np.setdiff1d(real, [k, *single])].any())
    ]
    joined += [k for k in single if k not in shared and together[k, np.setdiff1d(single, [k])].any()]
    liabilities = [index for index in joined if data.is_threshold(index)]
    for index in joined:
        _check_correlated(data, index, index in own, notes)
    apart = [index for index in sorted([*own, *liabilities]) if index not in shared]
    is_single = np.isin(apart, single)
    count, block = connected_components(together[np.ix_(apart, apart)] & (is_single[:, None] == is_single))
    blocks = [[apart[k] for k in np.flatnonzero(block == number)] for number in range(count)]
    idle = {members[0] for members in blocks if len(members) == 1} & set(liabilities)
    return Residuals(
        [members for members in blocks if members[0] not in idle],
        frozenset(liabilities) - idle,
        frozenset(index for index in single if index in own or data.is_threshold(index)),
        lasting,
    )


def _has_residual(data: Data, index: int) -> bool:
    trait = data.traits[index]
    if trait.family.is_exact:
        return True
    return (
        trait.family.is_overdispersed
        and trait.overdispersion
        and not data.is_threshold(index)
        and not _has_record_term(data, index)
    )


def _has_record_term(data: Data, index: int) -> bool:
    """Whether an independent term has a level for each record, and so is a residual already."""
    records = data.records.take(data.present[:, index])
    terms = (term for term in data.traits[index].equation.random if not (term.kind or term.matrix))
    spanning = (term for term in terms if term.effects.intercept or _is_by_factor(data, term))
    return any(pd.Index(level_labels(term, records)).is_unique for term in spanning)


def _is_by_factor(data: Data, term: RandomTerm) -> bool:
    values = data.records.scope.values
    return all(isinstance(values[use], pd.Categorical) for part in term.effects.parts for use in part.uses)


def is_lasting(data: Data, term: RandomTerm) -> bool:
    """Whether the term is an independent intercept for each animal, whatever its column is called."""
    if term.kind or term.matrix or not term.effects.intercept or data.animal is None:
        return False
    return np.array_equal(pd.factorize(level_labels(term, data.records))[0], pd.factorize(data.animal)[0])


def _single_records(data: Data, real: list[int]) -> tuple[RandomTerm | None, list[int]]:
    """The repeated traits' (1|id), and the traits that are measured once beside them."""
    repeated = [index for index in real if data.is_repeated(index)]
    terms = (term for index in repeated for term in data.traits[index].equation.random)
    lasting = next((term for term in terms if is_lasting(data, term)), None)
    if lasting is None and data.copied and repeated:
        raise InputError(
            f"{data.traits[min(data.copied)].name} is measured once, so its residual is correlated with the lasting "
            f"environment of {data.traits[repeated[0]].name}. Add (1|{data.records.id_column}) to that trait's formula."
        )
    single = [index for index in real if index not in repeated] if lasting else []
    for trait in (data.traits[index] for index in single):
        for key in trait.columns.keys() & {"weights", "residual_by"}:
            raise InputError(
                f"{trait.name} is measured once, beside repeated traits, so its residual is part of their "
                f"(1|{data.records.id_column}) and takes no `{key}`. Give that key as a table by trait."
            )
    return lasting, single


def _check_correlated(data: Data, index: int, has_residual: bool, notes: list[str]) -> None:
    trait = data.traits[index]
    if data.is_threshold(index) and trait.family.link != "probit":
        raise InputError(
            f"The residual of {trait.name} can be correlated with other traits' only under the probit link. Set "
            f'link = {{{trait.name} = "probit"}}, or residual_correlation = false.'
        )
    if not (has_residual or data.is_threshold(index) or _has_record_term(data, index)):
        notes.append(
            f"Caution: {trait.name} ({trait.family.name}) has no residual to correlate with other traits', so any "
            "environmental covariance counts as genetic. A poisson or binomial trait with overdispersion has one, as "
            "has a Gaussian."
        )
