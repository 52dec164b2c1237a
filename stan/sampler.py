"""The schedule of a run: a short warm-up in stages, and then sampling until the diagnostics are met."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..model.errors import InputError
from .chains import CHAINS, Adaptation, Chains
from .draws import Draws
from .hyperparameters import Hyperparameters
from .program import StanProgram

EFFECTIVE_DRAWS = 1000
RHAT = 1.01
MOST_ITERATIONS = 20_000
"""The budget of each chain, after warm-up."""
NEGLIGIBLE_DIVERGENCES = 0.004
ACCEPTANCES = (0.8, 0.95, 0.99)
"""Sampling starts again with the next of these while too many transitions diverge."""
FEWEST_DRAWS, MOST_DRAWS = 500, 1500
"""In each chain. The run is thinned to keep within the second."""
_ROUND_VALUES = 10_000_000

PILOT = Adaptation(50, ACCEPTANCES[0], first_buffer=10, window=15, last_buffer=10, max_depth=5)
METRIC = Adaptation(90, ACCEPTANCES[0], first_buffer=10, window=75, last_buffer=5, max_depth=8)


class Sampler:
    """Runs the chains of one program. `seconds`, `iterations` and the rest say what it has done."""

    def __init__(self, program: StanProgram, chains: Chains, rng: np.random.Generator) -> None:
        self.program, self.chains, self._rng = program, chains, rng
        self.seconds = {"warmup": 0.0, "sampling": 0.0}
        self.warmup, self.iterations, self.thin, self.acceptance = 0, 0, 1, ACCEPTANCES[0]

    def run(self) -> Draws:
        with self._timed("warmup"):
            self._pilot()
            self._adapt(METRIC, 1, 0.3, 0.8)
        for self.acceptance in ACCEPTANCES:
            with self._timed("warmup"):
                self._adapt(Adaptation(40 if self.acceptance == ACCEPTANCES[0] else 150, self.acceptance), 1, 0.8, 1.0)
            with self._timed("sampling"):
                draws = self._sample(give_up=self.acceptance != ACCEPTANCES[-1])
            if draws.divergent_share <= NEGLIGIBLE_DIVERGENCES:
                break
        return draws

    def _pilot(self) -> None:
        """Start the chains apart, and learn from their first steps which coordinates suit the posterior."""
        reduction = self.program.reduction
        hyperparameters = Hyperparameters(reduction.design)
        fixed, records = reduction.fixed.shape[1], reduction.rotation.records
        if hyperparameters.dimension + fixed + reduction.levels == 0:
            raise InputError("Stan has nothing to sample, as every parameter is known. Use the engine `laplace`.")
        self.chains.positions = [
            hyperparameters.start(self._rng)
            | {"beta_z": self._rng.normal(0, 2, fixed), "z": self._rng.normal(size=reduction.levels)}
            for _ in range(CHAINS)
        ]
        standard = np.ones(fixed + reduction.levels)
        self.chains.metric = np.append(np.full(hyperparameters.dimension, 10 / (10 + records)), standard)
        self.chains.load(self.program)
        pilot = self._adapt(PILOT, 10, 0.0, 0.3)
        hyper, beta, effect = (np.concatenate(list(array)) for array in (pilot.hyper, pilot.beta, pilot.effect))
        self.program = self.program.tuned(hyper.mean(axis=0), reduction.predictor(beta, effect))
        self.chains.metric[hyperparameters.dimension :] = standard
        self.chains.load(self.program)

    def _adapt(self, adaptation: Adaptation, draws: int, start: float, stop: float) -> Draws:
        self.warmup += adaptation.iterations + draws
        values = self.chains.run(draws, ("Stan: warming up", start, stop), adaptation=adaptation)
        return Draws.from_output(self.program, values)

    def _sample(self, *, give_up: bool) -> Draws:
        """Lengthen the run until it is enough, or its budget is spent, or (with `give_up`) it diverges too often."""
        self.iterations, self.thin = 0, 1
        draws = self._extend(None, FEWEST_DRAWS, FEWEST_DRAWS)
        while self.iterations < MOST_ITERATIONS and not (give_up and draws.divergent_share > NEGLIGIBLE_DIVERGENCES):
            shortfall = _shortfall(draws.diagnose(self.program.reduction.design))
            if shortfall <= 1:
                break
            expected = min(math.ceil(self.iterations * 1.1 * shortfall), MOST_ITERATIONS)
            # A short run overstates how much more is needed as often as not, so the estimate is renewed on the way.
            goal = min(expected, 3 * self.iterations)
            while goal > MOST_DRAWS * self.thin:
                draws, self.thin = draws.halved(), 2 * self.thin
            draws = self._extend(draws, goal, expected)
        return draws

    def _extend(self, draws: Draws | None, goal: int, expected: int) -> Draws:
        """Run to `goal` iterations, in pieces that keep Stan's files small."""
        longest = max(1, _ROUND_VALUES // (self.program.reduction.levels + self.program.reduction.rotation.records))
        while draws is None or self.iterations < goal:
            count = min(math.ceil((goal - self.iterations) / self.thin), longest)
            start, self.iterations = self.iterations, self.iterations + count * self.thin
            progress = ("Stan: sampling", start / expected, min(self.iterations / expected, 1.0))
            later = Draws.from_output(self.program, self.chains.run(count, progress, thin=self.thin))
            draws = draws.followed_by(later) if draws else later
        return draws

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - began


def _shortfall(diagnostics: dict[str, dict[str, float]]) -> float:
    """How many times its length the run seems to need. R-hat's excess over 1 falls about as the length grows."""
    ratios = [
        (EFFECTIVE_DRAWS / row["ess"], EFFECTIVE_DRAWS / row["ess_tail"], (row["rhat"] - 1) / (RHAT - 1))
        for row in diagnostics.values()
    ]
    return float(np.nan_to_num(ratios, nan=MOST_ITERATIONS).max(initial=0))
