"""A table's columns as numbers or as factors. A column of numbers never becomes a factor by accident."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from ..common.arrays import Flags, Floats, Integers, Labels
from ..common.errors import InputError
from .ids import MISSING, as_labels, clean_text, coded_text, distinct, is_among, locate
from .tables import Table

type Values = Floats | pd.Categorical

NEARLY_A_NUMBER = re.compile(
    r"[-+−$€£<>~'(]{0,2}\s*[.,]?\d[\d\s.,'’]*([eE][-+]?\d+)?\s*[%)€]?(\s\w{1,3}|[kmc]?[gm])?"
    r"|\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T]\d\d:.*)?"  # a date is as likely to be meant as a number as a factor
)
GROUPED_DIGITS = r"-?[1-9]\d{0,2}[.,]\d{3}"
MISSING_NUMBERS = (-99, -999, -9999, -99999)


def read_numbers(table: Table, column: str, remedy: str = "") -> Floats:
    """Finite numbers, and NaN for the missing."""
    numbers, stray = parse_numbers(table, column)
    if stray.any():
        raise InputError(
            f"{table.where(stray, table.frame[column].to_numpy())}: {column!r} should hold numbers. "
            f"Correct these cells, or leave them empty if the value is missing.{remedy}"
        )
    if (infinite := np.isinf(numbers)).any():
        raise InputError(f"{table.where(infinite)}: {column!r} is infinite. Correct these cells or leave them empty.")
    coded = np.isin(numbers, MISSING_NUMBERS)
    if coded.any() and (rest := numbers[~coded & ~np.isnan(numbers)]).size:
        coded &= (rest.min() >= 0) | (numbers < rest.min() - max(np.ptp(rest) / 2, 50))
        if coded.any():
            raise InputError(
                f"{table.where(coded, numbers)}: {column!r} holds what looks like a code for a missing value. "
                "Leave such cells empty or write NA."
            )
    return numbers


def read_factor(table: Table, column: str) -> pd.Categorical:
    """Levels in the order of a categorical column, else by value if all are numbers, else alphabetical."""
    (codes, text), series = coded_text(table, column), table.frame[column]
    levels = distinct(text[~is_among(text, MISSING)])
    numbers = pd.to_numeric(levels, errors="coerce")
    if isinstance(series.dtype, pd.CategoricalDtype):
        rank = pd.Series(series.cat.codes.to_numpy()).groupby(text[codes]).first()[levels].to_numpy()
    else:
        rank = levels if np.isnan(numbers).any() else numbers
    levels = levels[np.argsort(rank, kind="stable")]
    return pd.Categorical.from_codes(locate(levels, text)[codes], levels)


def read_values(table: Table, column: str) -> Values:
    """Numbers if the column mostly looks like numbers, and otherwise a factor."""
    series = table.frame[column]
    if isinstance(series.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(series):
        return read_factor(table, column)
    if _plain_numbers(table, series) is None:
        codes, text = _distinct_cells(series)
        counts = np.bincount(codes[codes >= 0], minlength=len(text)) * (text != "")
        # The first thousand distinct values settle it.
        numeric = np.array([bool(NEARLY_A_NUMBER.fullmatch(cell)) for cell in text[:1000]], dtype=bool)
        if 2 * counts[:1000][numeric].sum() < counts[:1000].sum() and 2 * numeric.sum() <= np.count_nonzero(
            counts[:1000]
        ):
            return read_factor(table, column)
    return read_numbers(table, column, f" If it is a factor, write C({column}).")


def parse_numbers(table: Table, column: str) -> tuple[Floats, Flags]:
    """The column as numbers, and the rows that hold something else."""
    series = table.frame[column]
    if (plain := _plain_numbers(table, series)) is not None:
        return plain, np.zeros(len(series), dtype=bool)
    codes, text = _distinct_cells(series)
    joined = "".join(text)
    if table.decimal_comma or "," in joined:
        text = _with_decimal_points(table, column, codes, text)
    if "−" in joined:
        text = as_labels([cell.replace("−", "-") for cell in text])
    numbers = np.full(len(text) + 1, np.nan)
    valid = ~pd.isna(pd.to_numeric(text, errors="coerce"))
    numbers[:-1][valid] = text[valid].astype(float)  # exact to the last digit, which to_numeric is not
    return numbers[codes], np.append(~valid & (text != ""), False)[codes]


def _plain_numbers(table: Table, series: pd.Series) -> Floats | None:
    """The quick way, for a column that holds numbers, or text that is nothing but numbers with decimal points."""
    if pd.api.types.is_numeric_dtype(series):
        return series.to_numpy(dtype=float, na_value=np.nan)
    if table.file_hash and not table.decimal_comma:
        cells = series.to_numpy()
        with suppress(ValueError):
            numbers = np.where((cells == "") | (cells == "NA"), "nan", cells).astype(float)
            # Python reads 2019_1 as a number.
            return None if "_" in "".join(map(str, cells)) else numbers
    return None


def _distinct_cells(series: pd.Series) -> tuple[Integers, Labels]:
    codes, values = pd.factorize(series)
    text = clean_text(np.asarray(values, dtype=object))
    return codes, np.where(is_among(text, MISSING), "", text)


def _with_decimal_points(table: Table, column: str, codes: Integers, text: Labels) -> Labels:
    cells = pd.Series(text, dtype=object)
    commas, points = (cells.str.fullmatch(rf"[-+−]?\d*{mark}\d+([eE][-+]?\d+)?").to_numpy() for mark in (",", r"\."))
    grouped = cells.str.fullmatch(GROUPED_DIGITS).to_numpy()
    if commas.any() and points.any():
        doubtful = commas if commas.sum() < points.sum() else points
    else:
        doubtful = points if table.decimal_comma else commas
        doubtful = doubtful & grouped[doubtful].all()
    if doubtful.any():
        raise InputError(
            f"{table.where(np.append(doubtful, False)[codes], text[codes])}: in {column!r} the mark could be a decimal "
            "mark or a thousands separator. Save the numbers with decimal points and no thousands separators."
        )
    return np.where(commas, cells.str.replace(",", "."), text)


def natural_column(table: Table, column: str) -> pd.Series:
    """A column for people to use: a file's text as numbers if all of it is, and a frame's column as it was."""
    series = table.frame[column]
    if not table.file_hash:
        return series
    codes, text = _distinct_cells(series)
    if table.decimal_comma:
        numbers = pd.to_numeric(np.strings.replace(text.astype("T"), ",", ".").astype(object), errors="coerce")
    else:
        numbers = pd.to_numeric(text, errors="coerce")
    if (pd.isna(numbers) == (text == "")).all():
        return pd.Series(numbers[codes], index=series.index)
    return text_column(text[codes], series.index)


def text_column(text: Labels, index: pd.Index) -> pd.Series:
    return pd.Series(text, index=index, dtype="str").mask(text == "")
