"""Relationships from markers: G alone, and the single-step H that joins G to a pedigree.

    G = W W' / (2 Σ p(1 − p))                        VanRaden (2008), J. Dairy Sci. 91:4414
    H⁻¹ = A⁻¹ + (B⁻¹ − A₂₂⁻¹ among the genotyped)    Aguilar et al. (2010), J. Dairy Sci. 93:743

B is G after `Blend`. Both structures say which levels are `genotyped`, what K is `among_genotyped`, how it follows from
G (`blend`), and what values of the genotyped imply for all the levels (`spread`, `extend`).
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ..common.arrays import Floats, Integers, Labels
from .matrices import DenseMatrix, SparseInverse
from .pedigree import Pedigree

PEDIGREE_SHARE = 0.05
"""Of A₂₂ in B. It stands for what the markers miss, and gives B an inverse."""
RIDGE = 1e-6
"""Added to the diagonal of G alone. Centring makes G singular, and this is far below what any records can tell."""
COLUMNS_AT_ONCE = 256
"""Of A, which has a row for every animal in the pedigree."""


@dataclass(frozen=True)
class Blend:
    """K among the genotyped = shift + slope·G + pedigree_share·A₂₂."""

    shift: float = 0.0
    slope: float = 1.0
    pedigree_share: float = 0.0

    @classmethod
    def tuned(cls, genomic: Floats, expected: Floats) -> "Blend":
        """a + b·G gets the mean diagonal and the overall mean of A₂₂, so that both refer to one base population."""
        slope = (expected.diagonal().mean() - expected.mean()) / (genomic.diagonal().mean() - genomic.mean())
        shift = expected.mean() - slope * genomic.mean()
        return cls(float((1 - PEDIGREE_SHARE) * shift), float((1 - PEDIGREE_SHARE) * slope), PEDIGREE_SHARE)

    def apply(self, genomic: Floats, expected: Floats | float) -> Floats:
        return self.shift + self.slope * genomic + self.pedigree_share * expected


@dataclass(frozen=True, eq=False)
class Genomic(DenseMatrix):
    """G, after `added` unrelated levels that have no genotypes."""

    added: int = 0

    blend = Blend()

    @classmethod
    def of(cls, labels: Labels, genomic: Floats) -> "Genomic":
        """It takes over the array."""
        genomic.flat[:: len(genomic) + 1] += RIDGE
        return cls(labels, genomic)

    @property
    def genotyped(self) -> Integers:
        return np.arange(self.added, self.size)

    @property
    def among_genotyped(self) -> Floats:
        return self.matrix[self.added :, self.added :]

    def without_markers(self, part: Floats, share: float) -> Floats:
        """`among_genotyped` without the markers that make this `part` of G, and this `share` of its denominator."""
        return (self.among_genotyped - part) / (1 - share)

    def spread(self, incidence: sparse.csr_array) -> sparse.csr_array:
        """Z K[:, genotyped] K[genotyped, genotyped]⁻¹: each row's expected value, given those of the genotyped."""
        return incidence[:, self.added :]

    def extend(self, values: Floats) -> Floats:
        """`spread` of every level, times the genotyped animals' `values`."""
        return np.concatenate([np.zeros((self.added, *values.shape[1:])), values])

    def with_founders(self, labels: Labels, child: Integers, slot: Integers) -> "Genomic":
        joined = linalg.block_diag(np.eye(len(labels)), self.matrix)
        return Genomic(np.concatenate([labels, self.labels]), joined, self.added + len(labels))


@dataclass(frozen=True, eq=False)
class SingleStep(SparseInverse):
    """H over all the animals of `ancestry`. `among_genotyped` is B, in the order of the positions `genotyped`."""

    ancestry: Pedigree = field()
    genotyped: Integers = field()
    among_genotyped: Floats = field()
    blend: Blend = field()

    @classmethod
    def of(cls, pedigree: Pedigree, genotyped: Integers, genomic: Floats, expected: Floats) -> "SingleStep":
        """`expected` is A₂₂."""
        blend = Blend.tuned(genomic, expected)
        return cls._joined(pedigree, genotyped, blend.apply(genomic, expected), blend, expected)

    @classmethod
    def _joined(
        cls, pedigree: Pedigree, genotyped: Integers, blended: Floats, blend: Blend, expected: Floats
    ) -> "SingleStep":
        labels = pedigree.labels[genotyped]
        block = (DenseMatrix(labels, blended).precision - DenseMatrix(labels, expected).precision).tocoo()
        places = genotyped[block.row], genotyped[block.col]
        precision = pedigree.precision + sparse.csc_array((block.data, places), shape=pedigree.precision.shape)
        return cls(pedigree.labels, sparse.csc_array(precision), pedigree, genotyped, blended, blend)

    @property
    def pedigree(self) -> Pedigree:
        return self.ancestry

    @cached_property
    def _expected(self) -> Floats:
        return relationships(self.ancestry, self.genotyped, self.genotyped)

    @cached_property
    def _expected_factor(self) -> tuple[Floats, bool]:
        return linalg.cho_factor(self._expected)

    def multiply(self, values: Floats) -> Floats:
        """H = A + A₂ A₂₂⁻¹ (B − A₂₂) A₂₂⁻¹ A₂', where A₂ is the genotyped animals' columns of A."""
        inner = linalg.cho_solve(self._expected_factor, self.ancestry.multiply(values)[self.genotyped])
        added = np.array(values, dtype=float)
        added[self.genotyped] += linalg.cho_solve(self._expected_factor, self.among_genotyped @ inner) - inner
        return self.ancestry.multiply(added)

    def without_markers(self, part: Floats, share: float) -> Floats:
        """`among_genotyped` without the markers that make this `part` of G. Tuning undoes any change of scale."""
        rest = (self.among_genotyped - self.blend.apply(part, self._expected)) / self.blend.slope
        return Blend.tuned(rest, self._expected).apply(rest, self._expected)

    def spread(self, incidence: sparse.csr_array) -> Floats:
        """Z K[:, genotyped] K[genotyped, genotyped]⁻¹, which is the same for H as for A."""
        used = np.unique(incidence.indices)
        across = incidence[:, used] @ relationships(self.ancestry, used, self.genotyped)
        return linalg.cho_solve(self._expected_factor, across.T).T

    def extend(self, values: Floats) -> Floats:
        """`spread` of every level, times the genotyped animals' `values`."""
        weights = np.zeros((self.size, *values.shape[1:]))
        weights[self.genotyped] = linalg.cho_solve(self._expected_factor, values)
        return self.ancestry.multiply(weights)

    def with_founders(self, labels: Labels, child: Integers, slot: Integers) -> "SingleStep":
        """New founders leave A₂₂ as it is."""
        pedigree = self.ancestry.with_founders(labels, child, slot)
        return self._joined(pedigree, self.genotyped + len(labels), self.among_genotyped, self.blend, self._expected)


def relationships(pedigree: Pedigree, rows: Integers, columns: Integers) -> Floats:
    """A[rows, columns], as products of A with unit vectors on these animals and their ancestors alone."""
    kept = pedigree.with_ancestors(np.isin(np.arange(pedigree.size), np.concatenate([rows, columns])))
    part, place = pedigree.subset(kept), np.cumsum(kept) - 1
    result = np.empty((len(rows), len(columns)))
    for start in range(0, len(columns), COLUMNS_AT_ONCE):
        some = slice(start, start + COLUMNS_AT_ONCE)
        units = np.equal.outer(np.arange(part.size), place[columns[some]])
        result[:, some] = part.multiply(units)[place[rows]]
    return result
