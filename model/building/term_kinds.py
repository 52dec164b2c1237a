"""What each kind of random term means: its name, its role, its structure, and the levels that reach each record."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from ...common.arrays import Flags, Integers, Labels, indicator
from ...common.errors import InputError, suggest
from ...common.limits import check_limit
from ...inputs.columns import finite_numbers
from ...inputs.ids import locate
from ...inputs.pedigree_reader import PedigreeFile
from ...structures import inheritance
from ...structures.autoregressive import Autoregressive
from ...structures.base import Structure
from ...structures.pedigree import Pedigree
from ..design import Role
from ..formula.terms import RandomTerm
from .levels import level_labels
from .records import RecordReader, Records
from .sexes import sexes
from .sources import Sources

type Members = tuple[Integers, Labels]
"""Pairs of a record and the label of a level that reaches it."""


@dataclass(frozen=True, eq=False)
class Context:
    """`everyone` is all the rows, with or without a response."""

    reader: RecordReader
    sources: Sources
    everyone: Records


@dataclass(frozen=True)
class Kind:
    """An independent term, or one with a matrix. Terms can be correlated if they are `related` by the same thing."""

    name: str = ""
    role: Role = "other"
    related: str = ""

    @property
    def is_additive(self) -> bool:
        return self.related == "additive"

    def label(self, term: RandomTerm) -> str:
        return self.name or term.matrix or ":".join(term.columns)

    def structure(self, term: RandomTerm, context: Context, records: Records) -> Structure | None:
        """None for independent levels."""
        matrices = context.reader.matrices
        if term.matrix and term.matrix not in matrices:
            choices = suggest(term.matrix, matrices) if matrices else "For the pedigree, write animal(id)."
            raise InputError(f"{term.text}: `matrices` has no matrix {term.matrix!r}. {choices}")
        return context.reader.genetic if self.is_additive else matrices.get(term.matrix)

    def members(self, term: RandomTerm, context: Context, records: Records, *, are_new: bool = False) -> Members:
        return np.arange(records.scope.size), level_labels(term, records, are_new=are_new)


class Social(Kind):
    """The other animals of the record's group. One that has a row counts, whether or not it has a response."""

    def members(self, term: RandomTerm, context: Context, records: Records, *, are_new: bool = False) -> Members:
        if records.ids is None or context.everyone.ids is None:
            raise InputError(f"{term.text} needs the animals' own ids. Add animal(id), or a column called id.")
        column, known = term.columns[0], (context.everyone, records) if are_new else (context.everyone,)
        pairs = pd.concat(pd.DataFrame({"group": rows.keys[column], "mate": rows.ids}, dtype=object) for rows in known)
        pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
        if not are_new and (nameless := records.keys[column] == "").any():
            raise InputError(
                f"{records.table.where(nameless)}: {column!r} is missing, so the group mates are not known. "
                "Fill it in; an animal that lived alone has a group of its own."
            )
        groups, labels = pd.factorize(pairs["group"].to_numpy())
        place = locate(labels, records.keys[column])
        rows = np.flatnonzero(place >= 0)
        check_limit("pairs of group mates", int(np.bincount(groups)[place[rows]].sum()))
        row, mate = sparse.csr_array(indicator(groups).T)[place[rows]].tocoo().coords
        mates = pairs["mate"].to_numpy()[mate]
        others = mates != records.ids[rows[row]]
        return rows[row[others]], mates[others]


class Dominance(Kind):
    def structure(self, term: RandomTerm, context: Context, records: Records) -> Structure:
        pedigree = _pedigree(term, context)
        return inheritance.dominance(pedigree, _recorded(pedigree, term, context.everyone))


class SexLinked(Kind):
    def structure(self, term: RandomTerm, context: Context, records: Records) -> Structure:
        pedigree, file = _pedigree(term, context), context.sources.relatives
        assert isinstance(file, PedigreeFile)
        flags = sexes(file, records, context.reader.settings.heterogametic)
        flags = np.append(flags, False)[locate(file.pedigree.labels, pedigree.labels)]
        as_sires, as_dams = (np.append(flags, False)[parent].sum() for parent in (pedigree.sire, pedigree.dam))
        return inheritance.sex_linked(pedigree, flags, sires_have_one=bool(as_sires >= as_dams))


class Autoregression(Kind):
    """The grid covers every row that has a position, so a row without a response extends it."""

    def structure(self, term: RandomTerm, context: Context, records: Records) -> Structure:
        positions = self._positions(term, context.everyone)
        first, last = (tuple(map(int, ends(positions, axis=1))) for ends in (np.nanmin, np.nanmax))
        for column, values in zip(term.columns, self._positions(term, records, complete=True), strict=True):
            if np.ptp(values) == 0:
                raise InputError(f"In {term.text}, {column!r} has one value. Leave that column out.")
            if (step := np.gcd.reduce(np.diff(np.unique(values)).astype(int))) > 1:
                raise InputError(
                    f"In {term.text}, every distance in {column!r} is a multiple of {step}, so the data cannot give "
                    f"the correlation of neighbours. Divide the positions by {step}."
                )
        check_limit("positions in an ar1 term", prod(b - a + 1 for a, b in zip(first, last, strict=True)), term.text)
        return Autoregressive.over(term.columns, first, last)

    def members(self, term: RandomTerm, context: Context, records: Records, *, are_new: bool = False) -> Members:
        positions = self._positions(term, records, complete=True)
        if are_new:
            known = self._positions(term, context.everyone)
            beyond = (np.nanmin(known, axis=1) > positions.T) | (np.nanmax(known, axis=1) < positions.T)
            if beyond.any():
                raise InputError(
                    f"{records.table.where(beyond.any(axis=1))}: the position is outside those of {term.text}. To "
                    "predict there, add a row with that position and no response to the data, and fit again."
                )
        labels = [":".join(map(str, position)) for position in positions.T.astype(int).tolist()]
        return np.arange(len(labels)), np.array(labels, dtype=object)

    def _positions(self, term: RandomTerm, records: Records, *, complete: bool = False) -> Integers:
        """(columns, records)."""
        table = records.table
        positions = np.array([finite_numbers(table, table.require(column)) for column in term.columns])
        for column, values in zip(term.columns, positions, strict=True):
            if (faulty := (values % 1 > 0) | (np.isnan(values) & complete)).any():
                raise InputError(f"{table.where(faulty, values)}: in {term.text}, {column!r} must be a whole number.")
        return positions


KINDS: Mapping[str, Kind] = {
    "": Kind(),
    "animal": Kind("animal", "animal", "additive"),
    "maternal": Kind("maternal", "maternal", "additive"),
    "sire": Kind("sire", "sire", "additive"),
    "partner": Kind("social", "social", "additive"),
    "social": Social("social", "social", "additive"),
    "dominance": Dominance("dominance", related="dominance"),
    "sex_linked": SexLinked("sex_linked", related="sex_linked"),
    "ar1": Autoregression(related="position"),
}


def _pedigree(term: RandomTerm, context: Context) -> Pedigree:
    if not (pedigree := context.reader.genetic and context.reader.genetic.pedigree):
        raise InputError(f"{term.text} needs a `pedigree`. For a matrix of your own, write (1|gr(id, cov=NAME)).")
    return pedigree


def _recorded(pedigree: Pedigree, term: RandomTerm, records: Records) -> Flags:
    return np.bincount(locate(pedigree.labels, records.keys[term.columns[0]]) + 1, minlength=pedigree.size + 1)[1:] > 0
