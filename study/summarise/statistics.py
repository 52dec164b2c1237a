"""Statistics over replicates, each with its Monte Carlo error and the number of replicates behind it."""

from typing import NamedTuple

import numpy as np

from ...common.arrays import Flags, Floats

RESAMPLES = 400


class Statistic(NamedTuple):
    estimate: float
    mcse: float
    replicates: int


def mean(values: Floats) -> Statistic:
    count = len(values)
    if count > 1 and values.min() == values.max():
        return Statistic(values[0], 0.0, count)
    return Statistic(values.mean(), values.std(ddof=1) / np.sqrt(count) if count > 1 else np.nan, count)


def root_mean_square(values: Floats) -> Statistic:
    square, error, count = mean(values**2)
    return Statistic(np.sqrt(square), error / (2 * np.sqrt(square)) if square else error, count)


def proportion(hits: Flags) -> Statistic:
    """The error is taken with one more hit and one more miss, so that none or all of a few is not called certain."""
    count = len(hits)
    shrunk = (hits.sum() + 1) / (count + 2)
    return Statistic(hits.mean(), np.sqrt(shrunk * (1 - shrunk) / count), count)


def with_resamples(values: Floats, rng: np.random.Generator) -> Floats:
    """(1 + RESAMPLES, count): the values, and then bootstrap samples of them."""
    return np.vstack([values, rng.choice(values, (RESAMPLES, len(values)))])


def bootstrapped(results: Floats, count: int) -> Statistic:
    """From a statistic of each row of `with_resamples`, which is NaN where it does not exist."""
    others = results[1:][~np.isnan(results[1:])]
    is_known = count > 1 and len(others) > 1 and not np.isnan(results[0])
    return Statistic(results[0], others.std(ddof=1) if is_known else np.nan, count)


def first_crossing(sizes: Floats, powers: Floats, target: float) -> Floats:
    """For each row of `powers`, the size at which the line through them first reaches the target, or NaN."""
    after, rows = np.argmax(powers >= target, axis=1), np.arange(len(powers))
    before = np.maximum(after - 1, 0)
    low, high = powers[rows, before], powers[rows, after]
    part = np.divide(target - low, high - low, out=np.zeros(len(rows)), where=after > 0)
    return np.where(high >= target, sizes[before] + part * (sizes[after] - sizes[before]), np.nan)
