"""What the two approximations for non-Gaussian data share: each likelihood term is replaced by a Gaussian site."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...common.algebra.cholesky import NotPositiveDefinite
from ...common.arrays import Floats
from ...common.errors import EngineError
from ..solver.conditional import Conditional, LatentModel, LatentPrior
from ..threads import by_records
from .evidence import Evidence, Integrator, RecordMoments
from .quadrature import kernel_derivatives, kernel_moments, tilted_moments

SMALLEST_PRECISION = 1e-8
MOST_NEWTON_STEPS = 100


class SiteApproximation(Integrator):
    """Sites are (precision, shift), standing for exp(−½ precision·eta² + shift·eta)."""

    tilts: bool
    """Whether a record's marginal of eta is its cavity times its likelihood, or else the Gaussian itself."""

    def __init__(self, model: LatentModel) -> None:
        super().__init__(model)
        family = self.design.family
        self._data = np.array(self.design.response, dtype=float), np.array(self.design.size, dtype=float)
        self._kernel, self._mixture = family.compiled, np.array(family.probit_mixture).reshape(-1, 2)
        self._history: list[Evidence] = []

    def sites_at(self, hyper: Floats) -> Floats:
        for known in self._history:
            if np.array_equal(known.hyper, hyper):
                return known.sites
        try:
            return self.evaluate(hyper, slack=0.3).sites
        except NotPositiveDefinite as error:
            raise EngineError("The latent approximation failed at plausible variances. Use the stan engine.") from error

    def _condition(self, prior: LatentPrior, sites: Floats) -> Conditional:
        self.factorisations += 1
        return Conditional(prior, sites[0], sites[1] - sites[0] * self.design.fixed.offset)

    def _parameter(self, hyper: Floats) -> float:
        return float(self.design.family_parameter(hyper))

    def _constant(self, parameter: float) -> Floats:
        return self.design.family.constant(*self._data, parameter)

    def _derivatives(self, eta: Floats, parameter: float) -> Floats:
        return by_records(partial(kernel_derivatives, self._kernel, parameter), *self._data, eta)

    def _tilted(self, cavity: Floats, marginal: Floats, parameter: float) -> Floats:
        return by_records(
            partial(tilted_moments, self._kernel, self._mixture, parameter), *self._data, cavity, marginal
        )

    def _taylor_sites(self, eta: Floats, parameter: float) -> Floats:
        """Sites from the likelihood's slope and curvature at eta. A convex point counts as flat."""
        _, slope, curvature, _ = self._derivatives(eta, parameter)
        precision = np.maximum(-curvature, SMALLEST_PRECISION)
        return np.array([precision, slope + precision * eta])

    def _find_mode(
        self, prior: LatentPrior, sites: Floats | None, tolerance: float
    ) -> tuple[Conditional, Floats, bool]:
        """Newton's method on the latent vector, with shorter steps in eta where it would not climb."""
        parameter = self._parameter(prior.hyper)
        if sites is None:
            sites = self._taylor_sites(self.design.family.rough_eta(*self._data), parameter)
        conditional = self._condition(prior, sites)
        eta, height, step = conditional.eta, -np.inf, 1.0
        for _ in range(MOST_NEWTON_STEPS):
            eta = eta + step * np.clip(conditional.eta - eta, -2, 2)
            sites = self._taylor_sites(eta, parameter)
            conditional = self._condition(prior, sites)
            if sites[0] @ (conditional.eta - eta) ** 2 < tolerance:
                return conditional, sites, True
            previous, height = height, conditional.log_prior + self._derivatives(conditional.eta, parameter)[0].sum()
            step = min(1.0, 1.5 * step) if height >= previous - 1e-6 else step / 2
        return conditional, sites, False

    def _warm_sites(self, hyper: Floats) -> list[Floats]:
        """Guesses from the points already evaluated, best first: a local linear prediction, then the nearest."""
        if not self._history:
            return []
        variances = len(self.design.components)
        points = np.array([hyper, *(known.hyper for known in self._history)])
        points[:, :variances] = np.log(points[:, :variances] + 0.3)
        if self.design.family.parameter:
            points[:, -1] = 3 * points[:, -1] if self.design.family.parameter_is_probability else np.log(points[:, -1])
        offsets = points[1:] - points[0]
        distances = np.linalg.norm(offsets, axis=1)
        nearest = np.argsort(distances)[: 2 * len(hyper) + 1]
        base = self._history[nearest[0]].sites
        # The weights of a combination that lands on the point, penalised by the curvature that each could bring.
        gram = offsets[nearest] @ offsets[nearest].T + np.diag(0.05 * distances[nearest] ** 4 + 1e-14)
        weights = np.linalg.solve(gram, np.ones(len(nearest)))
        sites = sum(weight / weights.sum() * self._history[k].sites for weight, k in zip(weights, nearest, strict=True))
        return [np.where(abs(sites[0] - base[0]) < 0.7 * abs(base[0]), sites, base), base]

    def _finish(
        self,
        conditional: Conditional,
        sites: Floats,
        *,
        value: float,
        gradient: Floats,
        by_record: Callable[[float], Floats],
        information: bool,
        converged: bool,
    ) -> Evidence:
        """Add the likelihood's constant, and the derivative in the family's parameter, by differencing `by_record`."""
        hyper, curvature = conditional.prior.hyper, None
        parameter = self._parameter(hyper)
        if information:
            vectors = conditional.working_vectors()
            weights = np.maximum(sites[0], 0)
            curvature = conditional.information(vectors, {key: weights * vector for key, vector in vectors.items()})
        if self.design.family.parameter:
            step = 1e-3 * parameter * (1 - parameter if self.design.family.parameter_is_probability else 1)
            up, down = (by_record(moved) + self._constant(moved) for moved in (parameter + step, parameter - step))
            scores = (up - down) / (2 * step)
            gradient[-1] = scores.sum()
            if curvature is not None:
                curvature[-1, -1] = scores @ scores
        evidence = Evidence(
            hyper, value + float(self._constant(parameter).sum()), gradient, curvature, sites, converged
        )
        self._keep(conditional)
        if converged:
            self._history.append(evidence)
        return evidence

    def record_moments(self, conditional: Conditional, sites: Floats) -> RecordMoments:
        family, parameter = self.design.family, self._parameter(conditional.prior.hyper)
        marginal, cavity = marginal_and_cavity(conditional, sites)
        cap = -1.0 if not family.needs_rate else 0.0 if family.link == "log" else 1.0
        normal, power = (cavity, 1.0) if self.tilts else (marginal, 0.0)
        moments = partial(kernel_moments, self._kernel, parameter, power, cap)
        mean, variance, log_mean, rate = by_records(moments, *self._data, normal, marginal)
        constant, left_out = self._constant(parameter), self._tilted(cavity, marginal, parameter)[0]
        rates = rate if family.needs_rate else None
        return RecordMoments(mean + constant, variance, log_mean + constant, left_out + constant, rates)


def marginal_and_cavity(conditional: Conditional, sites: Floats) -> tuple[Floats, Floats]:
    """The mean and variance (2, records) of eta, with and without each record's own site."""
    variance = np.maximum(conditional.pair_covariance, 1e-12)
    cavity = variance / np.maximum(1 - variance * sites[0], 1e-8)
    centre = conditional.eta + cavity * (sites[0] * conditional.eta - sites[1])
    return np.array([conditional.eta, variance]), np.array([centre, cavity])
