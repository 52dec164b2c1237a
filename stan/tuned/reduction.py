"""The model that is left for Stan, once the effects that are cheap to integrate out exactly have been.

A level without offspring, whose effect reaches a single rotated record, only adds to that record's variance. That
holds for Gaussian records, and for the liability of a binary record under the probit link.
With one Gaussian trait, an independent term can go whole: each of its levels adds a matrix of rank one to the
covariance of a group of records, which Woodbury's identity undoes.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from ...common.arrays import Flags, Floats, Integers
from ...model.design import Design, Term
from ...model.families.catalogue import BinomialProbit
from ...structures.matrices import Independent
from .level_splits import Remainder, Split, needed_and_childless, split_levels
from .rotations import Rotation, candidate_rotations

SMALLEST_GROUPED_SHARE = 0.03
"""Of the effects that are left. A smaller term costs more to integrate out than to sample."""


def residual_load(rotation: Rotation) -> Floats:
    """The `load` of `Reduction` with nothing integrated out. A liability has variance 1, and so has a missing trait."""
    design, present = rotation.design, rotation.present
    traits = np.arange(len(design.traits))
    load = np.zeros((rotation.records, len(traits), len(traits), len(design.components) + len(design.correlations) + 1))
    load[:, traits, traits, -1] = 1 - present.T if design.is_gaussian else 1
    for block in design.residuals:
        for i, j in product(range(block.size), repeat=2):
            first, second = (design.traits_of(block)[k] for k in (i, j))
            load[:, first, second, block.position(i, j)] = present[first] * present[second]
    return load


@dataclass(frozen=True, eq=False)
class Grouping:
    """The term that is integrated out by groups: where its variance is, and its Z (rows, groups), one entry a row."""

    term: Term
    matrix: sparse.csr_array

    @property
    def position(self) -> int:
        return self.term.covariance.variances[0]

    def gain(self, weight: Floats, variance: Floats | float) -> Floats:
        """G, for which the rows' precision is W − W Z G Z' W. `weight` is W's diagonal, (rows,) or (rows, draws)."""
        return variance / (1 + variance * (self.matrix.power(2).T @ weight))


@dataclass(frozen=True, eq=False)
class Reduction:
    """Stan's rows are known + X·beta + Z·effect, and each record's covariance among the traits is load @ moments.

    `load` is (records, traits, traits, moments). The moments are the variances, then a covariance in the place of each
    correlation, and last a 1. `effect` has the sampled levels of every term and component.
    """

    design: Design
    rotation: Rotation
    splits: tuple[Split, ...]
    load: Floats
    integrates: bool
    """Whether any recorded level is integrated out."""
    grouping: Grouping | None = None
    """What it adds to the covariance is not in `load`."""

    @cached_property
    def places(self) -> list[Integers]:
        """For each term, the positions (components, sampled levels) in `effect`, which is sorted by generation."""
        blocks = [
            np.tile(split.core.generation, (term.covariance.size, 1))
            for term, split in zip(self.design.terms, self.splits, strict=True)
        ]
        generation = np.concatenate([np.arange(0), *(block.ravel() for block in blocks)])
        place = np.argsort(np.argsort(generation, kind="stable"))
        parts = np.split(place, np.cumsum([block.size for block in blocks], dtype=int))
        return [part.reshape(block.shape) for part, block in zip(parts, blocks, strict=False)]

    @property
    def levels(self) -> int:
        return sum(place.size for place in self.places)

    @cached_property
    def known(self) -> Floats:
        return self.rotation.apply(self.design.fixed.offset)

    @cached_property
    def fixed(self) -> sparse.csr_array:
        return self.rotation.apply_sparse(self.design.fixed.matrix)

    @cached_property
    def random(self) -> sparse.csr_array:
        blocks = [sparse.csr_array((len(self.design.record), 0))]
        for term, split in zip(self.design.terms, self.splits, strict=True):
            blocks += [matrix @ split.regression for matrix in term.incidence()]
        order = np.argsort(np.concatenate([np.arange(0), *(place.ravel() for place in self.places)]))
        return self.rotation.apply_sparse(sparse.hstack(blocks, format="csc")[:, order])

    @cached_property
    def kinds(self) -> tuple[Floats, Integers]:
        """The distinct loads, and which of them each record has."""
        return np.unique(self.load, axis=0, return_inverse=True)

    def predictor(self, beta: Floats, effect: Floats) -> Floats:
        """(rows, draws), from (draws, coefficients) and (draws, levels)."""
        return self.known[:, None] + self.fixed @ beta.T + self.random @ effect.T

    def covariance(self, hyper: Floats) -> Floats:
        """(kinds, traits, traits, draws) at hyperparameters (draws, count)."""
        count = len(self.design.components) + len(self.design.correlations)
        moments = np.column_stack([self.design.with_covariances(hyper)[:, :count], np.ones(len(hyper))])
        return np.tensordot(self.kinds[0], moments.T, 1)


