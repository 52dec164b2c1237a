"""Which animals of a pedigree have one copy of the sex chromosome."""

import numpy as np
import pandas as pd

from ...common.arrays import Flags, Integers, Labels
from ...common.errors import InputError
from ...inputs.ids import MISSING, as_labels, coded_text, locate, quote
from ...inputs.pedigree_reader import PedigreeFile
from ...inputs.tables import Table
from .records import Records

MALE, FEMALE = "male", "female"
SPELLINGS = {"m": MALE, "f": FEMALE, "fem": FEMALE} | dict.fromkeys((code.casefold() for code in MISSING), "")


def sexes(file: PedigreeFile, records: Records, heterogametic: str | None) -> Flags:
    """For each animal of `file.pedigree`, whether it is of the heterogametic sex.

    A sex comes from the pedigree's column `sex`, else from the records', else from being a sire or a dam. Only an
    animal with no record and no offspring may lack one; it then counts as homogametic, which changes no other's value.
    """
    if heterogametic is None:
        raise InputError(
            'sex_linked() needs `heterogametic`: the value of `sex` that has one copy of the chromosome, such as "M" '
            'in mammals or "F" in birds.'
        )
    pedigree, single = file.pedigree, _plain(heterogametic)
    is_sire, is_dam = (np.isin(np.arange(pedigree.size), parent) for parent in (pedigree.sire, pedigree.dam))
    if (both := is_sire & is_dam).any():
        raise InputError(
            f"{file.table.name}: sex_linked() needs two sexes, but these are both a sire and a dam: "
            f"{quote(pedigree.labels[both])}. Correct their offspring's rows."
        )
    recorded = np.empty(0, dtype=int) if records.ids is None else locate(pedigree.labels, records.ids)
    stated = _stated(file, records.table, recorded)
    values = pd.Series(stated[stated != ""]).value_counts().index
    if single not in values[:2] and not (single in (MALE, FEMALE) and set(values) <= {MALE, FEMALE}):
        found = f"are {quote(values)}" if len(values) else "are not given: add a column `sex` to the pedigree"
        raise InputError(f"heterogametic = {heterogametic!r} is not one of the two sexes, which {found}.")
    is_single = stated == single
    is_double = stated == next((value for value in values if value != single), None)
    # Positive if the sires are the heterogametic sex. Codes such as 1 and 2 tell that in no other way.
    votes = (is_sire.astype(int) - is_dam) @ (is_single.astype(int) - is_double)
    if not (votes := {MALE: 1, FEMALE: -1}.get(single, votes)):
        raise InputError(
            f"No parent's sex tells whether {heterogametic!r} is that of the sires or of the dams. Give the parents' "
            'sexes in a column `sex` of the pedigree, or write the sexes as "M" and "F".'
        )
    single_parent, double_parent = (is_sire, is_dam) if votes > 0 else (is_dam, is_sire)
    if (wrong := (single_parent & is_double) | (double_parent & is_single)).any():
        raise InputError(
            f"These are sires with the dams' sex, or dams with the sires': {quote(pedigree.labels[wrong])}. "
            "Correct their `sex`, or their offspring's rows."
        )
    unknown = ~(is_single | is_double | is_sire | is_dam) & np.isin(np.arange(pedigree.size), recorded)
    if unknown.any():
        raise InputError(
            f"sex_linked() needs the sex of each recorded animal, and lacks that of {quote(pedigree.labels[unknown])}. "
            "Give it in a column `sex` of the pedigree, or leave out their records."
        )
    return is_single | single_parent


def _plain(value: str) -> str:
    return SPELLINGS.get(value.casefold(), value.casefold())


def _column(table: Table) -> Labels:
    if (column := table.find(["sex"])) is None:
        return np.full(len(table.frame), "", dtype=object)
    rows, text = coded_text(table, column)
    return as_labels(list(map(_plain, text)))[rows]


def _stated(file: PedigreeFile, records: Table, recorded: Integers) -> Labels:
    """Each animal's sex, or the empty text. The records count unless they code it otherwise than the pedigree."""
    stated = np.append(_column(file.table), "")[file.row]
    if not len(recorded):
        return stated
    own, listed = _column(records), set(stated) - {""}
    given = (recorded >= 0) & (own != "")
    if len(listed) > 1 and not set(own[given]) <= listed:
        return stated
    gaps = given & (stated[recorded] == "")
    stated[recorded[gaps]] = own[gaps]
    if (differs := given & (stated[recorded] != own)).any():
        raise InputError(
            f"{records.where(differs)}: the `sex` differs from the pedigree's or another record's for "
            f"{quote(pd.unique(file.pedigree.labels[recorded[differs]]))}. Correct one of them."
        )
    return stated
