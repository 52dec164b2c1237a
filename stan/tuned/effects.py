"""Joint draws of every random effect: Stan's draws, completed exactly with the levels that were integrated out.

The other levels are drawn from their prior given Stan's, and then moved to agree with the records (Matheron's rule).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse, special

from ...common.arrays import Floats, Integers
from ...model.design import Covariance, Design
from ...results.posterior import Posterior, flat
from .program import reduce
from .reduction import Reduction

_BATCH_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class StanEffects:
    """`effect` has Stan's sampled levels for each of the `available` positions in `hyper` and `beta`."""

    reduce: Callable[[], Reduction]
    """Called only when draws are wanted: for `stan-marginal` it takes an eigendecomposition."""
    seed: int
    hyper: Floats
    beta: Floats
    available: Integers
    effect: Floats

    def arrays(self) -> dict[str, Floats]:
        return {"available": self.available, "effect": self.effect}

    def thinned(self, most: int) -> "StanEffects":
        kept = slice(None, None, -(-len(self.available) // most))
        return StanEffects(
            self.reduce, self.seed, self.hyper, self.beta, self.available[kept], self.effect[kept].copy()
        )

    def draw(self, positions: Integers) -> Iterator[tuple[Integers, tuple[Floats, ...]]]:
        for batch, effects in self.batches(positions):
            yield batch, tuple(values.T for values in effects)

    def batches(self, positions: Integers) -> Iterator[tuple[Integers, list[Floats]]]:
        """As `draw`, with each term's effects as (components, levels, draws)."""
        if not np.isin(positions, self.available).all():
            raise ValueError("Stan's effects were kept only at the available positions.")
        size = max(1, _BATCH_VALUES // sum(self._noise_sizes))
        for start in range(0, len(positions), size):
            yield positions[start : start + size], self._complete(positions[start : start + size])

    def predictor(self, positions: Integers, effects: list[Floats]) -> Floats:
        """eta (observations, draws), from one of `batches`."""
        fixed = self.reduce().design.fixed
        eta = fixed.matrix @ self.beta[positions].T + fixed.offset[:, None]
        for matrices, values in zip(self._incidence, effects, strict=True):
            for matrix, component in zip(matrices, values, strict=True):
                eta += matrix @ component
        return eta

    @cached_property
    def _incidence(self) -> list[list[sparse.csr_array]]:
        return [term.incidence() for term in self.reduce().design.terms]

    @cached_property
    def _noise_sizes(self) -> list[int]:
        """Standard normals in a draw: for each term, then for the residuals, then for the liabilities."""
        reduction = self.reduce()
        design, rows = reduction.design, len(reduction.known)
        terms = [(term.structure.size + 1) * term.covariance.size for term in design.terms]
        return [*terms, rows, 0 if design.is_gaussian else rows]

    def _complete(self, positions: Integers) -> list[Floats]:
        reduction, hyper = self.reduce(), self.hyper[positions]
        effect = self.effect[np.searchsorted(self.available, positions)].astype(float)
        # Each draw has its own stream, so that it is the same in any batch.
        streams = (np.random.default_rng([self.seed, 1, position]) for position in positions)
        noise = np.column_stack([stream.standard_normal(sum(self._noise_sizes)) for stream in streams])
        *for_terms, for_residuals, for_liabilities = np.split(noise, np.cumsum(self._noise_sizes[:-1]))
        effects = []
        for term, split, places, white in zip(
            reduction.design.terms, reduction.splits, reduction.places, for_terms, strict=True
        ):
            mixed = _correlate(term.covariance, hyper, white.reshape(len(places), -1, len(positions)))
            effects.append(
                np.array([split.complete(effect.T[at], part) for at, part in zip(places, mixed, strict=True)])
            )
        if reduction.integrates:
            observed = reduction.design.response[:, None]
            if not reduction.design.is_gaussian:
                observed = _liabilities(
                    reduction, hyper, reduction.predictor(self.beta[positions], effect), for_liabilities
                )
            errors = observed - self.predictor(positions, effects) - _residuals(reduction.design, hyper, for_residuals)
            self._correct(effects, hyper, _solve(reduction, hyper, errors))
        return effects

    def _correct(self, effects: list[Floats], hyper: Floats, solved: Floats) -> None:
        """Add each term's covariance with the records, times their precision times their errors."""
        reduction = self.reduce()
        for term, split, matrices, values in zip(
            reduction.design.terms, reduction.splits, self._incidence, effects, strict=True
        ):
            spread = np.array([split.spread(matrix.T @ solved) for matrix in matrices])
            values += np.einsum("dij,jld->ild", term.covariance.matrix(hyper), spread)


def restore_effects(design: Design, posterior: Posterior, arrays: dict[str, Floats]) -> StanEffects:
    """The effects of a stored posterior. One in format 1 has no `grouped`: nothing was integrated out by groups."""
    marginal, by_groups = posterior.diagnostics["rotated"], posterior.diagnostics.get("grouped", False)
    return StanEffects(
        cache(lambda: reduce(design, marginal=marginal, by_groups=by_groups)),
        posterior.seed,
        flat(posterior.hyper),
        flat(posterior.beta),
        arrays["available"],
        arrays["effect"],
    )


def _correlate(block: Covariance, hyper: Floats, noise: Floats) -> Floats:
    """Gives standard normals (components, any, draws) the covariance Σ."""
    return np.einsum("dij,jld->ild", block.root(hyper), noise)


def _residuals(design: Design, hyper: Floats, noise: Floats) -> Floats:
    """(observations, draws) from their prior. A liability's are standard normal."""
    by_trait = noise.reshape(len(design.traits), -1, len(hyper))
    for block in design.residuals:
        traits = design.traits_of(block)
        by_trait[traits] = _correlate(block, hyper, by_trait[traits])
    return by_trait[design.trait, design.record]


def _liabilities(reduction: Reduction, hyper: Floats, mean: Floats, noise: Floats) -> Floats:
    """Normals on the side of zero that each binary record shows. No integrated level reaches the other records."""
    sd = np.sqrt(reduction.covariance(hyper)[:, 0, 0])[reduction.kinds[1]]
    side = np.where(reduction.design.response > 0, 1.0, -1.0)[:, None]
    return mean - side * sd * special.ndtri(np.maximum(special.ndtr(noise) * special.ndtr(side * mean / sd), 1e-300))


def _solve(reduction: Reduction, hyper: Floats, errors: Floats) -> Floats:
    """The records' precision given the sampled levels, times (observations, draws)."""
    covariance, kind = reduction.covariance(hyper), reduction.kinds[1]
    rows = reduction.rotation.apply(errors)
    if covariance.shape[1] == 1:
        weight = 1 / covariance[kind, 0, 0]
        if grouping := reduction.grouping:
            sums = grouping.matrix.T @ (weight * rows)
            rows = rows - grouping.matrix @ (grouping.gain(weight, hyper[:, grouping.position]) * sums)
        return reduction.rotation.undo(weight * rows)
    precision = np.linalg.inv(covariance.transpose(0, 3, 1, 2))[kind]
    solved = np.einsum("rdij,jrd->ird", precision, rows.reshape(covariance.shape[1], len(kind), -1))
    return reduction.rotation.undo(solved.reshape(rows.shape))
