"""The cells of a saved table: delimited text, plain or compressed, and Excel workbooks."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from ..common.errors import InputError
from .table_layout import SAMPLE_LINES, Layout, Search

ENCODING = "utf-8-sig"
EXCEL_ENCODINGS = ["cp1252", "utf_16", "utf_16_le", "utf_32"]
"""Excel's "CSV" and "Unicode Text". Among all code pages, a table's few accents are taken for those of another."""
DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
FORMULA_END = rb"</(?:\w+:)?f>"
UNCOMPUTED = "#UNCOMPUTED FORMULA"
"""Stands for a formula that was saved without its result, so that the cell does not pass for an empty one."""


def open_text(path: Path, what: str) -> io.TextIOWrapper:
    try:
        content = DECOMPRESSORS.get(path.suffix.lower(), bytes)(path.read_bytes())
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read the {what} file {path}: {getattr(error, 'strerror', 0) or error}.") from error
    try:
        content.decode(ENCODING)
    except UnicodeError:
        from charset_normalizer import from_bytes

        match = from_bytes(content, cp_isolation=EXCEL_ENCODINGS, threshold=1.0).best()
        content = match.output() if match else b"\0"
    if b"\0" in content:
        raise InputError(f"{path} is neither text in a known encoding nor .xlsx. Save it as 'CSV UTF-8'.")
    return io.TextIOWrapper(io.BytesIO(content), encoding=ENCODING)


def read_delimited(path: Path, what: str, search: Search) -> tuple[Layout, pd.DataFrame]:
    file = open_text(path, what)
    layout = search.in_lines(list(islice(file, SAMPLE_LINES)) or [""])
    search.check_width(layout, path.name)
    file.seek(0)
    for _ in range(layout.line + 1):
        file.readline()
    cells = pd.read_csv(
        file,
        sep=layout.separator,
        names=range(max(map(len, [layout.header, *layout.body, [""]]))),
        dtype={0: object} if search.is_square(layout) else object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    return layout, cells


def read_workbook(path: Path, search: Search) -> tuple[Layout, pd.DataFrame]:
    """The first of the sheets whose header fits best. A merged cell's value belongs to every cell that it covers."""
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        sheets = [archive.read(name) for name in archive.namelist() if "worksheets/" in name]
    # Streaming is quicker, but shows no merged cells.
    has_merges, has_formulas = (any(re.search(tag, sheet) for sheet in sheets) for tag in (b"mergeCell", FORMULA_END))
    with closing(load_workbook(path, read_only=not (has_merges or has_formulas), data_only=True)) as workbook:
        for sheet in workbook.worksheets if workbook.read_only else ():
            sheet.reset_dimensions()  # some programs record a smaller range than they fill
        layouts = [search.in_rows(_rows(sheet, SAMPLE_LINES)) for sheet in workbook.worksheets]
        best = max(range(len(layouts)), key=lambda place: layouts[place].score)
        sheet, layout = workbook.worksheets[best], layouts[best]
        search.check_width(layout, path.name)
        if has_formulas:
            _mark_uncomputed(sheet, load_workbook(path).worksheets[best])
        rows = _rows(sheet)
    for left, top, right, bottom in (merged.bounds for merged in sheet.merged_cells.ranges) if has_merges else ():
        for row in rows[top - 1 : bottom] if top - 1 > layout.line else ():
            row[left - 1 : right] = [rows[top - 1][left - 1]] * (right - left + 1)
    cells = pd.DataFrame([layout.header, *rows[layout.line + 1 :]], dtype=object).fillna("")
    return layout, cells.iloc[1:].reset_index(drop=True)


def _mark_uncomputed(results: Any, formulas: Any) -> None:
    for formula in (cell for row in formulas.iter_rows() for cell in row if cell.data_type == "f"):
        if (cell := results[formula.coordinate]).value is None and cell.data_type == "n":
            cell.value = UNCOMPUTED


def _rows(sheet: Any, most: int | None = None) -> list[list[str]]:
    return [list(map(_text, row)) for row in islice(sheet.values, most)] or [[]]


def _text(value: object) -> str:
    return "" if value is None else str(pd.Timedelta(value) if isinstance(value, timedelta) else value)
