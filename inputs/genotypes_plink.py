"""PLINK's binary file sets, through bed-reader. The counted allele is the one in column 5 of the .bim."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.arrays import Floats, Labels
from ..common.errors import InputError
from .genotypes import Genotypes
from .ids import as_labels, id_text, index_of
from .tables import Table

SUFFIXES = (".bed", ".bim", ".fam")
MAGIC = b"\x6c\x1b\x01"
MARKERS_TO_JUDGE_BY = 200
"""Over this many markers, no real animal has the same genotype at all of them."""


@dataclass(frozen=True)
class _Bed:
    path: Path
    animals: int
    markers: int

    def __getitem__(self, index: Any) -> Floats:
        from bed_reader import open_bed

        with open_bed(self.path, self.animals, self.markers, count_A1=True, num_threads=1) as bed:
            return bed.read(index, dtype="float32")


def read_plink(path: Path) -> Genotypes:
    """`path` is any file of the set."""
    bed, bim, fam = paths = [path if path.suffix.lower() == end else path.with_suffix(end) for end in SUFFIXES]
    state = hashlib.sha256()
    for member in paths:
        try:
            with member.open("rb") as file:
                state.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(
                f"Cannot read the genotypes file {member}: {error.strerror}. A PLINK set is a .bed, a .bim and a .fam "
                "of the same name in one folder."
            ) from error
    markers, (ids, notes) = _read_bim(bim), _read_fam(fam)
    _check_bed(bed, fam, len(ids), bim, len(markers))
    notes.append(f"{bed.name}: dosages and effects count the allele in column 5 of {bim.name}.")
    cells = _Bed(bed.resolve(), len(ids), len(markers))
    return Genotypes.in_order(ids, cells, markers, bed.name, state.hexdigest(), tuple(notes))


def _six_columns(path: Path) -> Labels:
    try:
        lines = [line.split() for line in path.read_text(encoding="utf-8-sig").rstrip().splitlines()]
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as PLINK writes it. Export the set again.") from error
    for number, cells in enumerate(lines or [[]], start=1):
        if len(cells) != 6:
            raise InputError(
                f"{path.name}, line {number}: {len(cells)} cells where PLINK has 6. The file is cut short or damaged, "
                "or a name holds a space. Export the set again."
            )
    return np.array(lines, dtype=object)


def _read_bim(path: Path) -> pd.DataFrame:
    chromosome, marker, _, written, allele, other = _six_columns(path).T
    position = pd.to_numeric(written, errors="coerce")
    if (stray := ~np.isfinite(position)).any():
        line = int(np.argmax(stray))
        raise InputError(f"{path.name}, line {line + 1}: the position {written[line]!r} is no number. Correct it.")
    # Sets made from VCF files often call every marker ".".
    unnamed = index_of(marker).duplicated(keep=False) & (marker == ".")
    marker = np.where(unnamed, chromosome + ":" + written, marker)
    columns = {"marker": marker, "chromosome": chromosome, "position": position.astype(np.int64)}
    return pd.DataFrame(columns | {"allele": allele, "other_allele": other})


def _read_fam(path: Path) -> tuple[Labels, list[str]]:
    """The individual ids, unless they are unique only within families."""
    cells = _six_columns(path)
    table = Table(pd.DataFrame({"family": cells[:, 0], "id": cells[:, 1]}, index=range(1, len(cells) + 1)), path.name)
    families, ids = id_text(table, "family"), id_text(table, "id")
    joined = as_labels(families + "_" + ids)
    if index_of(ids).is_unique or not index_of(joined).is_unique:
        return ids, []
    if len(set(ids)) == 1:
        return families, [f"{path.name}: column 2 is constant, so the ids are those of column 1."]
    return joined, [f"{path.name}: ids repeat between families, so each is joined to its family's, as {joined[0]!r}."]


def _check_bed(bed: Path, fam: Path, animals: int, bim: Path, markers: int) -> None:
    width, size = -(-animals // 4), bed.stat().st_size
    with bed.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"{bed.name} is not a PLINK .bed file in marker order. Write it with plink --make-bed.")
    remedy = "The files do not belong together, or one is cut short. Export all three again."
    if size != (expected := len(MAGIC) + width * markers):
        raise InputError(
            f"{bed.name} has {size:,} bytes, but the {animals:,} animals of {fam.name} and the {markers:,} markers of "
            f"{bim.name} need {expected:,}. {remedy}"
        )
    # A byte holds four animals, so the size does not show a .fam that is off by a line or two. The padding does.
    last = np.array(np.memmap(bed, np.uint8, "r", len(MAGIC), (markers, width))[:, -1])
    used = 2 * ((animals - 1) % 4)
    if np.ptp(last >> used >> 2):
        raise InputError(f"{bed.name} holds more animals than the {animals:,} of {fam.name}. {remedy}")
    if used and markers >= MARKERS_TO_JUDGE_BY and not (last >> used).any():
        raise InputError(f"{bed.name} holds fewer animals than the {animals:,} of {fam.name}. {remedy}")
