"""Which effects the tuned program samples and how it disposes of the others: all that its heuristics decide.

A stored fit keeps these, so that its draws mean the same whatever a later version would choose.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...common.arrays import Flags, Floats, Integers
from ...model.design import Design
from .level_splits import Split, integrate_all, split_levels

NO_TERM = -1


@dataclass(frozen=True, eq=False)
class Choices:
    design: Design
    sampled: tuple[Flags, ...]
    """For each term, the levels that Stan samples."""
    clusters: Integers
    """For each record, a number that it shares with the records that are rotated into their mean and contrasts."""
    grouped: int = NO_TERM
    """The independent term that is integrated out by Woodbury's identity."""
    diagonalised: int = NO_TERM
    """The term that is integrated out by rotating all the records to its eigenvectors."""
    as_traits: bool = False
    """Whether each cluster is taken as one record of several correlated traits, in place of being rotated."""

    @cached_property
    def splits(self) -> tuple[Split, ...]:
        return tuple(
            integrate_all(term) if index == self.diagonalised else split_levels(term, flags)
            for index, (term, flags) in enumerate(zip(self.design.terms, self.sampled, strict=True))
        )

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
    def order(self) -> Integers:
        """`places`, laid end to end."""
        return np.concatenate([np.arange(0), *(place.ravel() for place in self.places)])

    def arrays(self) -> dict[str, Floats]:
        return {
            "sampled": np.concatenate([np.zeros(0, dtype=bool), *self.sampled]),
            "clusters": self.clusters,
            "integrated_terms": np.array([self.grouped, self.diagonalised]),
            "as_traits": np.array(self.as_traits),
            "order": self.order,
        }

    @classmethod
    def from_arrays(cls, design: Design, arrays: dict[str, Floats]) -> "Choices":
        ends = np.cumsum([term.structure.size for term in design.terms], dtype=int)
        sampled = np.split(arrays["sampled"], ends)[:-1]
        grouped, diagonalised = arrays["integrated_terms"].tolist()
        return cls(design, tuple(sampled), arrays["clusters"], grouped, diagonalised, bool(arrays["as_traits"]))
