"""A smooth interpolant of the log evidence, through its values and gradients at a few points.

    f(x) = quadratic(x) + Σ c·further(x) + Σ over points j of (a_j + b_j·∇_j) φ(|x − x_j|),   φ(r) = −r⁵.

This is Hermite interpolation by a polyharmonic spline, which has no length scale to tune.
"""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import linalg

from ...common.arrays import Floats, upper_triangle

VALUE_SLACK, GRADIENT_SLACK = 1e-3, 1e-2
"""Added to the kernel's diagonal, so that points close together do not make the equations singular."""
FURTHER_RIDGE = 1e-3
"""Holds back the coefficients of the further functions, many of which are nearly alike."""


@dataclass(frozen=True, eq=False)
class Interpolant:
    """Its `points` and polynomial are in whitened coordinates, and its values are relative to `top`."""

    centre: Floats
    whitening: Floats
    points: Floats
    top: float
    ceiling: float
    weights: Floats
    polynomial: Floats
    further: Floats

    def whiten(self, points: Floats) -> Floats:
        return (points - self.centre) @ self.whitening

    def __call__(self, points: Floats, further: Floats | float = 0.0) -> Floats:
        """`further` is the sum of the further functions times their coefficients.

        Beyond the radius of the posterior from every point, a falling ceiling stops it from inventing a second mode.
        """
        where, dimension = self.whiten(points), len(self.centre)
        quadratic = np.zeros((dimension, dimension))
        quadratic[upper_triangle(dimension)] = self.polynomial[1 + dimension :]
        trend = self.polynomial[0] + np.einsum(
            "ij,ij->i", where @ quadratic + self.polynomial[1 : 1 + dimension], where
        )
        spline, distance = _spline(np.ascontiguousarray(where.T), self.points, self.weights.reshape(-1, dimension + 1))
        ceiling = self.ceiling - 0.5 * np.maximum(distance - 2 - dimension**0.5, 0) ** 2
        return self.top + np.minimum(trend + spline + further, ceiling)


def interpolate(
    points: Floats, values: Floats, gradients: Floats, depths: Floats, centre: Floats, covariance: Floats
) -> list[Interpolant]:
    """One that builds on the further functions, if there are any, and then one that does not.

    `values` (points, 1 + functions) and `gradients` (points, dimension, 1 + functions) are of the log evidence and then
    of those functions. Distances are measured after whitening by `covariance`. A point's `depth` below the top of the
    posterior loosens its hold, so that a cliff far out cannot make the interpolant ring where it matters.
    """
    root, top, dimension = np.linalg.cholesky(covariance), values[np.argmin(depths), 0], len(centre)
    whitening = np.linalg.inv(root).T
    points = (points - centre) @ whitening
    gram, trend = _gram(points), _quadratics(points)
    loose = 1 + (depths / (6 + dimension)) ** 6
    gram[np.diag_indices(len(gram))] += np.outer(loose, [VALUE_SLACK, *[GRADIENT_SLACK] * dimension]).ravel()
    data = np.concatenate([values[:, None], root.T @ gradients], axis=1).reshape(len(gram), -1)
    data[:: dimension + 1, 0] -= top
    system = np.block([[gram, trend], [trend.T, -1e-9 * np.eye(trend.shape[1])]])
    right = np.vstack([data, np.zeros((trend.shape[1], data.shape[1]))])
    # Every function is interpolated at once. The further ones then take what they can of the evidence's roughness.
    solved = linalg.lapack.dgesv(system.T, right, overwrite_a=True)[2]
    choices = [np.zeros(data.shape[1] - 1)]
    if len(choices[0]):
        roughness = right[:, 1:].T @ solved
        choices.insert(0, np.linalg.solve(roughness[:, 1:] + FURTHER_RIDGE * np.eye(len(roughness)), roughness[:, 0]))
    ceiling = values[:, 0].max() - top + 2 + dimension / 4
    solutions = [np.split(solved[:, 0] - solved[:, 1:] @ further, [len(gram)]) for further in choices]
    return [
        Interpolant(centre, whitening, points, top, ceiling, weights, polynomial, further)
        for (weights, polynomial), further in zip(solutions, choices, strict=True)
    ]


@numba.njit(cache=True)
def _gram(points: Floats) -> Floats:
    """The kernel between the values and the derivatives at all points, with each point's rows together."""
    count, dimension = points.shape
    gram = np.zeros((count, dimension + 1, count, dimension + 1))
    for i in range(count):
        for j in range(count):
            gap = points[i] - points[j]
            r = np.sqrt((gap**2).sum())
            gram[i, 0, j, 0] = -(r**5)
            for a in range(dimension):
                gram[i, 0, j, a + 1], gram[i, a + 1, j, 0] = 5 * r**3 * gap[a], -5 * r**3 * gap[a]
                for b in range(dimension):
                    gram[i, a + 1, j, b + 1] = 15 * r * gap[a] * gap[b] + (5 * r**3 if a == b else 0)
    return gram.reshape(count * (dimension + 1), -1)


def _quadratics(points: Floats) -> Floats:
    """The monomials up to degree two, and their derivatives, with rows as in `_gram`."""
    count, dimension = points.shape
    first, second = upper_triangle(dimension)
    identity = np.eye(dimension)
    table = np.zeros((count, dimension + 1, 1 + dimension + len(first)))
    table[:, 0] = np.column_stack([np.ones(count), points, points[:, first] * points[:, second]])
    table[:, 1:, 1 : dimension + 1] = identity
    table[:, 1:, dimension + 1 :] = (
        identity[:, first] * points[:, None, second] + identity[:, second] * points[:, None, first]
    )
    return table.reshape(count * (dimension + 1), -1)


@numba.njit(cache=True, fastmath=True)
def _spline(where: Floats, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The spline at `where` (dimension, count) and the distance to the nearest point, in cache-sized blocks."""
    nearest = np.full(where.shape[1], 1e300)
    result, square, along = np.zeros(where.shape[1]), np.empty(256), np.empty(256)
    for start in range(0, len(result), 256):
        block, least = result[start : start + 256], nearest[start : start + 256]
        for j in range(len(points)):
            square[:], along[:] = 0, 0
            for a in range(len(where)):
                row, origin, weight = where[a, start : start + 256], points[j, a], 5 * weights[j, a + 1]
                for k in range(len(block)):
                    gap = row[k] - origin
                    square[k] += gap * gap
                    along[k] += weight * gap
            weight = weights[j, 0]
            for k in range(len(block)):
                block[k] += square[k] * np.sqrt(square[k]) * (along[k] - weight * square[k])
                least[k] = min(least[k], square[k])
    return result, np.sqrt(nearest)
