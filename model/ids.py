"""Ids and levels are text, whatever type they arrive in. The empty text stands for a missing one."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from .arrays import Flags, Integers, Labels
from .errors import InputError, first_few
from .layout import simplify
from .tables import Table

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", ".", "*")
UNKNOWN_CODES = (*MISSING, "0")
COLUMN_NAMES = {
    "id": ("id", "animal", "animalid", "individual", "individualid", "ind", "indiv", "iid", "progeny", "offspring"),
    "sire": ("sire", "father", "sireid", "fatherid", "dad", "pat"),
    "dam": ("dam", "mother", "damid", "motherid", "mum", "mom", "mat"),
}
# As pandas and R write whole numbers that they hold as floats: 7.0 and 1e+05.
WRITTEN_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0+|[1-9](\.\d)?e\+(0\d|1[0-4])")
ROUNDED = re.compile(r"[1-9]([.,]\d+)?[eE]\+\d\d")


def id_text(table: Table, column: str) -> Labels:
    """A column as text, with `7`, `7.0` and ` 7` alike. Missing-value codes are left as they are."""
    codes, values = pd.factorize(table.frame[column])
    values = np.asarray(values)
    if values.dtype.kind in "iu":
        text, damaged = as_labels(list(map(str, values.tolist()))), np.zeros(len(values), dtype=bool)
    elif values.dtype.kind == "f" and (values == np.round(values)).all():
        damaged = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
        text = as_labels(list(map(str, np.where(damaged, 0, values).astype(np.int64).tolist())))
    else:
        text, damaged = _tidy(values)
    if damaged.any():
        rows = np.append(damaged, False)[codes]
        raise InputError(
            f"{table.where(rows, values[codes])}: ids in {column!r} were stored as rounded numbers and have lost digits. "
            "Read and save the column as text."
        )
    return np.append(text, "")[codes]


def _tidy(values: Labels) -> tuple[Labels, Flags]:
    stripped = np.strings.strip(values.astype(object).astype("T"))
    text, damaged = stripped.astype(object), np.zeros(len(values), dtype=bool)
    for i in np.flatnonzero(np.strings.endswith(stripped, ".0") | (np.strings.find(stripped, "+") > 0)):
        if WRITTEN_AS_FLOAT.fullmatch(text[i]):
            damaged[i] = abs(float(text[i])) >= 2**53
            text[i] = str(int(float(text[i]))) if not damaged[i] else ""
        else:
            damaged[i] = bool(ROUNDED.fullmatch(text[i]))
    return text, damaged


def as_labels(texts: Collection[str]) -> Labels:
    return np.array(list(texts), dtype=object)


def index_of(labels: Labels) -> pd.Index:
    return pd.Index(labels, dtype=object, copy=False)


def locate(labels: Labels, wanted: Labels) -> Integers:
    """The position of each wanted label, or −1."""
    return index_of(labels).get_indexer(index_of(wanted))


def is_among(labels: Labels, others: Collection[str]) -> Flags:
    return index_of(labels).isin(others)


def natural_order(labels: Labels) -> Integers:
    """The order that is the same however the rows were shuffled: short before long, so that 9 precedes 10."""
    text = labels.astype("T")
    order = np.argsort(text, kind="stable")
    return order[np.argsort(np.strings.str_len(text)[order], kind="stable")]


def distinct(labels: Labels) -> Labels:
    found = pd.unique(labels)
    return found[natural_order(found)]


def lookalikes(strangers: Labels, known: Labels) -> dict[str, str]:
    """For each stranger that has one, the known id that differs from it only in case or leading zeros."""

    def loosen(labels: Labels) -> Labels:
        return np.strings.lstrip(as_labels(list(map(str.casefold, labels))).astype("T"), "0").astype(object)

    loose, wanted = loosen(known), loosen(strangers)
    near = is_among(loose, wanted)
    twins = dict(zip(loose[near], known[near], strict=True))
    found = is_among(wanted, list(twins))
    return {stranger: twins[key] for stranger, key in zip(strangers[found], wanted[found], strict=True)}


def quote(labels: Collection[str]) -> str:
    return first_few([repr(label) for label in labels])


def role_of(column: str) -> str | None:
    """`id`, `sire` or `dam`, if the column's name is a usual one for that."""
    return next((role for role, names in COLUMN_NAMES.items() if simplify(column) in names), None)
