"""Expectation propagation: each site is set so that eta's marginal has the moments of cavity × likelihood."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...common.algebra.cholesky import NotPositiveDefinite
from ...common.arrays import Floats
from ..solver.conditional import Conditional, LatentPrior
from .evidence import Evidence
from .sites import SiteApproximation, marginal_and_cavity

TOLERANCE = 4e-3
MOST_SWEEPS = 150


@dataclass(frozen=True, eq=False)
class _Sweep:
    """The state at some sites. `mismatch` is about the squared error of the gradient, per posterior SD."""

    sites: Floats
    conditional: Conditional
    marginal: Floats
    cavity: Floats
    log_mass: Floats
    update: Floats
    mismatch: float


class Propagation(SiteApproximation):
    """All sites move at once, so that a sweep costs one factorisation and one selected inverse."""

    tilts = True

    def evaluate(self, hyper: Floats, *, information: bool = False, slack: float = 0.0) -> Evidence:
        prior = LatentPrior(self.model, hyper)
        state, converged = self._iterate(prior, self._first_sweep(prior), max(TOLERANCE, slack))
        (mean, variance), (centre, spread) = state.marginal, state.cavity
        sites = state.log_mass + 0.5 * ((mean - centre) ** 2 / spread + np.log(spread / variance))
        return self._finish(
            state.conditional,
            state.sites,
            value=state.conditional.log_volume + float(sites.sum()),
            # At a fixed point the sites' own movement does not change the evidence.
            gradient=state.conditional.gradient(),
            by_record=lambda parameter: self._tilted(state.cavity, state.marginal, parameter)[0],
            information=information,
            converged=converged,
        )

    def skewness(self, conditional: Conditional, sites: Floats) -> Floats:
        """Of each tilted distribution. Its third cumulant is the cavity's variance times d variance / d cavity mean."""
        marginal, cavity = marginal_and_cavity(conditional, sites)
        parameter = self._parameter(conditional.prior.hyper)
        move = np.array([0.15 * cavity[1] / np.sqrt(marginal[1]), np.zeros(cavity.shape[1])])
        up, down = (self._tilted(moved, marginal, parameter)[2] for moved in (cavity + move, cavity - move))
        return (up - down) / (0.3 * marginal[1])

    def _first_sweep(self, prior: LatentPrior) -> _Sweep:
        for sites in self._warm_sites(prior.hyper):
            with suppress(NotPositiveDefinite):
                return self._sweep(self._condition(prior, sites), sites)
        return self._sweep(*self._find_mode(prior, None, 0.02 * len(self.design.response))[:2])

    def _sweep(self, conditional: Conditional, sites: Floats) -> _Sweep:
        """Raises `NotPositiveDefinite` where negative sites leave a cavity improper."""
        marginal, cavity = marginal_and_cavity(conditional, sites)
        if (marginal[1] * sites[0]).max() > 1 + 1e-6:
            raise NotPositiveDefinite
        log_mass, mean, variance = self._tilted(cavity, marginal, self._parameter(conditional.prior.hyper))
        precision, pull = 1 / variance - 1 / marginal[1], (mean - marginal[0]) / variance
        force = self.model.system.transposed @ pull
        # The gradient is first order in the sites' errors, and weak records leave little to measure it against.
        strength = max(np.mean(np.abs(sites[0]) * marginal[1]), 0.02)
        mismatch = force @ conditional.covariance_times(force) / strength
        mismatch += 0.5 * np.sum((precision * marginal[1] / strength) ** 2)
        if not np.isfinite(mismatch):
            raise NotPositiveDefinite
        update = np.array([precision, pull + precision * marginal[0]])
        return _Sweep(sites, conditional, marginal, cavity, log_mass, update, float(mismatch))

    def _iterate(self, prior: LatentPrior, state: _Sweep, tolerance: float) -> tuple[_Sweep, bool]:
        """Damped sweeps. The step follows how much of the last update was undone or left over by this one."""
        step = 1.0
        for _ in range(MOST_SWEEPS):
            if state.mismatch < tolerance:
                return state, True
            sites = state.sites + step * state.update
            try:
                following = self._sweep(self._condition(prior, sites), sites)
            except NotPositiveDefinite:
                step /= 3
                if step < 1e-3:
                    break
                continue
            before, after = _standardised(state, state.update), _standardised(state, following.update)
            left = np.vdot(before, after) / np.vdot(before, before)
            step = float(np.clip(step / max(1 - left, 0.5), 0.1, 1.0))
            if following.mismatch > 1.5 * state.mismatch:
                step *= 0.6
            state = following
        return state, False


def _standardised(state: _Sweep, update: Floats) -> Floats:
    """A change of sites as the changes that it makes to each marginal, in units of that marginal."""
    mean, variance = state.marginal
    return np.array([update[0] * variance * np.sqrt(0.5), (update[1] - update[0] * mean) * np.sqrt(variance)])
