"""The `priors` table of a model: each entry parsed, and looked up by the parameter that it is for."""

import math
import re
from collections.abc import Mapping

from ...common.errors import InputError, suggest
from ...common.names import kind_of, tight
from .distributions import FORMS, Distribution

POSITIVE = ("half_normal", "half_t", "exponential", "gamma", "inv_gamma", "fixed")
ALLOWED = {
    "beta": ("normal", "flat", "fixed"),
    "variance": POSITIVE,
    "sd": POSITIVE,
    "shares": ("dirichlet",),
    "total": POSITIVE,
    "correlation": ("lkj",),
    "zero_probability": ("beta", "fixed"),
    "shape": POSITIVE,
}
ARGUMENTS = {name: form.arguments for name, form in FORMS.items()} | {"flat": (), "lkj": ("eta",)}


class PriorSettings:
    """Remembers which entries were asked for, so that one that fits no parameter can be refused."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._entries = {tight(key): (key, _parse(key, text)) for key, text in given.items()}
        self._valid: dict[str, str] = {}
        self.used: dict[str, Distribution] = {}

    def get(self, *keys: str) -> Distribution | None:
        """The prior under the first of the keys that has one."""
        self._valid |= {tight(key): key for key in keys}
        for key in keys:
            if entry := self._entries.get(tight(key)):
                self.used[key] = entry[1]
                return entry[1]
        return None

    def for_beta(self, name: str, without_trait: str) -> Distribution | None:
        return self.get(f"beta[{name}]", f"beta[{without_trait}]", "beta")

    def for_variance(self, *names: str) -> tuple[Distribution, bool] | None:
        """The variance's own prior under the first of its names, or the general one, and whether it is on the SD."""
        for suffix in [*(f"[{name}]" for name in names), ""]:
            on_variance, on_sd = self.get(f"variance{suffix}"), self.get(f"sd{suffix}")
            if on_variance and on_sd:
                raise InputError(f"Give a prior for variance{suffix} or for sd{suffix}, not for both.")
            if prior := on_variance or on_sd:
                return prior, prior is on_sd
        return None

    def unmatched(self) -> dict[str, str]:
        """For each key that fits no parameter, the reason."""
        reasons = {}
        for compact, (key, _) in self._entries.items():
            if compact in self._valid or compact in ("beta", "variance", "sd", "correlation"):
                continue
            if compact in ("shares", "total"):
                reasons[key] = "Every variance has a prior of its own, so none is left in the simplex."
            else:
                reasons[key] = suggest(key, self._valid.values())
        return reasons


def _parse(key: str, text: str) -> Distribution:
    kind = kind_of(tight(key))
    if kind not in ALLOWED:
        raise InputError(f"There is no prior key {key!r}. {suggest(kind, ALLOWED)}")
    where = f"The prior {key} = {text!r}"
    match = re.fullmatch(r"([\w-]+)(?:\((.*)\))?", tight(text))
    name = match[1] if match else text
    if not match or name not in ALLOWED[kind]:
        raise InputError(f"{where} is not one that {kind} can take. {suggest(name, ALLOWED[kind])}")
    try:
        arguments = tuple(map(float, match[2].split(","))) if match[2] else ()
    except ValueError as error:
        raise InputError(f"{where} must have plain numbers in its brackets.") from error
    if (kind, name, arguments) == ("total", "fixed", ()):
        return Distribution(name, ())
    names = ARGUMENTS.get(name, ("concentration",) * max(len(arguments), 1))
    if len(arguments) != len(names):
        raise InputError(f"{where} must have the form {name}({', '.join(names)}).")
    for argument, value in zip(names, arguments, strict=True):
        low = -math.inf if kind == "beta" and argument != "sd" else 0
        high = 1 if (kind, name) == ("zero_probability", "fixed") else math.inf
        if not low < value < high:
            bounds = "finite" if low else "between 0 and 1" if high == 1 else "finite and above zero"
            raise InputError(f"{where} needs its {argument} to be {bounds}.")
    return Distribution(name, arguments)
