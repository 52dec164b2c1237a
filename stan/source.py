"""Writing a Stan program, with its data, from fragments.

A fragment is a template of a partial program: some of Stan's blocks, each opened and closed at the start of a line.
The program's blocks are the fragments' in the order in which they were added. Where a fragment declares data, it
passes the name and the value through `given`, so the two cannot part.
"""

import math
import re
import unicodedata
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateNotFound
from scipy import sparse

from ..common.arrays import Floats, Integers
from ..common.errors import EngineError
from ..structures.pedigree import UNKNOWN

BLOCKS = (
    *("functions", "data", "transformed data", "parameters", "transformed parameters"),
    *("model", "generated quantities"),
)
SIGNATURE = "// An animal model, written by animalbayes."
"""How every program begins, by which an export knows an earlier one."""
LONGEST_STEM = 40
ROUND_DIGITS = 4
"""A number with no more digits than this was chosen by a person, and is written out. Any other came from the records,
and is passed as data so that the same text, and so the same executable, serves other records."""
_RESERVED = re.compile(r".*_lup[dm]f|[XZ](_.*)?_(entries|value|column|start)")
"""Stan keeps the first endings for functions, and the second name the parts of a sparse design matrix."""


def comment(text: object) -> str:
    """A user's text, as it can stand in a `//` comment."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def is_large_and_sparse(matrix: sparse.csr_array) -> bool:
    """A sparse product costs several times as much for each entry, and the usual few columns share one executable."""
    rows, columns = matrix.shape
    return columns > 30 and matrix.nnz < 0.15 * rows * columns


def matrix_data(name: str, matrix: sparse.sparray, *, as_sparse: bool = True) -> dict[str, Any]:
    """What `declare` in matrices.stan asks for."""
    if not as_sparse:
        return {name: matrix.toarray()}
    rows = sparse.csr_array(matrix)
    return {
        f"{name}_entries": rows.nnz,
        f"{name}_value": rows.data,
        f"{name}_column": rows.indices + 1,
        f"{name}_start": rows.indptr + 1,
    }


def known_parents(parents: Integers) -> tuple[Integers, Integers, Floats]:
    """From (2, levels) with `UNKNOWN`: two valid indices and a weight on their sum that gives the parents' mean."""
    known = parents != UNKNOWN
    sire, dam = np.where(known, parents, parents.max(axis=0).clip(0))
    return sire, dam, known.sum(axis=0) / 4


_TEMPLATES = Environment(
    loader=FileSystemLoader([Path(__file__).parent / folder / "templates" for folder in ("", "plain", "tuned")]),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.filters["comment"] = comment
_TEMPLATES.globals |= {"np": np, "matrix_data": matrix_data}


class Source:
    """A program that is being written."""

    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self._heading: list[str] = []
        self._blocks: dict[str, list[str]] = {block: [] for block in BLOCKS}
        self._names: dict[Hashable, str] = {}

    def add(self, fragment: str, **context: Any) -> Any:
        """Add a fragment's blocks. The result has the macros and values that the fragment defines."""
        try:
            template = _TEMPLATES.get_template(f"{fragment}.stan")
        except TemplateNotFound:
            raise EngineError(f"There is no Stan fragment {fragment}.stan, which this model needs.") from None
        module = template.make_module(context | {"source": self, "given": self.given, "name": self.name})
        self._heading += re.findall(r"^//.*\n", str(module), re.MULTILINE)
        for block, body in re.findall(r"^(\w[\w ]*) \{\n(.*?)^\}", str(module), re.MULTILINE | re.DOTALL):
            parts = re.findall(r".*?^  \}\n", body, re.MULTILINE | re.DOTALL) if block == "functions" else [body]
            self._blocks[block] += [part for part in parts if part and part not in self._blocks[block]]
        return module

    @property
    def code(self) -> str:
        blocks = (f"{block} {{\n{''.join(parts)}}}\n" for block, parts in self._blocks.items() if parts)
        return "".join([SIGNATURE, "\n", *self._heading, *blocks])

    def given(self, name: str, value: Any) -> str:
        self.data[name] = value
        return name

    def name(self, prefix: str, label: str = "", owner: Hashable = None) -> str:
        """An identifier such as `sd_animal`: the same for the same arguments, and otherwise never the same.

        Only the letters and digits of the label get into it. After a prefix they cannot form a word of Stan's.
        """
        if (key := (prefix, label, owner)) not in self._names:
            letters = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()[:LONGEST_STEM]
            stem = "_".join([prefix, *re.findall(r"[A-Za-z0-9]+", letters)])
            taken = set(self._names.values())
            choices = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
            self._names[key] = next(name for name in choices if name not in taken and not _RESERVED.fullmatch(name))
        return self._names[key]

    def number(self, value: float, name: str, remark: str) -> str:
        """The value written out if it is round, and otherwise `name`, which is declared as data."""
        text = f"{value:.{ROUND_DIGITS}g}"
        if math.isclose(float(text), value, rel_tol=1e-12):
            return text
        self.add("number", item=name, value=value, remark=remark)
        return name
