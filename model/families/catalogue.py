"""The families by name."""

from ...common.errors import InputError, choice
from .base import Family
from .base import Kernel as Kernel
from .continuous import Gamma, Gaussian
from .counts import HurdlePoisson, NegativeBinomial, Poisson, ZeroInflatedPoisson
from .ordinal import OrdinalLogit, OrdinalProbit
from .proportions import BetaBinomial, BinomialCloglog, BinomialLogit, BinomialProbit

FAMILIES: tuple[Family, ...] = (
    *(Gaussian(), Gamma()),
    *(BinomialLogit(), BinomialProbit(), BinomialCloglog(), BetaBinomial()),
    *(Poisson(), ZeroInflatedPoisson(), HurdlePoisson(), NegativeBinomial()),
    *(OrdinalProbit(), OrdinalLogit()),
)
"""Of the families with one name, the first has the default link."""

FOREIGN_FAMILIES = {
    **dict.fromkeys(("bernoulli", "binary", "categorical", "multinomial2"), 'family = "binomial"'),
    **dict.fromkeys(("threshold", "probit"), 'family = "binomial" and link = "probit", or family = "ordinal"'),
    **dict.fromkeys(("zipoisson", "zeroinflatedpoisson1"), 'family = "zero_inflated_poisson"'),
    **dict.fromkeys(("negbinomial", "nbinomial", "nbinom2"), 'family = "negative_binomial"'),
    "normal": 'family = "gaussian"',
    "cumulative": 'family = "ordinal"',
    "hupoisson": 'family = "hurdle_poisson"',
    "cengaussian": 'family = "gaussian", with a column in `censored`',
}
"""What to write for the names that other programs use."""


def choose_family(name: str, link: str | None = None) -> Family:
    if ours := FOREIGN_FAMILIES.get(name):
        raise InputError(f"{name!r} is not a known family. The nearest is {ours}.")
    choice("family", name, [family.name for family in FAMILIES])
    links = {family.link: family for family in FAMILIES if family.name == name}
    return links[choice(f"link for {name}", link or next(iter(links)), links)]
