"""The `laplace` engine against exact posteriors, on small problems over random formulas."""

import time
import warnings
from collections.abc import Iterable

import animalbayes as ab
import numpy as np
import pandas as pd

from .page import Page, Run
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
        "integration": fit.diagnostics["integration"],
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


def sweep(seeds: Iterable[int]) -> pd.DataFrame:
    """A row for each problem. `failed` is the fit's own verdict; without it, `of_limit` above one is a silent error."""
    with warnings.catch_warnings(action="ignore"):
        problems = ((seed, make_problem(seed)) for seed in seeds)
        return pd.DataFrame([{"seed": seed} | judge(problem, reference(problem)) for seed, problem in problems])


def write(run: Run) -> None:
    rows = run.results("sweep", lambda: sweep(range(run.size(PROBLEMS, 1))))
    rows["silent"] = ~(rows.of_limit <= 1) & ~rows.failed
    page = Page(run, "sweep", "The Laplace engine against exact posteriors")
    page.text(
        f"""Of {len(rows)} small Gaussian problems, {rows.silent.sum()} had an error that the fit did not report, and
        {rows.failed.sum()} failed their diagnostics. The figure nearest its limit was at {rows.of_limit.max():.0%} of
        it."""
    )
    page.heading("The problems")
    page.text(
        f"""Each is made from its seed: a pedigree of up to 40 animals, {rows.records.min()} to {rows.records.max()}
        records, and a random formula with {rows.hyperparameters.min()} to {rows.hyperparameters.max()} variances and
        correlations. Terms have as few as three levels, and a quarter of their components are absent from the data.
        Slopes are on a covariate, a factor or both. Two or three traits may have gaps. Units and priors vary."""
    )
    page.text(
        f"""The references use dense algebra and an importance sampler of their own, and share no code with the engine.
        Their median effective size is {rows.reference_effective.median():,.0f}. Every variance, correlation and fixed
        effect is compared, and the first trait's breeding values. In posterior SDs, a mean or an SD may be off by
        {LIMITS["mean"]}, and an end of a variance's or correlation's 95% interval by {LIMITS["q2.5"]}, plus {ERRORS} of
        the reference's Monte Carlo errors."""
    )
    page.heading("Errors")
    page.text("Each problem's largest error in SDs, with the reference's own noise in it: the median, and the worst.")
    columns = {"mean": "Mean", "sd": "SD", "tails": "Interval"}
    by_kind = [
        {"Kind": kind, "Problems": len(own), "Silent errors": int(own.silent.sum()), "Failed": int(own.failed.sum())}
        | {title: f"{own[key].median():.3f}, {own[key].max():.3f}" for key, title in columns.items()}
        for kind, own in rows.groupby("kind")
    ]
    page.table(pd.DataFrame(by_kind))
    page.heading("Methods and time")
    by_method = rows.groupby("integration").agg(
        **{
            "Problems": ("seed", "size"),
            "Median evaluations": ("evaluations", "median"),
            "Median CPU seconds": ("seconds", "median"),
            "Most CPU seconds": ("seconds", "max"),
        }
    )
    page.table(by_method.rename_axis("Method").reset_index())
    page.save()
