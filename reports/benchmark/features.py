"""The time of each feature, at the usual size and at ten times it."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import animalbayes as ab
import numpy as np
import pandas as pd

from ..inputs import side_by_side, simulated, template
from ..page import Run
from .processes import run_command, write_inputs

FORMULA = "y ~ sex + animal(id) + (1|cohort)"
FAMILIES: list[tuple[dict[str, Any], dict[str, float]]] = [
    ({"family": "binomial", "link": "probit"}, {}),
    ({"family": "binomial", "trials": "seasons"}, {}),
    ({"family": "beta_binomial", "trials": "seasons"}, {"shape": 5}),
    ({"family": "poisson", "exposure": "seasons"}, {}),
    ({"family": "zero_inflated_poisson", "exposure": "seasons"}, {"zero_probability": 0.3}),
    ({"family": "negative_binomial", "exposure": "seasons"}, {"shape": 3}),
]


def summarise(model: ab.Model) -> None:
    fit = ab.fit(model)
    fit.summary(), fit.breeding_values()


def tasks(pedigree: pd.DataFrame, folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    animals = pedigree[["id", "sex", "cohort"]].assign(seasons=np.random.default_rng(1).integers(1, 7, len(pedigree)))
    for keys, parameters in FAMILIES:
        model = simulated(template(pedigree, animals, **keys), parameters | {"variance[animal]": 0.5})
        yield f"fit, {keys['family']} {keys.get('link', '')}", partial(summarise, model)
    truth = {"variance[animal]": 0.4, "variance[cohort]": 0.1, "variance[residual]": 0.5}
    blank = template(pedigree, animals, FORMULA.partition("~")[2])
    further = {name: ab.simulate(blank, truth, seed=seed).y for seed, name in enumerate("zw", 2)}
    records = ab.simulate(blank, truth).assign(**further)
    path = write_inputs(folder, pedigree, records, FORMULA)
    model = ab.Model.from_file(path)
    fit, other = ab.fit(model), ab.fit(model, seed=2)
    yield "fit, Gaussian, 3 variances", partial(summarise, model)
    yield "fit, two traits", partial(summarise, model.replace(formula="mvbind(y, z) ~ sex + animal(id)"))
    three = model.replace(formula=FORMULA.replace("y ~", "mvbind(y, z, w) ~"))
    yield "fit, three traits, 18 variances and correlations", partial(summarise, three)
    yield "read a model file and its tables", partial(ab.Model.from_file, path)
    yield "simulate", partial(ab.simulate, fit)
    yield "genetic trend", partial(fit.genetic_trend, "cohort")
    yield "predict 1,000 records", partial(fit.predict, records.head(1000))
    yield "select", partial(ab.select, model)
    yield "fit and save, with the report", lambda: ab.fit(model).save(folder / "saved")
    yield "load, and summarise", lambda: ab.load(folder / "saved").summary()
    yield "compare two fits", lambda: ab.compare_fits([fit, other]).table
    yield (
        "`animalbayes pedigree`",
        partial(run_command, "pedigree", folder / "pedigree.csv", "--out", folder / "described"),
    )
    for command in ("fit", "select"):
        yield f"`animalbayes {command}`", partial(run_command, command, path, "--out", folder / command)


def timed(task: Callable[[], object]) -> float:
    began = time.perf_counter()
    task()
    return time.perf_counter() - began


def measure(run: Run) -> pd.DataFrame:
    rows, size = [], run.size(3574, 200)
    islands = [ab.island_pedigree(size, seed=seed) for seed in range(2, 12)]
    for pedigree in run.size([islands[0], side_by_side(islands)], islands[:1]):
        with tempfile.TemporaryDirectory() as folder:
            for name, task in tasks(pedigree, Path(folder)):
                if len(pedigree) == size and not run.quick and not name.startswith("`"):
                    task()  # the first call in a process also loads libraries and kernels
                rows.append({"work": name.strip(), "animals": len(pedigree), "seconds": timed(task)})
    _, first_task = next(tasks(ab.island_pedigree(10 * size, seed=2), Path()))
    rows.append({"work": "connected", "animals": 0, "seconds": timed(first_task)})
    if run.data:
        records, pedigree = (run.data / "gryphon" / name for name in ("records.csv", "pedigree.csv"))
        formula = "mvbind(bwt, tarsus) ~ C(sex) + animal(id)"
        seconds = timed(lambda: summarise(ab.Model(formula, records, pedigree=pedigree)))
        rows.append({"work": "gryphons", "animals": 0, "seconds": seconds})
    return pd.DataFrame(rows)
