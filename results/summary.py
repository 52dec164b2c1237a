"""Named draws of a posterior's scalar parameters, and their summary table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from ..common.arrays import Floats
from ..common.names import MARGINAL_COLUMNS, PROBABILITIES
from ..model.design import Design
from .delta_method import narrowed, widened
from .posterior import Posterior, flat
from .ratios.heritability import variance_ratios


def hyper_draws(design: Design, hyper: Floats, rate: Floats) -> dict[str, Floats]:
    """The hyperparameters and the ratios of variances, by name."""
    return dict(zip(design.hyper_names, np.moveaxis(hyper, -1, 0), strict=True)) | variance_ratios(design, hyper, rate)


def named_draws(design: Design, posterior: Posterior) -> dict[str, Floats]:
    """Every scalar parameter as (chains, draws), in the order of the summary."""
    beta = dict(zip(design.beta_names, np.moveaxis(posterior.beta, -1, 0), strict=True))
    known = {f"beta[{name}]": np.full(posterior.shape, value) for name, value in design.fixed.known.items()}
    derived = hyper_draws(design, narrowed(posterior).hyper, posterior.rate)
    return (derived if posterior.is_bayesian else {name: widened(x) for name, x in derived.items()}) | beta | known


def finest_sample(posterior: Posterior) -> tuple[Floats, Floats | None]:
    """Hyperparameters (points, count) with their weights, or else the draws, or the one point of an estimate."""
    if posterior.estimate is not None:
        return posterior.estimate[None], None
    fine = posterior.weighted
    return (fine.hyper, fine.weights) if fine else (flat(posterior.hyper), None)


def is_constant(draws: Floats) -> bool:
    """But for rounding, as with a sum of shares or a ratio of known variances."""
    return bool(np.ptp(draws) <= 1e-12 * np.abs(draws).max())


def describe(values: Floats, weights: Floats | None = None) -> Floats:
    """MARGINAL_COLUMNS of one parameter's draws, which may have normalised weights."""
    values = values.ravel()
    if values.min() == values.max():
        return values[0] * np.array([1.0, 0, 1, 1, 1])
    if weights is None:
        return np.array([values.mean(), values.std(ddof=1), *np.quantile(values, PROBABILITIES)])
    mean, order = weights @ values, np.argsort(values)
    quantiles = np.interp(PROBABILITIES, np.cumsum(weights[order]) - weights[order] / 2, values[order])
    return np.array([mean, np.sqrt(weights @ (values - mean) ** 2), *quantiles])


def describe_normal(values: Floats) -> Floats:
    """MARGINAL_COLUMNS of an estimate with its standard error: the limits are Wald's."""
    mean, sd = describe(values)[:2]
    return np.array([mean, sd, *(mean + sd * special.ndtri(PROBABILITIES))])


def summarise(design: Design, posterior: Posterior, draws: Mapping[str, Floats] | None = None) -> pd.DataFrame:
    """MARGINAL_COLUMNS for each of `draws`, or of `named_draws`, from the finest description that the engine gave."""
    rows: dict[str, Floats] = {}
    if fine := posterior.weighted:
        rows |= {name: describe(x, fine.weights) for name, x in hyper_draws(design, fine.hyper, fine.rate).items()}
    if posterior.beta_marginals is not None:
        rows |= dict(zip(design.beta_names, posterior.beta_marginals, strict=True))
    draws = draws or named_draws(design, posterior)
    row_of = describe if posterior.is_bayesian else describe_normal
    table = np.array([rows[name] if name in rows else row_of(values) for name, values in draws.items()])
    return pd.DataFrame(table, index=pd.Index(list(draws), name="parameter"), columns=list(MARGINAL_COLUMNS))
