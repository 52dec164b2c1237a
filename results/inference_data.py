"""ArviZ and xarray, behind one module. They are slow to import, so only the functions that need them do so."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common.arrays import Floats
from ..model.design import Design
from .effects.breeding import all_effects
from .joint_draws import batches, choose_positions
from .posterior import Posterior
from .summary import is_constant

if TYPE_CHECKING:
    from xarray import DataTree

type Variable = tuple[tuple[str, ...], Floats]

SAMPLE = ("chain", "draw")
DIMENSIONS = {"beta": "coefficient", "variance": "component"}


def chain_diagnostics(draws: Floats) -> dict[str, float]:
    """Bulk and tail effective draws, the Monte Carlo error of the mean, and R-hat, of (chains, draws)."""
    from arviz_stats.base import array_stats

    if is_constant(draws):
        return {"ess": draws.size, "ess_tail": draws.size, "mcse": 0.0, "rhat": 1.0}
    return {
        "ess": float(array_stats.ess(draws, method="bulk")),
        "ess_tail": float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95))),
        "mcse": float(array_stats.mcse(draws, method="mean")),
        "rhat": float(array_stats.rhat(draws)),
    }


def monte_carlo_error(draws: Floats, method: str, probability: float | None = None) -> float:
    """The Monte Carlo error of the `mean`, the `sd` or a `quantile` of (chains, draws)."""
    from arviz_stats.base import array_stats

    return float(array_stats.mcse(draws, method=method, prob=probability))


def pareto_smooth(log_weights: Floats) -> tuple[Floats, Floats]:
    """Smoothed, normalised log importance weights along the last axis, and Pareto k for each row."""
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights)  # ArviZ negates what it is given


@dataclass(frozen=True, eq=False)
class Group:
    """One group of a tree. Both mappings take a name to (dimensions, values)."""

    variables: dict[str, Variable]
    coordinates: dict[str, Variable]


def tree_groups(
    design: Design, posterior: Posterior, draws: Mapping[str, Floats], effect_draws: int
) -> dict[str, Group]:
    """ArviZ's layout. `variance[animal]` is the variable `variance` at the coordinate `animal`, on every engine."""
    groups = {"posterior": _posterior_group(draws), "observed_data": _observed_group(design)}
    if posterior.is_markov:
        groups["sample_stats"] = _draws_group({name: (SAMPLE, x) for name, x in posterior.sample_stats.items()}, {})
    if effect_draws and any(effect.is_genetic for effect in all_effects(design)):
        groups["breeding_values"] = _breeding_group(design, posterior, effect_draws)
    return groups


def data_tree(groups: Mapping[str, Group]) -> "DataTree":
    from xarray import Dataset, DataTree

    return DataTree.from_dict({name: Dataset(group.variables, group.coordinates) for name, group in groups.items()})


def write_tree(path: Path, groups: Mapping[str, Group]) -> None:
    """The netCDF file of `data_tree`. Going through xarray would import it and Dask, a fifth of a small fit's run."""
    import h5netcdf
    import h5py

    # HDF5 does not recover from a full disk, so it writes to memory.
    with h5netcdf.File(image := BytesIO(), "w") as file:
        for title, group in groups.items():
            stored, arrays = file.create_group(title), group.coordinates | group.variables
            sizes = {name: size for names, x in arrays.values() for name, size in zip(names, x.shape, strict=True)}
            stored.dimensions = sizes
            if auxiliary := group.coordinates.keys() - sizes.keys():
                stored.attrs["coordinates"] = " ".join(sorted(auxiliary))
            for name, (dimensions, values) in arrays.items():
                kind = {"O": h5py.string_dtype(), "b": np.int8}.get(values.dtype.kind, values.dtype)
                variable = stored.create_variable(name, dimensions, kind, data=values.astype(kind, copy=False))
                if values.dtype == bool:
                    variable.attrs["dtype"] = "bool"
    path.write_bytes(image.getbuffer())


def _axis(name: str, labels: Any) -> dict[str, Variable]:
    return {name: ((name,), np.asarray(labels, dtype=int if isinstance(labels, range) else object))}


def _draws_group(variables: dict[str, Variable], coordinates: dict[str, Variable]) -> Group:
    shape = next(iter(variables.values()))[1].shape
    return Group(variables, _axis("chain", range(shape[0])) | _axis("draw", range(shape[1])) | coordinates)


def _posterior_group(draws: Mapping[str, Floats]) -> Group:
    variables: dict[str, Variable] = {}
    labelled: dict[str, dict[str, Floats]] = {}
    for name, values in draws.items():
        quantity, bracket, label = name.partition("[")
        if bracket:
            labelled.setdefault(quantity, {})[label[:-1]] = values
        else:
            variables[name] = SAMPLE, values
    coordinates: dict[str, Variable] = {}
    for quantity, members in labelled.items():
        dimension = DIMENSIONS.get(quantity, f"{quantity}_of")
        coordinates |= _axis(dimension, list(members))
        variables[quantity] = (*SAMPLE, dimension), np.stack(list(members.values()), axis=-1)
    return _draws_group(variables, coordinates)


def _observed_group(design: Design) -> Group:
    response = np.full((design.record_count, len(design.traits)), np.nan)
    response[design.record, design.trait] = design.response
    return Group({"response": (("record", "trait"), response)}, _axis("trait", design.traits))


def _breeding_group(design: Design, posterior: Posterior, count: int) -> Group:
    """Thinned draws of the genetic effects. `posterior_draw` is the draw of the same chain that each is joint with."""
    chains, length = posterior.shape
    positions = choose_positions(posterior, count)
    effects = [effect for effect in all_effects(design) if effect.is_genetic]
    values = [np.empty((len(positions), len(effect.ids)), dtype=np.float32) for effect in effects]
    for batch in batches(posterior, positions):
        for effect, kept in zip(effects, values, strict=True):
            kept[batch.rows] = effect.values(batch)
    variables: dict[str, Variable] = {}
    coordinates: dict[str, Variable] = {"posterior_draw": (SAMPLE, positions.reshape(chains, -1) % length)}
    for effect, kept in zip(effects, values, strict=True):
        name = effect.component.label.replace("/", "∕")  # HDF5 reads a slash as a path
        dimension = "id" if effect.ids.equals(effects[0].ids) else f"{name} id"
        coordinates |= _axis(dimension, effect.ids)
        variables[name] = (*SAMPLE, dimension), kept.reshape(chains, -1, len(effect.ids))
    return _draws_group(variables, coordinates)
