"""A model's sources in one file: a JSON header and plain arrays, with no pickle and no need of the original files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import sparse

from ...common.arrays import Labels
from ...common.errors import InputError
from ...inputs.matrix_reader import MatrixFile
from ...inputs.pedigree_reader import PedigreeFile
from ...inputs.tables import Table
from ...structures.matrices import DenseMatrix, SparseInverse
from ...structures.pedigree import Pedigree
from .sources import Sources

FORMAT_VERSION = 1
FILE = "model.npz"
KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Sources, Table, PedigreeFile, MatrixFile, DenseMatrix, SparseInverse)
}


def save_model(folder: Path, header: dict[str, Any], sources: Sources) -> None:
    packer = _Packer()
    packed = {"format_version": FORMAT_VERSION, **header, "sources": packer.pack(sources)}
    partial = folder / f".{FILE}.{uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            np.savez(file, *packer.arrays, header=_as_bytes(packed), allow_pickle=False)
        partial.replace(folder / FILE)
    finally:
        partial.unlink(missing_ok=True)


def load_model(folder: Path) -> tuple[dict[str, Any], Sources]:
    try:
        with (folder / FILE).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format_version"] != FORMAT_VERSION:
                raise ValueError(f"it has format {header['format_version']}, and this version reads {FORMAT_VERSION}")
            return header, _unpack(header["sources"], arrays)
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{folder} does not hold a saved model that can be read: {error}.") from error


def _as_bytes(plain: Any) -> Any:
    return np.frombuffer(json.dumps(plain).encode(), dtype=np.uint8)


@dataclass
class _Packer:
    """Turns a value into JSON, where each container is [kind, content] and each array is a position in `arrays`."""

    arrays: list[Any] = field(default_factory=list)

    def pack(self, value: Any) -> Any:
        kind, content = self._take_apart(value)
        if kind == "array":
            self.arrays.append(content)
            return [kind, len(self.arrays) - 1]
        return [kind, [self.pack(item) for item in content]] if kind else value

    def _take_apart(self, value: Any) -> tuple[str, Any]:
        match value:
            case np.ndarray() if value.dtype == object:
                return "labels", [_as_bytes(value.tolist())]
            case np.ndarray():
                return "array", value
            case sparse.csc_array():
                return "sparse", [value.data, value.indices, value.indptr]
            case pd.DataFrame():
                return "frame", [value.index.to_numpy(), tuple(value.columns), *(x for _, x in value.items())]
            case pd.Series():
                return _take_column_apart(value)
            case Pedigree():
                return "pedigree", [value.labels, value.sire, value.dam, value.inbreeding, value.mendelian]
            case dict():
                return "dict", value.items()
            case tuple():
                return "tuple", value
        kind = type(value).__name__
        return (kind, [getattr(value, name) for name in value.__dataclass_fields__]) if kind in KINDS else ("", None)


def _take_column_apart(column: pd.Series) -> tuple[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "factor", [column.cat.codes.to_numpy(), pd.Series(column.cat.categories)]
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return "array", column.to_numpy()
    plain = column.to_numpy(dtype=object, na_value=None)
    if pd.api.types.infer_dtype(plain) not in ("string", "empty"):
        plain = np.array(
            [cell if type(cell) in (int, float, bool, type(None)) else str(cell) for cell in plain], object
        )
    is_masked = column.dtype.kind in "iufb"
    return "column", [plain, str(column.dtype) if is_masked or column.dtype == "str" else "object"]


def _labels(encoded: Labels) -> Labels:
    return np.array(json.loads(encoded.tobytes()), dtype=object)


def _frame(index: Any, names: tuple[str, ...], *columns: Any) -> pd.DataFrame:
    return pd.concat(map(pd.Series, columns), axis=1).set_axis(names, axis=1).set_axis(index)


BUILDERS: dict[str, Any] = KINDS | {
    "labels": _labels,
    "sparse": lambda *parts: sparse.csc_array(parts, shape=(len(parts[2]) - 1,) * 2),
    "frame": _frame,
    "factor": pd.Categorical.from_codes,
    "column": lambda values, dtype: pd.Series(values, dtype=dtype),
    "pedigree": lambda labels, sire, dam, *known: Pedigree(labels, sire, dam).knowing(*known),
    "dict": lambda *pairs: dict(pairs),
    "tuple": lambda *items: items,
}


def _unpack(packed: Any, arrays: Any) -> Any:
    if not isinstance(packed, list):
        return packed
    kind, content = packed
    return arrays[f"arr_{content}"] if kind == "array" else BUILDERS[kind](*(_unpack(x, arrays) for x in content))
