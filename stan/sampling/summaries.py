"""The marginals of every random effect and the deviance criteria, from passes over the draws in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from ...common.arrays import Floats
from ...common.names import PROBABILITIES
from ...common.runtime.progress import announce
from ...model.likelihood import deviance_criteria, log_likelihood
from ...results.inference_data import pareto_smooth
from .effects import SampledEffects

PASS_VALUES = 150_000_000
"""Quantiles and smoothed weights need all the draws of a quantity at once. More than this takes further passes."""
PARETO_LIMIT = 0.7
_BLOCK_ROWS = 200


def summarise_effects(source: SampledEffects, *, marginals: bool) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The fields of `Posterior` that hold the criteria and, if they are wanted, the marginals; and any note on them."""
    design, passes = source.design, _Passes(source, marginals)
    pointwise, described, loo = [], [np.empty((0, 5))], _LeaveOneOut()
    for start, table in passes:
        divide = max(design.record_count - start, 0)
        pointwise += [_pointwise(block) for block in _blocks(table[:divide])]
        loo.add(table[:divide])
        described += [_describe(block) for block in _blocks(table[divide:])]
    mean, variance, log_mean = np.concatenate(pointwise).T
    hyper = source.hyper[source.available]
    criteria = deviance_criteria(
        design, hyper, np.ones(len(hyper)), eta=passes.eta, mean=mean, variance=variance, log_mean=log_mean
    )
    found: dict[str, Any] = {"criteria": {**criteria, "loo": loo.deviance, "log_evidence": None}}
    parts = np.split(np.concatenate(described), np.cumsum([np.prod(shape) for shape in passes.shapes], dtype=int))
    tables = [part.reshape(*shape, -1).swapaxes(0, 1) for part, shape in zip(parts, passes.shapes, strict=False)]
    if marginals:
        count, covariances = len(design.terms), passes.covariances()
        found["marginals"] = tuple(tables[:count])
        found["total_marginals"] = dict(zip(passes.grouped, tables[count:], strict=True))
        found["level_covariances"] = {term: value for term, value in covariances.items() if term < count}
        totals = enumerate(passes.grouped, count)
        found["total_covariances"] = {term: covariances[place] for place, term in totals if place in covariances}
    return found, loo.notes


class _Passes:
    """Slices (rows, draws) of a table: the records' log likelihoods, each term's effects, and then for each term
    with genetic groups the totals. The first pass also finds the mean of eta and the levels' covariances."""

    def __init__(self, source: SampledEffects, marginals: bool) -> None:
        self._source, self._marginals, terms = source, marginals, source.design.terms if marginals else ()
        self.grouped = {index: term.groups for index, term in enumerate(terms) if term.groups}
        reported = [*terms, *(terms[index] for index in self.grouped)]
        self.shapes = [(term.covariance.size, term.structure.size) for term in reported]
        self.eta = np.zeros(len(source.design.record))
        self._moments = {
            place: (np.zeros((levels, size)), np.zeros((levels, size, size)))
            for place, (size, levels) in enumerate(self.shapes)
            if size > 1
        }

    def covariances(self) -> dict[int, Floats]:
        """(levels, components, components), by the place among `shapes` of each that has several components."""
        draws = len(self._source.available)
        return {
            place: (products - sums[:, :, None] * sums[:, None] / draws) / (draws - 1)
            for place, (sums, products) in self._moments.items()
        }

    def __iter__(self) -> Iterator[tuple[int, Floats]]:
        source, design, draws = self._source, self._source.design, len(self._source.available)
        rows = design.record_count + sum(size * levels for size, levels in self.shapes)
        height = max(1, PASS_VALUES // draws)
        for start in range(0, rows, height):
            table, done = np.empty((min(height, rows - start), draws), dtype=np.float32), 0
            for positions, effects in source.draw(source.available):
                announce("Drawing the random effects", (start + len(table) * done / draws) / rows)
                beta = source.beta[positions]
                eta, reported = design.predictor(beta, effects), self._reported(beta, effects)
                if start == 0:
                    self._accumulate(eta, reported)
                density = log_likelihood(design, eta, source.hyper[positions]).T
                stacked = np.concatenate([density, *(part for x in reported for part in x.T)], dtype=np.float32)
                table[:, done : done + len(positions)] = stacked[start : start + height]
                done += len(positions)
            yield start, table

    def _reported(self, beta: Floats, effects: tuple[Floats, ...]) -> list[Floats]:
        totals = (effects[index] + groups.shares @ beta[:, groups.columns].mT for index, groups in self.grouped.items())
        return [*effects, *totals] if self._marginals else []

    def _accumulate(self, eta: Floats, reported: list[Floats]) -> None:
        self.eta += eta.sum(axis=0) / len(self._source.available)
        for place, (sums, products) in self._moments.items():
            sums += reported[place].sum(axis=0)
            products += np.einsum("dli,dlj->lij", reported[place], reported[place])


def _blocks(table: Floats) -> Iterator[Floats]:
    return (table[start : start + _BLOCK_ROWS].astype(float) for start in range(0, len(table), _BLOCK_ROWS))


def _pointwise(density: Floats) -> Floats:
    top = density.max(axis=1)
    log_mean = top + np.log(np.exp(density - top[:, None]).mean(axis=1))
    return np.column_stack([density.mean(axis=1), density.var(axis=1, ddof=1), log_mean])


def _describe(values: Floats) -> Floats:
    # Sorting first is faster than the selection that `quantile` would make.
    ordered = np.sort(values, axis=1)
    below, part = np.divmod(np.array(PROBABILITIES) * (values.shape[1] - 1), 1)
    quantiles = ordered[:, below.astype(int)] * (1 - part) + ordered[:, below.astype(int) + 1] * part
    return np.column_stack([values.mean(axis=1), values.std(axis=1, ddof=1), quantiles])


class _LeaveOneOut:
    """Pareto-smoothed importance sampling, which stops at the first record whose weights are too heavy-tailed."""

    def __init__(self) -> None:
        self.deviance: float | None = 0.0
        self.notes: tuple[str, ...] = ()

    def add(self, densities: Floats) -> None:
        doubtful_first = np.argsort(-np.ptp(densities, axis=1))
        for start in range(0, len(densities), _BLOCK_ROWS):
            if self.deviance is None:
                return
            block = densities[doubtful_first[start : start + _BLOCK_ROWS]].astype(float)
            # A likelihood that hardly varies needs no smoothing, and has no tail to fit.
            varies = np.ptp(block, axis=1) > 0.01
            log_weights, worst = -block - special.logsumexp(-block, axis=1, keepdims=True), 0.0
            if varies.any():
                log_weights[varies], shapes = pareto_smooth(-block[varies])
                worst = shapes.max()
            self.deviance -= 2 * float(special.logsumexp(log_weights + block, axis=1).sum())
            if not worst <= PARETO_LIMIT:
                self.deviance = None
                self.notes = (
                    f"Stan's leave-one-out estimate is withheld: a record has Pareto k = {worst:.2f}, above "
                    f"{PARETO_LIMIT}, as is usual when animals have their own effects. `laplace` gives one.",
                )
