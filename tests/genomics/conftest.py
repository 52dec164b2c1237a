from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed


@dataclass
class Herd:
    """Families whose genes were dropped through linked chromosomes, with the dense algebra of their relationships."""

    pedigree: pd.DataFrame
    dosages: np.ndarray
    chromosomes: np.ndarray
    folder: Path

    @property
    def ids(self):
        return self.pedigree["id"].to_numpy()

    @property
    def names(self):
        return [f"m{k}" for k in range(self.dosages.shape[1])]

    def frame(self, rows=slice(None), dosages=None):
        table = pd.DataFrame((self.dosages if dosages is None else dosages)[rows], columns=self.names)
        return pd.concat([pd.DataFrame({"id": self.ids[rows]}), table], axis=1)

    def bed(self, name="herd", rows=slice(None), dosages=None, **changes):
        count = len(self.names)
        properties = {"iid": self.ids[rows], "sid": self.names, "chromosome": self.chromosomes.astype(str)}
        properties |= {"bp_position": 1000 * np.arange(count), "allele_1": ["A"] * count, "allele_2": ["G"] * count}
        values = (self.dosages if dosages is None else dosages)[rows]
        to_bed(self.folder / f"{name}.bed", np.array(values, dtype=float), properties | changes, num_threads=1)
        return self.folder / f"{name}.bed"

    @staticmethod
    def centred(dosages):
        """W, and the denominator of G."""
        frequency = np.nanmean(dosages, axis=0) / 2
        return np.nan_to_num(dosages - 2 * frequency), 2 * frequency @ (1 - frequency)

    def g(self, dosages=None):
        centred, total = self.centred(self.dosages if dosages is None else dosages)
        return centred @ centred.T / total

    def a(self):
        """By the tabular method."""
        place, matrix = {name: k for k, name in enumerate(self.ids)}, np.eye(len(self.ids))
        for k, (_, *parents) in enumerate(self.pedigree.itertuples(index=False)):
            known = [place[parent] for parent in parents if parent in place]
            matrix[k, :k] = matrix[:k, k] = matrix[known, :k].sum(axis=0) / 2
            matrix[k, k] += matrix[known[0], known[1]] / 2 if len(known) == 2 else 0
        return matrix

    def h(self, rows, markers=slice(None)):
        a, g = self.a(), self.g(self.dosages[rows][:, markers])
        a22 = a[np.ix_(rows, rows)]
        shift, slope = np.linalg.solve([[1, g.diagonal().mean()], [1, g.mean()]], [a22.diagonal().mean(), a22.mean()])
        regression = a[:, rows] @ np.linalg.inv(a22)
        return a + regression @ (0.95 * (shift + slope * g) + 0.05 * a22 - a22) @ regression.T

    def polygenic(self, rng, markers=slice(None)):
        """With the covariance G of these markers."""
        centred, total = self.centred(self.dosages[:, markers])
        return centred @ rng.standard_normal(centred.shape[1]) / np.sqrt(total)


@pytest.fixture
def breed(tmp_path):
    def breed(animals=150, markers=300, chromosomes=3, sibs=6, seed=1):
        rng, founders, each = np.random.default_rng(seed), max(animals // 8, 6), markers // chromosomes
        genes, parents = np.empty((animals, 2, markers)), np.full((animals, 2), -1)
        genes[:founders] = rng.random((founders, 2, markers)) < rng.uniform(0.1, 0.9, markers)
        crossing = np.where(np.arange(markers) % each, min(2 / each, 0.5), 0.5)
        for k in range(founders, animals):
            is_first = (k - founders) % sibs == 0
            parents[k] = 2 * rng.integers(min(k, animals // 2) // 2, size=2) + [0, 1] if is_first else parents[k - 1]
            strands = np.cumsum(rng.random((2, markers)) < crossing, axis=1) % 2
            genes[k] = genes[parents[k][:, None], strands, np.arange(markers)]
        ids = np.array([*(f"a{k}" for k in range(animals)), ""], dtype=object)
        pedigree = pd.DataFrame({"id": ids[:-1], "sire": ids[parents[:, 0]], "dam": ids[parents[:, 1]]})
        return Herd(pedigree, genes.sum(axis=1), 1 + np.arange(markers) // each, tmp_path)

    return breed


@pytest.fixture
def herd(breed):
    return breed()


@pytest.fixture
def records(herd):
    """With a large effect of m40, an uncentred covariate and pens."""
    rng, count = np.random.default_rng(2), len(herd.ids)
    age, pen = rng.normal(500, 20, count), np.arange(count) // 5
    y = 0.02 * age + herd.polygenic(rng) + herd.dosages[:, 40] + 0.7 * rng.normal(size=count)[pen]
    return pd.DataFrame({"id": herd.ids, "age": age, "pen": pen, "y": y + rng.normal(size=count)})
