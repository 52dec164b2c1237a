"""Small sets of sites whose latent values are so strongly correlated that EP's error is integrated, not expanded.

Within a cluster the standardised latent values are taken as loading·z plus independent noise. With r = likelihood /
site, EP then leaves out log E_z Π E[r | z] − Σ log E r, which is an integral of one dimension.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from ...common.arrays import Floats, Integers, indicator
from ...model.sites.blocks import Normal
from ...model.sites.matching import Match
from ..likelihood.evidence import Fitted

SCORES = np.linspace(-6, 6, 25)
"""The trapezoid rule in z. Its step resolves a probit curve up to a posterior SD of about 3."""
LARGEST_RESIDUAL_CORRELATION = 0.95
"""Beyond it the rule cannot resolve the step of a liability."""
WEAKEST_LOADING = 0.5
"""Two sites with smaller loadings have a correlation below 0.25, at which the expansion is accurate."""
NEGLIGIBLE = 0.3
"""In the log evidence. The expansion is within about a tenth of the integral, and its curvature is as small."""


@dataclass(frozen=True, eq=False)
class Clusters(ABC):
    """`members` are observations, and `codes` number their clusters from 0."""

    members: Integers
    codes: Integers

    @abstractmethod
    def loadings(self, fitted: Fitted) -> Floats: ...

    @abstractmethod
    def expanded(self, fitted: Fitted, skew: Floats) -> Floats:
        """For each member, its half of its pairs' terms in the expansion, which `integrated` replaces."""

    def integrated(self, fitted: Fitted) -> float:
        latents, loadings = fitted.latents, self.loadings(fitted)
        log_ratios = np.zeros((len(SCORES), len(self.members)))
        for match in latents.matches:
            place = np.full(len(latents.eta), -1)
            place[match.block.rows[0]] = np.arange(match.block.rows.shape[1])
            own = np.flatnonzero(place[self.members] >= 0)
            if not len(own):
                continue
            block, rows = match.block.take(place[self.members[own]]), self.members[own]
            reach, (precision, shift) = loadings[own] * np.sqrt(latents.variance[rows]), latents.sites[:2, None, rows]
            left = np.maximum(latents.variance[rows] - reach**2, 0)[None, None]
            for log_ratio, score in zip(log_ratios, SCORES, strict=True):
                mean = (latents.mean[rows] + score * reach)[None]
                given = Match.of(block, latents.records.hyper, Normal(mean, left), precision[None], shift)
                log_ratio[own] = given.log_scale - (mean * (shift - 0.5 * precision * mean))[0]
        log_weights = special.log_softmax(-0.5 * SCORES**2)[:, None]
        together = special.logsumexp(log_ratios @ indicator(self.codes) + log_weights, axis=0)
        return float(together.sum() - special.logsumexp(log_ratios + log_weights, axis=0).sum())


@dataclass(frozen=True, eq=False)
class SharedEffects(Clusters):
    """The records of one trait on one level, such as an animal. z is the part of eta that is common to them all."""

    factors: sparse.csr_array
    """(clusters, latent): the mean row of Z, in the columns that every member has."""

    def loadings(self, fitted: Fitted) -> Floats:
        conditional = fitted.conditional
        own = latent_rows(fitted)[self.members]
        spread = conditional.covariance_between(self.factors, self.factors)[self.codes]
        scale = np.sqrt(np.maximum(spread * fitted.latents.variance[self.members], 1e-300))
        return (conditional.covariance_between(own, self.factors[self.codes]) / scale).clip(-1, 1)

    def expanded(self, fitted: Fitted, skew: Floats) -> Floats:
        own = skew[self.members] * self.loadings(fitted) ** 3
        return own * (np.bincount(self.codes, own)[self.codes] - own) / 12


