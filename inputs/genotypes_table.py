"""Tables of dosages: a row for each animal, with its id first and then a column for each marker."""

import csv
import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..common.arrays import Floats
from ..common.errors import InputError
from ..common.runtime.fingerprint import digest
from .columns import parse_numbers
from .genotypes import Genotypes
from .ids import as_labels, id_text
from .table_layout import WHITESPACE, find_layout
from .tables import Source, Table, read_table

STREAMED_BYTES = 20_000_000
"""A text file above this size passes through memory in parts, and its dosages wait in a temporary file."""
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".raw", ".dat")
PART_CELLS = 2_000_000
MISSING_DOSAGES = (5, 9, -9, -99, -999)
"""The usual codes for no call. −1 is not among them, since it is also a genotype in the coding −1, 0, 1."""
PLINK_RAW = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
"""What `plink --recode A` writes before the dosages."""


def read_dosage_table(source: Source) -> Genotypes:
    path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    cells: Floats
    if path and path.suffix.lower() in TEXT_SUFFIXES and path.is_file() and path.stat().st_size > STREAMED_BYTES:
        with tempfile.TemporaryFile() as store:
            parts = []
            for table in _parts_of(path):
                table, dosages = _split(table)
                store.write(dosages.tobytes())
                parts.append(id_text(table, table.frame.columns[0]))
            store.flush()
            ids = np.concatenate(parts)
            cells = np.memmap(store, np.float32, "r", shape=(len(ids), dosages.shape[1]))
    else:
        table, cells = _split(read_table(_with_ids_first(source), "genotypes"))
        ids = id_text(replace(table, frame=table.frame.iloc[:, :1]), table.frame.columns[0])
    names = as_labels(table.frame.columns[1:])
    markers = pd.DataFrame({"marker": names, "chromosome": "", "position": 0, "allele": "", "other_allele": ""})
    note = f"{table.name} names no alleles: an effect is that of one more copy of the allele that its column counts."
    return Genotypes.in_order(ids, cells, markers, table.name, table.file_hash or digest((ids, names, cells)), (note,))


def _with_ids_first(source: Source) -> Source:
    """A frame may have its ids as its index, which shows in a first column that holds nothing but dosages."""
    if not isinstance(source, pd.DataFrame) or source.empty or any(source.index.names):
        return source
    first = source.iloc[:, 0]
    if not (pd.api.types.is_numeric_dtype(first) and len(first) > 3 and first.dropna().between(0, 2).all()):
        return source
    if source.index.equals(pd.RangeIndex(len(source))):
        raise InputError("`genotypes` has no ids. Put them in its first column, or in its index.")
    return pd.concat([source.index.to_frame(name="id"), source], axis=1)


def _parts_of(path: Path) -> Iterator[Table]:
    try:
        with path.open("rb") as binary:
            file_hash = hashlib.file_digest(binary, "sha256").hexdigest()
        with path.open(encoding="utf-8-sig", newline="") as file:
            layout = find_layout(list(islice(file, 5)), ())
            file.seek(0)
            is_spaced = layout.separator == WHITESPACE
            lines = (" ".join(line.split()) for line in file) if is_spaced else file
            rows = enumerate(csv.reader(lines, delimiter=" " if is_spaced else layout.separator), start=1)
            filled = ((number, row) for number, row in rows if number > layout.line + 1 and any(row))
            # R writes row names under a header that is one cell short.
            header = ["id"] * (len(layout.body[0]) == len(layout.header) + 1) + layout.header
            for part in batched(filled, 1 + PART_CELLS // len(header)):
                for number, row in part:
                    if len(row) != len(header):
                        raise InputError(
                            f"{path.name}, line {number}: {len(row):,} cells where the header has {len(header):,}. "
                            "The file may be cut short. Write NA for a missing dosage."
                        )
                numbers, cells = zip(*part, strict=True)
                frame = pd.DataFrame(np.array(cells, dtype=object), list(numbers), header, dtype=object)
                yield Table(frame, path.name, file_hash, layout.separator == ";")
    except OSError as error:
        raise InputError(f"Cannot read the genotypes file {path}: {error.strerror}.") from error
    except (UnicodeError, csv.Error, IndexError) as error:
        raise InputError(f"{path} is not a table of dosages in UTF-8 text. Save it as one, or as PLINK.") from error


def _split(table: Table) -> tuple[Table, Floats]:
    """The table as ids and markers alone, and its dosages."""
    if list(table.frame.columns[: len(PLINK_RAW)]) == PLINK_RAW:
        table = replace(table, frame=table.frame.iloc[:, [1, *range(len(PLINK_RAW), table.frame.shape[1])]])
    cells = table.frame.iloc[:, 1:].to_numpy()
    if not cells.size:
        raise InputError(f"{table.name} has no markers. After the ids it needs a column of dosages for each.")
    if cells.dtype.kind in "fiu":
        dosages, stray = cells.astype(np.float32, order="C"), np.zeros(cells.shape, dtype=bool)
    else:
        codes, distinct = pd.factorize(cells.ravel())
        numbers, is_text = parse_numbers(
            replace(table, frame=pd.DataFrame({"dosage": distinct}, dtype=object)), "dosage"
        )
        dosages = np.append(numbers, np.nan).astype(np.float32)[codes].reshape(cells.shape)
        stray = np.append(is_text, False)[codes].reshape(cells.shape)
    if (outside := (dosages < 0) | (dosages > 2)).any():
        dosages[outside] = np.where(np.isin(dosages[outside], MISSING_DOSAGES), np.nan, dosages[outside])
        stray |= outside & ~np.isnan(dosages)
    if stray.any():
        column = int(np.argmax(stray.any(axis=0)))
        raise InputError(
            f"{table.where(stray[:, column], cells[:, column])}: {table.frame.columns[column + 1]!r} should hold "
            "dosages from 0 to 2, or NA. After the ids the table must have markers alone. Add 1 to the coding "
            "−1, 0, 1, and turn letters into counts of one allele."
        )
    return table, dosages
