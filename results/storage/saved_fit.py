"""A fit's files: the tables for people, and the model and posterior from which it loads again."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ...common.arrays import Floats
from ...common.errors import InputError, first_few
from ...common.runtime.files import read_json, write_json
from ...common.runtime.output import recover
from ...model.building.model import Model
from ..posterior import Posterior, WeightedSample

FORMAT_VERSION = 1
"""Of the JSON files for people and their programs."""
STORE, STORE_FORMAT = "saved", 2
"""Format 1 differs only in which effects a Stan fit holds, and its diagnostics say which."""
_PLAIN = ("engine", "seed", "criteria", "diagnostics", "seconds")


def versions() -> dict[str, str]:
    packages = ("animalbayes", "numpy", "scipy", "pandas", "numba", "scikit-sparse", "cmdstanpy")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def write_store(folder: Path, model: Model, posterior: Posterior, made_with: dict[str, str]) -> None:
    """Everything that `read_store` needs, as JSON and plain arrays."""
    store = folder / STORE
    (store / "model").mkdir(parents=True)
    model.save(store / "model")
    groups: dict[str, Any] = {
        "draws": {name: getattr(posterior, name) for name in ("hyper", "beta", "rate", "beta_marginals")},
        "marginals": dict(enumerate(posterior.marginals)),
        "weighted": vars(posterior.weighted) if posterior.weighted else {},
        "sample_stats": posterior.sample_stats,
        "effects": posterior.effects.arrays() if posterior.effects else {},
    }
    arrays = {f"{group}.{name}": x for group, named in groups.items() for name, x in named.items() if x is not None}
    np.savez(store / "posterior.npz", allow_pickle=False, **arrays)
    header = {"format_version": STORE_FORMAT, "versions": made_with, "has_effects": posterior.effects is not None}
    write_json(store / "posterior.json", header | {k: getattr(posterior, k) for k in (*_PLAIN, "failures", "notes")})


def read_store(folder: Path) -> tuple[Model, Posterior, dict[str, Floats] | None, dict[str, str]]:
    """The model, the posterior without its `effects`, the arrays that restore those, and the versions that made it."""
    recover(folder)
    store = folder / STORE
    if not (store / "posterior.json").is_file():
        inner = sorted(path.parents[1] for path in folder.glob(f"*/{STORE}/posterior.json"))
        remedy = f"Choose among {first_few(inner)}." if inner else "Give the folder that `fit.save` or `--out` wrote."
        raise InputError(f"{folder} is not a saved fit. {remedy}")
    with _explained(folder):
        header = read_json(store / "posterior.json")
        if header["format_version"] not in range(1, STORE_FORMAT + 1):
            raise InputError(
                f"{folder} is in format {header['format_version']}, and this version of animalbayes reads up to "
                f"format {STORE_FORMAT}. Load it with the version that saved it, which its run.json names."
            )
        groups: dict[str, dict[str, Any]] = {"marginals": {}, "weighted": {}, "sample_stats": {}, "effects": {}}
        with (store / "posterior.npz").open("rb") as stream:
            for key, values in np.load(stream).items():
                group, _, name = key.partition(".")
                groups.setdefault(group, {})[name] = values
        posterior = Posterior(
            **{name: header[name] for name in _PLAIN},
            **groups["draws"],
            marginals=tuple(groups["marginals"].values()),
            weighted=WeightedSample(**groups["weighted"]) if groups["weighted"] else None,
            sample_stats=groups["sample_stats"],
            failures=tuple(header["failures"]),
            notes=tuple(header["notes"]),
        )
        effects = groups["effects"] if header["has_effects"] else None
        return Model.load(store / "model"), posterior, effects, header["versions"]


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"The saved fit in {folder} is incomplete or damaged ({error}). Run the fit again.") from error
