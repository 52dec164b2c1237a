"""What each command does. Results go to standard output, and progress and errors to standard error."""

from argparse import Namespace
from typing import Any

from .cli import DONE, FAILED
from .compare.fitting import fit
from .model.display import showing_progress
from .model.model import Model
from .model.output import check_output
from .model.progress import announce

FIT_FILES = ("summary.csv", "breeding_values.csv", "posterior.nc", "run.json", "report.html", "posteriors.png")


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """The options that the user gave, so that the defaults stay those of the Python functions."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def read_model(arguments: Namespace) -> Model:
    announce("Reading the model")
    return Model.from_file(arguments.source)


def run_fit(arguments: Namespace) -> int:
    check_output(arguments.out, FIT_FILES)
    with showing_progress(always=True):
        result = fit(read_model(arguments), **given(arguments, "engine", "seed"))
        result.save(arguments.out)
    print(f"{result}\n\nReport: {arguments.out / 'report.html'}")
    return FAILED if result.failures else DONE
