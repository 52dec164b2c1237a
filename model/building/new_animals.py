"""Animals that a fit has not seen, and whose new records name their parents."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ...common.arrays import Labels
from ...common.errors import InputError
from ...inputs.ids import COLUMN_NAMES, UNKNOWN_CODES, id_text, is_among, locate, quote
from ...inputs.tables import Table
from ...structures.pedigree import UNKNOWN, Pedigree
from ...structures.pedigree_order import generations
from .encoding import Encoder, Offspring
from .records import RecordReader


def new_animals(encoder: Encoder, table: Table) -> tuple[RecordReader, dict[int, Offspring]]:
    """A reader whose pedigree has them, and for each bundle of breeding values their effects.

    An offspring's effect is the mean of its parents', plus a fresh level for its Mendelian sampling.
    """
    reader, id_column = encoder.reader, encoder.data.records.id_column
    if reader.genetic is None or (pedigree := reader.genetic.pedigree) is None or id_column is None:
        return reader, {}
    if not (found := _new_rows(encoder, table, pedigree, id_column)):
        return reader, {}
    longer, offspring = _extended(pedigree, table, *found), {}
    labels, own = longer.labels[pedigree.size :], sparse.diags_array(np.sqrt(longer.mendelian[pedigree.size :]))
    halves = longer.parent_mean[pedigree.size :]
    # Each pass carries the effects down one more generation of new animals.
    parents = step = sparse.hstack([halves[:, : pedigree.size], own], format="csr")
    while (step := halves[:, pedigree.size :] @ step).nnz:
        parents = parents + step
    for index, bundle in enumerate(encoder.bundles):
        term, size = bundle.effects[0].term, bundle.levels.structure.size
        if term.kind in ("dominance", "sex_linked"):
            raise InputError(f"{term.text} needs {quote(labels)} in the pedigree. Add them there, and fit again.")
        if bundle.is_genetic:
            place = np.append(locate(bundle.levels.structure.labels, pedigree.labels), size + np.arange(len(labels)))
            arrays = parents.data, place[parents.indices], parents.indptr
            offspring[index] = Offspring(labels, sparse.csr_array(arrays, (len(labels), size + len(labels))))
    return replace(reader, genetic=longer), offspring


def _new_rows(encoder: Encoder, table: Table, pedigree: Pedigree, id_column: str) -> tuple[Labels, Labels] | None:
    """The new ids that have a parent, with their parents (animals, 2), which are empty where unknown."""
    settings = encoder.reader.settings
    own = table.find([id_column, *COLUMN_NAMES["id"]])
    columns = [
        table.find([str(settings.pedigree_columns.get(role, role)), *COLUMN_NAMES[role]]) for role in ("sire", "dam")
    ]
    if own is None or own in columns or not any(columns):
        return None
    ids = id_text(table, own)
    parents = np.column_stack(
        [id_text(table, column) if column else np.full(len(ids), "", object) for column in columns]
    )
    groups = () if isinstance(settings.genetic_groups, str) else settings.genetic_groups
    flat = parents.reshape(-1)
    flat[is_among(flat, [*UNKNOWN_CODES, *(settings.unknown or ()), *groups]) & (locate(pedigree.labels, flat) < 0)] = (
        ""
    )
    is_new = (locate(pedigree.labels, ids) < 0) & (ids != "") & (parents != "").any(axis=1)
    rows = pd.DataFrame(np.column_stack([ids, parents])[is_new], dtype=object).drop_duplicates().to_numpy()
    if (twice := pd.Index(rows[:, 0]).duplicated()).any():
        raise InputError(f"{table.name} gives {quote(rows[twice, 0])} different parents in different rows.")
    strange = pd.unique(rows[:, 1:].ravel())
    strange = strange[(strange != "") & (locate(np.append(pedigree.labels, rows[:, 0]), strange) < 0)]
    if len(strange) and settings.unlisted != "founders":
        raise InputError(
            f"{table.name}: the pedigree lacks the parents {quote(strange)}. Correct them, or leave them empty."
        )
    rows = np.vstack([np.column_stack([strange, np.full((len(strange), 2), "", object)]), rows])
    return (rows[:, 0], rows[:, 1:]) if len(rows) else None


def _extended(pedigree: Pedigree, table: Table, ids: Labels, parents: Labels) -> Pedigree:
    depth = generations(locate(ids, parents.ravel()).reshape(-1, 2))
    if (depth < 0).any():
        raise InputError(f"{table.name}: among {quote(ids[depth < 0])}, an animal is its own ancestor.")
    order = np.argsort(depth, kind="stable")
    labels = np.concatenate([pedigree.labels, ids[order]])
    sire, dam = (np.where(side == "", UNKNOWN, locate(labels, side)) for side in parents[order].T)
    return Pedigree(labels, np.append(pedigree.sire, sire), np.append(pedigree.dam, dam))
