"""The tuned program's warm-up: short stages, between which its coordinates are chosen from the chains' own draws."""

import numpy as np

from ..sampling.chains import CHAINS, Adaptation
from ..sampling.draws import Draws
from ..sampling.schedule import ACCEPTANCES, Schedule
from .program import TunedProgram
from .trend import Trend

PILOT = Adaptation(50, ACCEPTANCES[0], first_buffer=10, window=15, last_buffer=10, max_depth=5)
"""Enough to leave the starting points, with short paths because the metric is still a guess."""
SETTLE, TREND_DRAWS = Adaptation(25, ACCEPTANCES[0], max_depth=7), 40
"""A step size for the new coordinates, and the draws of each chain from which the `Trend` is estimated."""
METRIC = Adaptation(90, ACCEPTANCES[0], first_buffer=10, window=75, last_buffer=5, max_depth=8)
"""One window is enough, since the chains pool theirs and the coordinates are nearly standard."""


class TunedSchedule(Schedule[TunedProgram]):
    def _pilot(self) -> Draws:
        reduction, hyperparameters = self.program.reduction, self.program.hyperparameters
        fixed, dimension = reduction.fixed.shape[1], hyperparameters.dimension
        self.chains.positions = [
            hyperparameters.start(self._rng)
            | {"beta_z": self._rng.normal(0, 2, fixed), "z": self._rng.normal(size=reduction.levels)}
            for _ in range(CHAINS)
        ]
        self.chains.metric = np.ones(dimension + fixed + reduction.levels)
        self.chains.metric[:dimension] = 10 / (10 + reduction.rotation.records)
        self.chains.load(self.program.data)
        return Draws.from_output(self.program, self._adapt(PILOT, 10, 0.0, 0.25))

    def _tune(self, draws: Draws) -> None:
        """Choose the coordinates from the chains' own draws, and then the metric and the step size."""
        dimension = self.program.hyperparameters.dimension
        few = slice(None, None, max(1, draws.count // 10))
        hyper, beta, effect = (np.concatenate(array[:, few]) for array in (draws.hyper, draws.beta, draws.effect))
        typical = self.program.design.parameters.centre(hyper).mean(axis=0)
        self.program = self.program.tuned(typical, self.program.reduction.predictor(beta, effect))
        self.chains.metric[dimension:] = 1
        self.chains.load(self.program.data)
        if self.program.reduction.levels:
            values = self._adapt(SETTLE, TREND_DRAWS, 0.25, 0.5)
            variance, z = np.concatenate(values["variance"]), np.concatenate(values["z"])
            trend = Trend.estimate(self.program.data["owner"] - 1, variance, z)
            self.chains.load(self.program.data | trend.data())
            for position, last in zip(self.chains.positions, values["variance"][:, -1], strict=True):
                position["z"] = trend.remove(last, position["z"])
        self._adapt(METRIC, 1, 0.5, 0.85)
        self._choose_step(dimension, 0.85)
