"""New responses for a model's own records: its pedigree, covariates, trials and missing values stay as they are."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...common.arrays import Floats
from ...fitting.engines import DEFAULT_SEED
from ...fitting.fits import check_request
from ...inputs.tables import Table
from ...model.building.model import Model
from ...model.design import Design, Term
from ...model.formula.grammar import parse_formula
from ...results.fit import Fit
from .true_values import Truth, fitted_parameters, make_truth, read_parameters


def simulate(
    source: Model | Fit, parameters: Mapping[str, float] | None = None, *, seed: int = DEFAULT_SEED
) -> pd.DataFrame:
    """The rows that the model uses, with a simulated response, for `model.replace(data=...)`.

    `parameters` go by the names of a summary, such as `variance[animal]`. Those not named come from the fit, if one is
    given. Otherwise coefficients and correlations are zero, and all the others must be named.
    """
    model, fitted = (source.model, fitted_parameters(source)) if isinstance(source, Fit) else (source, {})
    check_request(model, seed)
    truth = make_truth(model.design, fitted | read_parameters(model.design, parameters or {}))
    return as_records(model, draw_response(model.design, truth, np.random.default_rng(seed))[0])


def draw_response(design: Design, truth: Truth, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A response for each observation, and the linear predictor behind it."""
    eta = design.predictor(truth.beta, tuple(draw_effects(term, truth.hyper, rng) for term in design.terms))
    if not design.is_gaussian:
        return design.family.sample(rng, eta, design.size, design.family_parameter(truth.hyper)), eta
    errors = rng.standard_normal((design.record_count, len(design.traits)))
    for block in design.residuals:
        traits = design.traits_of(block)
        errors[:, traits] = errors[:, traits] @ block.root(truth.hyper).T
    return eta + errors[design.record, design.trait], eta


def draw_effects(term: Term, hyper: Floats, rng: np.random.Generator) -> Floats:
    """(levels, components) from N(0, K ⊗ Σ). Under a zero sum, u − K w (w'u)/(w'K w) has the conditional law."""
    effects = term.structure.colour(rng.standard_normal((term.structure.size, term.covariance.size)))
    if term.zero_sum:
        weights = term.zero_sum.weights
        reach = term.structure.multiply(weights)
        effects = effects - np.outer(reach, weights @ effects) / (weights @ reach)
    return effects @ term.covariance.root(hyper).T


def as_records(model: Model, response: Floats) -> pd.DataFrame:
    """A transformed response gets a column named as it is written, such as `log(mass)`.

    The column that it was made from is dropped, so that the real values cannot be fitted by mistake.
    """
    design, formula, records = model.design, parse_formula(model.formula), model.records
    values = np.full((len(records), len(design.traits)), np.nan)
    values[design.record, design.trait] = response
    find = Table(records, "data").require
    needed = {*(column for column, _ in formula.covariates), model.settings.get(design.family.size_key or "")}
    sources = {column for part in formula.responses if not part.column for column, _ in part.uses}
    simulated = {
        find(part.column) if part.column else part.name: column if design.is_gaussian else column.astype(int)
        for part, column in zip(formula.responses, values.T, strict=True)
    }
    records = records.drop(columns=[find(column) for column in sources - needed])
    for name, column in simulated.items():
        records[name] = column
    return records
