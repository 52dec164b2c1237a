"""The `laplace` engine against exact posteriors, on small problems over random formulas."""

import time
import warnings

import animalbayes as ab
import numpy as np
import pandas as pd

from .sweep_problems import Problem, make_problem
from .sweep_reference import reference

PROBLEMS = 300
LIMITS = {"mean": 0.05, "sd": 0.05, "q2.5": 0.15, "q97.5": 0.15}
"""In posterior SDs, as for the reference cases. Each is widened by `ERRORS` of the reference's Monte Carlo errors."""
ERRORS = 4
"""Tens of thousands of figures are compared, so three would be exceeded by chance."""


def judge(problem: Problem, exact: pd.DataFrame) -> dict[str, object]:
    """Fit the problem, and measure how far each figure is from the exact one."""
    model = ab.Model(problem.formula, problem.records, pedigree=problem.pedigree, priors=problem.priors, missing=[])
    began = time.process_time()
    fit = ab.fit(model)
    seconds, summary, animals = time.process_time() - began, fit.summary(), fit.breeding_values()
    beta = summary[summary.index.str.startswith("beta[")]
    animals = animals[animals.trait == problem.traits[0]] if len(problem.traits) > 1 else animals
    animals = animals[~animals.index.duplicated()]
    labelled = [summary, beta.set_axis([f"beta {k}" for k in range(len(beta))]), animals.rename("animal {}".format)]
    found = pd.concat(labelled).loc[exact.index]
    errors = pd.DataFrame({key: (found[key] - exact[key]).abs() / exact.sd for key in LIMITS})
    used = pd.DataFrame({key: errors[key] / (limit + ERRORS * exact[f"{key} error"]) for key, limit in LIMITS.items()})
    return {
        "kind": problem.kind,
        "formula": problem.formula,
        "records": len(problem.records),
        "hyperparameters": int(exact["q2.5"].count()),
        "integration": fit.diagnostics.get("integration"),
        "evaluations": fit.diagnostics["evaluations"],
        "seconds": seconds,
        "failed": bool(fit.failures),
        "mean": errors["mean"].max(),
        "sd": errors.sd.max(),
        "tails": errors[["q2.5", "q97.5"]].max(axis=None),
        "of_limit": used.max(axis=None) if np.isfinite(found[list(LIMITS)]).all(axis=None) else np.inf,
        "nearest": " ".join(used.stack().idxmax()),
        "reference_effective": exact.effective.iloc[0],
    }


def sweep(count: int = PROBLEMS) -> pd.DataFrame:
    """A row for each problem. `failed` is the fit's own verdict; without it, `of_limit` above one is silent."""
    with warnings.catch_warnings(action="ignore"):
        problems = map(make_problem, range(count))
        return pd.DataFrame([{"seed": k} | judge(each, reference(each)) for k, each in enumerate(problems)])
