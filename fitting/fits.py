"""Fitting a model with a named engine, and loading a saved fit."""

import warnings
from dataclasses import replace
from numbers import Integral
from pathlib import Path

from ..common.errors import InputError
from ..common.runtime.display import showing_progress
from ..common.runtime.output import Location
from ..common.runtime.progress import announce
from ..model.building.model import Model
from ..results.report.fit_report import ReportedFit
from ..results.storage.saved_fit import read_store
from .engines import DEFAULT_SEED, restore_effects, run_engine


class FitWarning(RuntimeWarning):
    """A fit failed its own diagnostics, or an engine in a comparison did not finish."""


def check_request(model: Model, seed: int) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {type(model).__name__}. Use `Model(...)` or `Model.from_file(path)`.")
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")


@showing_progress()
def fit(model: Model, engine: str = "laplace", *, seed: int = DEFAULT_SEED) -> ReportedFit:
    """Fit a model with `laplace`, `laplace-classic`, `stan` or `stan-marginal`. A seed always gives the same fit."""
    check_request(model, seed)
    announce(f"Fitting with {engine}")
    result = ReportedFit(model, run_engine(model.design, engine, seed=int(seed)))
    for failure in result.failures:
        warnings.warn(f"{engine}: {failure}", FitWarning, stacklevel=3)
    return result


def load(folder: Location) -> ReportedFit:
    """The fit that `Fit.save` or the command line wrote to a folder. It needs no other file."""
    model, posterior, arrays, versions = read_store(Path(folder).expanduser())
    if arrays is not None:
        posterior = replace(posterior, effects=restore_effects(model.design, posterior, arrays))
    loaded = ReportedFit(model, posterior)
    loaded.versions = versions
    return loaded
