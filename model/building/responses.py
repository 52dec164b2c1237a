"""The responses as numbers, and the rows on which a model can be fitted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...common.arrays import Flags, Floats
from ...common.errors import InputError
from ...inputs.columns import parse_numbers, read_factor, read_numbers, read_values
from ...inputs.ids import quote
from ...inputs.tables import Table
from ..families.catalogue import Family, Gaussian
from ..formula.coding import Scope
from ..formula.expressions import Expression
from .encoding import read_size
from .records import RecordReader, Records

SUCCESS_WORDS = ("yes", "y", "true", "t", "success", "alive", "survived", "present", "affected", "case")


@dataclass(frozen=True, eq=False)
class Data:
    """The records used. `response` is (records, traits), with NaN for the traits that a record lacks."""

    records: Records
    family: Family
    traits: tuple[str, ...]
    response: Floats
    size: Floats

    @property
    def present(self) -> Flags:
        return ~np.isnan(self.response)

    def trait_name(self, trait: int) -> str | None:
        return self.traits[trait] if len(self.traits) > 1 else None


def select_data(reader: RecordReader, records: Records, allowed: Flags | None, notes: list[str]) -> tuple[Data, Flags]:
    """The usable records among those `allowed`, and which rows they are."""
    family, responses = reader.settings.likelihood, reader.formula.responses
    if len(responses) > 1 and not isinstance(family, Gaussian):
        raise InputError("mvbind() is for Gaussian traits. Fit other traits one at a time.")
    response = np.column_stack([_read_response(records.table, part, family, notes) for part in responses])
    size = read_size(records.table, reader.settings.size_column)
    rows = _usable_rows(records, response, size, notes)
    if allowed is not None and (rows & ~allowed).any():
        notes.append(f"{np.sum(rows & ~allowed):,} rows were left out to keep to the rows of an earlier model.")
        rows &= allowed
    rows[rows] = ~reader.unlisted(records.take(rows), notes)
    if not rows.any():
        raise InputError(" ".join([f"{records.table.name} has no row that the model can use.", *notes]))
    data = Data(records.take(rows), family, tuple(part.name for part in responses), response[rows], size[rows])
    for name, values in zip(data.traits, data.response.T, strict=True):
        _check_response(data.records.table, name, values, data.size, family)
    return data, rows


def _read_response(table: Table, response: Expression, family: Family, notes: list[str]) -> Floats:
    """NaN where it is missing."""
    if response.column:
        column = table.require(response.column)
        if family.size_key == "trials" and (words := _read_words(table, column, notes)) is not None:
            return words
        return read_numbers(table, column)
    scope = Scope(table, {key: read_values(table, table.require(key[0])) for key in response.uses})
    result, present = np.full(scope.size, np.nan), _complete_rows(scope)
    scope = scope.take(present)
    result[present] = scope.finite(response, response.evaluate(scope.values, {}))
    return result


def _read_words(table: Table, column: str, notes: list[str]) -> Floats | None:
    """Zeros and ones, if the column holds words and no numbers."""
    if not np.isnan(parse_numbers(table, column)[0]).all():
        return None
    factor = read_factor(table, column)
    spellings = [word.casefold() for word in factor.categories]
    words = list(dict.fromkeys(spellings))
    if not words:
        return None
    if len(words) != 2:
        raise InputError(f"{table.name}: a binary trait needs two values, but {column!r} has {quote(words)}.")
    success = next((word for word in words if word in SUCCESS_WORDS), words[1])
    notes.append(f"In {column!r}, {factor.categories[spellings.index(success)]!r} counts as a success.")
    return np.array([*(word == success for word in spellings), np.nan], dtype=float)[factor.codes]


def _complete_rows(scope: Scope) -> Flags:
    complete = np.ones(scope.size, dtype=bool)
    for values in scope.values.values():
        complete &= ~pd.isna(values)
    return complete


def _usable_rows(records: Records, response: Floats, size: Floats, notes: list[str]) -> Flags:
    """The rows that have some response (records, traits), every covariate, and their trials or exposure."""
    usable = ~np.isnan(response).all(axis=1)
    if not usable.all():
        notes.append(f"{np.sum(~usable):,} of {len(usable):,} rows were left out because they have no response.")
    needed = {repr(column): values for (column, _), values in records.scope.values.items()}
    for name, values in (needed | {"the trials or exposure": size}).items():
        if (lacking := usable & pd.isna(values)).any():
            notes.append(
                f"{lacking.sum():,} rows were left out because they lack {name}: {records.table.where(lacking)}."
            )
            usable &= ~lacking
    return usable


def _check_response(table: Table, name: str, values: Floats, size: Floats, family: Family) -> None:
    """`values` is NaN in the rows that have only other traits."""
    present = values[~np.isnan(values)]
    if family.size_key == "trials" and (size == 1).all() and set(np.unique(present)) == {1, 2}:
        raise InputError(
            f"{table.name}: {name!r} is coded 1 and 2, but a binary trait is 0 and 1. Recode it, or write the response "
            f"as I({name} == 2). If these are counts of successes, name the column of `trials`."
        )
    for fault, rows in family.faults(values, size).items():
        if rows.any():
            raise InputError(
                f"{table.where(rows, values)}: {name!r} {fault}, which the {family.name} family does not allow. "
                f"Correct these rows, or check `family` and `{family.size_key}`."
            )
    rate = present if isinstance(family, Gaussian) else present / size
    if not present.size or np.ptp(rate) == 0:
        state = f"is constant ({present[0]:g}) in {table.where(~np.isnan(values))}" if present.size else "has no values"
        raise InputError(f"The response {name!r} {state}, so it has no variance to divide. Check the column.")
