"""A design as a Stan program with its data."""

import json
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ...common.arrays import Floats
from ...common.errors import InputError
from ...common.limits import check_limit
from ...model.design import Design
from ..sampling.toolchain import executable, write_json
from .coordinates import coordinate_data
from .hyperparameters import Hyperparameters
from .levels import Levels, matrix_data
from .marginal import reduce_marginally
from .records import record_data
from .reduction import Reduction, reduce_design
from .source import render


@dataclass(frozen=True, eq=False)
class StanProgram:
    """`code` depends only on the kind of model; `data` has everything else."""

    code: str
    data: dict[str, Any] = field(repr=False)
    reduction: Reduction = field(repr=False)

    def __str__(self) -> str:
        return self.code

    @property
    def hyper_columns(self) -> list[str]:
        """Stan's names for the hyperparameters, in their order."""
        design = self.reduction.design
        return [
            *(f"variance[{i + 1}]" for i in range(len(design.components))),
            *(f"correlation[{i + 1}]" for i in range(len(design.correlations))),
            *([design.family.parameter] if design.family.parameter else []),
        ]

    def names(self) -> dict[str, str]:
        """Our name for each of Stan's quantities. An effect is named by its term and level: `animal[A17]`."""
        design = self.reduction.design
        names = dict(zip(self.hyper_columns, design.hyper_names, strict=True))
        names |= {f"beta[{i}]": name for i, name in enumerate(design.beta_names, 1)}
        effects = np.empty(self.reduction.levels, dtype=object)
        for term, split, places in zip(design.terms, self.reduction.splits, self.reduction.places, strict=True):
            for position, place in zip(term.covariance.variances, places, strict=True):
                effects[place] = f"{design.components[position].label}[" + term.structure.labels[split.sampled] + "]"
        return names | {f"effect[{i}]": name for i, name in enumerate(effects, 1)}

    def compile(self) -> Path:
        """The executable of `code`, from the cache if it is there."""
        return executable(self.code)

    def export(self, folder: str | PathLike[str]) -> Path:
        """Write `model.stan`, `data.json` and `names.json`, which CmdStan runs without this package."""
        folder = Path(folder).expanduser()
        source = folder / "model.stan"
        ours = source.is_file() and source.read_bytes().startswith(self.code.partition("\n")[0].encode())
        if not ours and any((folder / name).exists() for name in ("model.stan", "data.json", "names.json")):
            raise InputError(f"{folder} holds files that the export would replace. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        source.write_text(self.code)
        write_json(folder / "data.json", self.data)
        (folder / "names.json").write_text(json.dumps(self.names(), indent=1))
        return folder

    def tuned(self, hyper: Floats, eta: Floats) -> "StanProgram":
        """The same posterior, in coordinates that suit these hyperparameters and draws of the linear predictor."""
        return replace(self, data=self.data | coordinate_data(Levels(self.reduction), hyper, eta))


def reduce(design: Design, *, marginal: bool, by_groups: bool = True) -> Reduction:
    return reduce_marginally(design) if marginal else reduce_design(design, by_groups=by_groups)


def compile_program(design: Design, *, marginal: bool = False) -> StanProgram:
    """The Stan program for a design. This needs no CmdStan."""
    check_limit("fixed effects for Stan", len(design.fixed.names))
    reduction = reduce(design, marginal=marginal)
    check_limit("random effects for Stan to sample", reduction.levels)
    levels, hyperparameters, fixed = Levels(reduction), Hyperparameters(design), design.fixed
    rows, columns = reduction.fixed.shape
    sparse_fixed = _is_large_and_sparse(reduction.fixed)
    sparse_random = not (marginal and reduction.levels)
    data = {
        **hyperparameters.data(),
        "n_fixed": columns,
        "n_fixed_priors": len(fixed.prior_mean),
        "prior_root": fixed.prior_root,
        "prior_mean": fixed.prior_mean,
        **levels.data(),
        "n_rows": rows,
        "known": reduction.known,
        **matrix_data("X", reduction.fixed, as_sparse=sparse_fixed),
        **matrix_data("Z", reduction.random, as_sparse=sparse_random),
        **coordinate_data(levels, hyperparameters.guess, None),
        **record_data(reduction),
    }
    shape = {"correlated": design.is_multivariate, "sparse_fixed": sparse_fixed, "sparse_random": sparse_random}
    return StanProgram(render(design.family, dense_terms=len(levels.dense), **shape), data, reduction)


def _is_large_and_sparse(matrix: sparse.csr_array) -> bool:
    """A sparse product costs several times as much for each entry, and the usual few columns share one executable."""
    rows, columns = matrix.shape
    return columns > 30 and matrix.nnz < 0.15 * rows * columns
