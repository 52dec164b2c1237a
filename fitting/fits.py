"""Fitting a model with a named engine, and loading a saved fit."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import pandas as pd

from ..common.errors import InputError
from ..common.runtime.display import showing_progress
from ..common.runtime.output import Location
from ..common.runtime.progress import announce
from ..model.building.model import Model
from ..results.fit import Fit
from ..results.storage.saved_fit import read_store
from .engines import DEFAULT_SEED, ENGINES, check_engine, run_engine


class FitWarning(RuntimeWarning):
    """A fit failed its own diagnostics or has a caution, or an engine in a comparison did not finish."""


def check_request(model: Model, seed: int) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {type(model).__name__}. Use `Model(...)` or `Model.from_file(path)`.")
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")


@showing_progress()
def fit(model: Model, engine: str = "laplace", *, seed: int = DEFAULT_SEED) -> Fit:
    """Fit a model with an engine such as `laplace` or `stan`. A seed always gives the same fit."""
    check_request(model, seed)
    announce(f"Fitting with {engine}")
    _warn(_cautions(model.notes))  # before the wait
    result = Fit(model, run_engine(model.design, engine, seed=int(seed)))
    _warn(f"{engine}: {failure}" for failure in result.failures)
    _warn(note for note in _cautions(result.notes) if note not in model.notes)
    return result


def likelihood_ratio_tests(model: Model, variance: str | None = None) -> pd.DataFrame:
    """REML's test of each variance, or of the one named, against zero. The p-value allows for the boundary."""
    from ..laplace import reml

    check_request(model, DEFAULT_SEED)
    return reml.likelihood_ratio_tests(model.design, variance)


def _cautions(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if note.startswith("Caution:")]


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, FitWarning, stacklevel=4)


def load(folder: Location) -> Fit:
    """The fit that `Fit.save` or the command line wrote to a folder. It needs no other file."""
    model, posterior, arrays, versions = read_store(Path(folder).expanduser())
    if arrays is not None:
        restore = ENGINES[check_engine(posterior.engine)].restore
        posterior = replace(posterior, effects=restore(model.design, posterior, arrays))
    loaded = Fit(model, posterior)
    loaded.versions = versions
    return loaded
