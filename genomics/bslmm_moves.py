"""The moves of a chain on the Bayesian sparse linear mixed model, in the eigenbasis.

The model is that of Zhou, Carbonetto and Stephens (2013), PLoS Genet. 9:e1003264. With the polygenic term integrated
out, and its eigenvalues d scaled to a mean of 1,

    y_i ~ N(Σ_j x_ji β_j, (b·d_i + 1) / τ),    β_j = 0 with the chance 1 − π, and otherwise β_j ~ N(0, s/τ).

The sparse part is expected to explain a = π·s·Σ_j mean(x_j²). Both h = (a + b)/(a + b + 1) and ρ = a/(a + b) are
uniform, log π is uniform from −log(markers) to 0, and p(τ) ∝ 1/τ.

A move of one marker integrates out its own effect and holds the others. So it takes a pass over the records however
many markers are in the model, where integrating out all the effects would take one for each of them.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from ..common.arrays import Flags, Floats, Integers

SLAB, POLYGENIC, CHANCE, PRECISION = range(4)
"""The places of s, b, π and τ in `State.hyper`."""
MOVES_IN_SWEEP = 40
"""Of markers, for each move of the variances, which costs about as much as ten of them."""
NEAR, FAR = 0.15, 0.1
"""The shares of swaps with a neighbour and with any marker. The other moves add or drop one."""
MEAN_DISTANCE = 4.0
"""To the neighbour, in markers. Linkage is what makes one marker a stand-in for another."""

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


class Problem(NamedTuple):
    """`markers` is x (markers, records) in the order of the map, `values` is d, and `total` is Σ_j mean(x_j²)."""

    markers: Floats
    response: Floats
    values: Floats
    total: float


class State(NamedTuple):
    """The first size[0] `members` are in the model, with these `effects`. `weights` are 1/(b·d + 1)."""

    size: Integers
    members: Integers
    effects: Floats
    included: Flags
    hyper: Floats
    residual: Floats
    weights: Floats


class Tally(NamedTuple):
    """Sums over the sweeps: of 1, of each marker's inclusion and effect, and of b·weights·residual."""

    sweeps: Floats
    inclusion: Floats
    effects: Floats
    pull: Floats


