"""The Stan engines: from a design to its posterior."""

import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ..common.runtime.cores import thread_pools
from ..model.design import Design
from ..results.posterior import Posterior, flat
from .sampling.chains import Chains
from .sampling.processes import exit_on_terminate
from .sampling.toolchain import require_cmdstan
from .tuned.diagnostics import describe_run, failures_of
from .tuned.draws import Draws
from .tuned.effects import StanEffects
from .tuned.marginal import main_term, obstacle
from .tuned.program import StanProgram, compile_program
from .tuned.sampler import Sampler
from .tuned.summaries import summarise_effects

SUMMARY_DRAWS = 4000
SAVED_DRAWS, SAVED_VALUES = 1000, 20_000_000
"""The fit keeps the sampled effects of at most this many draws, and this many values."""

ROTATED = (
    "Stan mixed poorly while it sampled the breeding values, as it does when the residual variance may be near zero. "
    "These draws are of the same posterior with the breeding values integrated out, as in `stan-marginal`."
)


def sample(design: Design, *, marginal: bool, seed: int, effects: bool) -> Posterior:
    """The posterior by Stan's NUTS. With `marginal`, the structured term of a Gaussian model is integrated out."""
    # BLAS rounds differently on more threads, and the last digit of the data changes every draw of a chain.
    with thread_pools().limit(limits=1):
        return _sample(design, marginal, seed, effects)


def _sample(design: Design, marginal: bool, seed: int, effects: bool) -> Posterior:
    began, notes = time.perf_counter(), []
    require_cmdstan()
    seconds: dict[str, float] = defaultdict(float)
    program = compile_program(design, marginal=marginal)
    can_rotate = not marginal and obstacle(design) is None and main_term(design) is not None
    draws, diagnostics = _run(program, seed, seconds, persist=not can_rotate)
    if rotated := can_rotate and bool(failures_of(diagnostics)):
        notes.append(ROTATED)
        seconds["warmup"] += seconds.pop("sampling")
        program = compile_program(design, marginal=True)
        draws, diagnostics = _run(program, seed, seconds, persist=True)

    count, reduction = draws.rate.size, program.reduction
    hyper, beta, effect = map(flat, (draws.hyper, draws.beta, draws.effect))
    source = StanEffects(lambda: reduction, seed, hyper, beta, np.arange(count), effect)
    marginals, criteria, cautions = summarise_effects(design, source.thinned(SUMMARY_DRAWS), marginals=effects)
    return Posterior(
        engine="stan-marginal" if marginal else "stan",
        seed=seed,
        hyper=draws.hyper,
        beta=draws.beta,
        rate=draws.rate,
        marginals=marginals,
        effects=source.thinned(min(SAVED_DRAWS, SAVED_VALUES // max(reduction.levels, 1))) if effects else None,
        criteria=criteria,
        diagnostics=diagnostics | {"rotated": marginal or rotated, "grouped": reduction.grouping is not None},
        failures=failures_of(diagnostics),
        notes=(*notes, *cautions),
        seconds={**seconds, "total": time.perf_counter() - began},
        sample_stats=draws.statistics | {"diverging": draws.statistics["diverging"].astype(bool)},
    )


def _run(program: StanProgram, seed: int, seconds: dict[str, float], *, persist: bool) -> tuple[Draws, dict[str, Any]]:
    """The draws and their diagnostics. The time that they took is added to `seconds`."""
    began, rng = time.perf_counter(), np.random.default_rng(seed)
    compiled = program.compile()
    seconds["compile"] += time.perf_counter() - began
    cpu = _children_cpu()
    with exit_on_terminate(), tempfile.TemporaryDirectory(prefix="animalbayes-") as folder:
        sampler = Sampler(program, Chains(compiled, Path(folder), rng), rng)
        draws = sampler.run(persist=persist)
    for phase, spent in (sampler.seconds | {"cpu": _children_cpu() - cpu}).items():
        seconds[phase] += spent
    return draws, describe_run(sampler, draws)


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system
