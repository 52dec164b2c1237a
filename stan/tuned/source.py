"""The text of the Stan program, which depends on the kind of model and on nothing that the user wrote."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...model.families.catalogue import Family

FORMS = {
    "normal": "-0.5 * square((x - a) / b)",
    "half_normal": "-0.5 * square(x / a)",
    "half_t": "-0.5 * (a + 1) * log1p(square(x / b) / a)",
    "exponential": "-a * x",
    "gamma": "(a - 1) * log(x) - b * x",
    "inv_gamma": "-(a + 1) * log(x) - b / x",
    "beta": "(a - 1) * log(x) + (b - 1) * log1m(x)",
}
"""Each prior's log density, with arguments a and b. Stan's own versions would add seconds to every compilation."""

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render(family: Family, *, correlated: bool, dense_terms: int, sparse_fixed: bool, sparse_random: bool) -> str:
    """`correlated` adds correlations and several traits; each dense term adds its Cholesky factor."""
    return _TEMPLATES.get_template("model.stan").render(
        fragment=_fragment(family),
        parameter=family.parameter,
        correlated=correlated,
        dense_terms=range(1, dense_terms + 1),
        sparse_fixed=sparse_fixed,
        sparse_random=sparse_random,
        forms=FORMS,
    )


def declared_by(family: Family) -> list[str]:
    """The names of the data that the family's fragment asks for."""
    macros = vars(_TEMPLATES.get_template(_fragment(family)).make_module({"correlated": False}))
    return re.findall(r"(\w+);", re.sub("//.*", "", macros["data"]()))


def _fragment(family: Family) -> str:
    return f"families/{family.name}_{family.link}.stan"
