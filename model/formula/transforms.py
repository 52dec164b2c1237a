"""The functions that a formula may call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from ...common.arrays import Floats

MOST_BASIS_COLUMNS = 100
CONTRASTS = {"Treatment": "T", "contr.treatment": "T", "Sum": "S", "contr.sum": "S"}
FACTOR_MAKERS = ("C", "factor", "as.factor")
SCALINGS = ("center", "scale", "standardize")
STATEFUL = (*SCALINGS, "poly", "bs", "cr", "cc")


@dataclass(frozen=True, eq=False)
class Factor:
    """`coding` is T for differences from the `base` level, S for sum coding, or None for the model's default."""

    values: pd.Categorical
    coding: str | None = None
    base: str | None = None


def _level(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _factor(values: Any, contrasts: Any = (None, None), *, levels: Sequence[object] = ()) -> Factor:
    if isinstance(values, dict | list) or np.any(pd.isna(values)):
        raise ValueError("a factor needs one level for each record.")
    values = pd.Categorical(values).rename_categories(_level)
    if levels:
        wanted = [_level(level) for level in levels]
        if others := set(values.remove_unused_categories().categories) - set(wanted):
            raise ValueError(f"`levels` lacks {sorted(others)}.")
        values = values.set_categories(wanted)
    if not isinstance(contrasts, tuple):
        raise ValueError(f"the contrasts are {', '.join(CONTRASTS)}.")
    coding, base = contrasts
    return Factor(values, coding, None if base is None else _level(base))


def as_numbers(values: Any) -> Floats:
    if isinstance(values, dict):
        raise ValueError(f"a basis has several columns, and can go only into {', '.join(SCALINGS)}.")
    return np.asarray(values, dtype=float)


def _elementwise(function: Callable[[Floats], Floats]) -> Callable[[Any], Floats]:
    return lambda values: function(as_numbers(values))


def _from_formulaic(name: str) -> Callable[..., Any]:
    def transform(values: Any, *arguments: Any, **options: Any) -> Any:
        sizes = [size for size in (*arguments, options.get("degree"), options.get("df")) if isinstance(size, int)]
        if max(sizes, default=0) > MOST_BASIS_COLUMNS and name not in SCALINGS:
            raise ValueError(f"a basis may have {MOST_BASIS_COLUMNS} columns at most.")
        function = import_module("formulaic.transforms").TRANSFORMS[name]
        result = function(as_numbers(values), *arguments, **options)
        result = getattr(result, "__wrapped__", result)
        if isinstance(result, dict):
            return {str(key): column for key, column in result.items()}
        return {str(k + 1): column for k, column in enumerate(result.T)} if result.ndim == 2 else result

    return _by_column(transform) if name in SCALINGS else transform


def _by_column(scaling: Callable[..., Any]) -> Callable[..., Any]:
    """A scaling that takes a basis too. Each of its columns learns its own constants."""

    def transform(values: Any, *arguments: Any, _state: dict[str, Any], **options: Any) -> Any:
        if not isinstance(values, dict):
            return scaling(values, *arguments, _state=_state, **options)
        return {key: scaling(x, *arguments, _state=_state.setdefault(key, {}), **options) for key, x in values.items()}

    return transform


TRANSFORMS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(FACTOR_MAKERS, _factor),
    "I": lambda values: values,
    # The ids in inbreeding(id) are looked up before the formula sees them.
    "inbreeding": lambda values: values,
    **{name: _elementwise(getattr(np, name)) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")},
    **{name: _elementwise(getattr(np, name)) for name in ("sin", "cos")},
    **{name: _from_formulaic(name) for name in STATEFUL},
}
