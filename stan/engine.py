"""The Stan engines: from a design to its posterior."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from ..model.design import Design
from ..model.posterior import Posterior
from .chains import CHAINS, MAX_DEPTH, Chains
from .draws import Draws
from .effects import StanEffects
from .processes import exit_on_terminate
from .program import compile_program
from .sampler import EFFECTIVE_DRAWS, NEGLIGIBLE_DIVERGENCES, RHAT, Sampler
from .summaries import summarise_effects
from .toolchain import executable, require_cmdstan

SUMMARY_DRAWS = 4000
SAVED_DRAWS, SAVED_VALUES = 1000, 20_000_000
"""The fit keeps the sampled effects of at most this many draws, and this many values."""


def sample(design: Design, *, marginal: bool, seed: int, effects: bool) -> Posterior:
    """The posterior by Stan's NUTS. With `marginal`, the structured term of a Gaussian model is integrated out."""
    began = time.perf_counter()
    require_cmdstan()
    program = compile_program(design, marginal=marginal)
    compiling = time.perf_counter()
    compiled = executable(program.code)
    seconds, cpu = {"compile": time.perf_counter() - compiling}, _children_cpu()
    rng = np.random.default_rng(seed)
    with exit_on_terminate(), tempfile.TemporaryDirectory(prefix="animalbayes-") as folder:
        sampler = Sampler(program, Chains(compiled, Path(folder), rng), rng)
        draws = sampler.run()
    seconds |= sampler.seconds | {"cpu": _children_cpu() - cpu}

    count, reduction = draws.rate.size, program.reduction
    hyper, beta, effect = (array.reshape(count, array.shape[-1]) for array in (draws.hyper, draws.beta, draws.effect))
    source = StanEffects(lambda: reduction, seed, hyper, beta, np.arange(count), effect)
    marginals, criteria, notes = summarise_effects(design, source.thinned(SUMMARY_DRAWS), marginals=effects)
    diagnostics = _diagnostics(design, sampler, draws)
    return Posterior(
        engine="stan-marginal" if marginal else "stan",
        seed=seed,
        hyper=draws.hyper,
        beta=draws.beta,
        rate=draws.rate,
        marginals=marginals,
        effects=source.thinned(min(SAVED_DRAWS, SAVED_VALUES // max(reduction.levels, 1))) if effects else None,
        criteria=criteria,
        diagnostics=diagnostics,
        failures=_failures(diagnostics),
        notes=notes,
        seconds=seconds | {"total": time.perf_counter() - began},
        sample_stats=draws.statistics | {"diverging": draws.statistics["diverging"].astype(bool)},
    )


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _diagnostics(design: Design, sampler: Sampler, draws: Draws) -> dict[str, Any]:
    table, statistics = draws.diagnose(design), draws.statistics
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


def _failures(diagnostics: dict[str, Any]) -> tuple[str, ...]:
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
