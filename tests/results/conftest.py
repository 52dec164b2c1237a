from types import SimpleNamespace

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def population():
    """Five cohorts of 50, with A by the tabular method. Every fifth animal has no `mass`."""
    rng, size, count = np.random.default_rng(3), 50, 250
    cohort = np.arange(count) // size
    sire, dam = ((cohort - 1) * size + 2 * rng.integers(0, choice, count) + sex for sex, choice in enumerate((8, 25)))
    relationship = np.eye(count)
    for i in range(size, count):
        relationship[i, :i] = relationship[:i, i] = (relationship[sire[i], :i] + relationship[dam[i], :i]) / 2
        relationship[i, i] = 1 + relationship[sire[i], dam[i]] / 2
    ids = np.array([f"a{i}" for i in range(count)])
    parents = {name: np.where(cohort > 0, ids[parent], "") for name, parent in (("sire", sire), ("dam", dam))}
    genes, other = (np.linalg.cholesky(relationship) @ rng.normal(size=(count, 2))).T
    age = rng.uniform(-1, 1, count)
    records = pd.DataFrame(
        {
            "id": ids,
            "cohort": 2000 + cohort,
            "sex": np.where(np.arange(count) % 2, "female", "male"),
            "age": age,
            "nest": [f"n{nest}" for nest in rng.integers(0, 20, count)],
            "mass": np.where(np.arange(count) % 5 == 4, np.nan, 20 + 2 * age + genes + rng.normal(size=count)),
            "tarsus": 10 + 0.6 * genes + 0.8 * other + rng.normal(size=count),
            "survived": (1.5 * genes + age + rng.logistic(size=count) > 0).astype(int),
            "eggs": rng.poisson(np.exp(0.5 + 0.4 * genes)),
        }
    )
    pedigree = pd.DataFrame({"id": ids} | parents)

    def model(formula, **settings):
        return ab.Model(formula, **{"data": records, "pedigree": pedigree} | settings)

    return SimpleNamespace(ids=ids, pedigree=pedigree, records=records, relationship=relationship, model=model)


@pytest.fixture(scope="session")
def repeated(population):
    """Three records of each animal, with a genetic slope on `x`. `year` changes within an animal; `nest` does not."""
    rng, rows = np.random.default_rng(4), np.repeat(np.arange(250), 3)
    level, slope = (np.linalg.cholesky(population.relationship) @ rng.normal(size=(250, 2))).T
    x, year = rng.integers(0, 6, 750), rng.integers(12, size=750)
    y = (level + rng.normal(size=250))[rows] + 0.3 * slope[rows] * x + rng.normal(size=12)[year] + rng.normal(size=750)
    return population.records.iloc[rows].reset_index(drop=True).assign(x=x, year=year, y=y)


def known_fit(model, variances, **priors):
    """A fit whose variances, or whole covariance matrices, are given by the label of each."""
    given = {f"variance[{label}]": f"fixed({x})" for label, x in variances.items() if not np.ndim(x)}
    given |= {f"covariance[{label}]": np.asarray(x).tolist() for label, x in variances.items() if np.ndim(x)}
    return ab.fit(model.replace(priors=given | {"beta": "flat"} | priors))


def named(fit):
    return {name: values.ravel() for name, values in fit.draws.items()}


@pytest.fixture(scope="session")
def gaussian(population):
    return ab.fit(population.model("mass ~ age + animal(id)"))


@pytest.fixture(scope="session")
def binary(population):
    return ab.fit(population.model("survived ~ age + animal(id)", family="binomial"))


@pytest.fixture(scope="session")
def bivariate(population):
    return ab.fit(population.model("mvbind(mass, tarsus) ~ age + animal(id)"))


@pytest.fixture(scope="session")
def known(population):
    """A fit at known variances, and its exact joint posterior of (intercept, age, breeding values) by dense algebra."""
    priors = {"variance[animal]": "fixed(1.5)", "variance[residual]": "fixed(0.8)", "beta": "flat"}
    used = population.records.dropna(subset="mass")
    matrix = np.column_stack([np.ones(len(used)), used.age, np.eye(250)[used.index]])
    precision = matrix.T @ matrix / 0.8
    precision[2:, 2:] += np.linalg.inv(1.5 * population.relationship)
    covariance = np.linalg.inv(precision)
    fit = ab.fit(population.model("mass ~ age + animal(id)", priors=priors))
    return SimpleNamespace(fit=fit, mean=covariance @ matrix.T @ used.mass.to_numpy() / 0.8, covariance=covariance)
