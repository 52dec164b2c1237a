"""The figures of how far the engines are from the reference."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..common.presentation.plotting import (
    GREY,
    Chart,
    add_legend,
    panels,
    shorten,
)
from ..results.fit import Fit
from ..results.report.figures import colours
from .metrics import DEFAULT_TOLERANCE, Tolerance

MOST_ROWS = 30
MOST_POINTS = 5000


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
