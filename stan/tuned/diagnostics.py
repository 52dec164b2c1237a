"""What a run says about its own reliability."""

from typing import Any

import numpy as np

from ..sampling.chains import CHAINS, MAX_DEPTH
from .draws import Draws
from .sampler import EFFECTIVE_DRAWS, NEGLIGIBLE_DIVERGENCES, RHAT, Sampler


def describe_run(sampler: Sampler, draws: Draws) -> dict[str, Any]:
    """Plain values for `run.json`."""
    table, statistics = draws.diagnose(sampler.program.reduction.design), draws.statistics
    worst: dict[str, Any] = {}
    for key, column, choose in (
        ("max_rhat", "rhat", np.argmax),
        ("min_ess", "ess", np.argmin),
        ("min_ess_tail", "ess_tail", np.argmin),
    ):
        name = list(table)[choose([row[column] for row in table.values()])]
        worst |= {key: table[name][column], f"{key}_parameter": name}
    energy = statistics["energy"]
    return worst | {
        "chains": CHAINS,
        "warmup": sampler.warmup,
        "iterations": sampler.iterations,
        "thin": sampler.thin,
        "draws": draws.rate.size,
        "divergences": int(statistics["diverging"].sum()),
        "at_max_depth": int((statistics["tree_depth"] >= MAX_DEPTH).sum()),
        "min_bfmi": float(((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min()),
        "target_acceptance": sampler.acceptance,
        "step_size": sampler.chains.step_size,
        "leapfrog_steps": float(statistics["n_steps"].mean()),
        "sampled_effects": sampler.program.reduction.levels,
    }


def failures_of(diagnostics: dict[str, Any]) -> tuple[str, ...]:
    """A sentence for each requirement that the run did not meet."""
    after, failures = f"after {diagnostics['iterations']:,} iterations of each chain", []
    if not diagnostics["max_rhat"] <= RHAT:
        failures.append(
            f"Stan's chains disagree: R-hat of {diagnostics['max_rhat_parameter']} is {diagnostics['max_rhat']:.3f} "
            f"{after}, and should be below {RHAT}."
        )
    for key, part in (("min_ess", "bulk"), ("min_ess_tail", "tail")):
        if not diagnostics[key] >= EFFECTIVE_DRAWS:
            failures.append(
                f"Stan has {diagnostics[key]:.0f} effective draws ({part}) of {diagnostics[f'{key}_parameter']} "
                f"{after}, and needs {EFFECTIVE_DRAWS:,}."
            )
    if diagnostics["divergences"] > NEGLIGIBLE_DIVERGENCES * diagnostics["draws"]:
        failures.append(
            f"{diagnostics['divergences']:,} of Stan's {diagnostics['draws']:,} draws diverged, even with small steps, "
            "so part of the posterior may be missed. A prior that rules out extreme variances usually cures this."
        )
    return tuple(failures)
