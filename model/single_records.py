"""A trait that is measured once, beside repeated ones: its residual is a component of their (1|id).

That leaves its records no noise of their own, which neither engine can work with. So a part δ of the component's
variance is moved out of the term's Σ, into an independent residual. The model is the same for any δ that leaves Σ
positive definite, and δⱼ = 1/(2k·Σ⁻¹[j, j]) does so for k such components.

Such an observation's `Noise.position` is the component's variance, and it is in no block of `Design.residuals`.
"""

import numpy as np

from ..common.arrays import Floats, upper_triangle
from .design import Design
from .parameters.covariance import Covariance


def shared_residuals(design: Design) -> list[tuple[Covariance, list[int]]]:
    """Each term's Σ that has such components, with their columns."""
    found = (
        (block, [j for j, place in enumerate(block.variances) if design.components[place].role == "residual"])
        for block in (term.covariance for term in design.terms)
    )
    return [(block, columns) for block, columns in found if columns]


def split_hyper(design: Design, hyper: Floats) -> tuple[Floats, Floats]:
    """The hyperparameters (..., count) for the terms' effects, and those for the residuals. Both may be `hyper`."""
    for_terms = for_residuals = hyper
    for block, columns in shared_residuals(design):
        for_terms, for_residuals, matrix = for_terms.copy(), for_residuals.copy(), block.matrix(hyper)
        unexplained = 1 / np.linalg.pinv(block.correlation(hyper), hermitian=True)[..., columns, columns]
        moved = matrix[..., columns, columns] * unexplained / (2 * len(columns))
        matrix[..., columns, columns] -= moved
        block.assign(for_terms, matrix)
        for_residuals[..., np.take(block.variances, columns)] = moved
    return for_terms, for_residuals


def split_jacobians(design: Design, hyper: Floats) -> tuple[Floats, Floats]:
    """The derivatives (outputs, inputs) of both results of `split_hyper`, with covariances in place of correlations."""
    for_terms, for_residuals = np.eye(len(hyper)), np.eye(len(hyper))
    for block, columns in shared_residuals(design):
        inverse = np.linalg.inv(block.matrix(hyper))
        for j in columns:
            slope = np.outer(inverse[j], inverse[j]) / (2 * len(columns) * inverse[j, j] ** 2)
            row = np.zeros(len(hyper))
            row[block.variances,], row[block.correlations,] = slope.diagonal(), 2 * slope[upper_triangle(block.size, 1)]
            for_terms[block.variances[j]] -= row
            for_residuals[block.variances[j]] = row
    return for_terms, for_residuals
