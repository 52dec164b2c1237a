"""The frozen numeric design: all that an engine sees.

An observation is one trait of one record. Its linear predictor is
    eta = offset + X·beta + Σ over terms and their components of weight·u[level],
and a term's effects u (levels × components) are N(0, K ⊗ Σ).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
from scipy import sparse

from ..common.arrays import Flags, Floats, Integers
from ..structures.matrices import Structure
from ..structures.pedigree import Pedigree
from .families.catalogue import Family, Gaussian
from .parameters.priors import Prior, correlation_matrix

type Role = Literal["animal", "sire", "maternal", "individual", "dam", "other", "residual"]
"""`individual` is any other effect of the animal itself, such as (1|id); `dam` is the maternal environment."""


@dataclass(frozen=True)
class Component:
    """One variance. `variance[label]` names it: `animal`, `year`, `animal, bwt`, or for a slope `animal, age`."""

    label: str
    role: Role
    trait: int = 0
    slope: str | None = None

    @property
    def term(self) -> str:
        """The label without its trait and slope."""
        return self.label.split(", ")[0]


@dataclass(frozen=True)
class Covariance:
    """A small Σ, as positions among the hyperparameters. Correlations run along the upper triangle, row by row."""

    variances: tuple[int, ...]
    correlations: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return len(self.variances)

    def position(self, row: int, column: int) -> int:
        """The hyperparameter that stands for this entry of Σ."""
        if row == column:
            return self.variances[row]
        return self.correlations[list(combinations(range(self.size), 2)).index((min(row, column), max(row, column)))]

    def matrix(self, hyper: Floats) -> Floats:
        """Σ (..., size, size) at hyperparameters (..., count)."""
        if self.size == 1:
            return hyper[..., self.variances, None]
        sd = np.sqrt(hyper[..., self.variances])
        return sd[..., :, None] * sd[..., None, :] * correlation_matrix(hyper[..., self.correlations], self.size)

    def root(self, hyper: Floats) -> Floats:
        """R with R R' = Σ. Unlike a Cholesky factor, it exists where a variance is zero or a correlation is one."""
        values, vectors = np.linalg.eigh(correlation_matrix(hyper[..., self.correlations], self.size))
        symmetric = (vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.mT
        return np.sqrt(hyper[..., self.variances, None]) * symmetric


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

    `level` and `weight` are (observations, components); a weight of zero leaves the observation out.
    The first `private` levels stand for unknown parents or missing levels, and are never reported.
    """

    structure: Structure
    covariance: Covariance
    level: Integers
    weight: Floats
    private: int = 0
    zero_sum: ZeroSum | None = None
    groups: Groups | None = None

    def contribution(self, effects: Floats) -> Floats:
        """The term's part of eta (..., observations), from effects (..., levels, components)."""
        return (effects[..., self.level, np.arange(self.covariance.size)] * self.weight).sum(axis=-1)

    def incidence(self) -> list[sparse.csr_array]:
        """Z (observations, levels) for each component."""
        shape, matrices = (len(self.level), self.structure.size), []
        for level, weight in zip(self.level.T, self.weight.T, strict=True):
            used = weight != 0
            starts = np.concatenate([[0], np.cumsum(used)])
            matrices.append(sparse.csr_array((weight[used].astype(float), level[used], starts), shape=shape))
        return matrices

    @property
    def recorded(self) -> Flags:
        """The levels that some observation has."""
        return np.bincount(self.level[self.weight != 0], minlength=self.structure.size) > 0

    @cached_property
    def informed(self) -> Integers:
        """The levels that the likelihood needs: in a pedigree, the recorded animals and their ancestors."""
        if not isinstance(self.structure, Pedigree):
            return np.arange(self.structure.size)
        return np.flatnonzero(self.structure.with_ancestors(self.recorded))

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
        level = np.where(self.weight != 0, np.cumsum(kept)[self.level] - 1, 0)
        return Term(part, self.covariance, level, self.weight, int(kept[: self.private].sum()), zero_sum)


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """X and the prior on its coefficients, as reported: prior_root @ beta ~ N(prior_mean, I).

    `prior_root` is square and invertible, less one row for each flat prior. Coefficients with a known value have no
    column: they are in `offset` and `known`. Names are as inside `beta[...]`.
    """

    names: tuple[str, ...]
    matrix: sparse.csr_array
    prior_root: Floats
    prior_mean: Floats
    offset: Floats
    known: dict[str, float] = field(default_factory=dict)

    @property
    def is_proper(self) -> bool:
        return len(self.prior_mean) == len(self.names)


@dataclass(frozen=True, eq=False)
class Design:
    """A model as arrays. Observations are sorted by `record` (0, 1, ... without gaps) and then by `trait`.

    The hyperparameters are the variances of `components`, then `correlations` (named as inside
    `correlation[...]`), then the family's parameter. `priors` cover each of them once. `residuals` is empty
    unless the family is Gaussian; traits that are never recorded together are in separate blocks of it.
    """

    family: Family
    traits: tuple[str, ...]
    response: Floats
    size: Floats
    record: Integers
    trait: Integers
    fixed: FixedEffects
    terms: tuple[Term, ...]
    residuals: tuple[Covariance, ...]
    components: tuple[Component, ...]
    correlations: tuple[str, ...]
    priors: tuple[Prior, ...]

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.family, Gaussian)

    @property
    def is_binary(self) -> bool:
        return self.family.size_key == "trials" and bool((self.size == 1).all())

    @property
    def is_multivariate(self) -> bool:
        """Whether there are several traits, or correlated effects on one."""
        return bool(self.correlations) or len(self.traits) > 1

    @property
    def record_count(self) -> int:
        return int(self.record[-1]) + 1

    @property
    def trait_patterns(self) -> Integers:
        """For each record, the traits that it has, as the bits of a number."""
        return np.bincount(self.record, 2.0**self.trait).astype(int)

    @property
    def covariances(self) -> tuple[Covariance, ...]:
        """The terms', and then the residuals'."""
        return (*(term.covariance for term in self.terms), *self.residuals)

    @cached_property
    def correlated_pairs(self) -> Integers:
        """(correlations, 2): the positions of the two variances that each correlation joins."""
        pairs = np.zeros((len(self.correlations), 2), dtype=int)
        for block in self.covariances:
            for position, pair in zip(block.correlations, combinations(block.variances, 2), strict=True):
                pairs[position - len(self.components)] = pair
        return pairs

    @property
    def hyper_names(self) -> tuple[str, ...]:
        return (
            *(f"variance[{component.label}]" for component in self.components),
            *(f"correlation[{label}]" for label in self.correlations),
            *([self.family.parameter] if self.family.parameter else []),
        )

    @property
    def beta_names(self) -> tuple[str, ...]:
        return tuple(f"beta[{name}]" for name in self.fixed.names)

    def traits_of(self, block: Covariance) -> list[int]:
        return [self.components[position].trait for position in block.variances]

    def with_covariances(self, hyper: Floats) -> Floats:
        """Hyperparameters (..., count) with a covariance in the place of each correlation."""
        values, start = hyper.copy(order="K"), len(self.components)
        if self.correlations:
            values[..., start : start + len(self.correlations)] *= np.sqrt(hyper[..., self.correlated_pairs].prod(-1))
        return values

    def family_parameter(self, hyper: Floats) -> Floats:
        """The family's own parameter (...,) at hyperparameters (..., count), or zeros if it has none."""
        return hyper[..., -1] if self.family.parameter else np.zeros(hyper.shape[:-1])

    def residual_matrix(self, hyper: Floats) -> Floats:
        """The residual covariance among the traits, (..., traits, traits)."""
        matrix = np.zeros((*hyper.shape[:-1], len(self.traits), len(self.traits)))
        for block in self.residuals:
            traits = np.array(self.traits_of(block))
            matrix[..., traits[:, None], traits] = block.matrix(hyper)
        return matrix

    def predictor(self, beta: Floats, effects: tuple[Floats, ...]) -> Floats:
        """eta (..., observations), from beta (coefficients,) or (draws, coefficients) and each term's effects."""
        eta = (self.fixed.matrix @ beta.T).T + self.fixed.offset
        for term, values in zip(self.terms, effects, strict=True):
            eta = eta + term.contribution(values)
        return eta

    def pruned(self) -> "Design":
        return replace(self, terms=tuple(term.pruned for term in self.terms))


def trait_name(design: Design, quantity: str, trait: int) -> str:
    """`h2` for one trait, `h2[bwt]` among several."""
    return quantity if len(design.traits) == 1 else f"{quantity}[{design.traits[trait]}]"
