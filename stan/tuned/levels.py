"""The sampled levels of all the terms as Stan's one vector, and the data that build it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...common.arrays import Floats, Integers
from ...structures.pedigree import UNKNOWN
from ..source import known_parents, matrix_data
from .reduction import Reduction


@dataclass(frozen=True, eq=False)
class Levels:
    reduction: Reduction

    def _gather(self, values: list[Any], dtype: type) -> Any:
        """One array over the levels, from a value for each term that broadcasts to (components, sampled levels)."""
        result: Floats = np.zeros(self.reduction.levels, dtype=dtype)
        for place, value in zip(self.reduction.places, values, strict=True):
            result[place] = value
        return result

    @cached_property
    def owner(self) -> Integers:
        return self._gather([np.c_[[*term.covariance.variances]] for term in self.reduction.design.terms], int)

    @cached_property
    def mendelian(self) -> Floats:
        return self._gather([split.core.mendelian for split in self.reduction.splits], float)

    @cached_property
    def generation_starts(self) -> Integers:
        generation = self._gather([split.core.generation for split in self.reduction.splits], int)
        return np.append(np.unique(generation, return_index=True)[1], len(generation))

    @cached_property
    def parents(self) -> Integers:
        """(2, levels), with `UNKNOWN`."""
        pairs = list(zip(self.reduction.splits, self.reduction.places, strict=True))
        sides = [[(split.core.parents[:, side], place) for split, place in pairs] for side in (0, 1)]
        return np.array(
            [
                self._gather([np.where(at == UNKNOWN, UNKNOWN, place[:, at]) for at, place in side], int)
                for side in sides
            ]
        )

    @cached_property
    def dense(self) -> list[tuple[Integers, Floats]]:
        """The places and the Cholesky factor of each term that has a dense matrix."""
        pairs = zip(self.reduction.places, self.reduction.splits, strict=True)
        return [(place, split.core.cholesky) for place, split in pairs if split.core.cholesky is not None]

    def data(self) -> dict[str, Any]:
        sire, dam, weight = known_parents(self.parents)
        data = {
            "n_levels": self.reduction.levels,
            "owner": self.owner + 1,
            "n_generations": len(self.generation_starts) - 1,
            "generation_start": self.generation_starts + 1,
            "sire": sire + 1,
            "dam": dam + 1,
            "parent_weight": weight,
            "mendelian": self.mendelian,
        }
        for number, (place, factor) in enumerate(self.dense, 1):
            dense = {"dense_components": len(place), "dense_size": len(factor), "dense_levels": place + 1}
            data |= {f"{name}_{number}": value for name, value in (dense | {"cholesky_factor": factor}).items()}
        partners = self._partner_data() if self.reduction.design.is_multivariate else {}
        return data | matrix_data("excess", self._excess()) | self._sum_data() | partners

    def _excess(self) -> sparse.sparray:
        """Folded into one triangle, which leaves its quadratic form the same."""
        total = sparse.csr_array((self.reduction.levels,) * 2)
        for split, places in zip(self.reduction.splits, self.reduction.places, strict=True):
            folded = sparse.coo_array(sparse.triu(split.core.excess) + sparse.triu(split.core.excess, 1))
            for place in places:
                total += sparse.csr_array((folded.data, (place[folded.row], place[folded.col])), shape=total.shape)
        return total

    def _sum_data(self) -> dict[str, Any]:
        """If s = a·v has variance V and the rest of the sum has R, v − (1 − √(R/(V + R)))·s·Ka/V is conditioned."""
        weights, pulls = [], []
        for term, split, places in zip(
            self.reduction.design.terms, self.reduction.splits, self.reduction.places, strict=True
        ):
            if term.zero_sum and places.size:
                weight = (split.transfer.T @ term.zero_sum.weights)[split.sampled]
                pull = term.structure.multiply(term.zero_sum.weights)[split.sampled]
                variance, rest = weight @ pull, split.sum_rest[1]
                for place in places:
                    weights.append(np.bincount(place, weight, self.reduction.levels))
                    scale = 1 / (variance + rest + np.sqrt(rest * (variance + rest)))
                    pulls.append(np.bincount(place, scale * pull, self.reduction.levels))
        shape = (len(weights), self.reduction.levels)
        return {
            "n_sums": len(weights),
            "sum_weight": np.reshape(weights, shape),
            "sum_pull": np.reshape(pulls, shape).T,
        }

    def _partner_data(self) -> dict[str, Any]:
        design = self.reduction.design
        count = len(design.components)
        partners = max((len(place) - 1 for place in self.reduction.places if place.size), default=0)
        partner = np.zeros((partners, self.reduction.levels), dtype=int)
        # A level with fewer partners points to a zero of the root, above its diagonal.
        entry = np.full(partner.shape, count)
        for term, place in zip(design.terms, self.reduction.places, strict=True):
            for later, earlier in zip(*np.tril_indices(len(place) if place.size else 0, -1), strict=True):
                partner[earlier, place[later]] = place[earlier]
                entry[earlier, place[later]] = (
                    term.covariance.variances[later] + count * term.covariance.variances[earlier]
                )
        return {"n_partners": partners, "partner": partner + 1, "partner_entry": entry + 1}
