"""A trait's records as its family's fragment sees them, in the plain program and in the tuned one alike."""

from dataclasses import dataclass
from typing import Any

from ..common.arrays import Floats, Integers
from ..model.families.base import Family
from .source import Source


@dataclass(frozen=True)
class Value:
    """An expression in the program: one number, or a vector with a number for each record."""

    text: str
    is_vector: bool = False

    def __str__(self) -> str:
        return self.text

    @property
    def type(self) -> str:
        return "vector" if self.is_vector else "real"

    def at(self, rows: str) -> "Value":
        return Value(f"{self}[{rows}]", is_vector=True) if self.is_vector else self

    def times(self, vector: object) -> str:
        return f"{self} {'.*' if self.is_vector else '*'} {vector}"

    def dividing(self, vector: object) -> str:
        return f"{vector} {'./' if self.is_vector else '/'} {self}"


@dataclass(frozen=True, eq=False)
class Records:
    """The program has already declared `name("n")`, their number, and `name("eta")`, on which the family acts."""

    source: Source
    family: Family
    label: str
    """What tells its identifiers from those of other traits."""
    y: Floats
    size: Floats
    censoring: Integers
    parameter: Value | None = None
    noise: Value | None = None
    """The SD of a Gaussian record or a probit liability about eta. A liability without one has 1."""
    needs_score: bool = False
    """Whether the fragment must declare `name("score")`: each record's noise over its SD, for a correlated trait."""
    is_tuned: bool = False
    """Whether one text must serve any records, with speed before a familiar form. A normal record or liability then has
    the SD 1/`inverse_sd[kind]`, in place of `noise`."""

    def name(self, prefix: str) -> str:
        return self.source.name(prefix, self.label, "trait")

    def scaled(self, vector: str) -> str:
        return self.noise.dividing(vector) if self.noise else vector

    @property
    def has_sizes(self) -> bool:
        """Whether trials or exposures are declared."""
        return self.is_tuned or bool((self.size != 1).any())

    def add_likelihood(self) -> Any:
        """Add the family's fragment. The result has its macro `link_variance(rate)`."""
        fragment = f"families/{self.family.name}_{self.family.link}"
        return self.source.add(fragment, records=self, **{word: self.name(word) for word in ("n", "y", "eta")})
