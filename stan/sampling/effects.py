"""Joint draws of every random effect, from the ones that Stan sampled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...common.arrays import Floats, Integers
from ...model.design import Design

BATCH_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class SampledEffects:
    """`effect` has Stan's sampled levels for each of the `available` positions in `hyper` and `beta`.

    Here they are all the levels, term by term and component by component.
    """

    design: Design
    hyper: Floats
    beta: Floats
    available: Integers
    effect: Floats

    def arrays(self) -> dict[str, Floats]:
        return {"available": self.available, "all_effects": self.effect}

    def thinned(self, most: int) -> Self:
        kept = slice(None, None, -(-len(self.available) // most))
        return replace(self, available=self.available[kept], effect=self.effect[kept].copy())

    def draw(self, positions: Integers) -> Iterator[tuple[Integers, tuple[Floats, ...]]]:
        """Batches of the positions, with each term's effects (batch, levels, components)."""
        if not np.isin(positions, self.available).all():
            raise ValueError("Stan's effects were kept only at the available positions.")
        values = len(self.design.record) + sum(term.structure.size * term.covariance.size for term in self.design.terms)
        size = max(1, BATCH_VALUES // values)
        for start in range(0, len(positions), size):
            batch = positions[start : start + size]
            sampled = self.effect[np.searchsorted(self.available, batch)].astype(float)
            yield batch, tuple(values.T for values in self._complete(batch, sampled))

    def _complete(self, positions: Integers, sampled: Floats) -> list[Floats]:
        """Each term's effects (components, levels, draws), from Stan's (draws, levels)."""
        shapes = [(term.covariance.size, term.structure.size) for term in self.design.terms]
        parts = np.split(sampled.T, np.cumsum([components * levels for components, levels in shapes], dtype=int))
        return [part.reshape(*shape, -1) for part, shape in zip(parts, shapes, strict=False)]
