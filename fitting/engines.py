"""The engines by name. Each is imported only when it is used."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ..common.arrays import Floats
from ..common.errors import InputError, suggest
from ..model.building import migrations
from ..model.design import Design
from ..results.posterior import Effects, Posterior

DEFAULT_SEED = 1


@dataclass(frozen=True)
class Engine:
    """`run(design, seed=, effects=)` fits. `restore` rebuilds the joint draws of a stored posterior."""

    kind: Literal["laplace", "stan", "reml"]
    method: str
    """As a report says it."""
    run: Callable[..., Posterior]
    restore: Callable[[Design, Posterior, dict[str, Floats]], Effects]


def _run_laplace(design: Design, **options: Any) -> Posterior:
    from ..laplace.engine import approximate

    return approximate(design, **options)


def _restore_laplace(design: Design, posterior: Posterior, arrays: dict[str, Floats]) -> Effects:
    from ..laplace.posterior.draws import restore_effects

    return restore_effects(design, posterior, arrays)


def _run_stan(design: Design, **options: Any) -> Posterior:
    from ..stan.engine import sample

    return sample(design, **options)


def _run_plain_stan(design: Design, **options: Any) -> Posterior:
    from ..stan.engine import sample_plain

    return sample_plain(design, **options)


def _restore_stan(design: Design, posterior: Posterior, arrays: dict[str, Floats]) -> Effects:
    from ..stan.engine import restore_effects
    from ..stan.tuned.reduction import make_choices

    return restore_effects(
        design, posterior, migrations.stan_effects(design, posterior.diagnostics, arrays, make_choices)
    )


def _run_reml(design: Design, **options: Any) -> Posterior:
    from ..laplace.reml import estimate

    return estimate(design, **options)


def _restore_reml(design: Design, posterior: Posterior, arrays: dict[str, Floats]) -> Effects:
    from ..laplace.reml import restore_effects

    return restore_effects(design, posterior, arrays)


ENGINES = {
    "laplace": Engine(
        "laplace",
        "a sparse nested Laplace approximation refined by expectation propagation",
        partial(_run_laplace, classic=False),
        _restore_laplace,
    ),
    "laplace-classic": Engine(
        "laplace",
        "the nested Laplace approximation from the mode and curvature alone, as in INLA",
        partial(_run_laplace, classic=True),
        _restore_laplace,
    ),
    "stan": Engine("stan", "Hamiltonian Monte Carlo in Stan", partial(_run_stan, marginal=False), _restore_stan),
    "stan-marginal": Engine(
        "stan",
        "Hamiltonian Monte Carlo in Stan, with the breeding values integrated out",
        partial(_run_stan, marginal=True),
        _restore_stan,
    ),
    "stan-plain": Engine(
        "stan", "Hamiltonian Monte Carlo in Stan, on the plain program", _run_plain_stan, _restore_stan
    ),
    "reml": Engine("reml", "restricted maximum likelihood, with BLUP at the estimates", _run_reml, _restore_reml),
}
"""Within each kind, the one to prefer comes first."""
LAPLACE_ENGINES = tuple(name for name, engine in ENGINES.items() if engine.kind == "laplace")
STAN_ENGINES = tuple(name for name, engine in ENGINES.items() if engine.kind == "stan")
POINT_ENGINES = tuple(name for name, engine in ENGINES.items() if engine.kind == "reml")
"""They give estimates and no posterior, so they are shown beside the others and never judged."""


def check_engine(engine: str) -> str:
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. {suggest(str(engine), ENGINES)}")
    return engine


def check_engine_for(design: Design, engine: str) -> str:
    """For a comparison or a study, which should not start with an engine that cannot take part."""
    if check_engine(engine) in POINT_ENGINES and not design.is_gaussian:
        raise InputError(f"{engine} is for Gaussian traits without censoring. Leave it out of the `engines`.")
    return engine


def compared_by_default(design: Design) -> tuple[str, ...]:
    """On Gaussian data the two Laplace engines are one calculation."""
    return ("laplace", "stan") if design.is_gaussian else (*LAPLACE_ENGINES, "stan")


def run_engine(design: Design, engine: str, *, seed: int = DEFAULT_SEED, effects: bool = True) -> Posterior:
    """The posterior of a design. Without `effects`, the random effects' marginals and draws are skipped."""
    return ENGINES[check_engine(engine)].run(design, seed=seed, effects=effects)
