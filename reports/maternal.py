"""The studies of Holand and Steinsland (2016), under the paper's priors and under our defaults."""

import tomllib
from functools import partial
from pathlib import Path
from typing import Any

import animalbayes as ab
import pandas as pd
from matplotlib.figure import Figure

from .page import COLOURS, Page, Run, legend_above, panels, pick, value_of

FILES = Path(__file__).parent / "studies"
PRIORS = {"paper": COLOURS["laplace-classic"], "default": COLOURS["laplace"]}
PATHS = {"s1": ("M2", "variance[maternal]"), "s2": ("M3", "variance[dam]")}
BOX = {"whislo": 0.025, "q1": 0.25, "med": 0.5, "q3": 0.75, "whishi": 0.975}
KEPT = ("true", "mean", "q2.5", "q97.5", "coverage", "power", "critical_value", "smallest_effect", "chosen", "failed")


def measure(run: Run, name: str, priors: str) -> pd.DataFrame:
    """The study's summary, with the quantiles of ΔDIC against its first alternative."""
    path = FILES / f"maternal_{name}.toml"
    keys = tomllib.loads(path.read_text())
    model = keys["model"] if priors == "paper" else keys["model"] | {"priors": {}}
    population = keys["population"] | run.size({}, {"size": 200, "recorded": 100})
    study = ab.Study.from_file(path, model=model, population=population, replicates=run.size(keys["replicates"], 2))
    result = study.run(workers=run.size(None, 1))
    dic = result.replicates.pivot_table("dic", ["setting", "replicate"], "model")
    difference = (dic[next(iter(keys["alternatives"]))] - dic[keys["name"]]).groupby("setting")
    boxes = [difference.quantile(p).reset_index(name="estimate").assign(statistic=key) for key, p in BOX.items()]
    summary = result.summary[result.summary.statistic.isin(KEPT) & ~result.summary.parameter.str.match("share|beta")]
    return pd.concat([summary.drop(columns="engine"), *boxes])


def draw(tables: dict[str, pd.DataFrame], larger: str, effect: str) -> Figure:
    figure, (boxes, found, *others) = panels(2, 2)
    for shift, (priors, table) in zip((-0.015, 0.015), tables.items(), strict=True):
        series, colour = partial(pick, table), PRIORS[priors]
        sizes = series("true", model=larger, parameter=effect).to_numpy()
        statistics = pd.DataFrame({key: series(key) for key in BOX}).to_dict("records")
        lines: dict[str, Any] = {f"{part}props": {"color": colour} for part in ("box", "whisker", "cap", "median")}
        boxes.bxp(statistics, sizes + shift, widths=0.025, showfliers=False, manage_ticks=False, **lines)
        boxes.axhline(value_of(table, "critical_value"), color=colour, linestyle=":")
        mean, low, high = (series(key, model=larger, parameter=effect) for key in ("mean", "q2.5", "q97.5"))
        found.errorbar(sizes + shift / 2, mean, [mean - low, high - mean], fmt="o", color=colour, markersize=4)
        for panel, name in zip(others, ("variance[animal]", "variance[residual]"), strict=True):
            for model, style in ((larger, "o-"), ("M1", "s--")):
                estimates = series("mean", model=model, parameter=name)
                panel.plot(sizes, estimates, style, color=colour, markersize=4, label=f"{model}, {priors} priors")
    for panel, name in zip((found, *others), (effect, "variance[animal]", "variance[residual]"), strict=True):
        panel.plot(sizes, series("true", model=larger, parameter=name), color="grey", linewidth=1, label="truth")
        panel.set(xlabel=f"true {effect}", ylabel=f"estimated {name}")
    boxes.set(xlabel=f"true {effect}", ylabel="ΔDIC (dotted: critical value)")
    boxes.set_yscale("symlog", linthresh=10)
    boxes.yaxis.set_major_formatter("{x:g}")
    legend_above(figure, others[0])
    return figure


def power_table(tables: dict[str, pd.DataFrame], larger: str, effect: str) -> pd.DataFrame:
    columns = {f"True `{effect}`": pick(tables["paper"], "true", model=larger, parameter=effect)}
    for priors, table in tables.items():
        columns[f"Power, {priors}"] = pick(table, "power")
        columns[f"Estimate, {priors}"] = pick(table, "mean", model=larger, parameter=effect)
        columns[f"Coverage, {priors}"] = pick(table, "coverage", model=larger, parameter=effect)
    return pd.DataFrame(columns)


def inflation(table: pd.DataFrame, larger: str, name: str, setting: int) -> float:
    """How far M1's estimate lies above the true model's."""
    smaller, full = (pick(table, "mean", model=model, parameter=name)[setting] for model in ("M1", larger))
    return smaller - full


