"""Each trait's response as numbers, with the columns that go with it."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from ...common.arrays import Flags, Floats, Integers
from ...common.errors import InputError, first_few
from ...inputs.columns import parse_numbers, read_factor, read_numbers, read_values
from ...inputs.ids import quote
from ...inputs.tables import Table
from ..families.base import Family
from ..families.ordinal import Ordinal
from ..formula.coding import Scope
from ..formula.expressions import Expression
from ..formula.terms import factor_column
from .traits import Trait

SUCCESS_WORDS = ("yes", "y", "true", "t", "success", "alive", "survived", "present", "affected", "case")
ONE_GROUP = pd.CategoricalDtype([""])
CENSORING = {"none": 0, "right": 1, "left": -1}


@dataclass(frozen=True, eq=False)
class Measures:
    """One trait's columns, with NaN for what is missing. `group` has the levels of `residual_by`, or one level."""

    response: Floats
    size: Floats
    weight: Floats
    standard_error: Floats
    censoring: Integers
    group: pd.Categorical

    def take(self, rows: Flags) -> "Measures":
        return self if rows.all() else Measures(*(getattr(self, field.name)[rows] for field in fields(self)))

    def needed(self, trait: Trait) -> dict[str, Flags]:
        """For each column that a record needs besides its response, the rows that lack it."""
        keys = {trait.family.size_key: self.size, "weights": self.weight, "standard_error": self.standard_error}
        keys |= {"residual_by": self.group}
        return {column: pd.isna(keys[key]) for key, column in trait.columns.items() if key in keys}


def read_measures(table: Table, trait: Trait, *, are_new: bool = False) -> Measures:
    """All but the response and its censoring. New records have a weight of 1 and no standard error, unless stated."""
    count = len(table.frame)

    def numbers(key: str | None, default: float) -> Floats:
        column = trait.columns.get(key or "")
        if column is None or (are_new and key != trait.family.size_key and not table.find([column])):
            return np.full(count, default)
        return read_numbers(table, table.require(column))

    by = trait.columns.get("residual_by")
    group = (
        read_factor(table, table.require(by))
        if by
        else pd.Categorical.from_codes(np.zeros(count, np.int8), dtype=ONE_GROUP)
    )
    sizes = numbers(trait.family.size_key, 1.0), numbers("weights", 1.0), numbers("standard_error", 0.0)
    return Measures(np.zeros(count), *sizes, np.zeros(count, dtype=np.int8), group)


def read_response(table: Table, trait: Trait, notes: list[str]) -> tuple[Trait, Measures]:
    """An ordinal trait comes back with all the categories that its column has."""
    if isinstance(trait.family, Ordinal):
        ordered = _read_categories(table, trait.response)
        trait = replace(trait, family=replace(trait.family, categories=tuple(ordered.categories)))
        response = np.where(ordered.codes < 0, np.nan, ordered.codes)
    else:
        response = _read_numbers(table, trait.response, trait.family, notes)
    measures = replace(read_measures(table, trait), response=response)
    if "censored" in trait.columns:
        measures = replace(measures, censoring=_read_censoring(table, trait, response))
    return trait, measures


def _read_numbers(table: Table, response: Expression, family: Family, notes: list[str]) -> Floats:
    if factor_column(response):
        raise InputError(f'The response {response.text} is a factor. For ordered levels, set family = "ordinal".')
    if response.column:
        column = table.require(response.column)
        if family.size_key == "trials" and (words := _read_words(table, column, notes)) is not None:
            return words
        return read_numbers(table, column, is_count=family.is_discrete)
    scope = Scope(table, {key: read_values(table, table.require(key[0])) for key in response.uses})
    result, present = np.full(scope.size, np.nan), ~np.any([pd.isna(x) for x in scope.values.values()], axis=0)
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


