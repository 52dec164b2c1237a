"""Tables as users bring them: data frames, delimited text and Excel workbooks."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from ..common.arrays import Flags
from ..common.errors import InputError, first_few, suggest
from ..common.limits import check_limit
from .table_layout import SAMPLE_LINES, WHITESPACE, Layout, find_header, find_layout, simplify

type Source = pd.DataFrame | str | PathLike[str]

ENCODING = "utf-8-sig"
SUMMARY_ROWS = ("total", "totals", "grand total", "mean", "average")
CLOSING_RULE = r"\s*([`~=-])\1{2,}\s*"
"""A line that only closes the table, as text copied from a page or a message has."""


@dataclass(frozen=True, eq=False)
class Table:
    """A file's cells as text, or a frame's as they were. The index holds the line or row numbers, from 1."""

    frame: pd.DataFrame
    name: str
    file_hash: str | None = None
    decimal_comma: bool = False

    def where(self, rows: Flags, values: Any = None) -> str:
        """Names the flagged rows for a message, with what they hold if `values` is given."""
        numbers = self.frame.index.to_numpy()[rows]
        unit = ("line" if self.file_hash else "row") + "s" * (len(numbers) > 1)
        shown = "" if values is None else f" ({first_few([repr(v) for v in pd.unique(values[rows]).tolist()])})"
        return f"{self.name}, {unit} {first_few(numbers)}{shown}"

    def take(self, rows: Flags) -> "Table":
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def find(self, names: Iterable[str]) -> str | None:
        """The column for the first of these names that has one: as spelt, or else whatever its case and spacing."""
        columns = list(self.frame.columns)
        for name in names:
            matches = [c for c in columns if c == name] or [c for c in columns if simplify(c) == simplify(name) != ""]
            if len(matches) > 1:
                raise InputError(f"{self.name} has more than one column called {name!r}: {matches}. Rename one.")
            if matches:
                return matches[0]
        return None

    def require(self, name: str) -> str:
        if (column := self.find([name])) is None:
            raise InputError(f"{self.name} has no column {name!r}. {suggest(name, self.frame.columns)}")
        return column


def read_table(source: Source, what: str, expected: Collection[str] = (), *, is_matrix: bool = False) -> Table:
    """`what` is the model's key for the table. `expected` names help to tell the header from a title above it.

    A matrix keeps its row names as its first column, and its other cells are read as numbers where they are such.
    """
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, f"`{what}`", is_matrix)
    elif isinstance(source, str | PathLike):
        table = _from_file(Path(source).expanduser(), what, expected, is_matrix)
    else:
        raise InputError(f"`{what}` must be a pandas data frame or a path, not {type(source).__name__}.")
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows below a header.")
    if str(table.frame.iloc[-1, 0]).strip().casefold() in SUMMARY_ROWS:
        last = table.frame.index == table.frame.index[-1]
        raise InputError(f"{table.where(last)} looks like a row of totals or means. Delete it.")
    return table


def _from_frame(frame: pd.DataFrame, name: str, is_matrix: bool) -> Table:
    if is_matrix:
        check_limit("levels in a dense matrix", len(frame), name)
    if is_matrix and frame.shape[0] == frame.shape[1]:
        if frame.columns.equals(pd.RangeIndex(len(frame))) and isinstance(frame.index, pd.RangeIndex):
            raise InputError(f"{name} is unlabelled. Give it the animals' ids as its index and its columns.")
        is_labelled = not (isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0)
        frame = frame.rename_axis(index="").reset_index() if is_labelled else frame
    elif any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    frame = frame.copy().set_axis([str(column).strip() for column in frame.columns], axis=1)
    for place in np.flatnonzero(frame.dtypes == "object"):
        if pd.api.types.infer_dtype(column := frame.iloc[:, place]) == "mixed":  # lists and the like cannot be hashed
            frame.isetitem(place, column.map(str, na_action="ignore"))
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), name).take(~_blank_rows(frame))


def _from_file(path: Path, what: str, expected: Collection[str], is_matrix: bool) -> Table:
    try:
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        layout, cells = (_read_workbook if is_workbook else _read_text)(path, expected, is_matrix)
        with path.open("rb") as file:
            file_hash = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the {what} file {path}: {error.strerror}.") from error
    except (UnicodeError, BadZipFile, KeyError) as error:
        raise InputError(f"{path} is neither UTF-8 text nor an .xlsx workbook. Save it as 'CSV UTF-8'.") from error
    except pd.errors.ParserError as error:
        raise InputError(f"{path} is not a table: {str(error).strip()}. Check its separators and quotes.") from error
    if not isinstance(cells.index, pd.RangeIndex):
        raise InputError(f"{path} has more cells in a row than its header names. Check its separators and quotes.")
    cells.index += layout.line + 2
    commas = (re.fullmatch(r"\s*-?\d+,\d+\s*", cell) for row in layout.body for cell in row)
    table = Table(cells, path.name, file_hash, layout.separator == ";" and any(commas))
    return _name_columns(table, layout, is_matrix)


def _read_text(path: Path, expected: Collection[str], is_matrix: bool) -> tuple[Layout, pd.DataFrame]:
    with path.open(encoding=ENCODING) as file:
        layout = find_layout(list(islice(file, SAMPLE_LINES)) or [""], expected)
        if is_matrix:
            check_limit("levels in a dense matrix", len(layout.header) - 1, path.name)
        width = max(map(len, [layout.header, *layout.body, [""]]))
        file.seek(0)
        for _ in range(layout.line + 1):
            file.readline()
        cells = pd.read_csv(
            file,
            sep=layout.separator,
            names=range(width),
            dtype={0: object} if is_matrix else object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    return layout, cells


def _read_workbook(path: Path, expected: Collection[str], is_matrix: bool) -> tuple[Layout, pd.DataFrame]:
    """The first of the sheets whose header fits best."""
    from openpyxl import load_workbook

    sheets = []
    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs record a smaller range than they fill
            if is_matrix:
                widest = max(map(len, islice(sheet.values, SAMPLE_LINES)), default=0)
                check_limit("levels in a dense matrix", widest - 1, path.name)
            rows = [["" if cell is None else str(cell) for cell in row] for row in sheet.values] or [[]]
            sheets.append((find_header(rows[:SAMPLE_LINES], expected), rows))
    layout, rows = max(sheets, key=lambda sheet: sheet[0].score)
    return layout, pd.DataFrame(rows[layout.line :], dtype=object).fillna("").iloc[1:].reset_index(drop=True)


def _name_columns(table: Table, layout: Layout, is_matrix: bool) -> Table:
    table = table.take(~_blank_rows(table.frame))
    if table.frame.size and re.fullmatch(CLOSING_RULE, "".join(map(str, table.frame.iloc[-1].dropna()))):
        table = replace(table, frame=table.frame.iloc[:-1])
    cells, header = table.frame, layout.header
    if layout.separator == WHITESPACE and len(cells) and (short := cells.iloc[:, -1].eq("").to_numpy()).any():
        raise InputError(
            f"{table.where(short if short.mean() <= 0.5 or short.all() else ~short)}: the number of cells differs "
            "from the other lines. Where spaces separate cells, write NA for an empty one and quote text with spaces."
        )
    extra = ~_blank_rows(cells.iloc[:, len(header) :])
    if extra.any():
        # R writes row names under a header that is one cell short. With commas, unquoted decimal commas look the same.
        one_more = all(len(row) == len(header) + 1 for row in layout.body) and cells[0].is_unique
        if not one_more or (layout.separator == "," and not is_matrix and cells.iloc[:, -1].str.isdigit().all()):
            raise InputError(
                f"{table.where(extra)}: more cells than the header names. Quote cells that hold a separator."
            )
        header = ["", *header]
    cells = cells.iloc[:, : len(header)]
    if not is_matrix:
        repeated = cells.iloc[:, -1].to_numpy() == header[-1]
        repeated[repeated] = (cells[repeated] == header).all(axis=1)
        cells, header = cells[~repeated], [name or f"column {place + 1}" for place, name in enumerate(header)]
    return replace(table, frame=cells.set_axis(header, axis=1))


def _blank_rows(frame: pd.DataFrame) -> Flags:
    blank = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        cells = np.asarray(column)[blank]
        empty = pd.isna(cells)
        if cells.dtype == object:
            empty[~empty] = cells[~empty] == ""
        blank[blank] = empty
        if not blank.any():
            break
    return blank


def unique_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame without the columns whose name is ambiguous."""
    counts = Counter(frame.columns)
    return frame.loc[:, [counts[name] == 1 for name in frame.columns]]
