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
    """The table as text. The summaries of one posterior share their decimals, enough for two digits of its spread."""
    text, spread = table.astype(str).fillna(""), np.zeros(len(table))
    if {"mean", "sd", "q2.5"} <= set(table.columns):
        spread = np.minimum(table["sd"], table.get("q50", table["mean"]) - table["q2.5"]).to_numpy()
    for column in table.select_dtypes("float"):
        if column in MARGINAL_COLUMNS:
            text[column] = list(map(_to_precision, table[column], spread))
        else:
            text[column] = [format_number(value, 4 if column == "rhat" else 3) for value in table[column]]
    return text


def _to_precision(value: float, spread: float) -> str:
    if not 1e-7 < spread < 1e7:
        return format_number(value)
    return f"{value:z,.{max(0, 1 - int(np.floor(np.log10(spread))))}f}"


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
