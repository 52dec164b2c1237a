import animalbayes as ab
import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_model():
    """A model on a small island whose responses are noise: `y` and `z` real, `b` binary, `k` out of `n`."""

    def make(formula, size=300, **keys):
        animals, rng = ab.island_pedigree(size, cohorts=7 if size > 1000 else 4), np.random.default_rng(0)
        records = animals.assign(
            x=rng.normal(3, 2, size),
            y=rng.normal(20, 3, size),
            z=np.where(rng.random(size) < 0.3, np.nan, rng.normal(size=size)),
            b=rng.integers(2, size=size),
            k=rng.integers(4, size=size),
            n=rng.integers(3, 9, size=size),
        )
        pedigree = animals[["id", "sire", "dam"]].assign(origin=np.where(animals["cohort"] > 1, "away", "home"))
        return ab.Model(formula, records, **({} if "inverse" in keys else {"pedigree": pedigree}), **keys)

    return make


@pytest.fixture(scope="session")
def halves():
    return {"variance[animal]": 0.5, "variance[residual]": 0.5}
