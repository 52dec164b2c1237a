"""Predictions for new records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..common.arrays import Flags, Floats, Integers
from ..model.building.encoding import Encoded
from ..model.design import Design, Noise
from ..model.families.ordinal import Ordinal
from ..model.sampling import family_parameter, respond
from ..model.single_records import shared_residuals
from ..model.term import Term
from .joint_draws import Batch, batches, choose_positions
from .posterior import Posterior, flat
from .ratios.link_moments import NODES, WEIGHTS
from .replicates import as_recorded, category_scores

STORED_VALUES, DESCRIBED_VALUES = 200_000_000, 2_000_000
"""The most predictors that one pass over the joint draws keeps, and the most that are summarised at once."""


@dataclass(frozen=True, eq=False)
class _Some:
    """Whole records from among the new ones."""

    record: Integers
    trait: Integers
    size: Floats
    noise: Noise

    @classmethod
    def of(cls, new: Encoded, rows: Integers) -> "_Some":
        noise = Noise(new.noise.position[rows], new.noise.weight[rows], new.noise.known_variance[rows])
        return cls(new.record[rows], new.trait[rows], new.size[rows], noise)


def predict(design: Design, posterior: Posterior, new: Encoded, draws: int) -> pd.DataFrame:
    """One row for each observation of `new`: the expected response, and the interval for a new record."""
    rng, positions = np.random.default_rng(posterior.seed), choose_positions(posterior, draws)
    hyper, tables = flat(posterior.hyper)[positions], []
    for part in _whole_records(new.record, STORED_VALUES // len(positions)):
        eta = np.empty((len(positions), len(part)))
        for batch in batches(posterior, positions):
            eta[batch.rows] = _predictor(design, new, part, batch, rng)
        eta[:, ~new.estimable[part]] = 0
        for some in _whole_records(new.record[part], DESCRIBED_VALUES // len(positions)):
            tables.append(_describe(design, rng, eta[:, some], hyper, _Some.of(new, part[some])))
    table = pd.concat(tables).set_axis(pd.Index(new.record, name="record"))
    table.loc[~_informed(design, new)] = np.nan
    return table.assign(trait=np.array(design.traits)[new.trait]) if len(design.traits) > 1 else table


def _whole_records(record: Integers, most: int) -> list[Integers]:
    """Runs of about `most` observations."""
    return np.split(np.arange(len(record)), np.unique(np.searchsorted(record, record[:: max(most, 1)]))[1:])


def _informed(design: Design, new: Encoded) -> Flags:
    """Whether the records inform each observation's predictor, and that of its zero probability."""
    informed = new.estimable.copy()
    for trait, response in enumerate(design.responses):
        if response.parameter_trait is not None:
            informed[new.trait == trait] &= new.estimable[new.trait == response.parameter_trait]
    return informed


def _predictor(design: Design, new: Encoded, part: Integers, batch: Batch, rng: np.random.Generator) -> Floats:
    eta = (new.matrix[part] @ batch.beta.T).T + new.offset[part]
    for term, effects, whole in zip(design.terms, batch.effects, new.matrices, strict=True):
        matrices = [z[part] for z in whole]
        used = np.unique(np.concatenate([z.indices for z in matrices]))
        values = _without_residuals(design, term, _at_levels(term, effects, used, batch.hyper, rng), batch.hyper)
        for column, z in enumerate(matrices):
            compact = sparse.csr_array((z.data, np.searchsorted(used, z.indices), z.indptr), (len(part), len(used)))
            eta += (compact @ values[..., column].T).T
    return eta


def _at_levels(term: Term, effects: Floats, levels: Integers, hyper: Floats, rng: np.random.Generator) -> Floats:
    """(draws, levels, components). A level that the fit never saw, such as a Mendelian term, comes from its prior."""
    seen = levels[levels < term.structure.size]
    noise = rng.standard_normal((len(hyper), len(levels) - len(seen), term.covariance.size))
    return np.concatenate([effects[:, seen], noise @ term.covariance.root(hyper).mT], axis=1)


def _regression(matrix: Floats, columns: list[int]) -> Floats:
    """B with u·B = E[u | the components that are not among `columns`], for effects u with this covariance."""
    others = np.isin(np.arange(matrix.shape[-1]), columns, invert=True)
    return np.linalg.pinv(matrix * np.outer(others, others), hermitian=True) @ matrix


def _without_residuals(design: Design, term: Term, values: Floats, hyper: Floats) -> Floats:
    """A trait measured once has its residual in a term. A new record keeps only what other traits tell of it."""
    columns = dict(shared_residuals(design)).get(term.covariance)
    return values @ _regression(term.covariance.matrix(hyper), columns) if columns else values


def _residual_sd(design: Design, noise: Noise, hyper: Floats) -> Floats:
    """(draws, observations): of all that the predictor leaves out."""
    hyper = hyper.copy()
    for block, columns in shared_residuals(design):
        matrix = block.matrix(hyper)
        left = matrix - matrix @ _regression(matrix, columns)
        hyper[:, np.take(block.variances, columns)] = left[:, columns, columns].clip(0)
    return np.sqrt(noise.variance(hyper) + noise.known_variance)


def _describe(design: Design, rng: np.random.Generator, eta: Floats, hyper: Floats, rows: _Some) -> pd.DataFrame:
    """Each trait is right alone: the residuals are drawn independently."""
    sd = _residual_sd(design, rows.noise, hyper)
    responses = respond(design, rows, rng, eta + sd * rng.standard_normal(eta.shape), hyper)
    expected = np.empty(eta.shape)
    chances: dict[str, Floats] = {}
    for trait, response in enumerate(design.responses):
        family, own = response.family, rows.trait == trait
        centre, spread, parameter = eta[:, own], sd[:, own], family_parameter(design, rows, trait, eta, hyper)
        if response.is_liability and not family.is_exact:  # the link stands for a residual with an SD of 1
            centre, parameter = centre / spread, parameter / (spread[..., None] if isinstance(family, Ordinal) else 1)
        if isinstance(family, Ordinal):
            each = family.probabilities(centre, parameter)
            expected[:, own], responses[:, own] = each @ category_scores(family), as_recorded(family, responses[:, own])
            for category, values in zip(family.categories, each.mean(axis=0).T, strict=True):
                chances.setdefault(f"probability[{category}]", np.full(len(own), np.nan))[own] = values
        else:
            rule = zip(NODES, WEIGHTS, strict=True) if spread.any() and not response.is_liability else [(0.0, 1.0)]
            expected[:, own] = sum(w * family.mean(centre + x * spread, rows.size[own], parameter) for x, w in rule)
    low, high = np.quantile(expected, [0.025, 0.975], axis=0)
    new_low, new_high = np.quantile(responses, [0.025, 0.975], axis=0, method="inverted_cdf")
    columns = {"mean": expected.mean(axis=0), "sd": expected.std(axis=0, ddof=1), "q2.5": low, "q97.5": high}
    return pd.DataFrame(columns | {"new_q2.5": new_low, "new_q97.5": new_high, "latent": eta.mean(axis=0)} | chances)
