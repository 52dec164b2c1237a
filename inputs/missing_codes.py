"""The model's `missing` key: which columns each code applies to, and what it did there."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..common.errors import InputError
from .columns import parse_numbers
from .ids import coded_text, is_coded
from .tables import Table, unique_columns

type Codes = Sequence[str] | Mapping[str, Sequence[str]] | None


def with_missing(table: Table, codes: Codes, ids: Collection[str | None] = ()) -> Table:
    """A list applies to every column but the `ids`, among which an animal may well be number 999."""
    if codes is None:
        return table
    if isinstance(codes, Mapping):
        by_column = {column: tuple(own) for name, own in codes.items() if (column := table.find([name]))}
    else:
        by_column = {column: tuple(codes) for column in unique_columns(table.frame) if column not in ids}
    return replace(table, missing=by_column)


def missing_notes(table: Table, codes: Codes, columns: Collection[str]) -> Iterator[str]:
    """What the codes removed from the columns in use. A list meant for one column can hit real values in another."""
    plain = replace(table, missing={})
    for column in (column for column in columns if table.missing.get(column)):
        numbers, stray = parse_numbers(plain, column)
        rows, text = coded_text(plain, column) if stray.any() else (np.arange(len(numbers)), numbers)
        if not (coded := is_coded(text, table.missing[column])[rows]).any():
            continue
        found = f"{table.where(coded, text[rows])}: read as missing in {column!r}."
        lost, rest = numbers[coded & ~stray], np.unique(numbers[~coded & ~np.isnan(numbers)])
        remedy = "give the codes by column, as in missing = {mass = [0]}."
        if isinstance(codes, Mapping) or not len(lost) or not len(rest):
            yield found
        elif len(rest) == 1 and (np.abs(lost - rest[0]) == 1).any():
            raise InputError(f"{found} That leaves it one value, so it is probably an indicator: {remedy}")
        else:
            step = np.diff(rest).max(initial=0)
            is_among_them = ((lost >= rest[0] - step) & (lost <= rest[-1] + step)).any()
            yield (
                f"Caution: {found} Its other values are alike. If these are real, {remedy}" if is_among_them else found
            )
