"""What a model has read: its records and its covariance structures, which other models can share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...common.arrays import Flags
from ...common.errors import InputError
from ...inputs.ids import COLUMN_NAMES
from ...inputs.matrix_reader import MatrixFile, on_additive_scale, read_inverse, read_matrix
from ...inputs.pedigree_reader import PedigreeFile, read_pedigree
from ...inputs.settings import Settings
from ...inputs.tables import Table, read_table
from ...structures.matrices import DenseMatrix, SparseInverse
from ...structures.pedigree import Pedigree
from ..formula.grammar import Formula

RELATIVES_KEYS = ("pedigree", "relationship", "inverse")


@dataclass(frozen=True, eq=False)
class Sources:
    """`rows` restricts the records. `id_column` remembers the animals' column when no term names it any longer."""

    records: Table
    relatives: PedigreeFile | MatrixFile | None = None
    matrices: Mapping[str, MatrixFile] = field(default_factory=dict)
    rows: Flags | None = None
    id_column: str | None = None

    @property
    def pedigree(self) -> Pedigree | None:
        return self.relatives.pedigree if isinstance(self.relatives, PedigreeFile) else None

    @property
    def group_names(self) -> tuple[str, ...]:
        """The genetic groups that have an effect: all but the first."""
        return self.relatives.group_names[1:] if isinstance(self.relatives, PedigreeFile) else ()

    def genetic_structure(self, settings: Settings) -> Pedigree | DenseMatrix | SparseInverse:
        if self.relatives is None:
            raise InputError("A genetic term needs a `pedigree`, a `relationship` matrix or its `inverse`.")
        if isinstance(self.relatives, PedigreeFile):
            return self.relatives.pedigree
        return on_additive_scale(self.relatives, settings.relationship_scale)


def read_sources(
    tables: Mapping[str, Any], formula: Formula, settings: Settings, old: Sources | None = None
) -> Sources:
    """Read the tables that are given, and keep the others from `old`."""
    if old is None or "data" in tables:
        expected = [*formula.columns, settings.size_column or "id", *COLUMN_NAMES["id"]]
        records = read_table(tables["data"], "data", expected)
        sources = replace(old, records=records, rows=None) if old else Sources(records)
    else:
        sources = old
    given = [key for key in RELATIVES_KEYS if tables.get(key) is not None]
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(given)}. A further matrix goes in `matrices`.")
    if given:
        sources = replace(sources, relatives=_read_relatives(given[0], tables[given[0]], settings))
    if "matrices" in tables:
        sources = replace(sources, matrices=_read_matrices(tables["matrices"]))
    if settings.genetic_groups and sources.pedigree is None:
        raise InputError("`genetic_groups` needs a `pedigree`.")
    return sources


def _read_relatives(key: str, source: Any, settings: Settings) -> PedigreeFile | MatrixFile:
    if key == "pedigree":
        return read_pedigree(source, settings)
    return read_matrix(source, key) if key == "relationship" else read_inverse(source)


def _read_matrices(sources: Any) -> dict[str, MatrixFile]:
    if not isinstance(sources, Mapping | None):
        raise InputError('`matrices` must give each matrix a name, as in {dominance = "D.csv"}.')
    return {str(name): read_matrix(source, str(name)) for name, source in (sources or {}).items()}
