"""The simulated populations and traits that the reports share."""

from typing import Any

import animalbayes as ab
import numpy as np
import pandas as pd

from .page import Run

PAPER_PRIORS = {"beta": "normal(0, 148.3)", "variance": "inv_gamma(0.5, 0.5)"}
PARENTS = ["id", "sire", "dam"]
LOGIT_VARIANCE = np.pi**2 / 3


def island(run: Run) -> pd.DataFrame:
    return ab.island_pedigree(run.size(3574, 300))


def side_by_side(pedigrees: list[pd.DataFrame]) -> pd.DataFrame:
    """Unrelated populations in one pedigree. Each must be numbered from 1."""
    starts = np.cumsum([0, *map(len, pedigrees)])
    moved = (one.assign(**(one[PARENTS] + start)) for one, start in zip(pedigrees, starts, strict=False))
    return pd.concat(moved, ignore_index=True)


def some(animals: pd.DataFrame, fraction: float) -> pd.DataFrame:
    return animals.sample(frac=fraction, random_state=1).sort_index()


def template(pedigree: pd.DataFrame, records: pd.DataFrame, terms: str = "animal(id)", **keys: Any) -> ab.Model:
    """A model of `y` on these rows, with a placeholder response, from which to simulate.

    Counts and proportions have no residual, as in the papers, unless `overdispersion` is given.
    """
    keys = {"overdispersion": False} | keys
    alternating = (pd.factorize(records.id)[0] + records.groupby("id").cumcount().to_numpy()) % 2
    return ab.Model(f"y ~ {terms}", records.assign(y=alternating), pedigree=pedigree, **keys)


def simulated(model: ab.Model, parameters: dict[str, float], seed: int = 1) -> ab.Model:
    return model.replace(data=ab.simulate(model, parameters, seed=seed))


def at_heritability(h2: float, family: str = "gaussian", link: str | None = None) -> dict[str, float]:
    if family == "gaussian":
        return {"variance[animal]": h2, "variance[residual]": 1 - h2}
    return {"variance[animal]": h2 / (1 - h2) * (1 if link == "probit" else LOGIT_VARIANCE)}


def records_at(pedigree: pd.DataFrame, h2: float, fraction: float = 1, **keys: Any) -> pd.DataFrame:
    """The columns `id` and `y` of a Gaussian or binary trait."""
    model = template(pedigree, some(pedigree, fraction)[["id"]], **keys)
    return ab.simulate(model, at_heritability(h2, **keys))
