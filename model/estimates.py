"""Named posterior draws, and how results print in a terminal and a notebook."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from .arrays import Floats
from .posterior import MARGINAL_COLUMNS
from .summary import describe

type Block = str | pd.DataFrame


def format_number(value: float | None, digits: int = 3) -> str:
    """Significant digits, but never fewer than the whole part has."""
    if value is None or np.isnan(value):
        return ""
    if value == 0 or not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - int(np.floor(np.log10(abs(value)))))}f}"


def format_table(table: pd.DataFrame) -> pd.DataFrame:
    """The table as text. A row with an `sd` gets enough digits to show it beside the mean."""
    digits = np.full(len(table), 3)
    if {"mean", "sd"} <= set(table.columns):
        digits = np.ceil(np.log10((table["mean"].abs() / table["sd"]).fillna(1).clip(10, 1e8))).astype(int) + 2
        digits = np.where(table["sd"] > 0, digits, 3)
    text = table.astype(str).fillna("")
    for column in table.select_dtypes("float"):
        shown = (
            digits
            if column in MARGINAL_COLUMNS and column != "sd"
            else np.full(len(table), 4 if column == "rhat" else 3)
        )
        text[column] = list(map(format_number, table[column], shown))
    return text


class Printable:
    """A result that shows as a title, then paragraphs and tables."""

    def blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join(textwrap.fill(line, 110, subsequent_indent="  ") for line in block.splitlines())
            if isinstance(block, str)
            else format_table(block).to_string(max_rows=60, index_names=False)
            for block in self.blocks()
            if len(block)
        )

    def _repr_html_(self) -> str:
        return "".join(
            f'<p style="white-space: pre-line; font-weight: {"normal" if position else "bold"}">{escape(block)}</p>'
            if isinstance(block, str)
            else format_table(block).to_html(max_rows=60, index_names=False)
            for position, block in enumerate(self.blocks())
            if len(block)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Printable):
    """Joint draws of some quantities: `estimates[name]` is one quantity's draws. `caption` says what they mean."""

    title: str
    draws: Mapping[str, Floats]
    caption: str = ""

    def __getitem__(self, name: str) -> Floats:
        return self.draws[name].ravel()

    def summary(self) -> pd.DataFrame:
        rows = [describe(values) for values in self.draws.values()]
        return pd.DataFrame(rows, index=pd.Index(list(self.draws), name="parameter"), columns=list(MARGINAL_COLUMNS))

    def blocks(self) -> Iterable[Block]:
        return self.title, self.summary(), self.caption


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceMatrix(Printable):
    """Draws (draws, size, size) of a covariance matrix among `labels`."""

    title: str
    labels: tuple[str, ...]
    draws: Floats

    @property
    def mean(self) -> pd.DataFrame:
        return pd.DataFrame(self.draws.mean(axis=0), index=list(self.labels), columns=list(self.labels))

    def summary(self) -> pd.DataFrame:
        """One row for each variance and covariance."""
        pairs = zip(*np.triu_indices(len(self.labels)), strict=True)
        entries = {f"{self.labels[i]}; {self.labels[j]}": self.draws[:, i, j] for i, j in pairs}
        return Estimates(self.title, entries).summary()

    def blocks(self) -> Iterable[Block]:
        return f"{self.title}, posterior mean", self.mean, self.summary()
