"""The random effects by name, and joint draws of any linear combination of one effect's levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ...common.arrays import Floats, Integers
from ...common.errors import InputError, first_few, suggest
from ...model.design import Component, Design
from ...model.term import Term
from ...structures.matrices import Independent
from ..estimates import Estimates
from ..joint_draws import Batch, batches, choose_positions
from ..posterior import Posterior
from ..ratios.partition import ADDITIVE, NO_GENES, additive_role, heritable_traits

GENETIC_ROLES = ("animal", "sire", "maternal", "social")


@dataclass(frozen=True, eq=False)
class Effect:
    """One component of one random term: `design.terms[index]`'s column `column`."""

    design: Design
    index: int
    column: int

    @property
    def term(self) -> Term:
        return self.design.terms[self.index]

    @property
    def position(self) -> int:
        """Where its variance is among the hyperparameters."""
        return self.term.covariance.variances[self.column]

    @property
    def component(self) -> Component:
        return self.design.components[self.position]

    @property
    def is_genetic(self) -> bool:
        """Whether relatives share it, through the pedigree or through a matrix."""
        structure = self.term.structure
        return self.component.role in GENETIC_ROLES or not (isinstance(structure, Independent) or structure.parameters)

    @property
    def scale(self) -> float:
        """A sire passes on half of his breeding value."""
        return ADDITIVE.get(self.component.role, 1.0) ** 0.5

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.term.structure.labels[self.term.private :], name="id", dtype=str)

    def locate(self, ids: pd.Index) -> Integers:
        """The positions of these animals among `ids`."""
        found = self.ids.get_indexer(ids.astype(str))
        if (found < 0).any():
            raise InputError(f"The term {self.component.label!r} has no animals {first_few(ids[found < 0])}.")
        return found

    def values(self, batch: Batch) -> Floats:
        """Total breeding values, (draws, animals)."""
        private, groups = self.term.private, self.term.groups
        own = batch.effects[self.index][:, private:, self.column]
        return self.scale * (
            own + batch.beta[:, groups.columns[self.column]] @ groups.shares[private:].T if groups else own
        )


def all_effects(design: Design) -> list[Effect]:
    effects = [Effect(design, i, c) for i, term in enumerate(design.terms) for c in range(term.covariance.size)]
    return sorted(effects, key=lambda effect: effect.position)


def additive_effects(design: Design, trait: int) -> list[Effect]:
    """The intercept and slopes of the trait's animal term, or without one of its sire term."""
    wanted = trait, additive_role(design, trait)
    return [effect for effect in all_effects(design) if (effect.component.trait, effect.component.role) == wanted]


def direct_effects(design: Design) -> list[Effect]:
    """Each trait's breeding value: the intercept among its `additive_effects`."""
    every = (effect for trait in range(len(design.traits)) for effect in additive_effects(design, trait))
    return [effect for effect in every if effect.component.slope is None]


def find_effect(design: Design, name: str | None) -> Effect:
    """The effect with this label, as in `variance[...]`, or the breeding value of the trait with this name."""
    direct = direct_effects(design)
    if name is None and len(direct) == 1:
        return direct[0]
    choices = {design.traits[effect.component.trait]: effect for effect in direct}
    choices |= {effect.component.label: effect for effect in all_effects(design)}
    genetic = [repr(effect.component.label) for effect in all_effects(design) if effect.is_genetic]
    if not genetic and (name is None or name in design.traits):
        raise InputError(NO_GENES)
    if name is None or (name in design.traits and name not in choices):
        remedy = "" if len(direct) == len(heritable_traits(design)) else " For a table of values, `at` will do too."
        raise InputError(
            f"{name or 'The model'} has no single breeding value. Name one of the effects {first_few(genetic)}.{remedy}"
        )
    if name not in choices:
        raise InputError(f"The model has no random effect or trait {name!r}. {suggest(name, choices)}")
    return choices[name]


def combinations_by_id(
    effect: Effect, posterior: Posterior, weights: Mapping[str, float] | pd.Series | pd.DataFrame, draws: int
) -> Estimates:
    """A data frame has ids in its index, and one combination in each column."""
    table = weights if isinstance(weights, pd.DataFrame) else pd.Series(weights).to_frame("combination")
    given = sparse.coo_array(table.fillna(0).to_numpy(dtype=float).T)
    places = given.row, effect.locate(table.index)[given.col]
    matrix = sparse.csr_array((given.data, places), shape=(table.shape[1], len(effect.ids)))
    values = combine(effect, posterior, matrix, choose_positions(posterior, draws))
    title = f"Combinations of breeding values ({effect.component.label})"
    return Estimates(title, dict(zip(map(str, table.columns), values.T, strict=True)))


def combine(effect: Effect, posterior: Posterior, weights: sparse.csr_array, positions: Integers) -> Floats:
    """Draws (positions, combinations) of weights (combinations, animals) @ breeding values."""
    result = np.empty((len(positions), weights.shape[0]))
    for batch in batches(posterior, positions):
        result[batch.rows] = (weights @ effect.values(batch).T).T
    return result
