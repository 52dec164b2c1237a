"""Orthogonal rotations of Gaussian records, after which the effects that are integrated out leave them independent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ...common.arrays import Floats, Integers
from ...model.design import Design

LARGEST_GROUP = 30
"""A group's rotation has entries for half its pairs of records, so beyond this it costs more than it saves."""


@dataclass(frozen=True, eq=False)
class Rotation:
    """Takes observations to Stan's rows: every record of one trait after another, each trait turned by `turn`.

    `turn` is (records, records), and mixes only records with the same traits. A missing trait's row is zero.
    """

    design: Design
    turn: Any

    @property
    def records(self) -> int:
        return self.turn.shape[0]

    @cached_property
    def _placement(self) -> sparse.csr_array:
        design, count = self.design, len(self.design.record)
        rows = design.trait * self.records + design.record
        shape = (len(design.traits) * self.records, count)
        return sparse.csr_array((np.ones(count), (rows, np.arange(count))), shape=shape)

    @property
    def present(self) -> Floats:
        """(traits, records): one where the row is observed."""
        return self._placement.sum(axis=1).reshape(-1, self.records)

    def by_trait(self, rows: Any) -> list[Any]:
        return [rows[start : start + self.records] for start in range(0, rows.shape[0], self.records)]

    def apply(self, values: Floats) -> Floats:
        return np.concatenate([self.turn @ part for part in self.by_trait(self._placement @ values)])

    def undo(self, rows: Floats) -> Floats:
        return self._placement.T @ np.concatenate([self.turn.T @ part for part in self.by_trait(rows)])

    def apply_sparse(self, matrix: sparse.sparray) -> sparse.csr_array:
        """As `apply`, with exact zeros where entries cancel."""
        parts = []
        for part in self.by_trait(sparse.csr_array(self._placement @ matrix)):
            turned = sparse.csr_array(self.turn @ part)
            largest = abs(part).max(axis=0).toarray() if part.nnz else np.zeros(part.shape[1])
            turned.data[abs(turned.data) < 1e-13 * largest[turned.indices]] = 0
            turned.eliminate_zeros()
            parts.append(turned)
        return sparse.vstack(parts, format="csr")


def candidate_rotations(design: Design) -> list[Rotation]:
    """No rotation; and for Gaussian data, one within the levels of each term that has repeated records."""
    records = design.record_count
    rotations = [Rotation(design, sparse.eye_array(records, format="csr"))]
    if design.is_gaussian:
        for term in design.terms:
            level = np.zeros(records, dtype=int)
            np.maximum.at(level, design.record, (term.level * (term.weight != 0)).max(axis=1))
            turn = _helmert(level * 2 ** len(design.traits) + design.trait_patterns)
            if turn.nnz > records:
                rotations.append(Rotation(design, turn))
    return rotations


def _helmert(group: Integers) -> sparse.csr_array:
    """Turns each group's records into their scaled sum, which alone has the group's effects, and their contrasts."""
    order = np.argsort(group, kind="stable")
    _, starts, sizes = np.unique(group[order], return_index=True, return_counts=True)
    alone = order[np.repeat(sizes > LARGEST_GROUP, sizes)]
    rows, columns, values = [alone], [alone], [np.ones(len(alone))]
    for size in np.unique(sizes[sizes <= LARGEST_GROUP]):
        members = order[starts[sizes == size, None] + np.arange(size)]
        block = sparse.coo_array(linalg.helmert(size, full=True))
        rows.append(members[:, block.row].ravel())
        columns.append(members[:, block.col].ravel())
        values.append(np.tile(block.data, len(members)))
    return sparse.csr_array((np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))))
