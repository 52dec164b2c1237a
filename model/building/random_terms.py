"""A formula's random terms, gathered into bundles of correlated effects."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ...common.arrays import Flags, Floats
from ...common.errors import InputError
from ...common.limits import check_limit
from ...common.names import join_label
from ...inputs.pedigree_reader import PedigreeFile
from ..design import Component
from ..formula.coding import Coder, Scope
from ..formula.terms import GENETIC_KINDS, Formula, RandomTerm
from .data import Data
from .levels import Levels, make_levels, parent_role
from .records import Records
from .residuals import Residuals, is_lasting
from .term_kinds import KINDS, Context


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
        kind = "group" if self.term.kind == "animal" else f"{self.name}_group"
        return [join_label(f"{kind}[{group}]", self.component.slope, separator=":") for group in groups]


@dataclass(frozen=True, eq=False)
class Bundle:
    """Effects that are correlated with each other, and so share their levels."""

    effects: tuple[Effect, ...]
    levels: Levels

    @property
    def is_genetic(self) -> bool:
        """Whether its effects are breeding values of some kind."""
        return KINDS[self.effects[0].term.kind].is_additive

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(effect.name for effect in self.effects))

    @property
    def correlations(self) -> list[str]:
        def label(first: Effect, second: Effect) -> str:
            if first.name == second.name:
                return f"{first.name}, {first.detail}, {second.detail}"
            return ", ".join(f"{e.name}:{e.detail}".removesuffix(":Intercept") for e in (first, second))

        return [label(*pair) for pair in combinations(self.effects, 2)]

    def group_shares(self, file: PedigreeFile) -> Floats:
        """The expected share of each level's genes from each genetic group but the first."""
        assert file.group is not None
        levels, groups = self.levels, np.arange(1, len(file.group_names))
        slots = file.group[:, :, None] == groups
        added = np.zeros((levels.structure.size - file.pedigree.size, len(groups)))
        linked = np.flatnonzero(levels.child >= 0)
        added[linked] = slots[levels.child[linked], levels.slot[linked]]
        return np.vstack([added, file.pedigree.descend(slots.mean(axis=1))])


def slope_columns(coder: Coder, scope: Scope) -> tuple[list[str], Floats]:
    """The names and values of what stands before a term's bar."""
    if not coder.linear.products:
        return ["Intercept"], np.ones((scope.size, 1))
    blocks = coder.blocks(scope)
    names = [name for block in blocks for name in block.names]
    check_limit("hyperparameters", len(names))
    return names, np.hstack([block.matrix.toarray() for block in blocks])


def rows_of(effects: list[Effect] | tuple[Effect, ...], term: RandomTerm, present: Flags) -> Flags:
    """The records that have some trait in which the term stands."""
    return present[:, sorted({effect.component.trait for effect in effects if effect.term == term})].any(axis=1)


def make_bundles(
    context: Context, data: Data, residuals: Residuals, notes: list[str], *, bars_uncorrelate_traits: bool
) -> list[Bundle]:
    formula, members = context.reader.formula, defaultdict(list)
    for term, key in _keys(formula).items():
        for effect in _effects(term, formula, data):
            apart = effect.column, effect.component.trait if bars_uncorrelate_traits else 0
            members[key if term.is_correlated else (term, *apart)].append(effect)
    _check_distinct(formula, [effect.component.label for effects in members.values() for effect in effects])
    shared: dict[object, Levels] = {}
    bundles = []
    for effects in filter(None, (_with_single(effects, data, residuals) for effects in members.values())):
        terms = list(dict.fromkeys(effect.term for effect in effects))
        rows = [rows_of(effects, term, data.present) for term in terms]
        key = tuple((term.grouping, own.tobytes()) for term, own in zip(terms, rows, strict=True))
        if key not in shared:
            shared[key] = _levels(dict(zip(terms, rows, strict=True)), context, data.records, notes)
        bundles.append(Bundle(tuple(effects), shared[key]))
    return bundles


