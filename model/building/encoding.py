"""Records as the arrays of a linear predictor: those that a model is fitted to, and new ones to predict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ...common.arrays import Flags, Floats, Integers
from ...common.errors import InputError
from ...inputs.columns import read_numbers
from ...inputs.tables import Table
from ..formula.coding import Coder, Scope, side_by_side
from ..formula.grammar import Formula
from .fixed_effects import TraitEffects
from .random_terms import Bundle
from .records import RecordReader, Records

type GroupColumn = tuple[int, int]
"""A bundle with genetic groups and one of its components."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """One row per observation, as in `Design`. `size` is the trials or exposure; `level` and `weight` go by term.

    A level from `structure.size` up is one that the model has not seen, and is independent of all the others.
    """

    size: Floats
    record: Integers
    trait: Integers
    matrix: sparse.csr_array
    offset: Floats
    level: tuple[Integers, ...]
    weight: tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class Encoder:
    """`coders` and `fixed` go by trait. `shares` has the genetic groups' shares for the bundles that have them."""

    reader: RecordReader
    fitted: Scope
    coders: list[Coder]
    fixed: list[TraitEffects]
    bundles: list[Bundle]
    shares: dict[int, Floats]

    def encode(self, records: Records, present: Flags, size: Floats, *, are_new: bool = False) -> Encoded:
        """`present` (records, traits) marks the observations."""
        record, trait = np.nonzero(present)
        random = [bundle.encode(records, record, trait, are_new=are_new) for bundle in self.bundles]
        matrices, offsets = [], []
        for index, (coder, fixed) in enumerate(zip(self.coders, self.fixed, strict=True)):
            scope, own = records.scope.take(present[:, index]), trait == index
            parts = [block.matrix for block in coder.blocks(scope)]
            for bundle, column in group_columns(self.bundles, self.shares, index):
                level, weight = (values[own, column] for values in random[bundle])
                shares = np.pad(self.shares[bundle], ((0, 1), (0, 0))).take(level, axis=0, mode="clip")
                parts.append(sparse.csr_array(shares * weight[:, None]))
            matrix = side_by_side(parts, scope.size)
            offsets.append(matrix @ fixed.values + total_offset(self.reader.formula, coder, scope))
            matrices.append(matrix if fixed.kept.all() else matrix[:, np.flatnonzero(fixed.kept)])
        matrix, offset = matrices[0], offsets[0]
        if len(matrices) > 1:
            order = np.argsort(np.argsort(trait, kind="stable"))
            matrix, offset = sparse.block_diag(matrices, format="csr")[order], np.concatenate(offsets)[order]
        matrix.sort_indices()
        levels, weights = tuple(level for level, _ in random), tuple(weight for _, weight in random)
        return Encoded(size[record], record, trait, matrix, offset, levels, weights)

    def encode_new(self, table: Table) -> Encoded:
        """Every trait of every record, but for traits whose own records never had one of its factor levels."""
        records = self.reader.read(table, [], like=self.fitted)
        scope, size = records.scope, read_size(records.table, self.reader.settings.size_column)
        needed = {column: values for (column, _), values in scope.values.items()}
        for column, values in (needed | {self.reader.settings.size_column or "": size}).items():
            if (missing := pd.isna(values)).any():
                raise InputError(f"{table.where(missing)}: {column!r} is missing, and a prediction needs it.")
        for fault, rows in self.reader.settings.likelihood.faults(np.zeros(scope.size), size).items():
            if rows.any():
                raise InputError(f"{table.where(rows, size)}: the record {fault}.")
        if (dropped := self.reader.unlisted(records, [])).any():
            raise InputError(
                f"{table.where(dropped)}: the model does not know these animals. Add them to its pedigree."
            )
        for coder in {effect.coder for bundle in self.bundles for effect in bundle.effects}:
            _known_levels([coder], scope)
        return self.encode(records, _known_levels(self.coders, scope), size, are_new=True)


def group_columns(bundles: list[Bundle], shares: dict[int, Floats], trait: int) -> list[GroupColumn]:
    """The components of one trait that have the genetic groups' fixed effects, in the order of their columns."""
    return [
        (index, column)
        for index in shares
        for column, effect in enumerate(bundles[index].effects)
        if effect.component.trait == trait
    ]


def total_offset(formula: Formula, coder: Coder, scope: Scope) -> Floats:
    offsets = (scope.finite(offset, offset.evaluate(scope.values, coder.state)) for offset in formula.offsets)
    return sum(offsets, np.zeros(scope.size))


def read_size(table: Table, column: str | None) -> Floats:
    return read_numbers(table, table.require(column)) if column else np.ones(len(table.frame))


def _known_levels(coders: list[Coder], scope: Scope) -> Flags:
    """(records, coders): whether the coder has learnt all the record's levels. Each record needs one that has."""
    factors = [coder.factors(scope) for coder in coders]
    known = np.ones((scope.size, len(coders)), dtype=bool)
    for index, found in enumerate(factors):
        for _, codes in found.values():
            known[:, index] &= codes >= 0
    for part, (text, codes) in factors[0].items():
        if (strange := (codes < 0) & ~known.any(axis=1)).any():
            raise InputError(
                f"{scope.table.where(strange, text)}: the model was not fitted to this level of {part.text}."
            )
    return known
