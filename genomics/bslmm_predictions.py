"""Breeding values from BSLMM's draws: the sparse markers' part, plus the polygenic term given each draw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..common.arrays import Floats, Integers
from ..inputs.genotypes import in_blocks
from .bslmm_chains import Run
from .bslmm_moves import POLYGENIC, PRECISION
from .eigenbasis import Eigenbasis

THINNING = 4
"""Of the draws for the SDs and intervals, each of which needs a draw of every animal. The means use every sweep."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """`order` is the position among all markers of each one that was sampled, and `unit` that of the response."""

    basis: Eigenbasis
    run: Run
    order: Integers
    unit: float

    def table(self, rng: np.random.Generator) -> pd.DataFrame:
        effect = self.basis.model.effect
        sparse_mean = self._sparse(sparse.csr_array(self.run.means.effects[:, None]))[0]
        mean = (sparse_mean + self._polygenic(self.run.means.pull[:, None]))[effect.term.private :, 0]
        values = self._draws(rng)[effect.term.private :]
        low, high = np.quantile(values, [0.025, 0.975], axis=1) + mean - values.mean(axis=1)
        columns = {"mean": mean, "sd": values.std(axis=1, ddof=1), "q2.5": low, "q97.5": high}
        return self.unit * pd.DataFrame(columns, index=effect.ids)

    def _draws(self, rng: np.random.Generator) -> Floats:
        """Given its effects, a draw of the polygenic term is one from the prior, moved by the data less its own."""
        draws, basis, effect = self.run.draws[::THINNING], self.basis, self.basis.model.effect
        starts = np.cumsum([0, *(len(draw.members) for draw in draws)])
        entries = np.concatenate([d.effects for d in draws]), np.concatenate([d.members for d in draws]), starts
        values, fitted = self._sparse(sparse.csc_array(entries, shape=(len(self.order), len(draws))).tocsr())
        polygenic, precision = np.array([draw.hyper[[POLYGENIC, PRECISION]] for draw in draws]).T
        structure, ratio = effect.term.structure, polygenic / basis.values.mean()
        prior = structure.colour(rng.standard_normal((structure.size, len(draws)))) * np.sqrt(ratio / precision)
        simulated = basis.contrasts.T @ (effect.term.matrices[effect.column] @ prior)
        simulated += rng.standard_normal(simulated.shape) / np.sqrt(precision)
        left = basis.response[:, None] / self.unit - fitted - simulated
        return values + effect.scale * prior + self._polygenic(left * polygenic / (np.outer(basis.values, ratio) + 1))

    def _polygenic(self, pull: Floats) -> Floats:
        """(levels, columns): the covariance of each breeding value with the contrasts, per unit of b, times `pull`."""
        effect = self.basis.model.effect
        levels = effect.term.matrices[effect.column].T @ (self.basis.contrasts @ pull)
        return effect.scale * effect.term.structure.multiply(levels) / self.basis.values.mean()

    def _sparse(self, effects: sparse.csr_array) -> tuple[Floats, Floats]:
        """What `effects` (sampled markers, columns) give each level of the term, and each contrast."""
        model = self.basis.model
        genotypes, frequency = model.genomic.genotypes(), model.genomic.markers["frequency"].to_numpy()
        values = np.zeros((len(genotypes.labels), effects.shape[1]))
        for block in in_blocks(np.flatnonzero(np.diff(effects.indptr))):
            values += genotypes.centred(self.order[block], frequency[self.order[block]]) @ effects[block]
        reached = np.isin(genotypes.rows, model.genotypes.rows)
        return model.structure.extend(values), self.basis.rotation @ values[reached]
