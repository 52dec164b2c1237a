"""New responses for a model's own records: its pedigree, covariates, trials and missing values stay as they are."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...common.arrays import Floats, Integers
from ...common.errors import InputError
from ...fitting.engines import DEFAULT_SEED
from ...fitting.fits import check_request
from ...inputs.tables import Table
from ...model.building.model import Model
from ...model.design import Design
from ...model.families.base import Family
from ...model.families.ordinal import Ordinal
from ...model.formula.grammar import parse_formula
from ...model.formula.terms import factor_column
from ...model.sampling import respond, sample_residuals
from ...model.single_records import split_hyper
from ...model.term import Term
from ...results.fit import Fit
from .censoring import censor
from .true_values import Truth, fitted_parameters, make_truth, read_parameters

CENSORING_WORDS = np.array(["none", "right", "left"])
"""By the value of `Design.censoring`."""


@dataclass(frozen=True, eq=False)
class Simulated:
    """By observation: the response and its censoring as in a `Design`, and the latent value behind them."""

    response: Floats
    censoring: Integers
    latent: Floats


def simulate(
    source: Model | Fit, parameters: Mapping[str, float] | None = None, *, seed: int = DEFAULT_SEED
) -> pd.DataFrame:
    """The rows that the model uses, with a simulated response, for `model.replace(data=...)`.

    `parameters` go by the names of a summary, such as `variance[animal]`. Those not named come from the fit, if one is
    given. Otherwise coefficients, correlations and overdispersion are zero, and all the others must be named.
    """
    model, fitted = (source.model, fitted_parameters(source)) if isinstance(source, Fit) else (source, {})
    check_request(model, seed)
    truth = make_truth(model.design, fitted | read_parameters(model.design, parameters or {}))
    return as_records(model, draw_response(model.design, truth, np.random.default_rng(seed)))


def draw_response(design: Design, truth: Truth, rng: np.random.Generator) -> Simulated:
    for_terms = split_hyper(design, truth.hyper)[0]
    eta = design.predictor(truth.beta, tuple(draw_effects(term, for_terms, rng) for term in design.terms))
    latent = eta + sample_residuals(design, design, rng, truth.hyper)
    return Simulated(*censor(design, respond(design, design, rng, latent, truth.hyper), rng), latent)


def draw_effects(term: Term, hyper: Floats, rng: np.random.Generator) -> Floats:
    """(levels, components) from N(0, K ⊗ Σ). Under a zero sum, u − K w (w'u)/(w'K w) has the conditional law."""
    structure = term.structure_at(hyper)
    effects = structure.colour(rng.standard_normal((structure.size, term.covariance.size)))
    if term.zero_sum:
        weights = term.zero_sum.weights
        reach = structure.multiply(weights)
        effects = effects - np.outer(reach, weights @ effects) / (weights @ reach)
    return effects @ term.covariance.root(hyper).T


def realised_rates(design: Design, latent: Floats) -> Floats:
    """A data set's own `Posterior.rate`, by trait."""
    rates = np.zeros(len(design.traits))
    for trait, family in enumerate(response.family for response in design.responses):
        if family.needs_rate:
            own = design.trait == trait
            rates[trait] = np.mean(
                family.inverse_link(latent[own]) * design.size[own] ** (family.size_key == "exposure")
            )
    return rates


def as_records(model: Model, simulated: Simulated) -> pd.DataFrame:
    """A transformed response gets a column named as it is written, such as `log(mass)`.

    The column that it was made from is dropped, so that the real values cannot be fitted by mistake.
    """
    design, records, traits = model.design, model.records, model.assembly.encoder.data.traits
    find, columns, sources = Table(records, "data").require, {}, set()
    for index, trait in enumerate(traits):
        if trait.owner is None:
            own, plain = design.trait == index, factor_column(trait.response) or trait.response.column
            rows = records.index[design.record[own]]
            columns[find(plain) if plain else trait.name] = _as_column(trait.family, simulated.response[own], rows)
            sources |= set() if plain else {column for column, _ in trait.response.uses}
            if "censored" in trait.columns:
                words = pd.Series(CENSORING_WORDS[simulated.censoring[own]], rows)
                name = find(trait.columns["censored"])
                if name in columns:
                    raise InputError(f"Two traits share the column {name!r} of `censored`. Give each its own.")
                columns[name] = words
    needed = {column for column, _ in parse_formula(model.formula).covariates}
    needed |= {column for trait in traits for column in trait.columns.values()}
    return records.drop(columns=[find(column) for column in sources - needed]).assign(**columns)


def _as_column(family: Family, values: Floats, rows: pd.Index) -> pd.Series:
    if isinstance(family, Ordinal):
        ordered = pd.Series(
            pd.Categorical.from_codes(values.astype(int), pd.Index(family.categories), ordered=True), rows
        )
        numbers = pd.to_numeric(pd.Series(family.categories), errors="coerce")
        return numbers[values.astype(int)].set_axis(rows) if numbers.is_monotonic_increasing else ordered
    return pd.Series(values.astype(int) if family.is_discrete else values, rows)
