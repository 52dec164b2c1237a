"""Checks of the plain values that simulations and studies take."""

from collections.abc import Collection, Mapping, Sequence
from math import inf
from numbers import Integral, Real
from typing import Any

from ..common.errors import InputError, choice


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r:.80}.")
    return int(value)


def number(name: str, value: Any, low: float = -inf, high: float = inf) -> float:
    """A finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high or abs(value) == inf:
        bounds = "" if low == -inf else f" of at least {low:g}" if high == inf else f" from {low:g} to {high:g}"
        raise InputError(f"`{name}` must be a number{bounds}, not {value!r:.80}.")
    return float(value)


def table(name: str, value: Any, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A mapping, whose keys are all among `keys` if those are given."""
    if not isinstance(value, Mapping):
        raise InputError(f"`{name}` must be a table of keys and values, not {value!r:.80}.")
    for key in value if keys is not None else ():
        choice(f"key of `{name}`", key, keys or ())
    return {str(key): entry for key, entry in value.items()}


def listed(value: Any) -> list[Any]:
    """The items of a list or an array, or a single value as the only one."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