def _read_categories(table: Table, response: Expression) -> pd.Categorical:
    """From an ordered factor, from C(column, levels=[...]), or from numbers. Whole numbers keep their gaps."""
    if column := factor_column(response) or response.column:
        factor, kind = read_factor(table, table.require(column)), table.frame[table.require(column)].dtype
        if factor_column(response) and "levels" in response.text:
            ordered = response.evaluate({(column, "factor"): factor[factor.codes >= 0]}, {}).values
            return factor.set_categories(ordered.categories)
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            levels = read_factor(Table(pd.DataFrame({column: pd.Categorical(kind.categories, dtype=kind)}), ""), column)
            return factor.set_categories(levels.categories)
        if len(factor.categories) and np.isnan(parse_numbers(table, table.require(column))[0]).all():
            raise InputError(
                f"{table.name}: the order of the categories of {column!r} is not known. Give an ordered factor, or "
                f"write the response as C({column}, levels={list(factor.categories[:12])}), from lowest to highest."
            )
        numbers = read_numbers(table, table.require(column))
    else:
        numbers = _read_numbers(table, response, Ordinal(), [])
    values = np.unique(numbers[~np.isnan(numbers)])
    if len(values) > 1 and not (values % 1).any() and np.diff(values).min() == 1 and np.ptp(values) < 3 * len(values):
        values = np.arange(values[0], values[-1] + 1)
    return pd.Categorical(numbers, values).rename_categories(lambda value: f"{value:.15g}")


def _read_censoring(table: Table, trait: Trait, response: Floats) -> Integers:
    column = table.require(trait.columns["censored"])
    factor = read_factor(table, column)
    codes = np.array([*(CENSORING.get(word.casefold(), np.nan) for word in factor.categories), np.nan])[factor.codes]
    if (unclear := np.isnan(codes) & ~np.isnan(response)).any():
        raise InputError(
            f"{table.where(unclear, table.frame[column].to_numpy())}: {column!r} must be none, right (the true value "
            "is larger) or left in every record. Programs differ in what 0 and 1 mean, so write the words."
        )
    if len(trait.response.uses) == 1 and not trait.response.column:
        raw = pd.Series(read_numbers(table, table.require(trait.response.uses[0][0])))
        codes = -codes if raw.corr(pd.Series(response)) < 0 else codes  # a transform such as 1/x swaps the sides
    return np.nan_to_num(codes).astype(np.int8)


def check_measures(table: Table, trait: Trait, measures: Measures) -> None:
    """Of the rows that the trait uses."""
    for key, faulty, bound in (
        ("weights", measures.weight <= 0, "above zero"),
        ("standard_error", measures.standard_error < 0, "zero or more"),
    ):
        if faulty.any():
            raise InputError(f"{table.where(faulty)}: the {key} in {trait.columns[key]!r} must be {bound}.")
    for fault, rows in trait.family.faults(measures.response, measures.size).items():
        if rows.any():
            keys = " and ".join(f"`{key}`" for key in ("family", trait.family.size_key) if key)
            raise InputError(
                f"{table.where(rows, measures.response)}: {trait.name!r} {fault}, which the {trait.family.name} family "
                f"does not allow. Correct these rows, or check {keys}."
            )


def check_response(table: Table, trait: Trait, measures: Measures) -> None:
    """Of the rows that the trait uses."""
    name, values = trait.name, measures.response
    if trait.family.size_key == "trials" and (measures.size == 1).all() and set(np.unique(values)) == {1, 2}:
        raise InputError(
            f"{table.name}: {name!r} is coded 1 and 2, but a binary trait is 0 and 1. Recode it, or write the response "
            f"as I({name} == 2). If these are counts of successes, name the column of `trials`."
        )
    check_measures(table, trait, measures)
    if values.size and measures.censoring.all():
        raise InputError(
            f"Every record of {name!r} is censored, so nothing fixes its scale. Check {trait.columns['censored']!r}, "
            "or fit whether each animal passed its limit as a binary trait."
        )
    if not values.size or np.ptp(values / measures.size) == 0:
        state = f"is constant ({values[0]:g}) in {table.where(values == values)}" if values.size else "has no values"
        raise InputError(f"The response {name!r} {state}, so it has no variance to divide. Check the column.")


def with_recorded_categories(trait: Trait, response: Floats, notes: list[str]) -> tuple[Trait, Floats]:
    """An ordinal trait without its empty categories, on either side of which the thresholds would coincide."""
    if not isinstance(family := trait.family, Ordinal):
        return trait, response
    present = ~np.isnan(response)
    used, codes = np.unique(response[present].astype(int), return_inverse=True)
    categories = tuple(family.categories[k] for k in used)
    if empty := [repr(category) for category in family.categories if category not in categories]:
        notes.append(
            f"Caution: {trait.name} has no record in the category {first_few(empty)}, so that is left out. "
            f"The thresholds lie between {first_few([repr(category) for category in categories], 12)}."
        )
    response = response.copy()
    response[present] = codes
    return replace(trait, family=replace(family, categories=categories)), response
