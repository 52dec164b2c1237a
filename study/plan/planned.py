"""A study's model from its keys, whose traits need not have been measured yet."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...common.arrays import Integers
from ...common.errors import InputError
from ...common.names import tight
from ...inputs.column_names import read_stated, with_names
from ...inputs.columns import read_factor
from ...inputs.ids import COLUMN_NAMES
from ...inputs.pedigree_reader import read_pedigree
from ...inputs.settings import TABLE_KEYS, Settings, check_keys, make_settings
from ...inputs.tables import Table
from ...model.building.model import Model
from ...model.building.traits import Trait, make_traits
from ...model.formula.grammar import parse_formula
from ..checks import listed, table


def planned_model(
    given: Mapping[str, Any], kind: str, keys: Mapping[str, Any], notes: list[str], build: Callable[..., Model] = Model
) -> tuple[Model, dict[str, Any]]:
    """The model, and the study's keys. A trait without values gets placeholders, which the study never fits."""
    check_keys(given)
    if "formula" not in given or (given.get("data") is None and given.get("pedigree") is None):
        raise InputError("A study's model needs a `formula`, and `data` or a `pedigree`.")
    settings = make_settings({key: value for key, value in given.items() if key not in TABLE_KEYS})
    formula, records = parse_formula(settings.formula), _records(given, settings)
    traits = [trait for trait in make_traits(formula, settings) if trait.owner is None]
    unmeasured = [trait for trait in traits if not any(_has_values(records, x) for x, _ in trait.response.uses)]
    stated = [name for values in (keys.get("parameters"), *listed(keys.get("settings"))) for name in _names(values)]
    if unmeasured and (keys.get("from_fit") or not (stated or kind == "calibration")):
        raise InputError(
            f"{records.name} has no values of {unmeasured[0].name!r} to fit. Correct the name, or to plan a study of a "
            "trait that is not measured yet, give its `parameters`."
        )
    frame, steps = records.frame.copy(deep=False), _steps(records, formula.columns_of("animal"))
    for trait in unmeasured:
        if not (column := trait.response.column):
            raise InputError(f"A trait that is not measured yet needs a plain name, and not {trait.response.text}.")
        frame[records.find([column]) or column] = _placeholder(trait, steps, stated, len(traits) == 1)
        notes.append(f"{trait.name} is not measured yet, so every one of the {len(frame):,} rows gets a record of it.")
    model = build(**{**given, "data": replace(records, frame=frame)})
    return model, {**keys, "from_fit": False} if unmeasured and kind != "calibration" else dict(keys)


def _records(given: Mapping[str, Any], settings: Settings) -> Table:
    """Without `data`, every animal of the pedigree has one row."""
    if given.get("data") is not None:
        expected = [*parse_formula(settings.formula).columns, *settings.columns, *COLUMN_NAMES["id"]]
        return with_names(
            read_stated(given["data"], "data", expected, settings.data_columns), "data", settings.data_columns
        )
    file = read_pedigree(given["pedigree"], settings)
    return replace(
        file.table, frame=file.table.frame.rename(columns=dict(zip(file.columns, COLUMN_NAMES, strict=False)))
    )


def _has_values(records: Table, name: str) -> bool:
    if (column := records.find([name])) is None:
        return False
    return bool(len(read_factor(records, column).categories))


def _names(values: Any) -> Collection[str]:
    return () if values is None else table("parameters", values)


def _steps(records: Table, animal_columns: list[str]) -> Integers:
    """Neighbouring rows get different placeholders, and so do an animal's rows, lest they pass for copies."""
    steps, column = np.arange(len(records.frame)), records.find([*animal_columns, *COLUMN_NAMES["id"]])
    if column is None or records.frame[column].is_unique:
        return steps
    return np.argsort(np.argsort(pd.factorize(records.frame[column])[0], kind="stable"))


def _placeholder(trait: Trait, steps: Integers, stated: Collection[str], is_alone: bool) -> Integers:
    """Values that the family allows. An ordinal trait has one category more than it was given thresholds."""
    if not trait.family.parameter_is_vector:
        return steps % 2 + any(rows.any() for rows in trait.family.faults(np.zeros(1), np.ones(1)).values())
    start = "threshold[" if is_alone else f"threshold[{tight(trait.name)},"
    if not (thresholds := {tight(name) for name in stated if tight(name).startswith(start)}):
        raise InputError(
            f"The categories of {trait.name!r} are not known. Give its thresholds in `parameters`, such as {start}1], "
            "or a column that has every category."
        )
    return steps % (len(thresholds) + 1) + 1
