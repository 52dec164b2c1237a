"""The figures of the reports, for one fit or for several side by side."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd

from ..model.errors import InputError, suggest
from ..model.presentation.plotting import (
    ENGINE_COLOURS,
    GREY,
    PALETTE,
    Chart,
    add_legend,
    draw_density,
    panels,
    shorten,
)
from ..model.results.fit import Fit
from .metrics import DEFAULT_TOLERANCE, Tolerance, varying

MOST_PANELS = 12
MOST_ROWS = 30
MOST_POINTS = 5000


def colours(fits: Mapping[str, Fit]) -> dict[str, str]:
    """An engine always has its own colour; a second fit by the same engine takes a spare one."""
    spare = cycle(PALETTE[3:])
    return {name: ENGINE_COLOURS.get(name) or next(spare) for name in fits}


def main_parameters(fit: Fit) -> list[str]:
    """The heritabilities, then the hyperparameters, then as many fixed effects as there is room for."""
    names = [name for name in varying(fit) if not name.startswith("share[")]
    return sorted(names, key=lambda name: not name.startswith("h2"))[:MOST_PANELS]


def _columns(count: int) -> int:
    return 4 if count in (4, 7, 8) or count > 9 else 3


def posteriors(fits: Mapping[str, Fit], parameters: list[str] | None = None) -> Chart:
    """Each parameter's density under each fit, with medians and 95% intervals below."""
    first = next(iter(fits.values()))
    names = parameters or main_parameters(first)
    for name in set(names) - set(varying(first)):
        raise InputError(f"There is no parameter {name!r} to plot. {suggest(name, varying(first))}")
    summaries = {label: fit.summary() for label, fit in fits.items()}
    with panels(len(names), columns=_columns(len(names)), height=1.9) as (figure, axes):
        for panel, name in zip(axes, names, strict=True):
            for label, colour in colours(fits).items():
                draw_density(panel, fits[label].draws[name], colour, label=label)
            top, span = panel.get_ylim()[1], panel.get_xlim()
            for place, (label, colour) in enumerate(colours(fits).items(), start=1):
                interval = summaries[label].loc[name, ["q2.5", "q50", "q97.5"]]
                panel.plot(interval, np.full(3, -0.07 * place * top), "o-", markevery=[1], ms=3.5, color=colour)
            panel.set(title=shorten(name, 26), xlim=span, ylim=(-0.07 * (len(fits) + 0.8) * top, top))
            panel.locator_params(axis="x", nbins=4)
        if len(fits) > 1:
            add_legend(figure)
    return figure


def traces(fit: Fit) -> Chart:
    names = main_parameters(fit)[:6]
    with panels(len(names), columns=2 if len(names) == 4 else 3, height=1.7) as (figure, axes):
        for panel, name in zip(axes, names, strict=True):
            draws = fit.draws[name]
            shown = np.arange(0, draws.shape[1], 1 + draws.shape[1] // 1000)
            panel.plot(shown, draws[:, shown].T, linewidth=0.4, alpha=0.7)
            panel.set(title=shorten(name), xlabel="draw")
    return figure


def accuracy(table: pd.DataFrame, fits: Mapping[str, Fit], tolerance: Tolerance = DEFAULT_TOLERANCE) -> Chart:
    """Each judged parameter's two errors, with two Monte Carlo errors, against the tolerance."""
    judged = table[table["verdict"] != ""]
    doubtful = judged.index[judged["verdict"] != "agree"].get_level_values("parameter")
    names = judged.index.unique("parameter")
    names = names[np.sort(np.argsort(~names.isin(doubtful), kind="stable")[:MOST_ROWS])]
    engines = judged.index.unique("engine")
    with panels(2, height=0.8 + len(names) * (0.14 + 0.08 * len(engines))) as (figure, (means, spreads)):
        for place, engine in enumerate(engines):
            rows = judged.loc[engine].loc[names]
            y = np.arange(len(names)) + 0.25 * (place - (len(engines) - 1) / 2)
            for panel, column in ((means, "difference"), (spreads, "sd_ratio")):
                errors = 2 * rows[f"{column}_mcse"]
                panel.errorbar(rows[column], y, xerr=errors, fmt="o", ms=4, color=colours(fits)[engine], label=engine)
        for panel, band, ideal in ((means, (-tolerance.mean, tolerance.mean), 0), (spreads, tolerance.sd_ratio, 1)):
            panel.axvspan(*band, color="#E4F2EA", linewidth=0, zorder=0)
            panel.axvline(ideal, color=GREY, linewidth=0.6, zorder=1)
            panel.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
        means.set_yticks(range(len(names)), [shorten(name, 40) for name in names])
        means.set_xlabel("difference of means, in reference SDs")
        spreads.set_xlabel("SD over the reference's SD")
        add_legend(figure)
    return figure


def breeding_scatter(values: Mapping[str, pd.DataFrame], reference: str, fits: Mapping[str, Fit]) -> Chart:
    """Each engine's posterior means and SDs of the breeding values against the reference's."""
    others = [name for name in values if name != reference]
    shown = slice(None, None, 1 + len(values[reference]) // MOST_POINTS)
    with panels(2, height=3.6) as (figure, axes):
        for panel, column, title in zip(axes, ("mean", "sd"), ("Posterior mean", "Posterior SD"), strict=True):
            x = values[reference][column].iloc[shown]
            for name in others:
                y = values[name][column].iloc[shown]
                panel.plot(x, y, ".", ms=3, markeredgewidth=0, alpha=0.5, color=colours(fits)[name])
                panel.plot([], [], "o", ms=4, color=colours(fits)[name], label=name)
            panel.axline((x.mean(), x.mean()), slope=1, color=GREY, linewidth=0.7, zorder=0)
            panel.set(title=title, xlabel=reference, ylabel=others[0] if len(others) == 1 else "other engines")
        add_legend(figure)
    return figure