def _keys(formula: Formula) -> dict[RandomTerm, object]:
    """Equal for terms that are correlated: by a tag, or by being the same grouping's turn in different equations."""
    turns: dict[RandomTerm, object] = {}
    for equation in formula.equations:
        for place, term in enumerate(equation.random):
            turn = sum(earlier.grouping == term.grouping for earlier in equation.random[:place])
            turns.setdefault(term, (term.grouping, turn))
    tags = {turn: term.tag for term, turn in turns.items() if term.tag}
    return {term: term.tag or tags.get(turn, turn) for term, turn in turns.items()}


def _check_distinct(formula: Formula, labels: list[str]) -> None:
    twice = [f"variance[{label}]" for label in labels if labels.count(label) > 1]
    twice += [term.text for own in formula.equations for term in own.random if own.random.count(term) > 1]
    if twice:
        raise InputError(f"The formula has {twice[0]} twice. Remove one of its terms.")


def _effects(term: RandomTerm, formula: Formula, data: Data) -> list[Effect]:
    _check_column(term, formula, data.records)
    kind, name = KINDS[term.kind], KINDS[term.kind].label(term)
    others = (KINDS[other.kind].label(other) for other in formula.random if other.kind)
    if not term.kind and name in ("animal", "maternal", "residual", *others):
        name += "_iid"
    traits = [index for index, trait in enumerate(data.traits) if term in trait.equation.random]
    scope, coder, effects = data.records.scope.take(data.present[:, traits].any(axis=1)), Coder(term.effects), []
    for column, covariate in enumerate(slope_columns(coder, scope)[0]):
        slope = None if term.effects.intercept and column == 0 else covariate
        for trait in traits:
            component = Component(join_label(name, data.trait_name(trait), slope), kind.role, trait, slope)
            effects.append(Effect(term, name, coder, column, component, data.trait_name(trait)))
    return effects


def _check_column(term: RandomTerm, formula: Formula, records: Records) -> None:
    if term.columns != (records.id_column,):
        return
    if term.kind == "maternal" or (term.kind == "sire" and formula.columns_of("animal")):
        parent = parent_role(term)
        raise InputError(
            f"{term.text} names the animal's own column, but this effect belongs to its {parent}. "
            f"Write {term.kind}({parent}); the pedigree supplies that column if the records lack it."
        )
    if term.kind in ("social", "partner"):
        raise InputError(f"{term.text} names the animal's own column. Write social(GROUP) or partner(OTHER_ANIMAL).")


def _with_single(effects: list[Effect], data: Data, residuals: Residuals) -> list[Effect]:
    """A trait that is measured once has no lasting effect apart from its residual, which takes that effect's place."""
    if not residuals.single or not any(is_lasting(data, effect.term) for effect in effects):
        return effects
    kept = [e for e in effects if e.component.trait not in residuals.single or e.component.slope]
    first = next((e for e in kept if e.term == residuals.lasting and not e.component.slope), None)
    for trait in sorted(residuals.single - {trait for block in residuals.blocks for trait in block}):
        if first and (trait in residuals.liabilities or not data.is_threshold(trait)):
            component = Component(join_label("residual", data.trait_name(trait)), "residual", trait)
            term = replace(first.term, effects=replace(first.term.effects, products=()))
            kept.append(Effect(term, "residual", Coder(term.effects), 0, component, data.trait_name(trait)))
    return kept


def _levels(terms: dict[RandomTerm, Flags], context: Context, records: Records, notes: list[str]) -> Levels:
    """For terms that are correlated, each with the rows that it reaches."""
    first, labels = next(iter(terms)), []
    if len({(KINDS[term.kind].related, term.matrix, term.kind == "ar1" and term.columns) for term in terms}) > 1:
        raise InputError(f"The terms tagged {first.tag!r} cannot be correlated: they have different structures.")
    base = KINDS[first.kind].structure(first, context, records.take(np.any(list(terms.values()), axis=0)))
    for term, rows in terms.items():
        own = records.take(rows)
        labels.append(KINDS[term.kind].members(term, context, own)[1])
        if (missing := np.any([own.keys[column] == "" for column in term.columns], axis=0)).any():
            owner = "animal" if parent_role(term) and records.ids is not None else "record"
            notes.append(
                f"{term.text}: {missing.sum():,} records lack a level, so each such {owner} has a private one."
            )
    return make_levels(
        base, labels, records.ids if records.is_linked and first.kind in (*GENETIC_KINDS, "social") else None
    )
