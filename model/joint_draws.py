"""Streaming through a posterior's joint draws of the random effects, within a bound on time and memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Integers
from .design import Design
from .errors import InputError
from .posterior import Effects, Posterior
from .progress import announce

DEFAULT_DRAWS = 1000
AFFORDABLE_VALUES = 20_000_000
"""How many effects are drawn for a file or a figure that nobody asked for by name."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Some joint draws. `rows` are their places among the positions that were asked for."""

    rows: Integers
    hyper: Floats
    beta: Floats
    effects: tuple[Floats, ...]


def flat(draws: Floats) -> Floats:
    """(chains, draws, ...) with the chains laid end to end."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def affordable_draws(design: Design, most: int) -> int:
    values = sum(term.structure.size * term.covariance.size for term in design.terms)
    return int(np.clip(AFFORDABLE_VALUES // max(values, len(design.response)), 20, most))


def effects_of(posterior: Posterior) -> Effects:
    if posterior.effects is None:
        raise InputError("This fit was made without its random effects. Fit the model again with `ab.fit`.")
    return posterior.effects


def evenly_spaced(positions: Integers, count: int) -> Integers:
    if count < 2:
        raise InputError(f"The number of draws must be at least 2, not {count}.")
    return positions[np.linspace(0, len(positions) - 1, min(count, len(positions))).round().astype(int)]


def choose_positions(posterior: Posterior, count: int) -> Integers:
    """Up to `count` of the draws that have effects, in order."""
    return evenly_spaced(np.sort(effects_of(posterior).available), count)


def batches(posterior: Posterior, positions: Integers) -> Iterator[Batch]:
    """The joint draws at `positions`, which are in order."""
    hyper, beta, done = flat(posterior.hyper), flat(posterior.beta), 0
    for some, effects in effects_of(posterior).draw(positions):
        yield Batch(np.searchsorted(positions, some), hyper[some], beta[some], effects)
        done += len(some)
        announce("Drawing the random effects", done / len(positions))