@kernel
def advance(
    problem: Problem, state: State, tally: Tally, proposal: Floats, sweeps: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Run some sweeps, and give PVE and PGE at their end. `proposal` is the cumulative chance to offer each marker."""
    is_growing = rng.random() < 0.5
    for _ in range(sweeps):
        _move_variances(problem, state, rng)
        _stretch_effects(problem, state, rng)
        for move in range(MOVES_IN_SWEEP):
            kind, count = rng.random(), state.size[0]
            _move_marker(problem, state, proposal, kind, is_growing, rng)
            # Adding or dropping goes on until it fails. That keeps the posterior, and covers distance faster than a
            # random walk: a refusal leads to the same state facing the other way.
            is_growing ^= kind >= NEAR + FAR and state.size[0] == count
            if move % 4 == 0:
                _move_chance(problem, state, rng)
        tally.sweeps[0] += 1
        for k in range(state.size[0]):
            tally.inclusion[state.members[k]] += 1
            tally.effects[state.members[k]] += state.effects[k]
        for i in range(len(tally.pull)):
            tally.pull[i] += state.hyper[POLYGENIC] * state.weights[i] * state.residual[i]
    _renew_residual(problem, state)  # so that rounding cannot build up
    return _explained(problem, state, rng)


@kernel
def _renew_residual(problem: Problem, state: State) -> None:
    state.residual[:] = problem.response
    for k in range(state.size[0]):
        _subtract(state.residual, problem.markers[state.members[k]], state.effects[k])


@kernel
def _subtract(residual: Floats, marker: Floats, effect: float) -> None:
    factor = np.float32(effect)
    for i in range(len(residual)):
        residual[i] -= factor * marker[i]


@kernel
def _evidence(marker: Floats, state: State) -> tuple[float, float, float]:
    """For a marker that is out of the residual: the log Bayes factor, and the mean and SD of its effect."""
    square, cross, weights, residual = np.float32(0), np.float32(0), state.weights, state.residual
    for i in range(len(marker)):
        weighted = weights[i] * marker[i]
        square += weighted * marker[i]
        cross += weighted * residual[i]
    slab, precision = state.hyper[SLAB], state.hyper[PRECISION]
    information = square + 1 / slab
    mean = cross / information
    return (precision * cross * mean - math.log(slab * information)) / 2, mean, (precision * information) ** -0.5


@kernel
def _log_offer(proposal: Floats, marker: int) -> float:
    return math.log(proposal[marker] - (proposal[marker - 1] if marker else 0.0))


@kernel
def _move_marker(
    problem: Problem, state: State, proposal: Floats, kind: float, is_growing: bool, rng: np.random.Generator
) -> None:
    """Metropolis–Hastings: add an offered marker, drop any member, or swap a member for another marker."""
    count, bar = state.size[0], -rng.standard_exponential()
    is_near, is_swap, is_add = kind < NEAR, kind < NEAR + FAR, kind >= NEAR + FAR and is_growing
    if count == (len(state.members) if is_add else 0):
        return
    slot = count if is_add else int(rng.random() * count)
    old, new = -1 if is_add else state.members[slot], -1
    if is_near:
        new = old + (1 + int(MEAN_DISTANCE * rng.standard_exponential())) * (1 if rng.random() < 0.5 else -1)
    elif is_swap or is_add:
        new = int(np.searchsorted(proposal, rng.random()))
    if (is_swap or is_add) and (not 0 <= new < len(proposal) or state.included[new]):
        return
    # Each side is its posterior over the chance of offering it. An empty slot is the side without a marker.
    chance, stay, go = state.hyper[CHANCE], (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    empty = math.log((1 - chance) / chance * (count + is_add))
    if old >= 0:
        _subtract(state.residual, problem.markers[old], -state.effects[slot])
        stay = _evidence(problem.markers[old], state)
    if new >= 0:
        go = _evidence(problem.markers[new], state)
    ratio = go[0] - stay[0]
    if not is_near:
        ratio += (empty if new < 0 else -_log_offer(proposal, new)) - (empty if old < 0 else -_log_offer(proposal, old))
    chosen, (_, mean, sd) = (new, go) if ratio > bar else (old, stay)
    if old >= 0:
        state.included[old] = False
    if chosen >= 0:
        state.members[slot], state.effects[slot] = chosen, mean + sd * rng.standard_normal()
        state.included[chosen], state.size[0] = True, count + is_add
        _subtract(state.residual, problem.markers[chosen], state.effects[slot])
    elif old >= 0:
        state.members[slot], state.effects[slot] = state.members[count - 1], state.effects[count - 1]
        state.size[0] = count - 1


@kernel
def _log_prior(sparse: float, polygenic: float) -> float:
    """The density of log a and log b when h and ρ are uniform."""
    return math.log(sparse * polygenic / ((sparse + polygenic) * (1 + sparse + polygenic) ** 2))


@kernel
def _move_chance(problem: Problem, state: State, rng: np.random.Generator) -> None:
    """A random walk of log π. Given k members, its SD is about 1/√k."""
    count, markers, hyper = state.size[0], len(state.included), state.hyper
    step = 2 * rng.standard_normal() / math.sqrt(count + 1)
    old, new, unit = hyper[CHANCE], hyper[CHANCE] * math.exp(step), hyper[SLAB] * problem.total
    if 1 / markers <= new < 1:
        ratio = count * step + (markers - count) * math.log((1 - new) / (1 - old))
        ratio += _log_prior(new * unit, hyper[POLYGENIC]) - _log_prior(old * unit, hyper[POLYGENIC])
        if ratio > -rng.standard_exponential():
            hyper[CHANCE] = new


@kernel
def _any_step(rng: np.random.Generator) -> float:
    """A factor whose log has an SD between 0.05 and 3, since the records may pin a variance down or leave it free."""
    return math.exp(0.05 * 60 ** rng.random() * rng.standard_normal())


@kernel
def _fit(problem: Problem, residual: Floats, polygenic: float) -> tuple[float, float]:
    """Σ log(b·d + 1), with a logarithm for each 8 factors, and Σ residual² / (b·d + 1)."""
    volume, product, squares, values = 0.0, 1.0, 0.0, problem.values
    for i in range(len(values)):
        product *= polygenic * values[i] + 1
        if i % 8 == 7:
            volume, product = volume + math.log(product), 1.0
    for i in range(len(values)):
        squares += residual[i] * residual[i] / (polygenic * values[i] + 1)
    return volume + math.log(product), squares


@kernel
def _move_variances(problem: Problem, state: State, rng: np.random.Generator) -> None:
    """Random walks of log b and log s with τ integrated out, and then τ from its gamma distribution."""
    count, hyper = state.size[0], state.hyper
    shape, effects = (len(state.residual) + count) / 2, (state.effects[:count] ** 2).sum()
    unit, new = hyper[CHANCE] * problem.total, hyper[POLYGENIC] * _any_step(rng)
    (volume, squares), trial = _fit(problem, state.residual, hyper[POLYGENIC]), _fit(problem, state.residual, new)
    penalty = effects / hyper[SLAB]
    ratio = (volume - trial[0]) / 2 + shape * math.log((squares + penalty) / (trial[1] + penalty))
    ratio += _log_prior(unit * hyper[SLAB], new) - _log_prior(unit * hyper[SLAB], hyper[POLYGENIC])
    if ratio > -rng.standard_exponential():
        hyper[POLYGENIC], squares = new, trial[1]
        for i in range(len(state.weights)):
            state.weights[i] = 1 / (new * problem.values[i] + 1)
    for _ in range(3):
        step = 3 * rng.standard_normal() / math.sqrt(count + 1)
        old, new = hyper[SLAB], hyper[SLAB] * math.exp(step)
        ratio = shape * math.log((squares + effects / old) / (squares + effects / new)) - count * step / 2
        ratio += _log_prior(unit * new, hyper[POLYGENIC]) - _log_prior(unit * old, hyper[POLYGENIC])
        if ratio > -rng.standard_exponential():
            hyper[SLAB] = new
    hyper[PRECISION] = 2 * rng.standard_gamma(shape) / (squares + effects / hyper[SLAB])


@kernel
def _stretch_effects(problem: Problem, state: State, rng: np.random.Generator) -> None:
    """Scale the effects and their prior SD together. Many small effects would otherwise hold s where it is."""
    hyper, factor, square, cross = state.hyper, _any_step(rng), 0.0, 0.0
    response, residual, weights = problem.response, state.residual, state.weights
    for i in range(len(response)):
        fitted = response[i] - residual[i]
        square += weights[i] * fitted * fitted
        cross += weights[i] * fitted * residual[i]
    sparse = hyper[CHANCE] * hyper[SLAB] * problem.total
    ratio = hyper[PRECISION] * (factor - 1) * (cross - (factor - 1) * square / 2)
    ratio += _log_prior(sparse * factor**2, hyper[POLYGENIC]) - _log_prior(sparse, hyper[POLYGENIC])
    if ratio > -rng.standard_exponential():
        hyper[SLAB] *= factor**2
        state.effects[: state.size[0]] *= factor
        _renew_residual(problem, state)


@kernel
def _explained(problem: Problem, state: State, rng: np.random.Generator) -> tuple[float, float]:
    """PVE = g / (g + 1/τ) and PGE = V(xβ) / g, where g = V(xβ) + V(u) and u is drawn given the rest.

    Like GEMMA's, g leaves out the covariance of the two parts over the records, which keeps PGE below 1.
    """
    sparse, genetic, precision = 0.0, 0.0, state.hyper[PRECISION]
    for i in range(len(state.residual)):
        fitted, share = (
            problem.response[i] - state.residual[i],
            1 - 1 / (state.hyper[POLYGENIC] * problem.values[i] + 1),
        )
        polygenic = share * state.residual[i] + math.sqrt(share / precision) * rng.standard_normal()
        sparse, genetic = sparse + fitted**2, genetic + fitted**2 + polygenic**2
    return genetic / (genetic + len(state.residual) / precision), sparse / genetic
