"""The settings of a study: the true parameters of each, and in which of them a smaller model is true."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...common.errors import InputError
from ...common.names import kind_of
from ...model.building.model import Model
from ...model.design import Design
from ..simulate.true_values import Truth, make_truth, parameter_names
from ..simulate.varied_values import move
from .options import Options


@dataclass(frozen=True, eq=False)
class Settings:
    """`values` are those of the parameter `vary`, if there is a path. `nulls` has setting numbers by alternative."""

    truths: tuple[Truth | None, ...]
    vary: str | None
    values: tuple[float, ...]
    nulls: dict[str, list[int]]

    @property
    def numbers(self) -> range:
        return range(1, len(self.truths) + 1)


def make_settings(models: Mapping[str, Model], options: Options, fitted: Mapping[str, float]) -> Settings:
    if options.kind == "calibration":
        return Settings((None,), None, (), {})
    design, base = models[options.name].design, dict(fitted) | options.parameters
    absent = {name: _absent(design, models[name].design) for name in options.alternatives}
    vary, values = _path(options, absent)
    if vary:
        points = [move(design, base, vary, value, options.at_expense_of) for value in values]
    elif options.kind == "critical_value" and not options.settings:
        points = [_null(design, base, names, options) for names in dict.fromkeys(filter(None, absent.values()))]
    else:
        points = [base | setting for setting in options.settings or [{}]]
    truths = tuple(make_truth(design, point) for point in points)
    nulls = {
        name: [k for k, truth in enumerate(truths, 1) if _is_null(design, truth, names)]
        for name, names in absent.items()
    }
    if options.kind in ("critical_value", "power") and not any(nulls.values()):
        raise InputError(
            "A critical value needs a setting in which a smaller model is true. Add one where the effects that it "
            "lacks are zero, or compare these models in an omission study."
        )
    return Settings(truths, vary, values, nulls)


def _absent(design: Design, other: Design) -> tuple[str, ...]:
    """The parameters that are zero where the other model is true. A correlation goes with its variance."""
    names = [name for name in parameter_names(design) if name not in parameter_names(other)]
    lost = [name for name in names if kind_of(name) == "variance"]
    return tuple(name for name in names if not (lost and kind_of(name) in ("correlation", "autocorrelation")))


def _is_null(design: Design, truth: Truth, absent: tuple[str, ...]) -> bool:
    values = truth.named(design)
    return bool(absent) and not any(values[name] for name in absent)


def _null(design: Design, base: dict[str, float], absent: tuple[str, ...], options: Options) -> dict[str, float]:
    base = dict.fromkeys(absent, 0.0) | base
    for name in absent:
        base = move(design, base, name, 0.0, options.at_expense_of if kind_of(name) == "variance" else ())
    return base


def _path(options: Options, absent: Mapping[str, tuple[str, ...]]) -> tuple[str | None, tuple[float, ...]]:
    if not options.values:
        is_wanted = options.kind == "power" and not options.settings
        if is_wanted or options.vary or (options.at_expense_of and options.kind != "critical_value"):
            raise InputError("Give the `values` that the effect takes, such as values = [0, 0.1, 0.2, 0.3].")
        return None, ()
    candidates = {options.vary} if options.vary else {name for names in absent.values() for name in names}
    if len(candidates) != 1:
        raise InputError('Say which parameter takes the `values`, as in vary = "variance[animal]" or vary = "h2".')
    return candidates.pop(), tuple(sorted({*options.values, *[0.0] * (options.kind == "power")}))
