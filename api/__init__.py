"""Bayesian animal models by sparse Laplace approximation and by Stan.

Each public name is imported on first use, so that `import animalbayes` and `animalbayes --help` are instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "Model": "model.building.model",
    "Fit": "model.results.fit",
    "fit": "compare.fitting",
    "load": "compare.fitting",
    "FitWarning": "compare.fitting",
    "Comparison": "compare.comparison",
    "Tolerance": "compare.metrics",
    "compare_engines": "compare.running",
    "compare_fits": "compare.running",
    "stan_program": "compare.running",
    "describe_pedigree": "model.inputs.pedigree_description",
    "island_pedigree": "study.populations",
    "livestock_pedigree": "study.populations",
    "StudyResult": "study.result",
    "Selection": "study.selection",
    "select": "study.selection",
    "Sensitivity": "study.sensitivity",
    "prior_sensitivity": "study.sensitivity",
    "simulate": "study.simulation",
    "Study": "study.study",
    "InputError": "model.errors",
    "EngineError": "model.errors",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .compare.comparison import Comparison as Comparison
    from .compare.fitting import FitWarning as FitWarning
    from .compare.fitting import fit as fit
    from .compare.fitting import load as load
    from .compare.metrics import Tolerance as Tolerance
    from .compare.running import compare_engines as compare_engines
    from .compare.running import compare_fits as compare_fits
    from .compare.running import stan_program as stan_program
    from .model.building.model import Model as Model
    from .model.errors import EngineError as EngineError
    from .model.errors import InputError as InputError
    from .model.inputs.pedigree_description import describe_pedigree as describe_pedigree
    from .model.results.fit import Fit as Fit
    from .study.populations import island_pedigree as island_pedigree
    from .study.populations import livestock_pedigree as livestock_pedigree
    from .study.result import StudyResult as StudyResult
    from .study.selection import Selection as Selection
    from .study.selection import select as select
    from .study.sensitivity import Sensitivity as Sensitivity
    from .study.sensitivity import prior_sensitivity as prior_sensitivity
    from .study.simulation import simulate as simulate
    from .study.study import Study as Study


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
