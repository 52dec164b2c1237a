"""ArviZ and xarray, behind one module. They are slow to import, so only the functions that need them do so."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Floats
from .breeding import all_effects
from .design import Design
from .joint_draws import batches, effects_of, evenly_spaced
from .posterior import Posterior

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

SAMPLE = ("chain", "draw")
DIMENSIONS = {"beta": "coefficient", "variance": "component"}


def chain_diagnostics(draws: Floats) -> dict[str, float]:
    """Bulk and tail effective draws, the Monte Carlo error of the mean, and R-hat, of (chains, draws)."""
    from arviz_stats.base import array_stats

    if np.ptp(draws) <= 1e-12 * np.abs(draws).max():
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


def data_tree(design: Design, posterior: Posterior, draws: Mapping[str, Floats], effect_draws: int) -> "DataTree":
    """ArviZ's layout. `variance[animal]` is the variable `variance` at the coordinate `animal`, on every engine."""
    from xarray import DataTree

    groups = {"posterior": _posterior_group(draws), "observed_data": _observed_group(design)}
    if posterior.is_markov:
        groups["sample_stats"] = _draws_group({name: (SAMPLE, x) for name, x in posterior.sample_stats.items()}, {})
    if effect_draws and posterior.effects and any(effect.is_genetic for effect in all_effects(design)):
        groups["breeding_values"] = _breeding_group(design, posterior, effect_draws)
    groups["posterior"].attrs = {"inference_library": "animalbayes", "engine": posterior.engine}
    return DataTree.from_dict(groups)


def _draws_group(variables: dict[str, Any], coordinates: dict[str, Any]) -> "Dataset":
    from xarray import Dataset

    shape = next(iter(variables.values()))[1].shape
    return Dataset(variables, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])} | coordinates)


def _posterior_group(draws: Mapping[str, Floats]) -> "Dataset":
    variables: dict[str, Any] = {}
    labelled: dict[str, dict[str, Floats]] = {}
    for name, values in draws.items():
        quantity, bracket, label = name.partition("[")
        if bracket:
            labelled.setdefault(quantity, {})[label[:-1]] = values
        else:
            variables[name] = SAMPLE, values
    coordinates = {}
    for quantity, members in labelled.items():
        dimension = DIMENSIONS.get(quantity, f"{quantity}_of")
        coordinates[dimension] = np.array(list(members), dtype=object)
        variables[quantity] = (*SAMPLE, dimension), np.stack(list(members.values()), axis=-1)
    return _draws_group(variables, coordinates)


def _observed_group(design: Design) -> "Dataset":
    from xarray import Dataset

    traits = np.array(design.traits, dtype=object)
    response = np.full((design.record[-1] + 1, len(traits)), np.nan)
    response[design.record, design.trait] = design.response
    return Dataset({"response": (("record", "trait"), response)}, {"trait": traits})


def _breeding_group(design: Design, posterior: Posterior, count: int) -> "Dataset":
    """Thinned draws of the genetic effects. `posterior_draw` is the draw of the same chain that each is joint with."""
    chains, length = posterior.rate.shape
    available = np.sort(effects_of(posterior).available)
    by_chain = [available[available // length == chain] for chain in range(chains)]
    each = min(max(count // chains, 2), *map(len, by_chain))
    positions = np.concatenate([evenly_spaced(some, each) for some in by_chain])
    effects = [effect for effect in all_effects(design) if effect.is_genetic]
    values = [np.empty((len(positions), len(effect.ids)), dtype=np.float32) for effect in effects]
    for batch in batches(posterior, positions):
        for effect, kept in zip(effects, values, strict=True):
            kept[batch.rows] = effect.values(batch)
    variables, coordinates = {}, {"posterior_draw": (SAMPLE, positions.reshape(chains, each) % length)}
    for effect, kept in zip(effects, values, strict=True):
        name = effect.component.label.replace("/", "∕")  # HDF5 reads a slash as a path
        dimension = "id" if effect.ids.equals(effects[0].ids) else f"{name} id"
        coordinates[dimension] = dimension, effect.ids.to_numpy(dtype=object)
        variables[name] = (*SAMPLE, dimension), kept.reshape(chains, each, -1)
    return _draws_group(variables, coordinates)
