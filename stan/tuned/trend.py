"""How the posterior of the sampler's z changes with the SDs, learnt from warm-up so that the program can undo it.

Otherwise an SD can move only as fast as thousands of effects drift together, which takes tens of iterations.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...common.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Trend:
    """Stan's z stands for exp(stretch·d)[owner] · (z + lean·d), where d is the SDs' departure from `typical_sd`."""

    owner: Integers
    typical_sd: Floats
    lean: Floats
    stretch: Floats

    @classmethod
    def none(cls, owner: Integers, variance: Floats) -> "Trend":
        count = len(variance)
        return cls(owner, np.sqrt(variance + 1e-300), np.zeros((len(owner), count)), np.zeros((count, count)))

    @classmethod
    def estimate(cls, owner: Integers, variance: Floats, z: Floats) -> "Trend":
        """From draws (draws, variances) and (draws, levels) that were made with no trend."""
        flat = cls.none(owner, np.median(variance, axis=0))
        departure = flat._departure(variance)
        members = sparse.csr_array(
            (np.ones(len(owner)), (np.arange(len(owner)), owner)), (len(owner), len(flat.stretch))
        )
        errors = z - departure @ _lean(members, departure, z).T
        squares = (errors - errors.mean(axis=0)) ** 2
        spread = squares / (squares.mean(axis=0) + 1e-300) @ members / np.maximum(members.sum(axis=0), 1)
        stretch = _slopes(departure, spread) / 2
        lean = _lean(members, departure, z / np.exp(departure @ stretch.T)[:, owner])
        return cls(owner, flat.typical_sd, lean, stretch)

    def data(self) -> dict[str, Floats]:
        return {"typical_sd": self.typical_sd, "lean": self.lean, "stretch": self.stretch}

    def remove(self, variance: Floats, z: Floats) -> Floats:
        """The z under this trend that means what `z` did under none."""
        departure = self._departure(variance)
        return z / np.exp(self.stretch @ departure)[self.owner] - self.lean @ departure

    def _departure(self, variance: Floats) -> Floats:
        """Linear in a small SD and logarithmic in a large one, so that neither tail is extrapolated far."""
        return np.log(0.5 + 0.5 * np.sqrt(variance) / self.typical_sd)


def _lean(members: sparse.csr_array, departure: Floats, z: Floats) -> Floats:
    """A few draws cannot give each level a slope. But a term's effects move together, along their posterior mean."""
    mean = z.mean(axis=0)
    along = sparse.diags_array(mean) @ members
    return along @ _slopes(departure, (z - mean) @ along / np.maximum(mean**2 @ members, 1.0))


def _slopes(departure: Floats, responses: Floats) -> Floats:
    """(responses, variances), by regression with a ridge for SDs that move as one, as they do under a fixed total."""
    spread = departure.std(axis=0)
    spread[spread < 1e-9] = np.inf
    standard = (departure - departure.mean(axis=0)) / spread
    gram = standard.T @ standard + 0.02 * len(standard) * np.eye(len(spread))
    return np.linalg.solve(gram, standard.T @ responses).T / spread
