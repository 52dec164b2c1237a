"""Predictions for new records."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..common.arrays import Floats, Integers
from ..model.design import Design, Term
from .joint_draws import Batch, batches, choose_positions
from .posterior import Posterior, flat

if TYPE_CHECKING:
    from ..model.building.encoding import Encoded

STORED_VALUES = 200_000_000


def sample_response(
    design: Design, rng: np.random.Generator, eta: Floats, hyper: Floats, size: Floats, trait: Integers
) -> Floats:
    """Responses at eta (draws, observations). It is right for each trait alone: residuals are independent."""
    if design.is_gaussian:
        return design.family.sample(rng, eta, size, design.residual_matrix(hyper)[:, trait, trait])
    return design.family.sample(rng, eta, size, design.family_parameter(hyper)[:, None])


def predict(design: Design, posterior: Posterior, new: "Encoded", draws: int) -> pd.DataFrame:
    """One row for each observation of `new`: the expected response, and the interval for a new record."""
    rng = np.random.default_rng(posterior.seed)
    positions = choose_positions(posterior, draws)
    hyper, tables = flat(posterior.hyper)[positions], []
    for part in np.array_split(np.arange(len(new.record)), 1 + len(new.record) * len(positions) // STORED_VALUES):
        eta = np.empty((len(positions), len(part)))
        for batch in batches(posterior, positions):
            eta[batch.rows] = _predictor(design, new, part, batch, rng)
        for some in np.array_split(np.arange(len(part)), 1 + eta.size // 2_000_000):
            tables.append(_describe(design, rng, eta[:, some], hyper, new.size[part[some]], new.trait[part[some]]))
    table = pd.concat(tables).set_axis(pd.Index(new.record, name="record"))
    return table.assign(trait=np.array(design.traits)[new.trait]) if len(design.traits) > 1 else table


def _predictor(design: Design, new: "Encoded", part: Integers, batch: Batch, rng: np.random.Generator) -> Floats:
    eta = (new.matrix[part] @ batch.beta.T).T + new.offset[part]
    for term, effects, level, weight in zip(design.terms, batch.effects, new.level, new.weight, strict=True):
        eta += (_at_levels(term, effects, level[part], batch.hyper, rng) * weight[part]).sum(axis=-1)
    return eta


def _at_levels(term: Term, effects: Floats, level: Integers, hyper: Floats, rng: np.random.Generator) -> Floats:
    """(draws, observations, components). A level that the fit never saw is drawn from its prior."""
    unseen = level >= term.structure.size
    values = effects[:, np.where(unseen, 0, level), np.arange(term.covariance.size)]
    if unseen.any():
        fresh, place = np.unique(level[unseen], return_inverse=True)
        root = np.linalg.cholesky(term.covariance.matrix(hyper))
        prior = rng.standard_normal((len(hyper), len(fresh), term.covariance.size)) @ root.mT
        values[:, unseen] = prior[:, place, np.nonzero(unseen)[1]]
    return values


def _describe(
    design: Design, rng: np.random.Generator, eta: Floats, hyper: Floats, size: Floats, trait: Integers
) -> pd.DataFrame:
    expected = design.family.mean(eta, size, design.family_parameter(hyper)[:, None])
    low, high = np.quantile(expected, [0.025, 0.975], axis=0)
    response = sample_response(design, rng, eta, hyper, size, trait)
    new_low, new_high = np.quantile(response, [0.025, 0.975], axis=0, method="inverted_cdf")
    columns = {"mean": expected.mean(axis=0), "sd": expected.std(axis=0, ddof=1), "q2.5": low, "q97.5": high}
    return pd.DataFrame(columns | {"new_q2.5": new_low, "new_q97.5": new_high, "latent": eta.mean(axis=0)})
