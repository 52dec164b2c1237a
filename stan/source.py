"""The text of the Stan program, which depends on the kind of model and on nothing that the user wrote."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..model.families import Family

FORMS = {
    "normal": "normal_lpdf(x | a, b)",
    "half_normal": "normal_lpdf(x | 0, a)",
    "half_t": "student_t_lpdf(x | a, 0, b)",
    "exponential": "exponential_lpdf(x | a)",
    "gamma": "gamma_lpdf(x | a, b)",
    "inv_gamma": "inv_gamma_lpdf(x | a, b)",
    "beta": "beta_lpdf(x | a, b)",
}
"""Stan's spelling of each prior, with arguments a and b. The data choose one by its number, counted from 1."""

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render(family: Family, *, correlated: bool, dense_terms: int, sparse_fixed: bool, sparse_random: bool) -> str:
    """`correlated` adds correlations and several traits; each dense term adds its Cholesky factor."""
    return _TEMPLATES.get_template("model.stan").render(
        family_name=f"{family.name}_{family.link}",
        parameter=family.parameter,
        correlated=correlated,
        dense_terms=range(1, dense_terms + 1),
        sparse_fixed=sparse_fixed,
        sparse_random=sparse_random,
        forms=FORMS,
    )
