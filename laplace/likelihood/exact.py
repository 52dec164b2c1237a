"""Gaussian data, for which the Laplace approximation is exact."""

from functools import cached_property

import numpy as np

from ...common.arrays import Floats, Integers
from ...model.design import Covariance
from ...model.likelihood import Residuals
from ..solver.conditional import Conditional, LatentModel, LatentPrior, add_matrix_gradient, matrix_directions
from .evidence import Evidence, Integrator, RecordMoments


class Exact(Integrator):
    def __init__(self, model: LatentModel) -> None:
        super().__init__(model)
        self._residuals = Residuals(self.design)
        self._counts = np.bincount(self._residuals.pattern)
        self._adjusted = self.design.response - self.design.fixed.offset

    def sites_at(self, hyper: Floats) -> Floats:
        return np.empty((2, 0))

    def _condition(self, prior: LatentPrior, sites: Floats) -> Conditional:
        return self._observe(prior, self._residuals.tables(prior.hyper)[0])

    def _observe(self, prior: LatentPrior, precision: Floats) -> Conditional:
        self.factorisations += 1
        weights = precision.ravel()[self._residuals.slot]
        return Conditional(prior, weights, self._residuals.apply(precision, self._adjusted))

    def evaluate(self, hyper: Floats, *, information: bool = False, slack: float = 0.0) -> Evidence:
        residuals = self._residuals
        precision, constant = residuals.tables(hyper)
        conditional = self._observe(LatentPrior(self.model, hyper), precision)
        self._keep(conditional)
        errors = self.design.response - conditional.eta
        scaled = residuals.apply(precision, errors)
        value = conditional.log_volume + self._counts @ constant - 0.5 * errors @ scaled

        products = (errors[residuals.first] * errors[residuals.second] + conditional.pair_covariance) / 2
        upper = np.bincount(residuals.slot, products * residuals.multiplicity, precision.size).reshape(precision.shape)
        scatter = upper + upper.transpose(0, 2, 1)
        derivative = 0.5 * (precision @ scatter @ precision - self._counts[:, None, None] * precision).sum(axis=0)
        gradient = conditional.gradient()
        for block in self.design.residuals:
            add_matrix_gradient(gradient, block, derivative[self._traits(block)])
        curvature = self._information(conditional, precision, scaled) if information else None
        return Evidence(hyper, float(value), gradient, curvature, self.sites_at(hyper))

    def _traits(self, block: Covariance) -> tuple[Floats, ...]:
        traits = self.design.traits_of(block)
        return np.ix_(traits, traits)

    def _information(self, conditional: Conditional, precision: Floats, scaled: Floats) -> Floats:
        vectors = conditional.working_vectors()
        for block in self.design.residuals:
            for position, direction in matrix_directions(block).items():
                table = np.zeros(precision.shape[1:])
                table[self._traits(block)] = direction
                vectors[position] = self._residuals.apply(np.broadcast_to(table, precision.shape), scaled)
        weighted = {position: self._residuals.apply(precision, vector) for position, vector in vectors.items()}
        return conditional.information(vectors, weighted)

    @cached_property
    def _places(self) -> tuple[Integers, Integers]:
        """Each record's observations (traits, records) and pairs (traits, traits, records), with −1 where missing."""
        design, residuals = self.design, self._residuals
        pairs = np.full((len(design.traits), len(design.traits), len(residuals.pattern)), -1)
        first, second = design.trait[residuals.first], design.trait[residuals.second]
        pairs[first, second, residuals.record] = pairs[second, first, residuals.record] = np.arange(len(first))
        return pairs.diagonal().T, pairs

    def record_moments(self, conditional: Conditional, sites: Floats) -> RecordMoments:
        """Closed forms, on each record's errors e ~ N(ê, C) whitened by its residual precision."""
        design, residuals = self.design, self._residuals
        precision, constant = residuals.tables(conditional.prior.hyper)
        traits, constant = len(design.traits), constant[residuals.pattern]
        errors = design.response - conditional.eta
        errors, covariance = (
            np.append(errors, 0)[self._places[0]],
            np.append(conditional.pair_covariance, 0)[self._places[1]],
        )
        # A missing trait has zeros in e and C, so any positive precision serves for it.
        padded = precision + np.eye(traits) * (precision == 0)
        root = np.linalg.cholesky(padded).transpose(1, 2, 0)[:, :, residuals.pattern]
        errors = np.einsum("abr,ar->br", root, errors)
        covariance = np.einsum("abr,acr->bcr", root, np.einsum("abr,bcr->acr", covariance, root))
        identity = np.eye(traits)[:, :, None]
        return RecordMoments(
            mean=constant - 0.5 * ((errors**2).sum(axis=0) + np.trace(covariance)),
            variance=0.5 * (covariance**2).sum(axis=(0, 1)) + np.einsum("ar,abr,br->r", errors, covariance, errors),
            log_mean=constant - 0.5 * sum(_determinant_and_form(identity + covariance, errors)),
            left_out=constant + 0.5 * np.subtract(*_determinant_and_form(identity - covariance, errors)),
        )


def _determinant_and_form(matrix: Floats, vector: Floats) -> tuple[Floats, Floats]:
    """log det M and v' M⁻¹ v for many small M (size, size, count), by Gaussian elimination."""
    pivot = np.maximum(matrix[0, 0], 1e-12)
    determinant, form = np.log(pivot), vector[0] ** 2 / pivot
    if len(matrix) == 1:
        return determinant, form
    ratio = matrix[1:, 0] / pivot
    rest = _determinant_and_form(matrix[1:, 1:] - ratio[:, None] * matrix[0, 1:], vector[1:] - ratio * vector[0])
    return determinant + rest[0], form + rest[1]