def findings(tables: dict[str, dict[str, pd.DataFrame]]) -> list[tuple[str, str, bool]]:
    s1, s2, m4 = (tables[name]["paper"] for name in ("s1", "s2", "m4"))
    genetic, environmental = value_of(s1, "smallest_effect"), value_of(s2, "smallest_effect")
    (a1, e1), (a2, e2) = (
        [inflation(table, larger, f"variance[{term}]", 3) for term in ("animal", "residual")]
        for table, larger in ((s1, "M2"), (s2, "M3"))
    )
    critical = [value_of(table, "critical_value") for table in (s1, s2)]
    both = pick(m4, "chosen", model="M4").iloc[-1]
    coverage = pick(s1, "coverage", model="M2", parameter="variance[maternal]")
    return [
        (
            "The critical ΔDIC differs widely between tests",
            "{:.0f} in S1 and {:.0f} in S2".format(*critical),
            max(critical) > 1.5 * min(critical),
        ),
        (
            "S1: power 0.8 needs about half of the genetic variance to be maternal",
            f"{genetic / 0.6:.0%} of it",
            0.2 < genetic < 0.4,
        ),
        (
            "S1: omitting m inflates both σ²ₐ and σ²ε",
            f"at σ²ₘ = 0.2 they move by {a1:+.2f} and {e1:+.2f}",
            min(a1, e1) > 0.03,
        ),
        (
            "S2: only large effects are found",
            f"power 0.8 at {environmental / 0.4:.0%} of the environmental variance",
            not environmental < 0.2,
        ),
        (
            "S2: omitting p inflates σ²ε alone",
            f"at σ²ₚ = 0.2, σ²ₐ moves by {a2:+.2f} and σ²ε by {e2:+.2f}",
            e2 > 0.03 > abs(a2),
        ),
        (
            "The two maternal effects cannot be told apart",
            f"with both present, DIC picks M4 in {both:.0%} of data sets",
            both < 0.8,
        ),
        (
            "Coverage is poor when a variance is near zero",
            f"S1: {coverage[2]:.2f} at σ²ₘ = 0.1 and {coverage[4]:.2f} at 0.3",
            coverage[2] < 0.9,
        ),
    ]


def write(run: Run) -> None:
    page = Page(run, "maternal", "Maternal effects: is the study system good enough?")
    tables = {
        name: {
            priors: run.results(f"maternal-{name}-{priors}", partial(measure, run, name, priors)) for priors in PRIORS
        }
        for name in ("s1", "s2", "m4")
    }
    failed = pd.concat(table[table.statistic == "failed"] for pair in tables.values() for table in pair.values())
    counts = sorted({failed.replicates.min(), failed.replicates.max()})
    page.text(
        f"""Holand and Steinsland (2016) fit y = β₀ + a + m + p + ε, with a maternal genetic effect m (M2), a maternal
        environmental effect p (M3), both (M4) or neither (M1). We repeat their studies with `laplace` and
        {" to ".join(f"{count:,.0f}" for count in counts)} data sets per setting, under the paper's priors (each
        variance inverse gamma(0.5, 0.5)) and under our defaults. Of {failed.replicates.sum():,.0f} fits,
        {(failed.estimate * failed.replicates).sum():,.0f} failed. Their sparrows are not public, so the files in
        [studies/](studies) generate an island population of that size, in which every recorded bird has a known mother.
        Findings can be reproduced on it, but not digits."""
    )
    page.heading("Findings, under the paper's priors")
    page.findings(findings(tables))
    page.text(
        """Power, and which variance absorbs an omitted effect, depend on the families in the data, and ours are not the
        paper's. That is the paper's own point: run the study on your pedigree."""
    )
    for name, (larger, effect) in PATHS.items():
        page.heading(f"{name.upper()}: M1 against {larger}")
        page.figure(draw(tables[name], larger, effect), f"maternal-{name}", f"ΔDIC and the estimates in {name.upper()}")
        limits = [
            f"{value_of(table, 'critical_value'):.1f} ({priors} priors)" for priors, table in tables[name].items()
        ]
        page.text(
            f"""The critical ΔDIC at the 5% level is {" and ".join(limits)}. Boxes span the quartiles, whiskers 95% of
            data sets, and bars the mean 95% interval. ΔDIC is on a log scale beyond ±10. An interval for a variance
            can never cover a true zero."""
        )
        page.table(power_table(tables[name], larger, effect))
    page.heading("M4: both effects, each with a variance of 0.2")
    rows = []
    for priors, table in tables["m4"].items():
        row = {"Priors": priors} | {
            f"DIC picks {name}": pick(table, "chosen", model=name)[1] for name in ("M2", "M3", "M4")
        }
        for _, name in PATHS.values():
            mean, low, high = (pick(table, key, model="M4", parameter=name)[1] for key in ("mean", "q2.5", "q97.5"))
            row[f"`{name}`, mean interval"] = f"{mean:.2f} ({low:.2f} to {high:.2f})"
        rows.append(row)
    page.table(pd.DataFrame(rows))
    page.save()
