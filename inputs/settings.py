"""A model's keys other than its tables, checked for type and spelling."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..common.errors import InputError, choice
from ..model.families.catalogue import FAMILIES, Family
from .ids import COLUMN_NAMES

TABLE_KEYS = ("data", "pedigree", "relationship", "inverse", "matrices")
FOREIGN_FAMILIES = {
    **dict.fromkeys(("bernoulli", "binary", "categorical", "multinomial2"), 'family = "binomial"'),
    **dict.fromkeys(("threshold", "probit"), 'family = "binomial" and link = "probit"'),
    **dict.fromkeys(("zipoisson", "zeroinflatedpoisson1"), 'family = "zero_inflated_poisson"'),
    **dict.fromkeys(("negbinomial", "nbinomial", "nbinom2"), 'family = "negative_binomial"'),
    "normal": 'family = "gaussian"',
}
"""What to write for the names that other programs use."""


@dataclass(frozen=True)
class Settings:
    formula: str = ""
    family: str = "gaussian"
    link: str | None = None
    trials: str | None = None
    exposure: str | None = None
    sum_to_zero: bool = False
    priors: dict[str, str] = field(default_factory=dict)
    pedigree_columns: dict[str, str] = field(default_factory=dict)
    unknown: list[str] | None = None
    unlisted: str = "refuse"
    genetic_groups: str | list[str] = field(default_factory=list)
    relationship_scale: str | None = None

    @property
    def likelihood(self) -> Family:
        if ours := FOREIGN_FAMILIES.get(self.family):
            raise InputError(f"{self.family!r} is not a known family. The nearest is {ours}.")
        choice("family", self.family, [family.name for family in FAMILIES])
        links = {family.link: family for family in FAMILIES if family.name == self.family}
        family = links[choice(f"link for {self.family}", self.link or next(iter(links)), links)]
        for key in ("trials", "exposure"):
            if getattr(self, key) and key != family.size_key:
                takers = ", ".join(dict.fromkeys(other.name for other in FAMILIES if other.size_key == key))
                raise InputError(f"The {self.family} family takes no `{key}`; that is for {takers}.")
        return family

    @property
    def size_column(self) -> str | None:
        return self.trials or self.exposure


KEYS = (*(key.name for key in fields(Settings)), *TABLE_KEYS)


def check_keys(keys: Collection[str]) -> None:
    for key in keys:
        choice("model key", key, KEYS)


def make_settings(given: Mapping[str, Any]) -> Settings:
    """`None` stands for a key's default."""
    settings = Settings(**{key: _check(key, value) for key, value in given.items() if value is not None})
    choice("value of `unlisted`", settings.unlisted, ("refuse", "founders", "drop"))
    choice("value of `relationship_scale`", settings.relationship_scale or "additive", ("additive", "coancestry"))
    for role in settings.pedigree_columns:
        choice("role in `pedigree_columns`", role, COLUMN_NAMES)
    return settings


def _check(key: str, value: Any) -> Any:
    if key == "unknown" and isinstance(value, str | int):
        value = [value]
    if key == "unknown" or (key == "genetic_groups" and not isinstance(value, str)):
        if isinstance(value, Sequence) and all(isinstance(code, str | int) for code in value):
            return list(dict.fromkeys(str(code).strip() for code in value))
        kind = 'a list of codes, such as ["-999"]'
    elif key in ("priors", "pedigree_columns"):
        if isinstance(value, Mapping) and all(isinstance(text, str) for pair in value.items() for text in pair):
            return dict(value)
        kind = "a table of texts, such as " + ('{sd = "half_normal(1)"}' if key == "priors" else '{dam = "Mum"}')
    else:
        if isinstance(value, bool if key == "sum_to_zero" else str):
            return value
        kind = "true or false" if key == "sum_to_zero" else "text"
    raise InputError(f"`{key}` must be {kind}, not {value!r:.80}.")
