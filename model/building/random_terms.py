"""A formula's random terms as the design's terms, variances and correlations."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from ...common.arrays import Floats, Integers
from ...common.errors import InputError, suggest
from ...common.limits import check_limit
from ...common.names import join_label
from ...inputs.ids import locate
from ...inputs.pedigree_reader import PedigreeFile
from ..design import Component, Role
from ..formula.coding import Coder, Scope, side_by_side
from ..formula.grammar import Formula, RandomTerm
from .levels import Levels, level_labels, make_levels, parent_role
from .records import RecordReader, Records


@dataclass(frozen=True, eq=False)
class Effect:
    """One component of a term: a column of what stands before the bar, for one trait."""

    term: RandomTerm
    name: str
    coder: Coder
    column: int
    component: Component
    trait_name: str | None

    @property
    def detail(self) -> str:
        """What tells it from the other components of its term."""
        return join_label(self.trait_name, self.component.slope, separator=":") or "Intercept"

    def group_names(self, groups: tuple[str, ...]) -> list[str]:
        """The names of its fixed effects of genetic groups."""
        kind = "group" if self.term.kind == "animal" else f"{self.term.kind}_group"
        return [join_label(f"{kind}[{group}]", self.component.slope, separator=":") for group in groups]


@dataclass(frozen=True, eq=False)
class Bundle:
    """Effects that are correlated with each other, and so share their levels."""

    effects: tuple[Effect, ...]
    levels: Levels

    @property
    def is_genetic(self) -> bool:
        return bool(self.effects[0].term.kind)

    @property
    def correlations(self) -> list[str]:
        def label(first: Effect, second: Effect) -> str:
            if first.name == second.name:
                return f"{first.name}, {first.detail}, {second.detail}"
            return ", ".join(f"{e.name}:{e.detail}".removesuffix(":Intercept") for e in (first, second))

        return [label(*pair) for pair in combinations(self.effects, 2)]

    def encode(self, records: Records, record: Integers, trait: Integers, *, are_new: bool) -> tuple[Integers, Floats]:
        """Each observation's level and weight in each component. New levels are numbered after the structure's."""
        terms = list(dict.fromkeys(effect.term for effect in self.effects))
        labels = np.concatenate([level_labels(term, records, are_new=are_new) for term in terms])
        position = locate(self.levels.structure.labels, labels)
        position[position < 0] = self.levels.structure.size + pd.factorize(labels[position < 0])[0]
        level = position.reshape(len(terms), -1)[[terms.index(effect.term) for effect in self.effects]].T
        columns = {coder: _slopes(coder, records.scope)[1] for coder in {effect.coder for effect in self.effects}}
        weight = [columns[e.coder][record, e.column] * (trait == e.component.trait) for e in self.effects]
        return np.ascontiguousarray(level[record]), np.column_stack(weight)

    def group_shares(self, file: PedigreeFile) -> Floats:
        """The expected share of each level's genes from each genetic group but the first."""
        assert file.group is not None
        levels, groups = self.levels, np.arange(1, len(file.group_names))
        slots = file.group[:, :, None] == groups
        added = np.zeros((levels.structure.size - file.pedigree.size, len(groups)))
        linked = np.flatnonzero(levels.child >= 0)
        added[linked] = slots[levels.child[linked], levels.slot[linked]]
        return np.vstack([added, file.pedigree.descend(slots.mean(axis=1))])


def make_bundles(reader: RecordReader, records: Records, traits: tuple[str, ...], notes: list[str]) -> list[Bundle]:
    members: Mapping[object, list[Effect]] = defaultdict(list)
    for position, term in enumerate(reader.formula.random):
        for effect in _effects(term, reader.formula, records, traits):
            members[term.tag or (position, term.is_correlated or effect.column)].append(effect)
    labels = [effect.component.label for effects in members.values() for effect in effects]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"The formula has variance[{twice[0]}] twice. Remove one of its terms.")
    shared: dict[object, Levels] = {}
    bundles = []
    for effects in members.values():
        terms = list(dict.fromkeys(effect.term for effect in effects))
        key = tuple((term.kind, term.matrix, term.columns) for term in terms)
        if key not in shared:
            shared[key] = _levels(terms, reader, records, notes)
        bundles.append(Bundle(tuple(effects), shared[key]))
    return bundles


def _slopes(coder: Coder, scope: Scope) -> tuple[list[str], Floats]:
    blocks = coder.blocks(scope)
    names = [name for block in blocks for name in block.names]
    check_limit("hyperparameters", len(names))
    return names, side_by_side([block.matrix for block in blocks], scope.size).toarray()


def _effects(term: RandomTerm, formula: Formula, records: Records, traits: tuple[str, ...]) -> list[Effect]:
    name = term.kind or term.matrix or ":".join(term.columns)
    if not term.kind and name in ("animal", "maternal", "residual", *(other.kind for other in formula.random)):
        name += "_iid"
    role, coder, effects = _role(term, formula, records), Coder(term.effects), []
    for column, covariate in enumerate(_slopes(coder, records.scope)[0]):
        slope = None if term.effects.intercept and column == 0 else covariate
        for trait, trait_name in enumerate(traits if len(traits) > 1 else [None]):
            component = Component(join_label(name, trait_name, slope), role, trait, slope)
            effects.append(Effect(term, name, coder, column, component, trait_name))
    return effects


def _role(term: RandomTerm, formula: Formula, records: Records) -> Role:
    is_own = term.columns == (records.id_column,)
    if term.kind in ("maternal", "sire") and is_own and (formula.columns_of("animal") or term.kind == "maternal"):
        parent = parent_role(term)
        raise InputError(
            f"{term.text} names the animal's own column, but this effect belongs to its {parent}. "
            f"Write {term.kind}({parent}); the pedigree supplies that column if the records lack it."
        )
    roles: dict[str, Role] = {"animal": "animal", "maternal": "maternal", "sire": "sire"}
    if term.kind or is_own:
        return roles.get(term.kind, "individual")
    is_dam = parent_role(term) == "dam" or list(term.columns) == formula.columns_of("maternal")
    return "dam" if is_dam else "other"


def _levels(terms: list[RandomTerm], reader: RecordReader, records: Records, notes: list[str]) -> Levels:
    first = terms[0]
    if len({(bool(term.kind), term.matrix) for term in terms}) > 1:
        raise InputError(f"The terms tagged {first.tag!r} cannot be correlated: they have different structures.")
    if first.matrix and first.matrix not in reader.matrices:
        choices = suggest(first.matrix, reader.matrices) if reader.matrices else "For the pedigree, write animal(id)."
        raise InputError(f"{first.text}: `matrices` has no matrix {first.matrix!r}. {choices}")
    for term in terms:
        missing = np.any([records.keys[column] == "" for column in term.columns], axis=0)
        if missing.any():
            owner = "animal" if parent_role(term) and records.ids is not None else "record"
            notes.append(
                f"{term.text}: {missing.sum():,} records lack a level, so each such {owner} has a private one."
            )
    base = reader.genetic if first.kind else reader.matrices.get(first.matrix)
    linked = records.ids if records.is_linked else None
    return make_levels(base, [level_labels(term, records) for term in terms], linked)
