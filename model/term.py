"""A random term: effects u (levels × components) that are N(0, K ⊗ Σ), and how they reach the observations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..common.arrays import Flags, Floats, Integers
from ..structures.base import Structure
from ..structures.pedigree import Pedigree
from .parameters.covariance import Covariance


@dataclass(frozen=True, eq=False)
class ZeroSum:
    """Each component is conditioned on weights·u + e = 0, with e ~ N(0, slack·Σ).

    `slack` is zero until pruning leaves out animals that count in the sum.
    """

    weights: Floats
    slack: float = 0.0


@dataclass(frozen=True, eq=False)
class Groups:
    """Genetic groups: component c's total breeding values are u[:, c] + shares @ beta[columns[c]]."""

    names: tuple[str, ...]
    shares: Floats
    columns: Integers


@dataclass(frozen=True, eq=False)
class Term:
    """Random effects on the levels of one structure. Uncorrelated effects are separate terms.

    `matrices` has a Z (observations, levels) for each component, with no stored zeros. A row has one entry, which is
    1 or a slope's covariate; or none, in another trait; or several, as for the effects of an animal's group mates.
    The first `private` levels stand for unknown parents, missing levels or inner nodes, and are never reported.
    """

    structure: Structure
    covariance: Covariance
    matrices: tuple[sparse.csr_array, ...]
    private: int = 0
    zero_sum: ZeroSum | None = None
    groups: Groups | None = None
    positions: tuple[int, ...] = ()
    """Of the structure's own parameters among the hyperparameters."""

    def structure_at(self, hyper: Floats) -> Structure:
        """K at one vector of hyperparameters."""
        return self.structure.at(hyper[list(self.positions)])

    def contribution(self, effects: Floats) -> Floats:
        """The term's part of eta (..., observations), from effects (..., levels, components)."""
        columns = effects.reshape(-1, *effects.shape[-2:]).T
        total = sum(matrix @ values for matrix, values in zip(self.matrices, columns, strict=True))
        return np.reshape(np.transpose(total), (*effects.shape[:-2], -1))

    @cached_property
    def level(self) -> Integers:
        """(observations, components): the first level in each row of each Z, and 0 in an empty row."""
        firsts = (np.append(z.indices, 0)[z.indptr[:-1]] * (np.diff(z.indptr) > 0) for z in self.matrices)
        return np.column_stack(list(firsts)).astype(int)

    @cached_property
    def weight(self) -> Floats:
        """(observations, components): the sum of each row of each Z."""
        return np.column_stack([matrix @ np.ones(matrix.shape[1]) for matrix in self.matrices])

    @property
    def recorded(self) -> Flags:
        """The levels that some observation has."""
        return np.bincount(np.concatenate([z.indices for z in self.matrices]), minlength=self.structure.size) > 0

    @cached_property
    def informed(self) -> Integers:
        """The levels that the likelihood needs: in a pedigree, the recorded animals and their ancestors."""
        return np.flatnonzero(self.structure.needed(self.recorded))

    @cached_property
    def pruned(self) -> "Term":
        """The term on its `informed` levels alone, which leaves the posterior of everything else as it is."""
        pedigree = self.structure
        if not isinstance(pedigree, Pedigree) or len(self.informed) == pedigree.size:
            return self
        kept = np.zeros(pedigree.size, dtype=bool)
        kept[self.informed] = True
        part, zero_sum = pedigree.subset(kept), self.zero_sum
        if zero_sum:
            reach = pedigree.ascend(zero_sum.weights)
            slack = zero_sum.slack + float(reach[~kept] ** 2 @ pedigree.mendelian[~kept])
            zero_sum = ZeroSum(reach[kept] - part.parent_mean.T @ reach[kept], slack)
        place, private = np.cumsum(kept) - 1, int(kept[: self.private].sum())
        matrices = (
            sparse.csr_array((z.data, place[z.indices], z.indptr), (z.shape[0], part.size)) for z in self.matrices
        )
        return replace(self, structure=part, matrices=tuple(matrices), private=private, zero_sum=zero_sum, groups=None)

    def rotated(self, basis: Floats) -> "Term":
        """The term in effects v, for which the present ones are basis @ v at each level."""
        return replace(self, matrices=rotate(self.matrices, basis), groups=None)


def rotate(matrices: tuple[sparse.csr_array, ...], basis: Floats) -> tuple[sparse.csr_array, ...]:
    """The Z of effects v, from those of basis @ v. A sum of sparse matrices stores no zeros."""
    return tuple(sum(weight * z for weight, z in zip(column, matrices, strict=True) if weight) for column in basis.T)
