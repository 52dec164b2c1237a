"""What a pedigree holds: its depth, founders, inbreeding and families, with F and A⁻¹ as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..common.arrays import Integers
from ..common.presentation.printing import Described
from ..structures.pedigree import UNKNOWN, Pedigree
from .pedigree_reader import read_pedigree
from .settings import make_settings
from .tables import Source


@dataclass(frozen=True, eq=False, repr=False)
class PedigreeDescription(Described):
    """`notes` lists the repairs."""

    name: str
    pedigree: Pedigree
    notes: tuple[str, ...]

    @property
    def statistics(self) -> dict[str, float]:
        pedigree = self.pedigree
        sire, dam, inbreeding = pedigree.sire, pedigree.dam, pedigree.inbreeding
        known = (sire != UNKNOWN).astype(int) + (dam != UNKNOWN)
        statistics = {
            "animals": pedigree.size,
            "generations": int(pedigree.generation.max()) + 1,
            "founders": int(np.sum(known == 0)),
            "with one known parent": int(np.sum(known == 1)),
            "with two known parents": int(np.sum(known == 2)),
            "inbred animals": int(np.sum(inbreeding > 0)),
            "mean inbreeding": float(inbreeding.mean()),
            "greatest inbreeding": float(inbreeding.max()),
        }
        statistics |= _family_sizes("sires", "offspring per sire", sire[sire != UNKNOWN])
        statistics |= _family_sizes("dams", "offspring per dam", dam[dam != UNKNOWN])
        return statistics | _family_sizes("full-sib families", "family size", (sire * pedigree.size + dam)[known == 2])

    def inbreeding(self) -> pd.DataFrame:
        """The repaired pedigree, parents first, as the columns id, sire, dam, generation and inbreeding."""
        pedigree, labels = self.pedigree, np.append(self.pedigree.labels, "")
        columns = {"id": pedigree.labels, "sire": labels[pedigree.sire], "dam": labels[pedigree.dam]}
        return pd.DataFrame(columns | {"generation": pedigree.generation, "inbreeding": pedigree.inbreeding})

    def inverse(self) -> pd.DataFrame:
        """The lower triangle of A⁻¹ as the columns id1, id2 and value, which a model's `inverse` takes."""
        lower, labels = sparse.tril(self.pedigree.precision.tocsr().sorted_indices()), self.pedigree.labels
        return pd.DataFrame({"id1": labels[lower.row], "id2": labels[lower.col], "value": lower.data})

    def facts(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [(key, f"{x:,}" if isinstance(x, int) else f"{x:.4g}") for key, x in self.statistics.items()]
        return f"Pedigree: {self.name}", rows + [("note", note) for note in self.notes]


def describe_pedigree(
    source: Source, *, pedigree_columns: Mapping[str, str] | None = None, unknown: Sequence[str | int] | None = None
) -> PedigreeDescription:
    """Read and check a pedigree as a model would. The keys are those of `Model`."""
    file = read_pedigree(source, make_settings({"pedigree_columns": pedigree_columns, "unknown": unknown}))
    return PedigreeDescription(file.table.name, file.pedigree, file.notes)


def _family_sizes(families: str, size: str, family: Integers) -> dict[str, float]:
    sizes = np.unique(family, return_counts=True)[1]
    if not sizes.size:
        return {families: 0}
    return {families: len(sizes), f"mean {size}": float(sizes.mean()), f"greatest {size}": int(sizes.max())}
