"""Where a saved table starts and what separates its cells, judged from its first lines."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

WHITESPACE = r"\s+"
SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
SAMPLE_LINES = 60


@dataclass(frozen=True)
class Layout:
    """`line` is the header's position from 0, and `body` holds the first rows below it."""

    separator: str
    line: int
    header: list[str]
    body: list[list[str]]
    score: tuple[int, bool, bool]


def simplify(name: str) -> str:
    """A column name without the case, spaces and punctuation that vary between files."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_layout(lines: Sequence[str], expected: Collection[str]) -> Layout:
    layouts = [
        find_header([_split(line, separator) for line in lines], expected, separator) for separator in SEPARATORS
    ]
    return max(layouts, key=lambda layout: (layout.score, -layout.line))


def find_header(rows: Sequence[list[str]], expected: Collection[str], separator: str = "") -> Layout:
    """The header is the first row that holds most of the expected names and is as wide as what follows it."""
    wanted = {simplify(name) for name in expected}
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]

    def score(line: int) -> tuple[int, bool, bool]:
        below = sorted(count for count in filled[line + 1 :] if count) or [filled[line]]
        names = len(wanted & {simplify(cell) for cell in rows[line]}) if wanted else 0
        usual = below[len(below) // 2]
        is_wide = min(filled[line], usual) > 1 and filled[line] >= usual - 1
        return names, is_wide, filled[line] > 0

    line = max(range(len(rows)), key=score)
    body = [row for row, count in zip(rows[line + 1 :], filled[line + 1 :], strict=True) if count]
    return Layout(separator, line, [" ".join(cell.split()) for cell in rows[line]], body, score(line))


def _split(line: str, separator: str) -> list[str]:
    if separator not in line and separator != WHITESPACE:
        return [line.strip().strip('"')]
    if separator == WHITESPACE:
        line, separator = " ".join(line.split()), " "
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # under the wrong separator, a wide matrix's row is one enormous cell
        return []