@dataclass(frozen=True, eq=False)
class WithinRecords(Clusters):
    """Pairs of sites in one record, for which one factor is exact. The firsts are listed before the seconds."""

    pairs: Integers

    @classmethod
    def of(cls, fitted: Fitted, pairs: Integers) -> "WithinRecords":
        records = fitted.conditional.system.records
        return cls(np.append(records.first[pairs], records.second[pairs]), np.tile(np.arange(len(pairs)), 2), pairs)

    def _correlation(self, fitted: Fitted, covariance: Floats) -> Floats:
        variances = fitted.latents.variance[self.members].reshape(2, -1)
        return covariance[self.pairs] / np.sqrt(np.maximum(variances.prod(axis=0), 1e-300))

    def loadings(self, fitted: Fitted) -> Floats:
        correlation = self._correlation(fitted, fitted.latents.covariance)
        root = np.sqrt(np.minimum(np.abs(correlation), LARGEST_RESIDUAL_CORRELATION))
        return np.append(root, root * np.sign(correlation))

    def expanded(self, fitted: Fitted, skew: Floats) -> Floats:
        """The expansion sees only the correlation that comes through the effects."""
        correlation = self._correlation(fitted, fitted.latents.covariance - fitted.latents.absorbed.spread)
        return np.tile(skew[self.members].reshape(2, -1).prod(axis=0) * correlation**3 / 12, 2)


def latent_rows(fitted: Fitted) -> sparse.csr_array:
    """A Z: how the mean of each latent value, given the effects, depends on them."""
    system, latents = fitted.conditional.system, fitted.latents
    if not latents.records.likelihood.residuals.exist:
        return system.matrix
    return sparse.csr_array(system.records.matrix(latents.absorbed.gain) @ system.matrix)


def find_clusters(fitted: Fitted, skew: Floats) -> list[Clusters]:
    """The sites with correlated residuals, and for each trait the term whose levels hold most of EP's error."""
    likelihood = fitted.latents.records.likelihood
    design, records, is_single = likelihood.design, likelihood.records, np.zeros(len(skew), dtype=bool)
    for block in likelihood.blocks:
        is_single[block.rows] = len(block.rows) == 1
    pairs = likelihood.coupled[
        is_single[records.first[likelihood.coupled]] & is_single[records.second[likelihood.coupled]]
    ]
    found: list[Clusters] = [WithinRecords.of(fitted, pairs)] if len(pairs) else []
    reaches = [sparse.csr_array(sum(map(abs, term.matrices))) for term in design.terms]
    for trait in range(len(design.traits)):
        best, most = None, NEGLIGIBLE
        for reach in reaches:
            rows = np.flatnonzero(is_single & (design.trait == trait) & (np.diff(reach.indptr) == 1))
            if shared := _strong_clusters(fitted, rows, reach.indices[reach.indptr[rows]]):
                size = float(np.abs(np.bincount(shared.codes, shared.expanded(fitted, skew))).sum())
                best, most = (shared, size) if size > most else (best, most)
        found += [best] if best else []
    return found


def _strong_clusters(fitted: Fitted, rows: Integers, levels: Integers) -> SharedEffects | None:
    is_repeated = np.bincount(levels)[levels] > 1
    if not is_repeated.any():
        return None
    rows, (_, codes, counts) = (
        rows[is_repeated],
        np.unique(levels[is_repeated], return_inverse=True, return_counts=True),
    )
    means, matrix = sparse.csr_array(indicator(codes).T / counts[:, None]), fitted.conditional.system.matrix[rows]
    is_common = means @ (matrix != 0) > 1 - 0.5 / counts.max()
    clusters = SharedEffects(rows, codes, sparse.csr_array((means @ matrix) * is_common))
    is_strong = np.bincount(codes, np.abs(clusters.loadings(fitted))) > WEAKEST_LOADING * counts
    if not is_strong.any():
        return None
    kept, renumbered = is_strong[codes], (np.cumsum(is_strong) - 1)[codes]
    return replace(clusters, members=rows[kept], codes=renumbered[kept], factors=clusters.factors[is_strong])
