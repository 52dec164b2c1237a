"""Functions of the hyperparameters that are shaped like the evidence, for its interpolant to build on.

In a balanced design the records fall into strata, as in an analysis of variance, and the log evidence is exactly
    Σ over strata of −½ (count·log det S + trace(scatter·S⁻¹)),
where a stratum's covariance S, among the traits or among a level's intercept and slopes, is linear in the variances and
covariances. An unbalanced design is close to such a sum. Here each S is that of one contrast among the records, with
its count and scatter left free.
"""

from itertools import product

import numba
import numpy as np
from scipy import sparse

from ...common.arrays import Floats, indicator, upper_triangle
from ...model.design import NO_RESIDUAL, Design
from ...model.term import Term

CONTRASTS = 8
"""For each term. They span the spectrum of its covariance among the records."""
OTHER_TERMS = 0.1
"""The weight of the other terms in that covariance."""
FLOOR = 1e-6
"""Added to each whitened S, which keeps its functions finite where a correlation reaches one."""


class Strata:
    """Methods take hyperparameters (points, count) with covariances in place of correlations.

    `noise` is each observation's variance beyond what they give it.
    """

    def __init__(self, design: Design, typical: Floats, noise: Floats) -> None:
        by_size: dict[int, list[Floats]] = {}
        for main in design.terms:
            loads = _loads(design, typical, noise, main)
            # With crossed terms or slopes, no contrast is free of a term, but the evidence behaves as if some were.
            rivals = design.terms if len(design.terms) > 1 or _has_slopes(design, main) else ()
            by_size.setdefault(loads.shape[1], []).extend([loads, *(_without(loads[::2], term) for term in rivals)])
        self._loads = [_whitened(np.concatenate(loads), _extended(typical)) for loads in by_size.values()]
        self._scale = design.record_count

    def basis(self, values: Floats) -> tuple[Floats, Floats]:
        """Each log det S and each entry of S⁻¹ (points, functions), and their gradients (points, count, functions).

        They are near zero at the typical values, and are scaled so that their coefficients are at most about one.
        """
        functions, gradients = zip(*(_basis(loads, _extended(values)) for loads in self._loads), strict=True)
        return self._scale * np.hstack(functions), self._scale * np.dstack(gradients)

    def combine(self, coefficients: Floats, values: Floats) -> Floats:
        """`basis(values)[0] @ coefficients`, for many points."""
        columns, total = np.ascontiguousarray(_extended(values).T), np.zeros(len(values))
        for loads in self._loads:
            own, coefficients = np.split(coefficients, [len(loads) * (1 + len(upper_triangle(loads.shape[1])[0]))])
            total += _combine(loads, self._scale * own.reshape(len(loads), -1), columns)
        return total


def _extended(values: Floats) -> Floats:
    """With a last value of one, which carries the noise."""
    return np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)


def _basis(loads: Floats, values: Floats) -> tuple[Floats, Floats]:
    identity, upper = np.eye(loads.shape[1]), upper_triangle(loads.shape[1])
    inverse = np.linalg.inv(np.tensordot(values, loads, (1, 3)) + FLOOR * identity)
    moved = inverse[:, None] @ np.moveaxis(loads[..., :-1], -1, 0)
    functions = -np.linalg.slogdet(inverse)[1][..., None], (inverse - identity)[..., *upper]
    gradients = np.trace(moved, axis1=-2, axis2=-1)[..., None], -(moved @ inverse[:, None])[..., *upper]
    return (
        np.concatenate(functions, axis=-1).reshape(len(values), -1),
        np.concatenate(gradients, axis=-1).reshape(*moved.shape[:2], -1),
    )


def _whitened(loads: Floats, typical: Floats) -> Floats:
    """Such that S is the identity at the typical values. Strata whose S is singular there are left out."""
    matrices = loads @ typical
    sd = np.sqrt(matrices.diagonal(axis1=1, axis2=2).clip(1e-300))
    kept = np.linalg.eigvalsh(matrices / sd[:, None] / sd[:, :, None])[:, 0] > FLOOR
    whiten = np.linalg.inv(np.linalg.cholesky(matrices[kept]))
    return np.ascontiguousarray(np.einsum("sia,sabh,sjb->sijh", whiten, loads[kept], whiten, optimize=True))


