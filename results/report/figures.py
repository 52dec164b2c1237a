"""Posterior densities and traces, of one fit or of several side by side."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np

from ...common.errors import InputError, suggest
from ...common.presentation.plotting import ENGINE_COLOURS, PALETTE, Chart, add_legend, draw_density, panels, shorten
from .shown import Shown, varying

MOST_PANELS = 12


def colours(fits: Mapping[str, Shown]) -> dict[str, str]:
    """An engine always has its own colour; a second fit by the same engine takes a spare one."""
    spare = cycle(PALETTE[3:])
    return {name: ENGINE_COLOURS.get(name) or next(spare) for name in fits}


def main_parameters(fit: Shown) -> list[str]:
    """The heritabilities, then the hyperparameters, then as many fixed effects as there is room for."""
    names = [name for name in varying(fit) if not name.startswith("share[")]
    return sorted(names, key=lambda name: not name.startswith("h2"))[:MOST_PANELS]


def _columns(count: int) -> int:
    return 4 if count in (4, 7, 8) or count > 9 else 3


def posteriors(fits: Mapping[str, Shown], parameters: list[str] | None = None) -> Chart:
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


def traces(fit: Shown) -> Chart:
    names = main_parameters(fit)[:6]
    with panels(len(names), columns=2 if len(names) == 4 else 3, height=1.7) as (figure, axes):
        for panel, name in zip(axes, names, strict=True):
            draws = fit.draws[name]
            shown = np.arange(0, draws.shape[1], 1 + draws.shape[1] // 1000)
            panel.plot(shown, draws[:, shown].T, linewidth=0.4, alpha=0.7)
            panel.set(title=shorten(name), xlabel="draw")
    return figure
