"""The expressions inside a formula. They are read as syntax trees and interpreted here; none is ever run as Python."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...common.errors import InputError, suggest
from .transforms import CONTRASTS, FACTOR_MAKERS, STATEFUL, TRANSFORMS, as_numbers

type Use = Literal["value", "factor", "id"]

QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
NAME = r"`[^`]+`|(?<![\w.])[^\W\d][\w.]*"
CONSTANTS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Expression:
    """`text` is as a formula must write it, and `name` is the same without backticks."""

    text: str
    node: ast.expr = field(compare=False)
    uses: tuple[tuple[str, Use], ...] = field(compare=False)

    @property
    def name(self) -> str:
        return self.text.replace("`", "")

    @property
    def column(self) -> str | None:
        """The column, if the expression is nothing more."""
        return self.uses[0][0] if isinstance(self.node, ast.Name) and self.uses else None

    def evaluate(self, scope: Mapping[tuple[str, Use], Any], state: dict[str, Any]) -> Any:
        """`state` keeps what transforms such as scale() learn at the first call, for new records."""
        try:
            with np.errstate(all="ignore"):
                return _evaluate(self.node, "value", scope, state)
        except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError) as error:
            raise InputError(f"Cannot compute {self.text} in the formula: {error}") from error


def parse_expression(text: str) -> Expression:
    names: list[str] = []

    def hide(match: re.Match[str]) -> str:
        """Columns may be called `yield` or body.mass, which Python's parser would not take for names."""
        if match[0][0] in "'\"^":
            return "**" if match[0] == "^" else match[0]
        names.append(match[0])
        return f"_{len(names) - 1}"

    try:
        tree = ast.parse(re.sub(rf"{NAME}|{QUOTED}|\^", hide, text).strip(), mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = names[int(node.id[1:])]
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = names[int(node.arg[1:])]
        return Expression(ast.unparse(tree), tree, tuple(_check(tree, "value", text)))
    except InputError:
        raise
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {text.strip()!r} in the formula. Put a column name that has spaces or signs in `backticks`."
        ) from error


def _function(node: ast.Name) -> str:
    return node.id.removeprefix("np.")


def _argument_use(function: str) -> Use:
    return "id" if function == "inbreeding" else "factor" if function in FACTOR_MAKERS else "value"


def _check(node: ast.expr, use: Use, text: str) -> Iterator[tuple[str, Use]]:
    """Refuse all but arithmetic and the listed transforms, and yield each column with the way in which it is used."""
    parts: list[ast.expr] = []
    match node:
        case ast.Name(name):
            if name not in CONSTANTS:
                yield name.strip("`"), use
        case ast.Constant(int() | float() | str()):
            pass
        case ast.Call(ast.Name() as callee, [first, *others], keywords) if all(key.arg for key in keywords):
            if (function := _function(callee)) not in TRANSFORMS:
                valid = [*TRANSFORMS, "animal", "maternal", "sire", "offset"]
                if function in valid:
                    raise InputError(f"{function}(...) must be a term of its own, joined to the others by +.")
                raise InputError(f"The formula cannot call {function!r}. {suggest(function, valid)}")
            if function == "inbreeding" and not isinstance(first, ast.Name):
                raise InputError("inbreeding() takes the column of ids, as in inbreeding(id).")
            yield from _check(first, _argument_use(function), text)
            parts = [*others, *(key.value for key in keywords)]
            parts = [part for part in parts if not (function in FACTOR_MAKERS and _contrast(part))]
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in OPERATORS:
            parts = [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
            parts = [operand]
        case ast.List(items):
            parts = items
        case _:
            raise InputError(f"{text.strip()!r}: a formula takes only columns, arithmetic and {', '.join(TRANSFORMS)}.")
    for part in parts:
        yield from _check(part, "value", text)


def _contrast(node: ast.expr) -> tuple[str, object] | None:
    """The coding and base level of `Sum`, `contr.treatment("a")` and their like."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name(name), [], []) if name in CONTRASTS:
            return CONTRASTS[name], None
        case ast.Call(ast.Name(name), [ast.Constant(base)], []) if name in CONTRASTS:
            return CONTRASTS[name], base
        case ast.Call(ast.Name(name), [], [ast.keyword(_, ast.Constant(base))]) if name in CONTRASTS:
            return CONTRASTS[name], base
    return None


def _evaluate(node: ast.expr, use: Use, scope: Mapping[tuple[str, Use], Any], state: dict[str, Any]) -> Any:
    def value(part: ast.expr) -> Any:
        return _evaluate(part, "value", scope, state)

    match node:
        case ast.Name(name):
            return CONSTANTS[name] if name in CONSTANTS else scope[name.strip("`"), use]
        case ast.Constant(constant):
            return constant
        case ast.List(items):
            return [value(item) for item in items]
        case ast.UnaryOp(sign, operand):
            return OPERATORS[type(sign)](value(operand))
        case ast.BinOp(left, sign, right):
            return OPERATORS[type(sign)](*(as_numbers(value(part)) for part in (left, right)))
        case ast.Compare(left, [sign], [right]):
            return _compare(OPERATORS[type(sign)], value(left), value(right))
    assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    function = _function(node.func)

    def option(part: ast.expr) -> Any:
        return (function in FACTOR_MAKERS and _contrast(part)) or value(part)

    options = {str(key.arg): option(key.value) for key in node.keywords}
    if function in STATEFUL:
        options["_state"] = state.setdefault(ast.unparse(node), {})
    first = _evaluate(node.args[0], _argument_use(function), scope, state)
    return TRANSFORMS[function](first, *map(option, node.args[1:]), **options)


def _compare(comparison: Callable[..., Any], left: Any, right: Any) -> Any:
    if isinstance(left, pd.Categorical) and isinstance(right, int | float):
        raise TypeError("a factor's levels are text, so put the level in quotes.")
    if isinstance(left, np.ndarray) and isinstance(right, str):
        raise TypeError("the column holds numbers, so compare it with a number.")
    return comparison(*(np.asarray(side) if isinstance(side, pd.Categorical) else side for side in (left, right)))
