"""Several chains of BSLMM, run until they meet the standard that Stan's chains are held to."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.arrays import Floats, Integers
from ..common.runtime.cores import available_cores
from ..common.runtime.progress import announce
from ..results.convergence import mixing_failures, worst_of
from ..results.inference_data import chain_diagnostics
from .bslmm_moves import MOVES_IN_SWEEP, Problem, State, Tally, advance

QUANTITIES = ("pve", "pge", "markers_included")
CHAINS, DRAWS = 4, 1000
FIRST_THINNING, LARGEST_THINNING = 8, 2048
"""Sweeps between draws. Each further round doubles them, and so the length of the chains."""
WARMUP_ROUNDS, WARMUP_SWEEPS = 3, 500
"""The sweeps of the first round, which double in each. After each round the proposals follow the inclusions."""
EVEN_SHARE = 0.3
"""Of the proposals, spread evenly, so that no marker is out of reach for having been missed in the warm-up."""
LARGEST_OFFER = 0.25
"""The inclusion above which a marker is offered no more often, since it is then mostly in the model already."""
INCLUSION_ERROR = 0.05
"""The largest Monte Carlo error of an inclusion probability. Chains can agree on PVE while each holds other markers."""
DRAWS_AT_ONCE = 100
"""Between reports of progress, and so between chances to interrupt."""


@dataclass(frozen=True, eq=False)
class Draw:
    quantities: tuple[float, float, int]
    members: Integers
    effects: Floats
    hyper: Floats


class Chain:
    def __init__(self, problem: Problem, most_markers: int, rng: np.random.Generator) -> None:
        """It starts with no markers, and with h and ρ scattered over the middle of their prior."""
        self.problem, self.rng, markers = problem, rng, len(problem.markers)
        (h, rho), chance = rng.uniform(0.1, 0.9, 2), most_markers ** rng.uniform(0, 0.5) / markers
        sparse, polygenic = h / (1 - h) * np.array([rho, 1 - rho])
        self.state = State(
            size=np.zeros(1, dtype=np.int64),
            members=np.zeros(most_markers, dtype=np.int64),
            effects=np.zeros(most_markers),
            included=np.zeros(markers, dtype=bool),
            hyper=np.array([sparse / (chance * problem.total), polygenic, chance, 1.0]),
            residual=problem.response.copy(),
            weights=(1 / (polygenic * problem.values + 1)).astype(np.float32),
        )
        self.forget()

    def forget(self) -> None:
        markers, records = self.problem.markers.shape
        self.tally = Tally(np.zeros(1), np.zeros(markers), np.zeros(markers), np.zeros(records))
        self.draws: list[Draw] = []

    def run(self, proposal: Floats, draws: int, thinning: int) -> None:
        state = self.state
        for _ in range(draws):
            explained = advance(self.problem, state, self.tally, proposal, thinning, self.rng)
            count = int(state.size[0])
            kept = state.members[:count].copy(), state.effects[:count].copy(), state.hyper.copy()
            self.draws.append(Draw((*explained, count), *kept))


@dataclass(frozen=True, eq=False)
class Run:
    """`means` is the chains' `Tally` per sweep, and `quantities` has each of `QUANTITIES` as (chains, draws)."""

    draws: list[Draw]
    means: Tally
    quantities: dict[str, Floats]
    table: dict[str, dict[str, float]]
    diagnostics: dict[str, Any]

    @property
    def failures(self) -> tuple[str, ...]:
        failures = mixing_failures("BSLMM", self.diagnostics)
        if (error := self.diagnostics["max_inclusion_mcse"]) > INCLUSION_ERROR:
            failures.append(
                f"BSLMM's chains disagree on which markers to include: an inclusion probability has a Monte Carlo "
                f"error of {error:.2f}, and should have one below {INCLUSION_ERROR}."
            )
        return tuple(failures)


def run_chains(problem: Problem, most_markers: int, seed: int) -> Run:
    """The proposals adapt in the warm-up only. The result does not depend on the number of cores."""
    chains = [Chain(problem, most_markers, rng) for rng in np.random.default_rng(seed).spawn(CHAINS)]
    proposal = _proposal(np.ones(len(problem.markers)))
    with ThreadPoolExecutor(min(CHAINS, available_cores())) as pool:

        def run(draws: int, thinning: int) -> None:
            list(pool.map(lambda chain: chain.run(proposal, draws, thinning), chains))

        for stage in range(WARMUP_ROUNDS):
            announce("Warming up BSLMM", stage / WARMUP_ROUNDS)
            # A round should offer each marker a few times.
            run(2**stage, max(WARMUP_SWEEPS, 4 * len(proposal) // MOVES_IN_SWEEP))
            proposal = _proposal(_means(chains).inclusion)
            for chain in chains:
                chain.forget()
        thinning = FIRST_THINNING
        while True:
            while len(chains[0].draws) < DRAWS:
                announce(f"Sampling BSLMM, to {DRAWS * thinning:,} sweeps", len(chains[0].draws) / DRAWS)
                run(DRAWS_AT_ONCE, thinning)
            result = _describe(chains, thinning)
            if not result.failures or thinning >= LARGEST_THINNING:
                return result
            thinning *= 2
            for chain in chains:
                del chain.draws[::2]


def _proposal(inclusion: Floats) -> Floats:
    offers = np.minimum(inclusion, LARGEST_OFFER) + np.finfo(float).eps
    return np.cumsum((1 - EVEN_SHARE) * offers / offers.sum() + EVEN_SHARE / len(offers))


def _means(chains: list[Chain]) -> Tally:
    sums = [np.sum(parts, axis=0) for parts in zip(*(chain.tally for chain in chains), strict=True)]
    return Tally(*(total / sums[0] for total in sums))


def _describe(chains: list[Chain], thinning: int) -> Run:
    values = np.array([[draw.quantities for draw in chain.draws] for chain in chains])
    quantities = dict(zip(QUANTITIES, np.moveaxis(values, -1, 0), strict=True))
    table = {name: chain_diagnostics(draws) for name, draws in quantities.items()}
    diagnostics = worst_of(table) | {"chains": CHAINS, "iterations": DRAWS * thinning, "draws": CHAINS * DRAWS}
    inclusions = [chain.tally.inclusion / chain.tally.sweeps for chain in chains]
    diagnostics["max_inclusion_mcse"] = float(np.std(inclusions, axis=0, ddof=1).max() / np.sqrt(CHAINS))
    return Run([draw for chain in chains for draw in chain.draws], _means(chains), quantities, table, diagnostics)
