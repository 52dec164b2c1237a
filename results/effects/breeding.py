"""Breeding values: their table with reliabilities, and joint draws of any linear combination."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ...common.arrays import Floats, Integers
from ...common.errors import InputError, first_few, suggest
from ...model.design import Component, Design, Term
from ...structures.matrices import Independent
from ..joint_draws import DEFAULT_DRAWS, Batch, affordable_draws, batches, choose_positions, effects_of
from ..posterior import Posterior, flat
from ..ratios.heritability import ADDITIVE

GENETIC_ROLES = ("animal", "sire", "maternal")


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
        return self.component.role in GENETIC_ROLES or not isinstance(self.term.structure, Independent)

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

    def group_part(self, beta: Floats) -> Floats:
        """What genetic groups add to each animal's effect, (draws, animals)."""
        groups = self.term.groups
        assert groups is not None
        return beta[:, groups.columns[self.column]] @ groups.shares[self.term.private :].T

    def own_part(self, batch: Batch) -> Floats:
        return batch.effects[self.index][:, self.term.private :, self.column]

    def values(self, batch: Batch) -> Floats:
        """Total breeding values, (draws, animals)."""
        own = self.own_part(batch)
        return self.scale * (own + self.group_part(batch.beta) if self.term.groups else own)


def all_effects(design: Design) -> list[Effect]:
    effects = [Effect(design, i, c) for i, term in enumerate(design.terms) for c in range(term.covariance.size)]
    return sorted(effects, key=lambda effect: effect.position)


def direct_effects(design: Design) -> list[Effect]:
    """Each trait's breeding value: from the animal term, or without one from the sire term."""
    intercepts = [effect for effect in all_effects(design) if effect.component.slope is None]
    chosen: dict[int, Effect] = {}
    for role in ADDITIVE:
        for effect in intercepts:
            if effect.component.role == role:
                chosen.setdefault(effect.component.trait, effect)
    return [chosen[trait] for trait in sorted(chosen)]


def find_effect(design: Design, name: str | None) -> Effect:
    """The effect with this label, as in `variance[...]`, or the breeding value of the trait with this name."""
    direct = direct_effects(design)
    if name is None and len(direct) == 1:
        return direct[0]
    choices = {design.traits[effect.component.trait]: effect for effect in direct}
    choices |= {effect.component.label: effect for effect in all_effects(design)}
    genetic = [repr(effect.component.label) for effect in all_effects(design) if effect.is_genetic]
    if name is None and not genetic:
        raise InputError("The model has no breeding values. Add `animal(id)` or `sire(sire)` to its formula.")
    if name is None:
        raise InputError(f"The model has no single breeding value. Name one of its effects: {first_few(genetic)}.")
    if name not in choices:
        raise InputError(f"The model has no random effect or trait {name!r}. {suggest(name, choices)}")
    return choices[name]


def heritable_effects(design: Design) -> list[Effect]:
    return direct_effects(design) or [find_effect(design, None)]  # which explains that there is none


def effect_table(effect: Effect, posterior: Posterior, variance: float, *, groups: bool = True) -> pd.DataFrame:
    """Marginals, with the reliability 1 − PEV/(K[i, i]·variance) of the part that is not due to genetic groups."""
    effects_of(posterior)
    term = effect.term
    mean, sd, low, _, high = posterior.marginals[effect.index][term.private :, effect.column].T
    diagonal = term.structure.diagonal[term.private :]
    reliability = np.clip(1 - sd**2 / (diagonal * variance), 0, 1)
    if groups and term.groups:
        total_mean, total_sd = _with_groups(effect, posterior, mean, sd)
        low, high = (total_mean + (limit - mean) * total_sd / sd for limit in (low, high))
        mean, sd = total_mean, total_sd
    columns = {"mean": mean, "sd": sd, "q2.5": low, "q97.5": high}
    columns = {name: effect.scale * values for name, values in columns.items()} | {"reliability": reliability}
    return pd.DataFrame(columns | ({"inbreeding": diagonal - 1} if effect.is_genetic else {}), index=effect.ids)


def _with_groups(effect: Effect, posterior: Posterior, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """The mean and SD of own plus group part. Only the correlation of the two is taken from joint draws."""
    groups = effect.term.groups
    assert groups is not None
    shares, values = groups.shares[effect.term.private :], flat(posterior.beta)[:, groups.columns[effect.column]]
    group_mean = shares @ values.mean(axis=0)
    group_variance = ((shares @ np.atleast_2d(np.cov(values.T))) * shares).sum(axis=1)
    sums = np.zeros((3, len(mean)))
    count = max(200, affordable_draws(effect.design, 2 * DEFAULT_DRAWS))
    for batch in batches(posterior, choose_positions(posterior, count)):
        own, shared = effect.own_part(batch) - mean, effect.group_part(batch.beta) - group_mean
        sums += [(own * shared).sum(axis=0), (own**2).sum(axis=0), (shared**2).sum(axis=0)]
    correlation = sums[0] / np.sqrt(np.maximum(sums[1] * sums[2], np.finfo(float).tiny))
    return mean + group_mean, np.sqrt(sd**2 + group_variance + 2 * correlation * sd * np.sqrt(group_variance))


def combine(effect: Effect, posterior: Posterior, weights: sparse.csr_array, positions: Integers) -> Floats:
    """Draws (positions, combinations) of weights (combinations, animals) @ breeding values."""
    result = np.empty((len(positions), weights.shape[0]))
    for batch in batches(posterior, positions):
        result[batch.rows] = (weights @ effect.values(batch).T).T
    return result
