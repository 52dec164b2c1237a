"""The records and replicates of them, in the units that people see."""

import numpy as np
import pandas as pd
from scipy import special

from ..common.arrays import Floats
from ..model.design import Design
from ..model.families.base import Family
from ..model.families.ordinal import Ordinal
from ..model.single_records import split_hyper


def category_scores(family: Ordinal) -> Floats:
    """The categories' own numbers, or 1, 2, ... if they are words."""
    numbers = pd.to_numeric(pd.Series(family.categories), errors="coerce").to_numpy(dtype=float)
    return np.arange(1.0, len(numbers) + 1) if np.isnan(numbers).any() or (np.diff(numbers) <= 0).any() else numbers


def as_recorded(family: Family, responses: Floats) -> Floats:
    """A design holds a category as its position."""
    return category_scores(family)[responses.astype(int)] if isinstance(family, Ordinal) else responses


def uncensored(design: Design, rng: np.random.Generator, eta: Floats, hyper: Floats) -> Floats:
    """The responses, with each censored one drawn from beyond its limit, at one draw of eta and the hyperparameters."""
    if not design.censoring.any():
        return design.response
    result, own = design.response.copy(), design.censoring != 0
    sd = np.sqrt(design.noise.variance(split_hyper(design, hyper)[1]) + design.noise.known_variance)[own]
    outward = design.censoring[own] * sd
    log_beyond = special.log_ndtr((eta[own] - result[own]) / outward)
    result[own] = eta[own] - outward * special.ndtri_exp(log_beyond + np.log1p(-rng.random(own.sum())))
    return result
