"""What a formula consists of: for each trait a response, fixed terms, offsets and random terms."""

import ast
from dataclasses import dataclass, replace

from ...common.errors import InputError, suggest
from ...common.names import tight
from .expressions import Expression, Use
from .transforms import FACTOR_MAKERS

type Product = tuple[Expression, ...]
"""One fixed term: a single expression, or the several of an interaction."""

GENETIC_KINDS = ("animal", "maternal", "sire", "partner", "dominance", "sex_linked")
"""The kinds of term whose column holds the ids of animals."""
KINDS = (*GENETIC_KINDS, "social", "ar1")
ZERO_PROBABILITY = "zero_probability"


@dataclass(frozen=True)
class Linear:
    """The right side of an ordinary formula, with its products expanded."""

    intercept: bool = True
    products: tuple[Product, ...] = ()

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(":".join(part.text for part in product) for product in self.products)

    @property
    def parts(self) -> list[Expression]:
        return [part for product in self.products for part in product]


@dataclass(frozen=True)
class RandomTerm:
    """`kind` is one of KINDS, or empty. Terms with the same `tag` are correlated."""

    text: str
    kind: str
    columns: tuple[str, ...]
    effects: Linear
    is_correlated: bool = True
    tag: str = ""
    matrix: str = ""

    @property
    def grouping(self) -> tuple[str, str, tuple[str, ...]]:
        """Equal for terms that have the same levels."""
        return self.kind, self.matrix, self.columns


@dataclass(frozen=True)
class Equation:
    """One `response ~ terms`. It has several responses if it is written with mvbind."""

    responses: tuple[Expression, ...]
    fixed: Linear
    offsets: tuple[Expression, ...]
    random: tuple[RandomTerm, ...]

    @property
    def covariates(self) -> list[tuple[str, Use]]:
        parts = [*self.fixed.parts, *(part for term in self.random for part in term.effects.parts), *self.offsets]
        return list(dict.fromkeys(use for part in parts for use in part.uses))

    def without(self, text: str) -> "Equation":
        pairs = zip(self.fixed.products, self.fixed.terms, strict=True)
        fixed = replace(self.fixed, products=tuple(product for product, own in pairs if tight(own) != tight(text)))
        return replace(self, fixed=fixed, random=tuple(x for x in self.random if tight(x.text) != tight(text)))

    def __str__(self) -> str:
        left = ", ".join(response.text for response in self.responses)
        start = ["0"] if not self.fixed.intercept else [] if self.fixed.products else ["1"]
        offsets = (f"offset({offset.text})" for offset in self.offsets)
        right = " + ".join([*start, *self.fixed.terms, *offsets, *(term.text for term in self.random)])
        return f"mvbind({left}) ~ {right}" if len(self.responses) > 1 else f"{left} ~ {right}"


@dataclass(frozen=True)
class Formula:
    """A model's equations. Each property gathers its kind of thing from all of them."""

    equations: tuple[Equation, ...]

    def is_parameter(self, response: Expression) -> bool:
        """Whether this left side is another trait's parameter, and no column."""
        return response.column == ZERO_PROBABILITY and len(self.equations) > 1

    @property
    def responses(self) -> tuple[Expression, ...]:
        """Those that the records hold."""
        return tuple(part for equation in self.equations for part in equation.responses if not self.is_parameter(part))

    @property
    def fixed(self) -> Linear:
        products = dict.fromkeys(product for equation in self.equations for product in equation.fixed.products)
        return Linear(any(equation.fixed.intercept for equation in self.equations), tuple(products))

    @property
    def random(self) -> tuple[RandomTerm, ...]:
        return tuple(dict.fromkeys(term for equation in self.equations for term in equation.random))

    @property
    def covariates(self) -> list[tuple[str, Use]]:
        return list(dict.fromkeys(use for equation in self.equations for use in equation.covariates))

    @property
    def groupings(self) -> list[str]:
        return list(dict.fromkeys(column for term in self.random for column in term.columns))

    @property
    def columns(self) -> list[str]:
        uses = [*(use for response in self.responses for use in response.uses), *self.covariates]
        return list(dict.fromkeys([*(column for column, _ in uses), *self.groupings]))

    def columns_of(self, *kinds: str) -> list[str]:
        return [term.columns[0] for term in self.random if term.kind in kinds]

    def without(self, term: str) -> "Formula":
        """The term goes from every equation that has it."""
        terms = (*self.fixed.terms, *(random.text for random in self.random))
        if tight(term) not in map(tight, terms):
            raise InputError(f"The model has no term {term!r}. {suggest(term, terms)}")
        return Formula(tuple(equation.without(term) for equation in self.equations))

    def __str__(self) -> str:
        return "; ".join(map(str, self.equations))


def outer_function(part: Expression) -> str | None:
    """`log` for log(mass)."""
    match part.node:
        case ast.Call(ast.Name(name)):
            return name.removeprefix("np.")
    return None


def factor_column(part: Expression) -> str | None:
    """`score` for C(score, ...)."""
    return part.uses[0][0] if outer_function(part) in FACTOR_MAKERS and len(part.uses) == 1 else None
