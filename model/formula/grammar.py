"""Parsing the text of a formula."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from ...common.errors import InputError
from ...common.limits import check_limit
from .expressions import NAME, QUOTED, Expression, parse_expression
from .terms import KINDS, Equation, Formula, Linear, RandomTerm, factor_column
from .terms import Product as Product

MOST_CROSSED = 12
HINTS = {
    "cbind": "Write mvbind(a, b) for several traits. For a binomial, give the successes and name the `trials` column.",
    "cov": "To correlate two terms, give them one tag: animal(1|p|id) + maternal(1|p|dam).",
}


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    """Semicolons separate the equations of different traits."""
    formula = Formula(tuple(map(_equation, [piece for piece in _split(text, ";") if piece] or [text])))
    responses = [response for equation in formula.equations for response in equation.responses]
    check_limit("traits", len(responses))
    if twice := [response.text for response in responses if responses.count(response) > 1]:
        raise InputError(f"Each response must be a different column, or a transform of one, but {twice[0]} is twice.")
    return formula


def _equation(text: str) -> Equation:
    sides = _split(text, "~")
    if len(sides) != 2 or not all(sides):
        raise InputError(
            f"The formula {text!r} must have the form 'response ~ terms', as in 'mass ~ sex + animal(id)'."
        )
    fixed, offsets, random = [], [], []
    for sign, piece in _signed_pieces(sides[1]):
        function, inside = _as_call(piece)
        is_random = function in KINDS or (function == "" and len(_split(inside, "|")) > 1)
        if sign == "-" and (is_random or function == "offset"):
            raise InputError(f"{piece} cannot be subtracted in a formula. Leave it out.")
        if is_random:
            random += _random_terms(piece, function or "", inside)
        elif function == "offset":
            offsets.append(parse_expression(inside))
        else:
            fixed.append(f"{sign} {piece}")
    equation = Equation(_responses(sides[0]), _linear(" ".join(fixed)), tuple(offsets), tuple(random))
    for response in equation.responses:
        if (response,) in equation.fixed.products:
            raise InputError(f"{response.text} is on both sides of the formula. Remove it from the right.")
    return equation


def _outline(text: str) -> str:
    """The text with all that is inside quotes or brackets blanked out, at the same positions."""
    depth, outline = 0, []
    for character in re.sub(QUOTED, lambda match: "_" * len(match[0]), text):
        depth -= character in ")]}"
        outline.append("_" if depth else character)
        if depth < 0:
            break
        depth += character in "([{"
    if depth:
        raise InputError(f"The brackets in {text!r} do not match.")
    return "".join(outline)


def _split(text: str, separator: str) -> list[str]:
    cuts = [-1, *(place for place, character in enumerate(_outline(text)) if character == separator), len(text)]
    return [text[start + 1 : end].strip() for start, end in zip(cuts, cuts[1:], strict=False)]


def _signed_pieces(text: str) -> Iterator[tuple[str, str]]:
    for position, added in enumerate(_split(text, "+")):
        first, *subtracted = _split(added, "-")
        if not all(subtracted) or not (first or subtracted or position == 0):
            raise InputError(f"A term is missing beside a + or - in {text!r}.")
        yield from [("+", first)] * bool(first) + [("-", piece) for piece in subtracted]


def _as_call(text: str) -> tuple[str | None, str]:
    """The function's name (empty for bare brackets, None for anything else) and what the brackets hold."""
    match = re.fullmatch(r"(\w*)\s*\((_*)\)", _outline(text))
    if match and match[1] in HINTS:
        raise InputError(f"The formula cannot call {match[1]!r}. {HINTS[match[1]]}")
    return (match[1], text[slice(*match.span(2))]) if match else (None, text)


def _responses(text: str) -> tuple[Expression, ...]:
    if len(_split(text, "|")) > 1 or len(_split(text, "+")) > 1:
        raise InputError(f"Cannot read the response {text!r}. {HINTS['cbind']}")
    function, inside = _as_call(text)
    responses = tuple(map(parse_expression, _split(inside, ",") if function == "mvbind" else [text]))
    if any({use for _, use in part.uses} != {"value"} and not factor_column(part) for part in responses):
        raise InputError(f"Each response in {text!r} must be a different column, or a transform of one.")
    return responses


