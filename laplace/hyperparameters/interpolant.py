"""A smooth interpolant of the log evidence, through its values and gradients at a few points."""

import numba
import numpy as np
from scipy import linalg

from ...common.arrays import Floats, upper_triangle

FURTHER_RIDGE = 1e-3


class Surrogate:
    """A quadratic plus the polyharmonic spline −r⁵, which has no length scale to tune.

    Distances are measured after whitening by `covariance`. A point's `depth` below the top of the posterior loosens
    its hold, so that a cliff far out cannot make the interpolant ring where it matters. Far from every point
    a falling ceiling stops it from inventing a second mode.
    """

    def __init__(
        self, points: Floats, values: Floats, gradients: Floats, depths: Floats, centre: Floats, covariance: Floats
    ) -> None:
        """`values` (points, 1 + functions) and `gradients` (points, dimension, 1 + functions) are of the log evidence,
        and then of any further functions on which to build. Those get the coefficients `further`.
        """
        root = np.linalg.cholesky(covariance)
        self._centre, self._whiten, self._top = centre, np.linalg.inv(root).T, values[np.argmin(depths), 0]
        self._points = (points - centre) @ self._whiten
        count, dimension = points.shape
        gram, trend = _gram(self._points), _quadratics(self._points)
        loose = 1 + (depths / (6 + dimension)) ** 6
        gram[np.diag_indices(len(gram))] += np.outer(loose, [1e-3, *[1e-2] * dimension]).ravel()
        data = np.concatenate([values[:, None], root.T @ gradients], axis=1).reshape(len(gram), -1)
        data[:: dimension + 1, 0] -= self._top
        basis = np.hstack([trend, data[:, 1:]])
        ridge = np.repeat([1e-9, FURTHER_RIDGE], [trend.shape[1], data.shape[1] - 1])
        system = np.block([[gram, basis], [basis.T, -np.diag(ridge)]])
        solution = linalg.lapack.dgesv(system, np.append(data[:, 0], np.zeros(len(ridge))))[2]
        weights, polynomial, self.further = np.split(solution, [len(gram), len(gram) + trend.shape[1]])
        self._weights = weights.reshape(count, dimension + 1)
        self._constant, self._linear = polynomial[0], polynomial[1 : 1 + dimension]
        self._quadratic = np.zeros((dimension, dimension))
        self._quadratic[upper_triangle(dimension)] = polynomial[1 + dimension :]
        self._ceiling, self._trusted = values[:, 0].max() - self._top + 2 + dimension / 4, 2 + dimension**0.5

    def whiten(self, points: Floats) -> Floats:
        return (points - self._centre) @ self._whiten

    def __call__(self, points: Floats, further: Floats | float = 0.0) -> Floats:
        """`further` is the sum of the further functions times their coefficients."""
        where = self.whiten(points)
        trend = self._constant + np.einsum("ij,ij->i", where @ self._quadratic + self._linear, where)
        spline, distance = _spline(np.ascontiguousarray(where.T), self._points, self._weights)
        ceiling = self._ceiling - 0.5 * np.maximum(distance - self._trusted, 0) ** 2
        return self._top + np.minimum(trend + spline + further, ceiling)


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
