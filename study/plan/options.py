"""A study's keys, checked for type and spelling, with the defaults of its kind."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ...common.errors import InputError, choice
from ...fitting.engines import POINT_ENGINES, STAN_ENGINES, check_engine_for, compared_by_default
from ...model.design import Design
from ..checks import listed, number, table, whole
from ..criteria import CRITERIA, RESTRICTED
from ..simulate.true_values import find_parameter, parameter_names, read_parameters
from ..simulate.varied_values import heritability_names

KINDS = ("critical_value", "power", "omission", "bias", "validation", "calibration")
COMPARING = KINDS[:3]
TRUTH_KEYS = ("parameters", "from_fit", "vary", "values", "at_expense_of", "settings")
IDLE_KEYS = {
    "critical_value": ("vary", "values"),
    "validation": ("without", "alternatives"),
    "calibration": (*TRUTH_KEYS, "without", "alternatives"),
}
VALIDATED_HERITABILITIES = (0.1, 0.3, 0.5, 0.7)
STAN_SUBSET = 5


@dataclass(frozen=True)
class Options:
    kind: str
    name: str
    replicates: int
    stan_replicates: int
    engines: tuple[str, ...]
    parameters: dict[str, float]
    from_fit: bool | None
    vary: str | None
    values: tuple[float, ...]
    at_expense_of: tuple[str, ...]
    settings: tuple[dict[str, float], ...]
    alternatives: dict[str, Any]
    criterion: str
    level: float
    rule: float
    power: float

    def replicates_of(self, engine: str) -> int:
        return min(self.stan_replicates, self.replicates) if engine in STAN_ENGINES else self.replicates

    def criterion_of(self, engine: str) -> str:
        """REML has only its likelihood, whose ratio tests a variance."""
        return RESTRICTED if engine in POINT_ENGINES else self.criterion

    @property
    def reference(self) -> str | None:
        """The Stan engine against which the others are measured, if there is one."""
        return next((engine for engine in STAN_ENGINES if engine in self.engines), None)


KEYS = (*(field.name for field in fields(Options)), "without")


def read_options(design: Design, kind: str, given: Mapping[str, Any]) -> Options:
    keys = {key: value for key, value in given.items() if value is not None}
    keys = _defaults(design, choice("kind of study", kind, KINDS), keys) | keys
    for key in IDLE_KEYS.get(kind, ()):
        if key in keys:
            raise InputError(f"A {kind} study has no use for `{key}`. Remove it, or choose another `kind`.")
    if "settings" in keys and keys.keys() & {"vary", "values", "at_expense_of"}:
        raise InputError("Give `settings`, or a path by `vary`, `values` and `at_expense_of`, but not both.")
    if not isinstance(keys.get("from_fit", False), bool) or not isinstance(keys["name"], str):
        raise InputError("`from_fit` must be true or false, and `name` must be text.")
    names = parameter_names(design)
    engines = tuple(dict.fromkeys(check_engine_for(design, str(engine)) for engine in listed(keys["engines"])))
    if not engines:
        raise InputError("`engines` must name at least one engine.")
    if kind == "calibration" and (points := set(engines) & set(POINT_ENGINES)):
        raise InputError(f"{points.pop()} gives no posterior to calibrate. A bias study gives its intervals' coverage.")
    is_subset = not set(engines) <= set(STAN_ENGINES)
    replicates = whole("replicates", keys["replicates"])
    return Options(
        kind=kind,
        name=keys["name"],
        replicates=replicates,
        stan_replicates=whole("stan_replicates", keys.get("stan_replicates", STAN_SUBSET if is_subset else replicates)),
        engines=engines,
        parameters=read_parameters(design, keys.get("parameters", {})),
        from_fit=keys.get("from_fit"),
        vary=find_parameter(keys["vary"], (*names, *heritability_names(design))) if "vary" in keys else None,
        values=tuple(number("values", value) for value in listed(keys.get("values", []))),
        at_expense_of=tuple(dict.fromkeys(find_parameter(x, names) for x in listed(keys.get("at_expense_of", [])))),
        settings=tuple(read_parameters(design, table("settings", one)) for one in listed(keys.get("settings", []))),
        alternatives=_alternatives(kind, keys),
        criterion=choice("criterion", keys["criterion"], CRITERIA),
        level=number("level", keys["level"], 0.0001, 0.5),
        rule=number("rule", keys["rule"]),
        power=number("power", keys["power"], 0.01, 0.999),
    )


def _defaults(design: Design, kind: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {"name": "full", "replicates": 1000, "engines": ["laplace"]}
    defaults |= {"criterion": "dic", "level": 0.05, "rule": 10, "power": 0.8}
    if kind == "calibration":
        return defaults | {"replicates": 500}
    if kind != "validation":
        return defaults
    if not heritability_names(design):
        raise InputError("A validation study judges estimates of h2, so the model needs an animal or a sire term.")
    defaults |= {"replicates": 100, "engines": compared_by_default(design)}
    if keys.keys() & {"settings", "vary"}:
        return defaults
    return defaults | {"vary": next(iter(heritability_names(design))), "values": VALIDATED_HERITABILITIES}


def _alternatives(kind: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    alternatives = table("alternatives", keys.get("alternatives", {}))
    shorthand = {"reduced": {"without": keys["without"]}} if "without" in keys else {}
    if twice := alternatives.keys() & {keys["name"], *shorthand} | shorthand.keys() & {keys["name"]}:
        raise InputError(f"Two of the study's models are named {twice.pop()!r}. Rename one.")
    if kind in COMPARING and not (alternatives or shorthand):
        raise InputError(f'A {kind} study compares models. Name the term to leave out, as in without = "animal(id)".')
    return shorthand | alternatives
