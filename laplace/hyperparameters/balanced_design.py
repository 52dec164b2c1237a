"""Functions of the hyperparameters that are shaped like the evidence of Gaussian data, for its interpolant to build on.

In a balanced design the records fall into strata, as in an analysis of variance, and the log evidence is exactly
    Σ over strata of −½ (count·log det S + trace(scatter·S⁻¹)),
where a stratum's covariance S among the traits is linear in the variances and covariances. An unbalanced design is
close to such a sum. Here each S is that of one contrast among the records, with its count and scatter left free.
"""

from itertools import product

import numba
import numpy as np
from scipy import sparse

from ...common.arrays import Floats, indicator, upper_triangle
from ...model.design import Design, Term
from ..likelihood.evidence import Evidence
from .coordinates import Coordinates

CONTRASTS = 8
OTHER_TERMS = 0.1
FLOOR = 1e-6
"""Added to each whitened S, which keeps its functions finite where a correlation reaches one."""
FEWEST_HYPERPARAMETERS = 5
"""With fewer, the strata cost about as much time as they save."""


def strata_for(coordinates: Coordinates, typical: Evidence) -> "Strata | None":
    design = coordinates.design
    if (
        design.is_gaussian
        and design.terms
        and coordinates.dimension >= FEWEST_HYPERPARAMETERS
        and len(design.traits) > 1
    ):
        return Strata(design, design.with_covariances(typical.hyper))
    return None


class Strata:
    """Methods take hyperparameters (points, count) with covariances in place of correlations."""

    def __init__(self, design: Design, typical: Floats) -> None:
        loads = _loads(design)
        whiten = np.linalg.inv(np.linalg.cholesky(loads @ typical * (1 + FLOOR * np.eye(len(design.traits)))))
        self._loads = np.einsum("sia,sabh,sjb->sijh", whiten, loads, whiten, optimize=True)
        self._traits, self._scale = len(design.traits), design.record_count

    def basis(self, values: Floats) -> tuple[Floats, Floats]:
        """Each log det S and each entry of S⁻¹ (points, functions), and their gradients (points, count, functions).

        They are near zero at the typical values, and are scaled so that their coefficients are at most about one.
        """
        identity, upper = np.eye(self._traits), upper_triangle(self._traits)
        inverse = np.linalg.inv(np.einsum("sijh,ph->psij", self._loads, values) + FLOOR * identity)
        moved = inverse[:, None] @ np.moveaxis(self._loads, -1, 0)
        functions = -np.linalg.slogdet(inverse)[1][..., None], (inverse - identity)[..., *upper]
        gradients = np.trace(moved, axis1=-2, axis2=-1)[..., None], -(moved @ inverse[:, None])[..., *upper]
        return (
            self._scale * np.concatenate(functions, axis=-1).reshape(len(values), -1),
            self._scale * np.concatenate(gradients, axis=-1).reshape(*values.shape, -1),
        )

    def combine(self, coefficients: Floats, values: Floats) -> Floats:
        """`basis(values)[0] @ coefficients`, for many points."""
        weights = self._scale * coefficients.reshape(len(self._loads), -1)
        return _combine(self._loads, weights, np.ascontiguousarray(values.T))


def _loads(design: Design) -> Floats:
    """(strata, traits, traits, count), such that S = loads @ values."""
    to_records = indicator(design.record)
    gathers = [[sparse.csr_array(matrix.T @ to_records) for matrix in term.incidence()] for term in design.terms]
    contrasts = np.hstack([_contrasts(design, gathers, main) for main in range(len(design.terms))])
    loads = np.zeros((contrasts.shape[1], len(design.traits), len(design.traits), len(design.hyper_names)))
    present = [to_records.T @ (design.trait == trait) for trait in range(len(design.traits))]
    for term, matrices in zip(design.terms, gathers, strict=True):
        sums, traits = [matrix @ contrasts for matrix in matrices], design.traits_of(term.covariance)
        spread = [term.structure.multiply(values) for values in sums]
        for i, j in product(range(len(sums)), repeat=2):
            loads[:, traits[i], traits[j], term.covariance.position(i, j)] += (sums[i] * spread[j]).sum(axis=0)
    for block in design.residuals:
        for (i, first), (j, second) in product(enumerate(design.traits_of(block)), repeat=2):
            loads[:, first, second, block.position(i, j)] = (present[first] * present[second]) @ contrasts**2
    # Where terms cross, no contrast is free of any of them, but the evidence behaves as if some were.
    rivals = design.terms if len(design.terms) > 1 else ()
    return np.concatenate([loads, *(_without(loads[::2], term) for term in rivals)])


def _without(loads: Floats, term: Term) -> Floats:
    loads = loads.copy()
    loads[..., [*term.covariance.variances, *term.covariance.correlations]] = 0
    return loads


def _contrasts(design: Design, gathers: list[list[sparse.csr_array]], main: int) -> Floats:
    """(records, contrasts): Ritz vectors, by Lanczos's method, of a covariance that one term dominates."""

    def covariance_times(vector: Floats) -> Floats:
        result = np.zeros(len(vector))
        for index, (term, matrices) in enumerate(zip(design.terms, gathers, strict=True)):
            for matrix in matrices:
                weight = (1 if index == main else OTHER_TERMS) * matrix.nnz / max(matrix.data @ matrix.data, 1e-300)
                result += weight * (matrix.T @ term.structure.multiply(matrix @ vector))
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
