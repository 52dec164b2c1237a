"""Orthogonal rotations of Gaussian records, after which the effects that are integrated out leave them independent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from ...common.arrays import Floats, Integers
from ...model.design import Design

LARGEST_GROUP = 30
"""A group's rotation has entries for half its pairs of records, so beyond this it costs more than it saves."""
LARGEST_BLOCK, MOST_PADDING = 12, 3
"""Groups whose covariance Stan factorises are padded to one size, and cost its cube. So that size is limited, and so
is the multiple by which padding adds to the rows."""


@dataclass(frozen=True, eq=False)
class Rotation:
    """Takes observations to Stan's rows: every record of one trait after another, each trait turned by `turn`.

    `turn` is (records, records), and mixes only records with the same traits and residual variances.
    A missing trait's row is zero.
    """

    turn: Any
    record: Integers
    trait: Integers
    """Of each observation, as Stan sees it."""

    @classmethod
    def of(cls, design: Design, turn: Any) -> "Rotation":
        return cls(turn, design.record, design.trait)

    @classmethod
    def within(cls, design: Design, clusters: Integers, *, as_traits: bool) -> "Rotation":
        """Each cluster as its mean and contrasts; or, `as_traits`, as one record whose traits are its members."""
        if not as_traits:
            return cls.of(design, _helmert(clusters))
        order = np.argsort(clusters, kind="stable")
        member = np.arange(len(clusters)) - np.searchsorted(clusters[order], clusters[order])
        return cls(sparse.eye_array(clusters.max() + 1, format="csr"), clusters, member[np.argsort(order)])

    @property
    def traits(self) -> int:
        return int(self.trait.max()) + 1

    @property
    def records(self) -> int:
        return self.turn.shape[0]

    @cached_property
    def _placement(self) -> sparse.csr_array:
        rows, count = self.trait * self.records + self.record, len(self.record)
        shape = (self.traits * self.records, count)
        return sparse.csr_array((np.ones(count), (rows, np.arange(count))), shape=shape)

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


def candidate_clusters(design: Design) -> list[Integers]:
    """Each record alone; and for Gaussian data, the like records of each level of a term that has repeated ones."""
    records = design.record_count
    candidates = [np.arange(records)]
    if not design.is_gaussian:
        return candidates
    noise = np.zeros((records, len(design.traits), 3))
    noise[design.record, design.trait] = np.c_[design.noise.position, design.noise.weight, design.noise.known_variance]
    alike = np.unique(noise.reshape(records, -1), axis=0, return_inverse=True)[1]
    for term in design.terms:
        level = np.zeros(records, dtype=int)
        np.maximum.at(level, design.record, term.level.max(axis=1))
        _, cluster, sizes = np.unique(level * records + alike, return_inverse=True, return_counts=True)
        cluster = np.where(sizes[cluster] > LARGEST_GROUP, records + np.arange(records), cluster)
        if len(np.unique(cluster)) < records:
            candidates.append(cluster)
    return candidates


def group_mates(design: Design) -> Integers | None:
    """For one Gaussian trait with correlated effects: the sets of records that share any animal's effects.

    A social effect reaches every record of its group, so it can be integrated out only into the group's covariance.
    """
    if not (design.is_gaussian and design.correlations and len(design.traits) == 1):
        return None
    social = [term for term in design.terms if any(np.diff(matrix.indptr).max() > 1 for matrix in term.matrices)]
    if not social:
        return None
    reach = sparse.hstack([sum(map(abs, term.matrices)) for term in social])
    count, clusters = connected_components(reach @ reach.T, directed=False)
    largest = np.bincount(clusters).max()
    return clusters if largest <= LARGEST_BLOCK and count * largest <= MOST_PADDING * len(clusters) else None


def _helmert(group: Integers) -> sparse.csr_array:
    """Turns each group's records into their scaled sum, which alone has the group's effects, and their contrasts."""
    order = np.argsort(group, kind="stable")
    _, starts, sizes = np.unique(group[order], return_index=True, return_counts=True)
    rows, columns, values = [], [], []
    for size in np.unique(sizes):
        members = order[starts[sizes == size, None] + np.arange(size)]
        block = sparse.coo_array(linalg.helmert(size, full=True))
        rows.append(members[:, block.row].ravel())
        columns.append(members[:, block.col].ravel())
        values.append(np.tile(block.data, len(members)))
    return sparse.csr_array((np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))))
