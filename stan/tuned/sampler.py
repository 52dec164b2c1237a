"""The schedule of a run: a short warm-up in stages, and then sampling until the diagnostics are met."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...common.errors import InputError
from ..sampling.chains import CHAINS, Adaptation, Chains, Values
from .draws import Draws
from .hyperparameters import Hyperparameters
from .program import StanProgram
from .trend import Trend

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
SETTLE, TREND_DRAWS = Adaptation(25, ACCEPTANCES[0], max_depth=7), 40
METRIC = Adaptation(90, ACCEPTANCES[0], first_buffer=10, window=75, last_buffer=5, max_depth=8)
STEP = Adaptation(40, ACCEPTANCES[0])
NARROW = 0.15
SLOW = 6
"""If the first draws need lengthening more than this, they are better spent on choosing the coordinates again."""


class Sampler:
    """Runs the chains of one program. `seconds`, `iterations` and the rest say what it has done."""

    def __init__(self, program: StanProgram, chains: Chains, rng: np.random.Generator) -> None:
        self.program, self.chains, self._rng = program, chains, rng
        self._hyperparameters = Hyperparameters(program.reduction.design)
        self.seconds = {"warmup": 0.0, "sampling": 0.0}
        self.warmup, self.iterations, self.thin, self.acceptance = 0, 0, 1, ACCEPTANCES[0]

    def run(self, *, persist: bool) -> Draws:
        """Without `persist`, it gives up early on a posterior that it finds hard."""
        self._tune(self._pilot())
        draws = self._first_round()
        if self._shortfall(draws) > SLOW:
            self._tune(draws)
            draws = self._first_round()
        if not persist:
            return self._lengthen(draws, MOST_ITERATIONS // 4, give_up=True)
        for acceptance in ACCEPTANCES[1:]:
            draws = self._lengthen(draws, MOST_ITERATIONS, give_up=True)
            if draws.divergent_share <= NEGLIGIBLE_DIVERGENCES:
                return draws
            self.acceptance = acceptance
            self._adapt(Adaptation(150, acceptance), 1, 0.0, 1.0)
            draws = self._first_round()
        return self._lengthen(draws, MOST_ITERATIONS, give_up=False)

    def _pilot(self) -> Draws:
        """Start the chains apart, and let them find the posterior."""
        reduction = self.program.reduction
        fixed, dimension = reduction.fixed.shape[1], self._hyperparameters.dimension
        if dimension + fixed + reduction.levels == 0:
            raise InputError("Stan has nothing to sample, as every parameter is known. Use the engine `laplace`.")
        self.chains.positions = [
            self._hyperparameters.start(self._rng)
            | {"beta_z": self._rng.normal(0, 2, fixed), "z": self._rng.normal(size=reduction.levels)}
            for _ in range(CHAINS)
        ]
        self.chains.metric = np.ones(dimension + fixed + reduction.levels)
        self.chains.metric[:dimension] = 10 / (10 + reduction.rotation.records)
        self.chains.load(self.program.data)
        return Draws.from_output(self.program, self._adapt(PILOT, 10, 0.0, 0.25))

    def _tune(self, draws: Draws) -> None:
        """Choose the coordinates from the chains' own draws, and then the metric and the step size."""
        few = slice(None, None, max(1, draws.count // 10))
        hyper, beta, effect = (np.concatenate(array[:, few]) for array in (draws.hyper, draws.beta, draws.effect))
        self.program = self.program.tuned(hyper.mean(axis=0), self.program.reduction.predictor(beta, effect))
        self.chains.metric[self._hyperparameters.dimension :] = 1
        self.chains.load(self.program.data)
        if self.program.reduction.levels:
            values = self._adapt(SETTLE, TREND_DRAWS, 0.25, 0.5)
            variance, z = np.concatenate(values["variance"]), np.concatenate(values["z"])
            trend = Trend.estimate(self.program.data["owner"] - 1, variance, z)
            self.chains.load(self.program.data | trend.data())
            for position, last in zip(self.chains.positions, values["variance"][:, -1], strict=True):
                position["z"] = trend.remove(last, position["z"])
        self._adapt(METRIC, 1, 0.5, 0.85)
        self._adapt(STEP, 1, 0.85, 1.0)
        self._narrow_metric()

    def _narrow_metric(self) -> None:
        """Lengthen the step, if the metric's widest hyperparameters are what keeps it short.

        A variance that may be zero has a long tail on the log scale. That widens its metric far beyond the scale of
        its bulk, and every step must then be short enough for the bulk.
        """
        chains = self.chains
        metric, step = chains.metric, chains.step_size
        # About the step that NUTS takes on a standard normal of this dimension.
        room = min(0.25, 1.4 * len(metric) ** -0.25) / step
        wide = np.flatnonzero(metric[: self._hyperparameters.dimension] > NARROW)
        if room < 1.4 or not len(wide):
            return
        chains.metric, chains.step_size = metric.copy(), step * room
        chains.metric[wide] = np.maximum(metric[wide] / room**2, NARROW)
        self._adapt(STEP, 1, 1.0, 1.0)
        if chains.step_size < 1.25 * step:
            chains.metric, chains.step_size = metric, step

    def _adapt(self, adaptation: Adaptation, draws: int, start: float, stop: float) -> Values:
        self.warmup += adaptation.iterations + draws
        with self._timed("warmup"):
            return self.chains.run(draws, ("Stan: warming up", start, stop), adaptation=adaptation)

    def _first_round(self) -> Draws:
        """Any draws before these now count as warm-up."""
        self.warmup, self.iterations, self.thin = self.warmup + self.iterations, 0, 1
        self.seconds = {"warmup": sum(self.seconds.values()), "sampling": 0.0}
        return self._extend(None, FEWEST_DRAWS, FEWEST_DRAWS)

    def _shortfall(self, draws: Draws) -> float:
        """How many times its length the run seems to need. R-hat's excess over 1 falls about as the length grows."""
        ratios = [
            (EFFECTIVE_DRAWS / row["ess"], EFFECTIVE_DRAWS / row["ess_tail"], (row["rhat"] - 1) / (RHAT - 1))
            for row in draws.diagnose(self.program.reduction.design).values()
        ]
        return float(np.nan_to_num(ratios, nan=MOST_ITERATIONS).max(initial=0))

    def _lengthen(self, draws: Draws, budget: int, *, give_up: bool) -> Draws:
        """Lengthen the run until it is enough, or its budget is spent, or (with `give_up`) it diverges too often."""
        while self.iterations < budget and not (give_up and draws.divergent_share > NEGLIGIBLE_DIVERGENCES):
            shortfall = self._shortfall(draws)
            if shortfall <= 1:
                break
            expected = min(math.ceil(self.iterations * 1.1 * shortfall), budget)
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
            with self._timed("sampling"):
                later = Draws.from_output(self.program, self.chains.run(count, progress, thin=self.thin))
            draws = draws.followed_by(later) if draws else later
        return draws

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - began
