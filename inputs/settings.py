"""A model's keys other than its tables, checked for type and spelling."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..common.errors import InputError, choice
from .ids import COLUMN_NAMES

TABLE_KEYS = ("data", "pedigree", "relationship", "inverse", "tree", "genotypes", "matrices")
COLUMN_KEYS = ("trials", "exposure", "weights", "standard_error", "residual_by", "censored")
"""The keys that name a column of the records."""
TRAIT_KEYS = ("family", "link", "overdispersion", *COLUMN_KEYS)
"""The keys that take one value for all traits, or a table of values by trait."""

type ByTrait[T] = T | dict[str, T]


@dataclass(frozen=True)
class Settings:
    """A list of formulas is held as one text, with semicolons between them."""

    formula: str = ""
    family: ByTrait[str] = "gaussian"
    link: ByTrait[str] | None = None
    trials: ByTrait[str] | None = None
    exposure: ByTrait[str] | None = None
    overdispersion: ByTrait[bool] | None = None
    weights: ByTrait[str] | None = None
    standard_error: ByTrait[str] | None = None
    residual_by: ByTrait[str] | None = None
    censored: ByTrait[str] | None = None
    residual_correlation: bool = True
    sum_to_zero: bool = False
    priors: dict[str, Any] = field(default_factory=dict)
    missing: list[str] | dict[str, list[str]] | None = None
    data_columns: dict[str, str | int] = field(default_factory=dict)
    pedigree_columns: dict[str, str | int] = field(default_factory=dict)
    unknown: list[str] | None = None
    unlisted: str = "refuse"
    genetic_groups: str | list[str] = field(default_factory=list)
    relationship_scale: str | None = None
    heterogametic: str | None = None

    def for_trait(self, key: str, trait: str) -> Any:
        """One of TRAIT_KEYS. A trait that a table leaves out has the key's default."""
        value = getattr(self, key)
        return value.get(trait, getattr(Settings, key)) if isinstance(value, dict) else value

    @property
    def columns(self) -> list[str]:
        """The columns of the records that the keys name."""
        values = [getattr(self, key) for key in COLUMN_KEYS]
        return list(dict.fromkeys(x for value in values if value for x in _values_of(value)))


KEYS = (*(key.name for key in fields(Settings)), *TABLE_KEYS)


def check_keys(keys: Collection[str]) -> None:
    for key in keys:
        choice("model key", key, KEYS)


def make_settings(given: Mapping[str, Any]) -> Settings:
    """`None` stands for a key's default."""
    settings = Settings(**{key: _check(key, value) for key, value in given.items() if value is not None})
    choice("value of `unlisted`", settings.unlisted, ("refuse", "founders", "drop"))
    choice(
        "value of `relationship_scale`",
        settings.relationship_scale or "additive",
        ("additive", "coancestry", "arbitrary"),
    )
    for role in settings.pedigree_columns:
        choice("role in `pedigree_columns`", role, (*COLUMN_NAMES, "sex"))
    return settings


def _values_of(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else [value]


def _check(key: str, value: Any) -> Any:
    """Each reader gives the value in its plain form, and raises TypeError if it is of another kind."""
    read, kind = _KINDS.get(key, (_text, "text"))
    try:
        if key in TRAIT_KEYS and isinstance(value, Mapping):
            return _table(read)({trait: entry for trait, entry in value.items() if entry is not None})
        return read(value)
    except TypeError:
        kind += ", or a table of that by trait" * (key in TRAIT_KEYS)
        raise InputError(f"`{key}` must be {kind}, not {value!r:.80}.") from None


def _require(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind) or (kind is not bool and isinstance(value, bool)):
        raise TypeError
    return value


def _text(value: Any) -> str:
    return _require(value, str)


def _flag(value: Any) -> bool:
    return _require(value, bool)


def _formula(value: Any) -> str:
    return value if isinstance(value, str) else "; ".join(map(_text, _require(value, Sequence)))


def _code(value: Any) -> str:
    is_whole = isinstance(_require(value, str | Real), Real) and float(value).is_integer()
    return str(int(value) if is_whole else value).strip()


def _codes(value: Any) -> list[str]:
    return (
        [_code(value)] if isinstance(value, str | Real) else list(dict.fromkeys(map(_code, _require(value, Sequence))))
    )


def _column(value: Any) -> str | int:
    if isinstance(value, str):
        return value
    if _require(value, Integral) < 1:
        raise TypeError
    return int(value)


def _prior(value: Any) -> str | list[list[float]]:
    if isinstance(value, str):
        return value
    try:
        matrix = np.array(_require(value, Sequence | Real | np.ndarray), dtype=float, ndmin=2)
    except ValueError:
        raise TypeError from None
    return matrix.tolist()


def _table(read: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {_text(name): read(entry) for name, entry in _require(value, Mapping).items()}


_CODES = 'a list of codes, such as ["-999"]'
_KINDS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "formula": (_formula, "text, or a list with a formula for each trait"),
    **dict.fromkeys(("overdispersion", "residual_correlation", "sum_to_zero"), (_flag, "true or false")),
    "priors": (_table(_prior), 'a table of texts, such as {sd = "half_normal(1)"}, or of known covariance matrices'),
    "missing": (
        lambda value: (_table(_codes) if isinstance(value, Mapping) else _codes)(value),
        f"{_CODES}, or a table of such lists by column",
    ),
    "data_columns": (_table(_column), "a table of positions from 1, such as {id = 1, y = 3}"),
    "pedigree_columns": (_table(_column), 'a table of texts, such as {dam = "Mum"}, or of positions from 1'),
    "unknown": (_codes, _CODES),
    "genetic_groups": (lambda value: value if isinstance(value, str) else _codes(_require(value, Sequence)), _CODES),
    "heterogametic": (_code, "the value of `sex` that has one copy of the sex chromosome"),
}
