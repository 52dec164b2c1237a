import numpy as np
import pandas as pd
import pytest
from animalbayes.fitting.engines import run_engine
from animalbayes.results.summary import summarise


def _tabular(rows):
    """A by the tabular method, from (id, sire, dam) rows with parents first."""
    position = {row[0]: i for i, row in enumerate(rows)}
    matrix = np.zeros((len(rows) + 1, len(rows) + 1))
    for i, (_, sire, dam) in enumerate(rows):
        s, d = position.get(sire, -1), position.get(dam, -1)
        matrix[i, :i] = matrix[:i, i] = (matrix[s, :i] + matrix[d, :i]) / 2
        matrix[i, i] = 1 + matrix[s, d] / 2
    return pd.DataFrame(matrix[:-1, :-1], index=list(position), columns=list(position))


def _population(seed=0, size=90):
    """An inbred pedigree with some unknown parents, and one record for each animal."""
    rng, founders = np.random.default_rng(seed), size // 6
    rows = [(str(i), None, None) for i in range(1, founders + 1)]
    for i in range(founders + 1, size + 1):
        sire, dam = 2 * rng.integers(1, i // 2, 2) - (1, 0)
        rows.append((str(i), str(sire) if rng.random() > 0.1 else None, str(dam) if rng.random() > 0.1 else None))
    genetic = np.linalg.cholesky(_tabular(rows)) @ rng.normal(size=(size, 2))
    records = pd.DataFrame({"id": [row[0] for row in rows], "sex": np.resize(["M", "F"], size)})
    records["age"], records["nest"] = rng.uniform(1, 5, size), rng.choice(list("abcde"), size)
    records["mass"] = 10 + (records.sex == "M") + 0.3 * records.age + genetic[:, 0] + rng.normal(size=size)
    records["tarsus"] = genetic.sum(axis=1) + rng.normal(size=size)
    records["alive"], records["eggs"] = (records.tarsus > 0).astype(int), rng.poisson(3, size)
    return pd.DataFrame(rows, columns=["id", "sire", "dam"]), records


@pytest.fixture(scope="session")
def population():
    return _population


@pytest.fixture
def pedigree():
    return _population()[0]


@pytest.fixture
def records():
    return _population()[1]


@pytest.fixture(scope="session")
def tabular():
    return lambda pedigree: _tabular(list(pedigree.itertuples(index=False)))


@pytest.fixture(scope="session")
def dense():
    return lambda structure: pd.DataFrame(
        structure.multiply(np.eye(structure.size)), index=structure.labels, columns=structure.labels
    )


@pytest.fixture(scope="session")
def fitted():
    """The summary and the mean breeding values by id."""

    def fit(model):
        posterior, term = run_engine(model.design, "laplace"), model.design.terms[0]
        values = pd.Series(posterior.marginals[0][:, 0, 0], index=term.structure.labels)
        return summarise(model.design, posterior), values

    return fit


@pytest.fixture
def write(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save
