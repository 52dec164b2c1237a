"""Which terms of a formula may be left out while the others stay."""

from ...model.formula.expressions import Expression
from ...model.formula.terms import Formula, Product


def removable_terms(formula: Formula) -> list[str]:
    """All but the fixed terms that another builds on: `a` stays with `a:b`, and `x` with `I(x^2)` or `(x|g)`."""
    fixed = formula.fixed
    slopes = [product for term in formula.random for product in term.effects.products]
    free = [
        text
        for text, product in zip(fixed.terms, fixed.products, strict=True)
        if not any(_is_within(product, other) for other in [*slopes, *(x for x in fixed.products if x != product)])
    ]
    return [*free, *(term.text for term in formula.random)]


def _is_within(product: Product, other: Product) -> bool:
    return all(any(_underlies(part, further) for further in other) for part in product)


def _underlies(part: Expression, further: Expression) -> bool:
    return part == further or (not further.column and part.column in {column for column, _ in further.uses})
