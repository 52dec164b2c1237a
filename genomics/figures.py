"""Markers along the genome, the quantiles of a scan's p-values, and BSLMM's chains."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from ..common.arrays import Floats
from ..common.presentation.plotting import BLUE, GREY, ORANGE, WIDTH, Chart, draw_density, panels, shorten
from ..inputs.ids import natural_order
from ..results.summary import is_constant

SHADES = np.array([BLUE, "#7FB8D8"])
NARROWEST_LABELLED = 0.012
"""Of the genome. The names of shorter chromosomes would overlap."""
GAP = 0.003
"""Between chromosomes, as a share of the genome."""
SMALLEST_P = np.finfo(float).tiny


def manhattan(table: pd.DataFrame, threshold: float) -> Chart:
    with panels(1, height=2.9) as (figure, [panel]):
        figure.set_figwidth(WIDTH)
        place, shade = _along_genome(panel, table)
        height = -np.log10(table["p"].clip(lower=SMALLEST_P)).to_numpy()
        panel.scatter(place, height, s=7, c=shade, linewidths=0, clip_on=False)
        panel.axhline(-np.log10(threshold), color=ORANGE, linewidth=0.9, linestyle="--")
        panel.set(ylabel="−log10 p", ylim=(0, None))
        _name_peak(panel, table, place, height)
    return figure


def inclusions(markers: pd.DataFrame) -> Chart:
    with panels(1, height=2.6) as (figure, [panel]):
        figure.set_figwidth(WIDTH)
        (place, shade), height = _along_genome(panel, markers), markers["inclusion"].to_numpy()
        panel.vlines(place[height > 0.02], 0, height[height > 0.02], colors=shade[height > 0.02], linewidth=0.6)
        panel.scatter(place, height, s=9, c=shade, linewidths=0, clip_on=False)
        panel.set(ylabel="inclusion probability", ylim=(0, 1.03))
        _name_peak(panel, markers, place, height)
    return figure


def quantiles(p: Floats) -> Chart:
    """Against the order statistics of uniform p-values, the k-th of which is beta(k, n + 1 − k)."""
    rank = np.arange(1, len(p) + 1)
    some = np.unique(np.geomspace(1, len(p), 200).round())
    centre, low, high = (-np.log10(special.betaincinv(some, len(p) + 1 - some, q)) for q in (0.5, 0.975, 0.025))
    with panels(1, height=3.6) as (figure, [panel]):
        panel.fill_between(centre, low, high, color=GREY, alpha=0.25, linewidth=0)
        panel.plot(centre, centre, color=GREY, linewidth=0.9)
        observed = -np.log10(np.sort(p).clip(SMALLEST_P))
        panel.scatter(np.interp(np.log(rank), np.log(some), centre), observed, s=7, c=BLUE, linewidths=0, zorder=3)
        panel.set(xlabel="expected −log10 p", ylabel="observed −log10 p", xlim=(0, None), ylim=(0, None))
    return figure


def chains(draws: Mapping[str, Floats]) -> Chart:
    with panels(2 * len(draws), columns=len(draws), height=1.7) as (figure, axes):
        for density, trace, (name, values) in zip(axes, axes[len(draws) :], draws.items(), strict=False):
            if is_constant(values) or (values == values.round()).all():
                density.hist(
                    values.ravel(), list(np.arange(values.min() - 0.5, values.max() + 1)), color=BLUE, alpha=0.6
                )
                density.set_yticks([])
                density.spines["left"].set_visible(False)
            else:
                draw_density(density, values, BLUE)
            density.set_title(name)
            trace.plot(values.T, linewidth=0.4, alpha=0.7)
            trace.set_xlabel("draw")
    return figure


def _along_genome(panel: Axes, table: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each marker's place and colour, with the axis labelled. Markers without a map stand in their order."""
    codes, names = pd.factorize(table["chromosome"].to_numpy(dtype=object))
    order = natural_order(names)
    order = order[np.argsort([name[-1:].isalpha() for name in names[order]], kind="stable")]  # X and Y come last
    codes, names = np.argsort(order)[codes], names[order]
    position = table["position"].reset_index(drop=True)
    position = position if position.nunique() > len(names) else position.groupby(codes).cumcount()
    within = (position - position.groupby(codes).transform("min")).to_numpy(dtype=float)
    lengths = pd.Series(within).groupby(codes).max().to_numpy() + 1
    widths = lengths + GAP * lengths.sum() * min(1, 30 / len(names))
    starts, shown = np.cumsum(widths) - widths, widths > NARROWEST_LABELLED * widths.sum()
    panel.set_xticks((starts + lengths / 2)[shown], [name.removeprefix("chr")[-6:] for name in names[shown]])
    panel.tick_params(axis="x", length=0, labelsize=8)
    panel.set(xlabel="chromosome" if any(names) else "markers, in their order", xmargin=0.01)
    return starts[codes] + within, SHADES[codes % 2]


def _name_peak(panel: Axes, table: pd.DataFrame, place: Floats, height: Floats) -> None:
    peak = int(np.nanargmax(height))
    side = -1 if place[peak] > place.max() / 2 else 1
    style = {"ha": "left" if side > 0 else "right", "va": "center", "fontsize": 8, "textcoords": "offset points"}
    panel.annotate(shorten(table.index[peak]), (place[peak], height[peak]), (5 * side, 0), **style)  # type: ignore[arg-type]
