"""Heritability at given covariates or at a given exposure, and along a reaction norm."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import InputError, suggest
from ...model.building.model import Model
from ..estimates import Estimates
from ..posterior import Posterior
from .captions import describe_ratios
from .genetic_parameters import Ratios, at_exposure
from .heritability import detailed_name
from .loadings import Rows
from .partition import NO_GENES, heritable_traits

POINTS_ALONG = 9


def heritability(
    model: Model, posterior: Posterior, at: Mapping[str, Any] | None, exposure: float | None, include_fixed: bool
) -> Estimates:
    design, changed = model.design, _rows_at(model, at) if at else None
    where = [f"{column} = {_text(value)}" for column, value in (at or {}).items()]
    if exposure is not None:
        changed = at_exposure(design, changed or Rows.of(design), exposure)
        where.append(f"an exposure of {_text(exposure)}")
    draws = Ratios(design, posterior, changed, include_fixed).all(at)
    held = f"at {', '.join(where)}, with the rest as in the records" if where else ""
    caption = " ".join(describe_ratios(design, draws, include_fixed=include_fixed, held=held))
    return Estimates("Heritability and shares of the variance", draws, caption)


def heritability_along(model: Model, posterior: Posterior, covariate: str, values: Iterable[Any] | None) -> Estimates:
    """h² and the additive variance at values of a column. Every term that is made from the column moves with it."""
    design, records = model.design, model.records
    if not (traits := heritable_traits(design)):
        raise InputError(NO_GENES)
    if covariate not in records:
        raise InputError(f"The records have no column {covariate!r}. {suggest(covariate, records.columns)}")
    values = _range_of(records[covariate].dropna(), covariate in design.factors) if values is None else list(values)
    ratios, variances = {}, {}
    for value in values:
        rows = _rows_at(model, {covariate: value})
        if not _changes_a_variance(Rows.of(design), rows):
            raise InputError(f"The model has no random slope on {covariate!r}. For one value, use `heritability(at=)`.")
        for trait in traits:
            additive, h2 = Ratios(design, posterior, rows).additive_and_h2(trait)
            ratios[detailed_name(design, "h2", trait, label := f"{covariate}={_text(value)}")] = h2
            variances[detailed_name(design, "additive_variance", trait, label)] = additive
    caption = "On the scale and with the denominator of h2. Other covariates are as in the records."
    return Estimates(f"Heritability along {covariate}", ratios | variances, caption)


def _rows_at(model: Model, at: Mapping[str, Any]) -> Rows:
    if not isinstance(at, Mapping) or not all(map(pd.api.types.is_scalar, at.values())):
        raise InputError('`at` takes one value for each of its columns, such as {"age": 3}.')
    new = model.encode_at(at)
    is_plain = np.array([response.family.is_exact for response in model.design.responses])
    if not (new.estimable | is_plain[new.trait]).all():
        raise InputError("No record informs the mean at some of these combinations. Set the other columns in `at` too.")
    return Rows(new.record, new.trait, new.size, new.matrix, new.offset, new.matrices, new.noise)


def _range_of(column: pd.Series, is_factor: bool) -> list[Any]:
    if is_factor or not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 2:
        return sorted(column.unique())
    return np.linspace(column.min(), column.max(), POINTS_ALONG).tolist()


def _changes_a_variance(before: Rows, after: Rows) -> bool:
    """Through a slope or a residual group. Other levels of a term have the same variance."""
    pairs = (pair for terms in zip(before.matrices, after.matrices, strict=True) for pair in zip(*terms, strict=True))
    moved = any((old.sum(axis=1) != new.sum(axis=1)).any() for old, new in pairs)
    return moved or bool((before.noise.position != after.noise.position).any())


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
