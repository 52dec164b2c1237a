"""A model's traits, each with its equation, its family and the columns that the keys name for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...common.errors import InputError, choice
from ...inputs.settings import COLUMN_KEYS, TRAIT_KEYS, Settings
from ..families.base import Family
from ..families.catalogue import FAMILIES, choose_family
from ..families.counts import ZeroProbability
from ..formula.expressions import Expression
from ..formula.terms import ZERO_PROBABILITY, Equation, Formula, factor_column

TAKERS: dict[str, Callable[[Family], bool]] = {
    "trials": lambda family: family.size_key == "trials",
    "exposure": lambda family: family.size_key == "exposure",
    "weights": lambda family: family.is_exact,
    "standard_error": lambda family: family.is_exact,
    "residual_by": lambda family: family.is_exact or family.is_overdispersed,
    "censored": lambda family: family.can_be_censored,
}
"""Which families have a use for each of the keys that name a column."""


@dataclass(frozen=True, eq=False)
class Trait:
    """`columns` has those of COLUMN_KEYS that it uses. `owner` is the trait whose parameter it predicts, if any."""

    name: str
    response: Expression
    equation: Equation
    family: Family
    columns: Mapping[str, str] = field(default_factory=dict)
    has_default_link: bool = True
    overdispersion: bool = True
    owner: int | None = None


def make_traits(formula: Formula, settings: Settings) -> list[Trait]:
    sides = [(response, equation) for equation in formula.equations for response in equation.responses]
    names = [factor_column(response) or response.name for response, _ in sides]
    settings = _by_trait_name(settings, formula, names)
    families = {name: settings.for_trait("family", name) for name in names}
    traits = [
        Trait(name, response, equation, ZeroProbability())
        if formula.is_parameter(response)
        else Trait(name, response, equation, choose_family(families[name]))
        for name, (response, equation) in zip(names, sides, strict=True)
    ]
    traits = [_with_keys(trait, traits, settings) for trait in traits]
    return [replace(t, owner=_owner(traits)) if formula.is_parameter(t.response) else t for t in traits]


def _by_trait_name(settings: Settings, formula: Formula, names: list[str]) -> Settings:
    """A table by trait may call a transformed trait by its column."""
    aliases = {part.uses[0][0]: factor_column(part) or part.name for part in formula.responses} | {x: x for x in names}
    tables: dict[str, Any] = {key: table for key in TRAIT_KEYS if isinstance(table := getattr(settings, key), dict)}
    for key, table in tables.items():
        tables[key] = {aliases[choice(f"trait for `{key}`", name, aliases)]: value for name, value in table.items()}
    return replace(settings, **tables)


def _with_keys(trait: Trait, traits: list[Trait], settings: Settings) -> Trait:
    """One value for all traits goes to those that can take it, and at least one must."""

    def applies(key: str, takes: Callable[[Family], bool]) -> bool:
        is_shared = not isinstance(getattr(settings, key), dict) and any(takes(other.family) for other in traits)
        return bool(settings.for_trait(key, trait.name)) and (takes(trait.family) or not is_shared)

    if isinstance(trait.family, ZeroProbability):
        return trait
    family, link = trait.family, settings.for_trait("link", trait.name)
    has_link = applies("link", lambda own: any(f.name == own.name and f.link == link for f in FAMILIES))
    columns = {key: settings.for_trait(key, trait.name) for key in COLUMN_KEYS if applies(key, TAKERS[key])}
    for key in (key for key in columns if not TAKERS[key](family)):
        takers = ", ".join(dict.fromkeys(other.name for other in FAMILIES if TAKERS[key](other)))
        raise InputError(f"The {family.name} family takes no `{key}`; that is for {takers}.")
    return replace(
        trait,
        family=choose_family(family.name, link) if has_link else family,
        columns=columns,
        has_default_link=not has_link,
        overdispersion=settings.for_trait("overdispersion", trait.name) is not False,
    )


def _owner(traits: list[Trait]) -> int:
    owners = [index for index, trait in enumerate(traits) if trait.family.parameter == ZERO_PROBABILITY]
    if len(owners) != 1:
        families = " or ".join(family.name for family in FAMILIES if family.parameter == ZERO_PROBABILITY)
        raise InputError(
            f"A formula for {ZERO_PROBABILITY} needs exactly one trait whose family is {families}, and this model has "
            f"{len(owners)}. Change `family`, or remove that formula."
        )
    return owners[0]
