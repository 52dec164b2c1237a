"""The engines by name. Each is imported only when it is used."""

from ..common.arrays import Floats
from ..common.errors import InputError, suggest
from ..model.design import Design
from ..results.posterior import Effects, Posterior

LAPLACE_ENGINES = ("laplace", "laplace-classic")
STAN_ENGINES = ("stan", "stan-marginal")
"""In each pair, the one to prefer comes first."""
ENGINES = (*LAPLACE_ENGINES, *STAN_ENGINES)
DEFAULT_SEED = 1


def check_engine(engine: str) -> str:
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. {suggest(engine, ENGINES)}")
    return engine


def compared_by_default(design: Design) -> tuple[str, ...]:
    """On Gaussian data the two Laplace engines are one calculation."""
    return ("laplace", "stan") if design.is_gaussian else (*LAPLACE_ENGINES, "stan")


def run_engine(design: Design, engine: str, *, seed: int = DEFAULT_SEED, effects: bool = True) -> Posterior:
    """The posterior of a design. Without `effects`, the random effects' marginals and draws are skipped."""
    if check_engine(engine) in LAPLACE_ENGINES:
        from ..laplace.engine import approximate

        return approximate(design, classic=engine == "laplace-classic", seed=seed, effects=effects)
    from ..stan.engine import sample

    return sample(design, marginal=engine == "stan-marginal", seed=seed, effects=effects)


def restore_effects(design: Design, posterior: Posterior, arrays: dict[str, Floats]) -> Effects:
    """The source of joint draws for a stored posterior."""
    if posterior.engine in LAPLACE_ENGINES:
        from ..laplace.posterior import draws

        return draws.restore_effects(design, posterior, arrays)
    from ..stan.tuned import effects

    return effects.restore_effects(design, posterior, arrays)
