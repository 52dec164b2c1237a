"""The marginals of every random effect and the deviance criteria, from passes over the draws in bounded memory."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from ...common.arrays import Floats, Integers
from ...common.names import PROBABILITIES
from ...common.runtime.progress import announce
from ...model.design import Design
from ...model.likelihood import deviance_criteria, log_likelihood
from ...results.inference_data import pareto_smooth
from .effects import StanEffects

PASS_VALUES = 150_000_000
"""Quantiles and smoothed weights need all the draws of a quantity at once. More than this takes further passes."""
PARETO_LIMIT = 0.7
_BLOCK_ROWS = 200


def summarise_effects(
    design: Design, source: StanEffects, *, marginals: bool
) -> tuple[tuple[Floats, ...], dict[str, float | None], tuple[str, ...]]:
    """Each term's marginals if they are wanted, the criteria, and any note on them."""
    records = design.record_count
    shapes = [(term.covariance.size, term.structure.size) for term in design.terms] if marginals else []
    sizes = [components * levels for components, levels in shapes]
    eta = np.zeros(len(design.record))
    pointwise, described, loo = [], [np.empty((0, 5))], _LeaveOneOut()
    for start, table in _passes(design, source, records + sum(sizes), marginals, eta):
        divide = max(records - start, 0)
        pointwise += [_pointwise(block) for block in _blocks(table[:divide])]
        loo.add(table[:divide])
        described += [_describe(block) for block in _blocks(table[divide:])]
    mean, variance, log_mean = np.concatenate(pointwise).T
    hyper = source.hyper[source.available]
    criteria = deviance_criteria(design, hyper, eta=eta, mean=mean, variance=variance, log_mean=log_mean)
    parts = np.split(np.concatenate(described), np.cumsum(sizes, dtype=int))
    tables = tuple(part.reshape(*shape, -1).swapaxes(0, 1) for part, shape in zip(parts, shapes, strict=False))
    return tables, {**criteria, "loo": loo.deviance, "log_evidence": None}, loo.notes


def _passes(
    design: Design, source: StanEffects, rows: int, marginals: bool, eta: Floats
) -> Iterator[tuple[int, Floats]]:
    """Slices (rows, draws) of the records' log likelihoods followed by the effects. Fills `eta` with its mean."""
    draws = len(source.available)
    height = max(1, PASS_VALUES // draws)
    for start in range(0, rows, height):
        table, done = np.empty((min(height, rows - start), draws), dtype=np.float32), 0
        for positions, effects in source.batches(source.available):
            announce("Drawing the random effects", (start + len(table) * done / draws) / rows)
            predictor = source.predictor(positions, effects)
            if start == 0:
                eta += predictor.sum(axis=1) / draws
            stacked = _stack(design, source, positions, predictor, effects if marginals else [])
            table[:, done : done + len(positions)] = stacked[start : start + height]
            done += len(positions)
        yield start, table


def _stack(
    design: Design, source: StanEffects, positions: Integers, predictor: Floats, effects: list[Floats]
) -> Floats:
    density = log_likelihood(design, predictor.T, source.hyper[positions]).T
    return np.concatenate([density, *(component for values in effects for component in values)], dtype=np.float32)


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