def reduce_design(design: Design, *, by_groups: bool = True) -> Reduction:
    """The reduction, among the candidate rotations, that leaves the fewest effects to sample."""
    levels = [needed_and_childless(term) for term in design.terms]
    sizes = [term.covariance.size for term in design.terms]
    options = (_integrable(rotation, levels, by_groups) for rotation in candidate_rotations(design))
    rotation, integrated, grouping = max(options, key=lambda option: np.dot(sizes, [x.sum() for x in option[1]]))
    load, splits = residual_load(rotation), []
    for term, (needed, _), flags in zip(design.terms, levels, integrated, strict=True):
        splits.append(split_levels(term, needed & ~flags))
        if flags.any() and not (grouping and term is grouping.term):
            _add_load(load, term, splits[-1], rotation)
    return Reduction(design, rotation, tuple(splits), load, any(flags.any() for flags in integrated), grouping)


def _integrable(
    rotation: Rotation, levels: list[tuple[Flags, Flags]], by_groups: bool
) -> tuple[Rotation, list[Flags], Grouping | None]:
    """Each term's levels that can be integrated out. Grouping takes the term that would leave the most."""
    design = rotation.design
    flags = [childless & _confined(term, rotation) for term, (_, childless) in zip(design.terms, levels, strict=True)]
    if not by_groups or not design.is_gaussian or design.is_multivariate:
        return rotation, flags, None
    left = [np.sum(needed & ~gone) for (needed, _), gone in zip(levels, flags, strict=True)]
    worthwhile = np.flatnonzero(np.array(left) > SMALLEST_GROUPED_SHARE * sum(left))
    for index in sorted(worthwhile, key=lambda index: -left[index]):
        if isinstance((term := design.terms[index]).structure, Independent):
            matrix = rotation.apply_sparse(term.incidence()[0])
            if np.diff(matrix.indptr).max() <= 1:
                flags[index] = levels[index][0]
                return rotation, flags, Grouping(term, matrix)
    return rotation, flags, None


def _confined(term: Term, rotation: Rotation) -> Flags:
    """The levels that reach one rotated record alone, and one that can take them into its variance."""
    design = rotation.design
    # A zero sum would tie the integrated levels to each other.
    if term.zero_sum or not (design.is_gaussian or isinstance(design.family, BinomialProbit)):
        return np.zeros(term.structure.size, dtype=bool)
    reach = sum(abs(part) for matrix in term.incidence() for part in rotation.by_trait(rotation.apply_sparse(matrix)))
    trials = np.ones(rotation.records) if design.is_gaussian else design.size
    return trials @ (reach != 0) == 1


def _add_load(load: Floats, term: Term, split: Split, rotation: Rotation) -> None:
    assert isinstance(split.rest, Remainder)
    parts = [
        (component, trait, part)
        for component, matrix in enumerate(term.incidence())
        for trait, part in enumerate(rotation.by_trait(rotation.apply_sparse(matrix)))
    ]
    for (i, first, left), (j, second, right) in product(parts, repeat=2):
        load[:, first, second, term.covariance.position(i, j)] += (left * right) @ split.rest.variance
