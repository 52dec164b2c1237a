"""New genotypes on a model's markers: matched by name, and turned to count the model's alleles."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..common.arrays import Flags, Floats, Integers
from ..common.errors import InputError
from .genotypes import Genotypes, in_blocks
from .ids import quote

LEAST_SHARED = 0.5
"""Of the model's markers. With fewer, the new genotypes are from another panel, and need imputing."""
UNSEEN_ALLELE = "0"
"""What PLINK writes for the allele that no animal in the set has."""


def matched_blocks(new: Genotypes, markers: pd.DataFrame) -> Iterator[tuple[Integers, Floats]]:
    """Blocks of (positions among the model's `markers`, the new dosages less the model's 2p, NaN where missing)."""
    used = np.flatnonzero(markers["variance"] > 0)
    place = _places(new, markers, used)
    flipped, mean = _flipped(new, markers, place), 2 * markers["frequency"].to_numpy()
    for block in in_blocks(used):
        dosages, shared = np.full((len(new.labels), len(block)), np.nan), place[block] >= 0
        if shared.any():
            dosages[:, shared] = new.read(place[block][shared])
        yield block, np.where(flipped[block], 2 - dosages, dosages) - mean[block]


def _places(new: Genotypes, markers: pd.DataFrame, used: Integers) -> Integers:
    """Where each of the model's markers is among the new ones, or −1."""
    wanted, names = pd.Index(markers["marker"]), pd.Index(new.markers["marker"])
    if wanted.equals(names):
        return np.arange(len(wanted))
    for side in (names, wanted):
        if not side.is_unique:
            raise InputError(
                f"The markers of {new.name} are matched by name, but {quote(side[side.duplicated()].unique())} occur "
                "twice. Give each marker its own name, or list them in the model's order."
            )
    place = names.get_indexer(wanted)
    if (absent := used[place[used] < 0]).size > (1 - LEAST_SHARED) * len(used):
        raise InputError(
            f"{new.name} lacks most of the model's markers: {quote(wanted[absent])}. Give the markers the same names, "
            "or impute the new genotypes to the model's panel."
        )
    return place


def _flipped(new: Genotypes, markers: pd.DataFrame, place: Integers) -> Flags:
    """The markers at which the new genotypes count the other allele. PLINK chooses anew in each set."""
    ours = markers[["allele", "other_allele"]].to_numpy(dtype=str)
    theirs = new.markers[["allele", "other_allele"]].to_numpy(dtype=str)[place]
    judged = (place >= 0) & (markers["variance"].to_numpy() > 0) & (ours[:, 0] != "") & (theirs[:, 0] != "")
    same, turned = (((theirs == order) | (theirs == UNSEEN_ALLELE)).all(axis=1) for order in (ours, ours[:, ::-1]))
    if (other := judged & ~same & ~turned).any():
        raise InputError(
            f"{new.name} has other alleles than the model's genotypes at {quote(markers['marker'][other])}. "
            "Export both from the same strand and with the same names for alleles."
        )
    return judged & ~same
