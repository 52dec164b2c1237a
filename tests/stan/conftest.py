"""Small models, and their joint normal distribution in dense algebra."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from animalbayes.model.building.model import Model
from scipy import linalg


class Herd:
    """An inbred pedigree with unknown parents and unrecorded animals, and repeated records with gaps."""

    def __init__(self, size=22):
        rng = np.random.default_rng(3)
        ids = np.array([f"a{i}" for i in range(size)] + [None], dtype=object)
        sire = np.array([2 * rng.integers(min(i // 2, 5)) if i > 4 and i != 9 else -1 for i in range(size)])
        dam = np.array([2 * rng.integers(min(i // 2, 6)) + 1 if i > 4 and i % 7 else -1 for i in range(size)])
        self.pedigree = pd.DataFrame({"id": ids[:-1], "sire": ids[sire], "dam": ids[dam]})
        relationship = np.zeros((size + 1, size + 1))
        for i in range(size):
            relationship[i, :i] = relationship[:i, i] = (relationship[sire[i], :i] + relationship[dam[i], :i]) / 2
            relationship[i, i] = 1 + relationship[sire[i], dam[i]] / 2
        self.relationship = pd.DataFrame(relationship[:-1, :-1], index=ids[:-1], columns=ids[:-1])
        self.rounded_inverse = self._triplets(np.linalg.inv(self.relationship).round(3))
        ring = np.roll(np.eye(size), 1, axis=0)
        self.lattice_inverse = self._triplets(1.3 * np.eye(size) - 0.4 * (ring + ring.T))
        self.single = self._records(rng, ids[2 : size - 3])
        self.repeated = self._records(rng, np.repeat(ids[2 : size - 3], rng.integers(1, 4, size - 5)))

    def _triplets(self, matrix):
        rows, columns = np.nonzero(np.tril(matrix))
        ids = self.pedigree.id.to_numpy()
        return pd.DataFrame({"id1": ids[rows], "id2": ids[columns], "value": matrix[rows, columns]})

    @staticmethod
    def _records(rng, ids):
        count = len(ids)
        trials = rng.integers(1, 3, count)
        table = pd.DataFrame({"id": ids, "x": rng.normal(size=count), "year": rng.choice(list("pqr"), count)})
        table = table.assign(y=3 + rng.normal(size=count), y2=rng.normal(size=count), y3=rng.normal(size=count))
        table = table.assign(gaps=table.y2.where(np.arange(count) % 4 > 0), row=[f"r{i}" for i in range(count)])
        table = table.assign(
            even=table.y2.where(np.arange(count) % 2 == 0), odd=table.y3.where(np.arange(count) % 2 > 0)
        )
        table = table.assign(trials=trials, wins=rng.binomial(trials, 0.5), alive=rng.integers(2, size=count))
        return table.assign(count=rng.poisson(1.5, count), time=rng.uniform(0.5, 2, count))

    def design(self, formula, records="single", relatives="pedigree", **keys):
        key = "inverse" if relatives.endswith("inverse") else relatives
        if "cov=other" in formula:
            keys["matrices"] = {"other": self.relationship**2}
        return Model(formula, getattr(self, records), **{key: getattr(self, relatives)}, **keys).design


@dataclass
class Joint:
    """All effects, term by term and component by component: their covariance, Z, and the residual covariance."""

    covariance: np.ndarray
    incidence: np.ndarray
    residual: np.ndarray
    sampled: np.ndarray
    """Where each entry of Stan's `effect` is among them."""

    @classmethod
    def of(cls, reduction, hyper):
        design = reduction.design
        blocks, columns, sampled, start = [np.zeros((0, 0))], [np.zeros((len(design.record), 0))], {}, 0
        for term, split, places in zip(design.terms, reduction.splits, reduction.places, strict=True):
            relationship = np.linalg.inv(term.structure.precision.toarray())
            if term.zero_sum:
                pull = relationship @ term.zero_sum.weights
                relationship -= np.outer(pull, pull) / (pull @ term.zero_sum.weights + term.zero_sum.slack)
            blocks.append(np.kron(term.covariance.matrix(hyper), relationship))
            for k, place in enumerate(places):
                columns.append(np.eye(term.structure.size)[term.level[:, k]] * term.weight[:, [k]])
                sampled |= dict(zip(place, start + split.sampled, strict=True))
                start += term.structure.size
        residual = design.residual_matrix(hyper)[np.ix_(design.trait, design.trait)]
        residual = residual * (design.record[:, None] == design.record)
        order = np.array([sampled[place] for place in sorted(sampled)], dtype=int)
        return cls(linalg.block_diag(*blocks), np.hstack(columns), residual, order)

    def given_sampled(self, effect):
        """The mean and covariance of all effects."""
        cross = self.covariance[:, self.sampled]
        slope = cross @ np.linalg.pinv(cross[self.sampled], 1e-12)
        return slope @ effect, self.covariance - slope @ cross.T

    def given_records(self, errors, mean, covariance):
        cross = covariance @ self.incidence.T
        slope = cross @ np.linalg.inv(self.incidence @ cross + self.residual)
        return mean + slope @ (errors - self.incidence @ mean), covariance - slope @ cross.T


@pytest.fixture(scope="session")
def herd():
    return Herd()


@pytest.fixture(scope="session")
def joint():
    return Joint.of
