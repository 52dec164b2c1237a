"""Simulated pedigrees. Animals are numbered from 1, parents first, and an unknown parent is missing."""

import numpy as np
import pandas as pd

from ...common.arrays import Flags, Integers
from ...common.errors import InputError
from ...structures.pedigree import UNKNOWN
from ..checks import number, whole

FIRST_YEAR_SURVIVAL, ADULT_SURVIVAL, EXTRA_PAIR = 0.35, 0.55, 0.1


def island_pedigree(
    size: int = 3574, *, cohorts: int = 7, immigrants: float = 0.08, unknown: float = 0.1, seed: int = 1
) -> pd.DataFrame:
    """A wild population with overlapping cohorts: `id`, `sire`, `dam`, `sex` and `cohort`.

    The survivors of all earlier cohorts pair anew each year, and some offspring are sired outside the pair.
    `immigrants` is the part of each later cohort that has no parents on the island, and `unknown` the chance that
    a parent of any other animal goes unrecorded.
    """
    cohorts = whole("cohorts", cohorts, 2)
    size, rng = whole("size", size, 4 * cohorts), np.random.default_rng(whole("seed", seed, 0))
    immigrants, unknown = number("immigrants", immigrants, 0, 1), number("unknown", unknown, 0, 1)
    cohort = np.arange(size) * cohorts // size
    is_male = _sexes(cohort, rng)
    seasons = (rng.random(size) < FIRST_YEAR_SURVIVAL) * rng.geometric(1 - ADULT_SURVIVAL, size)
    first = np.searchsorted(cohort, np.arange(cohorts))
    # One pair of each cohort is sure to breed, so that a small population cannot die out.
    seasons[[first, first + 1]] = np.maximum(seasons[[first, first + 1]], 1)
    parents = np.full((2, size), UNKNOWN)
    for year in range(1, cohorts):
        is_adult = (cohort < year) & (year <= cohort + seasons)
        males, females = np.flatnonzero(is_adult & is_male), np.flatnonzero(is_adult & ~is_male)
        born = np.flatnonzero((cohort == year) & (rng.random(size) >= immigrants))
        mates, nest = np.resize(rng.permutation(males), len(females)), rng.integers(len(females), size=len(born))
        sires = np.where(rng.random(len(born)) < EXTRA_PAIR, rng.choice(males, len(born)), mates[nest])
        parents[:, born] = sires, females[nest]
    parents[rng.random(parents.shape) < unknown] = UNKNOWN
    return _as_table(parents, is_male, cohort)


def livestock_pedigree(size: int = 100_000, *, generations: int = 10, sires: int = 100, seed: int = 1) -> pd.DataFrame:
    """A closed herd with discrete generations: `id`, `sire`, `dam`, `sex` and `cohort`.

    Each animal's sire is one of `sires` males of the generation before, and its dam is any female of it.
    """
    generations, sires = whole("generations", generations, 2), whole("sires", sires)
    size, rng = whole("size", size), np.random.default_rng(whole("seed", seed, 0))
    if size < 2 * sires * generations:
        raise InputError(
            f"{size:,} animals in {generations} generations have too few males for {sires:,} sires in each. "
            "Raise `size`, or lower `sires`."
        )
    cohort = np.arange(size) * generations // size
    is_male = _sexes(cohort, rng)
    members = np.split(np.arange(size), np.searchsorted(cohort, np.arange(1, generations)))
    parents = np.full((2, size), UNKNOWN)
    for adults, born in zip(members, members[1:], strict=False):
        chosen = rng.choice(adults[is_male[adults]], sires, replace=False)
        parents[:, born] = rng.choice(chosen, len(born)), rng.choice(adults[~is_male[adults]], len(born))
    return _as_table(parents, is_male, cohort)


def _sexes(cohort: Integers, rng: np.random.Generator) -> Flags:
    """Consecutive pairs in a cohort have one animal of each sex, in random order."""
    place = np.arange(len(cohort)) - np.searchsorted(cohort, cohort)
    return (rng.random(len(cohort)) < 0.5)[np.arange(len(cohort)) - place % 2] ^ (place % 2 == 1)


def _as_table(parents: Integers, is_male: Flags, cohort: Integers) -> pd.DataFrame:
    sire, dam = (pd.arrays.IntegerArray(parent + 1, parent == UNKNOWN) for parent in parents)
    sex = pd.array(["female", "male"], dtype="str")[is_male.astype(int)]
    return pd.DataFrame({"id": np.arange(len(cohort)) + 1, "sire": sire, "dam": dam, "sex": sex, "cohort": cohort + 1})
