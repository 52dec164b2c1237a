"""The parameter values at which data are simulated, by the names that a fit's summary has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.arrays import Floats
from ...common.errors import InputError, first_few, suggest
from ...common.names import kind_of, tight
from ...model.design import Design
from ...model.parameters.priors import Single, correlation_matrix, sample_prior
from ...results.fit import Fit
from ..checks import number, table

BOUNDS = {"variance": (0, np.inf), "correlation": (-1, 1), "zero_probability": (0, 1), "shape": (1e-6, np.inf)}


@dataclass(frozen=True, eq=False)
class Truth:
    hyper: Floats
    beta: Floats

    def named(self, design: Design) -> dict[str, float]:
        return dict(zip(parameter_names(design), [*self.hyper.tolist(), *self.beta.tolist()], strict=True))


def parameter_names(design: Design) -> tuple[str, ...]:
    return (*design.hyper_names, *design.beta_names)


def find_parameter(name: Any, valid: tuple[str, ...]) -> str:
    """The valid name that this is, spaces aside."""
    if found := {tight(option): option for option in valid}.get(tight(str(name))):
        return found
    raise InputError(f"The model has no parameter {name!r} that can be set here. {suggest(str(name), valid)}")


def read_parameters(design: Design, given: Any) -> dict[str, float]:
    names = parameter_names(design)
    values = {find_parameter(key, names): value for key, value in table("parameters", given).items()}
    return {name: number(name, value, *BOUNDS.get(kind_of(name), ())) for name, value in values.items()}


def fitted_parameters(fit: Fit) -> dict[str, float]:
    """Posterior medians, which a long tail does not move; but means of correlations, which stay a valid matrix.

    They are rounded, so that a study finds the same values when it resumes on another machine.
    """
    if fit.failures:
        raise InputError(f"The fit failed its diagnostics, so give the `parameters` by name. {fit.failures[0]}")
    summary = fit.summary()
    columns = {
        name: "mean" if kind_of(name) in ("correlation", "beta") else "q50" for name in parameter_names(fit.design)
    }
    return {name: float(f"{summary.loc[name, column]:.8g}") for name, column in columns.items()}


def make_truth(design: Design, values: Mapping[str, float]) -> Truth:
    """Coefficients and correlations that are not named are zero, and a known hyperparameter has its known value."""
    defaults = {name: 0.0 for name in parameter_names(design) if kind_of(name) in ("beta", "correlation")}
    for prior in design.priors:
        if isinstance(prior, Single) and prior.distribution.is_fixed:
            defaults[design.hyper_names[prior.position]] = prior.quantile(np.array(0.5)).item()
    values = defaults | dict(values)
    if missing := [repr(name) for name in design.hyper_names if name not in values]:
        raise InputError(f"Give a value in `parameters` for {first_few(missing, 12)}, or start from a fit.")
    hyper, beta = (np.array([values[name] for name in names]) for names in (design.hyper_names, design.beta_names))
    for covariance in design.covariances:
        positions = list(covariance.correlations)
        if np.linalg.eigvalsh(correlation_matrix(hyper[positions], covariance.size))[0] < -1e-6:
            names = ", ".join(design.hyper_names[position] for position in positions)
            raise InputError(f"No correlation matrix has these values of {names}. Move them towards zero.")
    return Truth(hyper, beta)


def draw_truth(design: Design, rng: np.random.Generator) -> Truth:
    """A draw from the priors, which must be proper."""
    fixed = design.fixed
    beta = np.linalg.solve(fixed.prior_root, fixed.prior_mean + rng.standard_normal(len(fixed.names)))
    return Truth(sample_prior(design.priors, rng, 1)[0], beta)