def _loads(design: Design, typical: Floats, noise: Floats, main: Term) -> Floats:
    """(strata, size, size, count + 1), such that S = loads @ extended values.

    A stratum is one contrast, times each trait's indicator or else each of the main term's covariates.
    """
    by_trait = design.trait[:, None] == np.arange(len(design.traits))
    covariates = np.unique(main.weight, axis=1) if _has_slopes(design, main) else by_trait
    contrasts = _contrasts(design, main)
    vectors = contrasts[design.record, :, None] * covariates[:, None, :]
    loads = np.zeros((*vectors.shape[1:], vectors.shape[2], len(typical) + 1))

    def add(position: int, left: Floats, right: Floats) -> None:
        loads[..., position] += left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)

    for term in design.terms:
        sums = [matrix.T @ vectors.reshape(len(vectors), -1) for matrix in term.matrices]
        spread = [term.structure_at(typical).multiply(values) for values in sums]
        for i, j in product(range(len(sums)), repeat=2):
            add(
                term.covariance.position(i, j), *(part.reshape(-1, *vectors.shape[1:]) for part in (sums[i], spread[j]))
            )
    weighted = vectors / np.sqrt(design.noise.weight)[:, None, None]
    for position in np.setdiff1d(design.noise.position, [NO_RESIDUAL]):
        add(position, *[weighted[design.noise.position == position]] * 2)
    for block in design.residuals:
        for (i, first), (j, second) in product(enumerate(design.traits_of(block)), repeat=2):
            if i != j:
                both = np.bincount(design.record, by_trait[:, first] | by_trait[:, second])[design.record] == 2
                add(block.position(i, j), weighted[both & by_trait[:, first]], weighted[both & by_trait[:, second]])
    add(-1, vectors, noise[:, None, None] * vectors)
    return loads


def _has_slopes(design: Design, term: Term) -> bool:
    return any(design.components[position].slope for position in term.covariance.variances)


def _without(loads: Floats, term: Term) -> Floats:
    loads = loads.copy()
    loads[..., [*term.covariance.variances, *term.covariance.correlations]] = 0
    return loads


def _contrasts(design: Design, main: Term) -> Floats:
    """(records, contrasts): Ritz vectors, by Lanczos's method, of a covariance that one term's levels dominate."""
    to_records = indicator(design.record)
    gathers = [(term, sparse.csr_array((z != 0).T @ to_records)) for term in design.terms for z in term.matrices]

    def covariance_times(vector: Floats) -> Floats:
        result = np.zeros(len(vector))
        for term, matrix in gathers:
            result += (1 if term is main else OTHER_TERMS) * (matrix.T @ term.structure.multiply(matrix @ vector))
        return result

    vector = np.random.default_rng(0).standard_normal(design.record_count)
    basis, images = np.empty((len(vector), 0)), []
    for _ in range(CONTRASTS):
        fresh = vector - basis @ (basis.T @ vector)
        if (length := np.linalg.norm(fresh)) <= 1e-6 * np.linalg.norm(vector):
            break
        basis = np.column_stack([basis, fresh / length])
        images.append(vector := covariance_times(basis[:, -1]))
    return basis @ np.linalg.eigh(np.array(images) @ basis)[1]


@numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _combine(loads: Floats, weights: Floats, values: Floats) -> Floats:
    """The weighted functions at `values` (count, points), by Gauss-Jordan elimination on blocks of points at once."""
    traits, result = loads.shape[1], np.zeros(values.shape[1])
    for start in range(0, len(result), 128):
        block = result[start : start + 128]
        matrix, determinant = np.empty((traits, traits, len(block))), np.empty(len(block))
        for s in range(len(loads)):
            for i in range(traits):
                for j in range(i, traits):
                    matrix[i, j] = FLOOR * (i == j)
                    for h in range(len(values)):
                        _add(matrix[i, j], loads[s, i, j, h], values[h, start : start + 128])
            _sweep(matrix, determinant)
            _add(block, weights[s, 0], np.log(determinant))
            place = 1
            for i in range(traits):
                block -= weights[s, place]
                for j in range(i, traits):
                    _add(block, -weights[s, place], matrix[i, j])
                    place += 1
    return result


@numba.njit(cache=True, fastmath={"reassoc", "contract"}, inline="always")
def _add(total: Floats, weight: float, values: Floats) -> None:
    for k in range(len(total) if weight else 0):
        total[k] += weight * values[k]


@numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _sweep(matrix: Floats, determinant: Floats) -> None:
    """The sweep operator on upper triangles (size, size, points), which leaves minus each inverse."""
    size, points = len(matrix), range(len(determinant))
    determinant[:] = 1
    for p in range(size):
        pivot = matrix[p, p]
        for k in points:
            determinant[k] *= pivot[k]
            pivot[k] = -1 / pivot[k]
        for i in range(size):
            for j in range(i, size):
                if i != p and j != p:
                    entry, left, right = matrix[i, j], matrix[min(i, p), max(i, p)], matrix[min(j, p), max(j, p)]
                    for k in points:
                        entry[k] += left[k] * right[k] * pivot[k]
        for i in range(size):
            if i != p:
                entry = matrix[min(i, p), max(i, p)]
                for k in points:
                    entry[k] *= -pivot[k]
