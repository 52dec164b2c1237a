"""Named posterior draws, as the results that users get."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from ..common.arrays import Floats, upper_triangle
from ..common.names import MARGINAL_COLUMNS
from ..common.presentation.printing import Block, Printable
from .summary import describe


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
        pairs = zip(*upper_triangle(len(self.labels)), strict=True)
        entries = {f"{self.labels[i]}; {self.labels[j]}": self.draws[:, i, j] for i, j in pairs}
        return Estimates(self.title, entries).summary()

    def blocks(self) -> Iterable[Block]:
        return f"{self.title}, posterior mean", self.mean, self.summary()