def _random_terms(text: str, kind: str, inside: str) -> list[RandomTerm]:
    *before, group = _split(inside, "|")
    if len(before) > 2 or (before and not before[0]):
        raise InputError(f"Cannot read {text}. Random terms look like (1|g), (1 + x|g), (1 + x||g) or (1|tag|g).")
    effects = _linear(before[0]) if before else Linear()
    if not (effects.intercept or effects.products):
        raise InputError(f"{text} has no effect in it. Leave it out.")
    tag = before[1] if len(before) == 2 else ""
    term = RandomTerm(" ".join(text.split()), kind, (), effects, len(before) < 2 or bool(tag), tag)
    if not kind and (match := re.fullmatch(rf"gr\s*\(\s*({NAME})\s*,\s*cov\s*=\s*({NAME})\s*\)", group)):
        return [replace(term, columns=(match[1].strip("`"),), matrix=match[2].strip("`"))]
    if kind == "ar1":
        axes = _split(group, ",")
        if len(set(axes)) != len(axes) or len(axes) > 2 or not all(re.fullmatch(NAME, axis) for axis in axes):
            raise InputError(f"Cannot read {text}. Write ar1(year), or ar1(row, column) for a grid.")
        return [replace(term, columns=tuple(axis.strip("`") for axis in axes))]
    nested = [_split(part, ":") for part in _split(group, "/")]
    names = [name for part in nested for name in part]
    if not all(re.fullmatch(NAME, name) for name in names) or (kind and len(names) > 1):
        choices = "one column" if kind else "a column, a:b, a/b or gr(column, cov=matrix)"
        raise InputError(f"In {text}, {group!r} must be {choices}. Put a name that has spaces or signs in `backticks`.")
    terms = []
    for depth in range(1, len(nested) + 1):
        names = [name for part in nested[:depth] for name in part]
        own_text = term.text if len(nested) == 1 else f"({'|'.join([*before, ':'.join(names)])})"
        terms.append(replace(term, text=own_text, columns=tuple(name.strip("`") for name in names)))
    return terms


def _linear(text: str) -> Linear:
    """Formulaic expands the products. It sees each column or call only as a numbered stand-in."""
    parts: dict[Expression, str] = {}
    skeleton = _stand_ins(text, parts)
    if "|" in skeleton:
        raise InputError(
            f"A random term must be in brackets and added on its own, as in x + (1|g): {text.lstrip('+ ')}"
        )
    if re.search(r"(x\d+|\(\s*x\d+\s*\))\s*(\^|\*\*)", skeleton):
        raise InputError("In a formula x^2 is x crossed with itself, which is x. For a square, write I(x^2).")
    if re.fullmatch(r"(\s*\+?\s*(x\d+|1)\s*)(\+\s*(x\d+|1)\s*)*|", skeleton):
        return Linear(True, tuple((part,) for part in parts))  # the usual case, without the time to import formulaic
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError

    if sum(map(skeleton.count, "*^")) > MOST_CROSSED or re.search(r"(\^|\*\*)\s*(\d\d|[5-9])", skeleton):
        raise InputError("The formula crosses too many terms. Write out the interactions that you need, as a:b.")
    expressions = {stand_in: part for part, stand_in in parts.items()}
    try:
        terms = [[factor.expr for factor in term.factors] for term in Parsed(skeleton.strip().removeprefix("+"))]
        products = tuple(tuple(expressions[name] for name in term) for term in terms if term != ["1"])
    except (FormulaicError, KeyError) as error:
        raise InputError(
            f"Cannot read the terms {text.lstrip('+ ')!r}. Join them with +, : or *, do arithmetic inside I(), "
            "and put a name that has spaces or signs in `backticks`."
        ) from error
    return Linear(["1"] in terms, products)


def _stand_ins(text: str, parts: dict[Expression, str]) -> str:
    def stand_in(match: re.Match[str]) -> str:
        found = text[slice(*match.span())]
        if found.startswith("("):
            return f"({_stand_ins(found[1:-1], parts)})"
        part = parse_expression(f"I({found[1:-1]})" if found.startswith("{") else found)
        return parts.setdefault(part, f"x{len(parts)}")

    return re.sub(r"(?<![\w.])[^\W\d][\w.]*(\s*\(_*\))?|\(_*\)|\{_*\}", stand_in, _outline(text))
