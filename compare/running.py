"""Running several engines on one model, and gathering fits into a comparison."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import count
from typing import TYPE_CHECKING

from ..common.errors import InputError
from ..common.runtime.display import showing_progress
from ..common.runtime.output import Location
from ..fitting.engines import (
    DEFAULT_SEED,
    ENGINES,
    LAPLACE_ENGINES,
    POINT_ENGINES,
    STAN_ENGINES,
    check_engine_for,
    compared_by_default,
)
from ..fitting.fits import FitWarning, check_request, fit, load
from ..model.building.model import Model
from ..results.fit import Fit
from .comparison import Comparison
from .metrics import DEFAULT_TOLERANCE, Tolerance

if TYPE_CHECKING:
    from ..stan.sampling.program import StanProgram

TRUST = (*STAN_ENGINES, *LAPLACE_ENGINES, *POINT_ENGINES)
"""The reference is the first of these that is present."""


@showing_progress()
def compare_engines(
    model: Model,
    engines: Sequence[str] | None = None,
    *,
    seed: int = DEFAULT_SEED,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
) -> Comparison:
    """Fit a model with `laplace` and `stan`, and with `laplace-classic` unless it is Gaussian, and compare the fits.

    An engine that cannot finish does not cost the others' results: it is listed in the comparison's `errors`.
    """
    check_request(model, seed)
    if engines is None:
        engines = compared_by_default(model.design)
    if isinstance(engines, str) or len({check_engine_for(model.design, name) for name in engines}) < 2:
        raise InputError(f"A comparison needs a list of two engines or more, from {', '.join(ENGINES)}.")
    fits: dict[str, Fit] = {}
    errors: dict[str, Exception] = {}
    for engine in sorted(set(engines), key=list(ENGINES).index):
        try:
            fits[engine] = fit(model, engine, seed=seed)
        except Exception as error:  # whatever the cause, the other engines' fits are worth keeping
            warnings.warn(f"{engine} did not finish: {error}", FitWarning, stacklevel=3)
            errors[engine] = error
    if not fits:
        raise next(iter(errors.values()))
    # Where Stan was asked for, one Laplace fit does not get to vouch for another.
    usable = STAN_ENGINES if set(engines) & set(STAN_ENGINES) else (min(engines, key=TRUST.index),)
    return Comparison(fits, next((engine for engine in usable if engine in fits), None), tolerance, errors)


def compare_fits(fits: Iterable[Fit | Location], *, tolerance: Tolerance = DEFAULT_TOLERANCE) -> Comparison:
    """Compare existing fits of one model, or the folders that they were saved to. A second `stan` fit is `stan-2`."""
    named: dict[str, Fit] = {}
    for given in [fits] if isinstance(fits, str) else fits:
        one = given if isinstance(given, Fit) else load(given)
        names = (one.engine if number == 1 else f"{one.engine}-{number}" for number in count(1))
        named[next(name for name in names if name not in named)] = one
    if len(named) < 2:
        raise InputError("A comparison needs a list of two fits or more.")
    first, *others = (one.model for one in named.values())
    for other in others:
        if other.fingerprint != first.fingerprint:
            raise InputError(
                f"These fits have different {_difference(first, other)}, so they would differ on any engine. "
                "To choose between models, compare their `criteria`."
            )
    return Comparison(named, min(named, key=lambda name: TRUST.index(named[name].engine)), tolerance)


def _difference(first: Model, second: Model) -> str:
    if str(first.formula) != str(second.formula):
        return f"formulas ({first.formula} and {second.formula})"
    if first.input_hashes != second.input_hashes:
        return "data"
    return "priors or settings"


def stan_program(model: Model, *, tuned: bool = False, marginal: bool = False) -> "StanProgram":
    """The plain program of `stan-plain`: its `.code`, its `.data`, `.export(folder)` and `.compile()`.

    `tuned` gives the program that `stan` runs, and `marginal` that of `stan-marginal`.
    """
    from ..stan import engine

    check_request(model, DEFAULT_SEED)
    return engine.stan_program(model.design, tuned=tuned, marginal=marginal)
