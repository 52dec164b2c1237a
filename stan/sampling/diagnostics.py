"""What a run says about its own reliability."""

from typing import Any

import numpy as np

from ...results.convergence import mixing_failures, worst_of
from .chains import CHAINS, MAX_DEPTH
from .draws import Draws
from .schedule import NEGLIGIBLE_DIVERGENCES, Schedule


def describe_run(schedule: Schedule, draws: Draws) -> dict[str, Any]:
    """Plain values for `run.json`."""
    table, statistics = draws.diagnose(schedule.program.design), draws.statistics
    energy = statistics["energy"]
    return worst_of(table) | {
        "chains": CHAINS,
        "warmup": schedule.warmup,
        "iterations": schedule.iterations,
        "thin": schedule.thin,
        "draws": CHAINS * draws.count,
        "divergences": int(statistics["diverging"].sum()),
        "at_max_depth": int((statistics["tree_depth"] >= MAX_DEPTH).sum()),
        "min_bfmi": float(((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min()),
        "target_acceptance": schedule.acceptance,
        "step_size": schedule.chains.step_size,
        "leapfrog_steps": float(statistics["n_steps"].mean()),
        "sampled_effects": schedule.program.levels,
    }


def failures_of(diagnostics: dict[str, Any]) -> tuple[str, ...]:
    """A sentence for each requirement that the run did not meet."""
    failures = mixing_failures("Stan", diagnostics)
    if diagnostics["divergences"] > NEGLIGIBLE_DIVERGENCES * diagnostics["draws"]:
        failures.append(
            f"{diagnostics['divergences']:,} of Stan's {diagnostics['draws']:,} draws diverged, even with small steps, "
            "so part of the posterior may be missed. A prior that rules out extreme variances usually cures this."
        )
    return tuple(failures)
