"""Study files: TOML with the keys of `Study`, a model, and optionally a generated population in place of its data."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import InputError, choice
from ...inputs.model_file import locate_tables, read_toml
from ...inputs.settings import KEYS as MODEL_KEYS
from ...inputs.settings import TABLE_KEYS, make_settings
from ...model.formula.grammar import parse_formula
from ..checks import table, whole
from ..simulate.populations import island_pedigree, livestock_pedigree
from .options import KEYS

GENERATORS: dict[str, Callable[..., pd.DataFrame]] = {"island": island_pedigree, "livestock": livestock_pedigree}


def read_study_file(path: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    keys = read_toml(path) | dict(changes)
    for key in keys:
        choice("study key", key, (*KEYS, "seed", "model", "population"))
    for key in ("kind", "model"):
        if key not in keys:
            raise InputError(f"{path} has no `{key}`. Plain keys belong above any [table] in the file.")
    population, given = keys.pop("population", None), keys["model"]
    if isinstance(given, str):
        path = path.parent / Path(given).expanduser()
        given = read_toml(path)
    model = table("model", given, MODEL_KEYS)
    if "formula" not in model:
        raise InputError(f"The model in {path} needs a `formula` in quotes.")
    if population is None:
        if not model.keys() & {"data", "pedigree"}:
            raise InputError(f"The model in {path} needs `data` or a `pedigree`, or the study a [population].")
        return keys | {"model": model | locate_tables(path, model)}
    if model.keys() & TABLE_KEYS or keys.get("from_fit"):
        raise InputError("A generated [population] has no real data: the study can name no table, nor use `from_fit`.")
    tables = _generate(population)
    for response in parse_formula(make_settings({"formula": model["formula"]}).formula).responses:
        if not response.column or response.column in tables["data"]:
            raise InputError(f"In a generated population the response must be a new name, and not {response.text}.")
    return keys | {"model": model | tables}


def _generate(given: Any) -> dict[str, pd.DataFrame]:
    generator = GENERATORS[choice("generator", table("population", given).get("generator", "island"), GENERATORS)]
    arguments = inspect.signature(generator).parameters
    keys = table("population", given, ("generator", "recorded", "known_dams", *arguments))
    pedigree = generator(**{key: value for key, value in keys.items() if key in arguments})
    if not isinstance(known_dams := keys.get("known_dams", False), bool):
        raise InputError(f"`known_dams` must be true or false, not {known_dams!r}.")
    records = pedigree[pedigree["dam"].notna()] if known_dams else pedigree
    if (count := whole("recorded", keys.get("recorded", len(records)), 2)) > len(records):
        raise InputError(f"Only {len(records):,} animals can be `recorded` in this population, and not {count:,}.")
    records = records.iloc[np.sort(np.random.default_rng(keys.get("seed", 1)).permutation(len(records))[:count])]
    return {"data": records, "pedigree": pedigree[["id", "sire", "dam"]]}
