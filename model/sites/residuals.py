"""The covariance R of each record's residuals, at the pairs of its observations.

    R[a, b] = correlation · √(variance[a] · variance[b] / (weight[a] · weight[b])) + [a = b] · known variance[a].

Pairs that share their two variances and their correlation are of one kind, so R is a short table times fixed numbers.
"""

import numpy as np

from ...common.algebra.blocks import Blocks
from ...common.arrays import Floats, upper_triangle
from ..design import NO_RESIDUAL, Design

NONE = -1


class Residuals:
    def __init__(self, design: Design, records: Blocks) -> None:
        self._design, noise, first, second = design, design.noise, records.first, records.second
        between = np.full((len(design.traits), len(design.traits)), NONE)
        for block in design.residuals:
            traits, (rows, columns) = np.array(design.traits_of(block)), upper_triangle(block.size, 1)
            between[traits[rows], traits[columns]] = between[traits[columns], traits[rows]] = block.correlations
        correlation = between[design.trait[first], design.trait[second]]
        self.is_correlated = correlation != NONE
        """By pair."""
        used = self.is_correlated | (first == second) & (noise.position[first] != NO_RESIDUAL)
        shape = (len(design.hyper_names) + 1,) * 3
        codes = np.ravel_multi_index((noise.position[first] + 1, noise.position[second] + 1, correlation + 1), shape)
        counts = np.bincount(codes[used])
        present, self._most_alike = np.flatnonzero(counts), counts.max(initial=0)
        self._kinds = (np.column_stack(np.unravel_index(present, shape)) - 1).tolist()
        self._kind = np.where(used, np.searchsorted(present, codes), len(present))
        self._scale = 1 / np.sqrt(noise.weight[first] * noise.weight[second])
        self._known = np.append(noise.known_variance, np.zeros(len(first) - len(noise.position)))
        self.positions = sorted({position for kind in self._kinds for position in kind} - {NONE})
        """Of the hyperparameters on which R depends."""
        self.exist = bool(self.positions or self._known.any())

    def covariance(self, hyper: Floats) -> Floats:
        table = [hyper[a] if c == NONE else hyper[c] * np.sqrt(hyper[a] * hyper[b]) for a, b, c in self._kinds]
        return np.array([*table, 0.0]).take(self._kind) * self._scale + self._known

    def gradient(self, hyper: Floats, by_pair: Floats) -> Floats:
        """A derivative with respect to the entries of R, as one with respect to variances and covariances."""
        if len(self._kind) == self._most_alike:
            return self._jacobian(hyper)[:, 0] * (by_pair @ self._scale)
        return self._jacobian(hyper) @ np.bincount(self._kind, by_pair * self._scale, len(self._kinds) + 1)

    def directions(self, hyper: Floats) -> dict[int, Floats]:
        """The derivative of R with respect to each variance and covariance, by position."""
        jacobian = self._jacobian(hyper)
        return {place: jacobian[place, self._kind] * self._scale for place in self.positions}

    def _jacobian(self, hyper: Floats) -> Floats:
        """(hyperparameters, kinds). A covariance is that of the first group, whose correlation holds in the others."""
        jacobian = np.zeros((len(hyper), len(self._kinds) + 1))
        for column, (a, b, c) in zip(jacobian.T, self._kinds, strict=False):
            if c == NONE:
                column[a] = 1
                continue
            own, stated = [a, b], self._design.correlated_pairs[c - len(self._design.components)]
            column[c] = 1
            if set(own) != set(stated):
                column[c] = np.sqrt(hyper[own].prod() / hyper[stated].prod())
                half = hyper[c] * np.sqrt(hyper[own].prod()) / 2
                column[own] += half / hyper[own]
                column[stated] -= half / hyper[stated]
        return jacobian
