"""A model's tables as people use them, with numbers as numbers and ids as text."""

from collections.abc import Mapping

import pandas as pd

from ...inputs.columns import natural_column, text_column
from ...inputs.ids import id_text, role_of
from ...inputs.matrix_reader import MatrixFile
from ...inputs.missing_codes import Codes, with_missing
from ...inputs.pedigree_reader import PedigreeFile
from ...inputs.tables import Table, unique_columns
from .records import Records


def typed_records(records: Records) -> pd.DataFrame:
    """Every row and column, with the parents that the pedigree supplied."""
    frame = _typed(records.table)
    for column, key in records.keys.items():
        if column == records.id_column or role_of(column):
            frame[column] = text_column(key, frame.index)
    return frame


def animal_table(records: Records, relatives: PedigreeFile | MatrixFile | None, missing: Codes) -> pd.DataFrame:
    table = pd.DataFrame(index=pd.Index([], dtype="str"))
    if records.id_column:
        table = typed_records(records).groupby(records.id_column, sort=False).first()
    if isinstance(relatives, PedigreeFile):
        others = _typed(with_missing(relatives.table, missing if isinstance(missing, Mapping) else None)).drop(
            columns=list(relatives.columns)
        )
        ids = text_column(id_text(relatives.table, relatives.columns[0]), others.index)
        listed = others.groupby(ids, sort=False).first()
        table = table.combine_first(listed) if len(listed.columns) else table
    return table.rename_axis("id")


def _typed(table: Table) -> pd.DataFrame:
    columns = unique_columns(table.frame).columns
    return pd.DataFrame({column: natural_column(table, column) for column in columns}, index=table.frame.index)
