"""What in a pedigree informs a fit: the relatives among the recorded animals, and the animals that link them."""

import numpy as np

from ..common.arrays import Flags, Integers
from ..structures.pedigree import UNKNOWN, Pedigree

ROUNDING = 1e-12


def information(pedigree: Pedigree, recorded: Flags) -> dict[str, float]:
    """A maternity is a recorded animal with a known dam. In a pair, both animals are recorded."""
    sire, dam = pedigree.sire[recorded], pedigree.dam[recorded]
    has_record = np.append(recorded, False)
    full_sibs = _pairs((sire * pedigree.size + dam)[(sire != UNKNOWN) & (dam != UNKNOWN)])
    grandparents = np.sort(
        [np.append(line, UNKNOWN)[x] for line in (pedigree.sire, pedigree.dam) for x in (sire, dam)], 0
    )
    is_another = np.diff(grandparents, axis=0, prepend=UNKNOWN) != 0
    kept = pruned(pedigree, recorded)[1]
    is_linked = pedigree.multiply(recorded.astype(float)) > pedigree.diagonal + ROUNDING
    depth = pedigree.generation[recorded]
    return {
        "recorded animals": int(recorded.sum()),
        "animals that link them": int(np.sum(kept & ~recorded)),
        "recorded with no recorded relative": int(np.sum(recorded & ~is_linked)),
        "maternities": int(np.sum(dam != UNKNOWN)),
        "paternities": int(np.sum(sire != UNKNOWN)),
        "dam-offspring pairs": int(has_record[dam].sum()),
        "sire-offspring pairs": int(has_record[sire].sum()),
        "grandparent-grandchild pairs": int(np.sum(has_record[grandparents] & is_another)),
        "full-sib pairs": full_sibs,
        "maternal half-sib pairs": _pairs(dam[dam != UNKNOWN]) - full_sibs,
        "paternal half-sib pairs": _pairs(sire[sire != UNKNOWN]) - full_sibs,
        "mean depth of the recorded": float(depth.mean()),
        "greatest depth of the recorded": int(depth.max()),
    }


def pruned(pedigree: Pedigree, recorded: Flags) -> tuple[Pedigree, Flags]:
    """The pedigree without the animals that leave the relationships among the recorded as they are, and who stays.

    Those are the animals with no recorded descendant, and then each unrecorded founder with one offspring, who says
    no more than an unknown parent. Its offspring may become such a founder in turn.
    """
    kept = pedigree.with_ancestors(recorded)
    is_lone = kept & ~recorded & (_offspring_counts(pedigree.sire[kept], pedigree.dam[kept], pedigree.size) == 1)
    kept = np.append(kept, False)
    for animal in np.flatnonzero(is_lone):
        kept[animal] = kept[pedigree.sire[animal]] or kept[pedigree.dam[animal]]
    position, kept = np.where(kept, np.cumsum(kept) - 1, UNKNOWN), kept[:-1]
    return Pedigree(pedigree.labels[kept], position[pedigree.sire[kept]], position[pedigree.dam[kept]]), kept


def _offspring_counts(sire: Integers, dam: Integers, size: int) -> Integers:
    """A selfed offspring counts twice."""
    return np.bincount(np.concatenate([sire, dam]) + 1, minlength=size + 1)[1:]


def _pairs(family: Integers) -> int:
    sizes = np.unique(family, return_counts=True)[1]
    return int(sizes @ (sizes - 1) // 2)
