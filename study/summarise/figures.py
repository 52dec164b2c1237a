"""The figures of a study, after those of the two papers."""

from collections.abc import Iterator
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...common.arrays import Floats
from ...common.names import kind_of
from ...common.presentation.plotting import (
    BLUE,
    ENGINE_COLOURS,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Chart,
    add_legend,
    panels,
    shorten,
)
from . import uniformity
from .findings import difference_name
from .outcome import Outcome
from .summary import Fits, pick, ranks_of

MOST_PANELS = 8


def study_figures(result: Outcome) -> dict[str, Chart]:
    fits, options = Fits(result.replicates), result.study.options
    if options.kind == "calibration":
        ranks = {engine: ranks_of(fits, engine, options) for engine in options.engines}
        return {f"ranks_{engine}": _ranks(own, ENGINE_COLOURS[engine]) for engine, own in ranks.items() if own}
    figures = {"criterion": _criterion(result, fits)} if len(pick(result.summary, statistic="difference")) else {}
    if names := _shown(result):
        figures |= {"estimates": _by_parameter(result, names, _estimates)}
        figures |= {"coverage": _by_parameter(result, names, _coverage)}
    if options.kind == "validation" and len(pick(result.summary, statistic="distance")):
        figures["paired"] = _paired(result, fits, names)
    return figures


def _shown(result: Outcome) -> list[str]:
    """The varied parameter, the heritabilities and the hyperparameters; coefficients only where there are none."""
    vary, names = result.study.settings.vary, pick(result.summary, statistic="mean")["parameter"].unique().tolist()
    if result.study.options.kind == "validation":
        return [name for name in names if kind_of(name) == "h2"]
    names = [name for name in names if kind_of(name) != "beta" or name == vary] or names
    return sorted(names, key=lambda name: (name != vary, kind_of(name) == "h2"))[:MOST_PANELS]


def _places(result: Outcome) -> tuple[Floats, float]:
    """Where each setting is on the x axis, and the least room between two."""
    places = np.array(result.study.settings.values or result.study.settings.numbers, dtype=float)
    return places, float(np.diff(places).min()) if len(places) > 1 else 1.0


def _setting_axis(result: Outcome, panel: Axes) -> None:
    (places, room), vary = _places(result), result.study.settings.vary
    ticks = places[:: 1 + len(places) // 9]
    panel.set_xticks(ticks, [f"{place:.3g}" for place in ticks])
    panel.set(xlabel=f"true {vary}" if vary else "setting", xlim=(places[0] - room / 2, places[-1] + room / 2))


def _series(result: Outcome) -> Iterator[tuple[dict[str, str], dict[str, Any], float]]:
    """For each model and engine: its keys in the summary, its style, and its sideways shift."""
    models, options, engines = result.study.models, result.study.options, result.study.options.engines
    pairs, colours = list(product(models, engines)), cycle(PALETTE)
    for place, (model, engine) in enumerate(pairs):
        label = engine if len(models) == 1 else model if len(engines) == 1 else f"{model}, {engine}"
        if (count := options.replicates_of(engine)) < options.replicates:
            label += f" (first {count} data sets)"
        style = {"label": label, "color": ENGINE_COLOURS[engine] if len(models) == 1 else next(colours)}
        yield {"model": model, "engine": engine}, style, (place - (len(pairs) - 1) / 2) * 0.3 / max(len(pairs), 4)


def _column(result: Outcome, column: str = "estimate", **wanted: Any) -> Floats:
    """One value for each setting, NaN where there is none."""
    values = pick(result.summary, **wanted).set_index("setting")[column]
    return values.reindex(result.study.settings.numbers).to_numpy(dtype=float)


def _rates(result: Outcome, panel: Axes, shift: float, style: dict[str, Any], **wanted: Any) -> None:
    (places, room), rates = _places(result), _column(result, **wanted)
    errors = np.minimum(2 * _column(result, "mcse", **wanted), [rates, 1 - rates])
    line = "o-" if result.study.settings.vary else "o"
    if not np.isnan(rates).all():
        panel.errorbar(places + shift * room, rates, errors, fmt=line, ms=3.5, elinewidth=0.8, **style)
    panel.set_ylim(-0.03, 1.03)


def _by_parameter(result: Outcome, names: list[str], draw: Any) -> Chart:
    columns, height = 2 if len(names) in (2, 4) else 3, 3.4 if len(names) == 1 else 2.4
    with panels(len(names), columns=columns, height=height) as (figure, axes):
        for panel, name in zip(axes, names, strict=True):
            draw(result, panel, name)
            panel.set_title(shorten(name))
            _setting_axis(result, panel)
        add_legend(figure)
    return figure


def _estimates(result: Outcome, panel: Axes, name: str) -> None:
    places, room = _places(result)
    panel.set_ylabel("estimate")
    true = pick(result.summary, statistic="true", parameter=name).groupby("setting")["estimate"].first()
    true = true.reindex(result.study.settings.numbers).to_numpy(dtype=float)
    if result.study.settings.vary and len(places) > 1:
        panel.plot(places, true, "--", color=GREY, label="truth")
    else:
        panel.hlines(true, places - 0.35 * room, places + 0.35 * room, GREY, "--", label="truth")
    for keys, style, shift in _series(result):
        mean, low, high = (_column(result, statistic=x, parameter=name, **keys) for x in ("mean", "q2.5", "q97.5"))
        panel.vlines(places + shift * room, low, high, style["color"], linewidth=1.1)
        panel.plot(places + shift * room, mean, "o", ms=4, **style)


def _coverage(result: Outcome, panel: Axes, name: str) -> None:
    panel.axhline(0.95, color=GREY, linestyle="--", label="95%")
    panel.set_ylabel("coverage")
    for keys, style, shift in _series(result):
        _rates(result, panel, shift, style, statistic="coverage", parameter=name, **keys)


def _paired(result: Outcome, fits: Fits, names: list[str]) -> Chart:
    options, reference = result.study.options, str(result.study.options.reference)
    with panels(len(names), height=3.4) as (figure, axes):
        for panel, name in zip(axes, names, strict=True):
            panel.axline((0, 0), slope=1, color=GREY, linestyle="--", label="equality")
            for setting, engine in product(result.study.settings.numbers, options.engines):
                own, exact = (fits.get(setting, options.name, one, f"{name}:mean") for one in (engine, reference))
                if engine != reference:
                    panel.plot(*exact.align(own, join="inner"), "o", ms=4, color=ENGINE_COLOURS[engine], label=engine)
            panel.set(title=shorten(name), xlabel=f"posterior mean under {reference}", ylabel="posterior mean")
        add_legend(figure)
    return figure


def _criterion(result: Outcome, fits: Fits) -> Chart:
    options, settings = result.study.options, result.study.settings
    tests = pick(result.summary, statistic="difference")[["model", "engine"]].drop_duplicates().to_numpy().tolist()
    name, columns = difference_name(options), 2 if len(settings.truths) > 1 else 1
    with panels(columns * len(tests), columns=2, height=2.7) as (figure, axes):
        for row, (model, engine) in enumerate(tests):
            panel, keys = axes[columns * row], {"model": model, "engine": engine}
            samples = [fits.advantage(setting, model, engine, options) for setting in settings.numbers]
            panel.set_title(shorten(f"{options.name} against {model}" + f", {engine}" * (len(options.engines) > 1), 50))
            if columns == 1:
                panel.hist(samples[0], 30, color=BLUE, alpha=0.5)
                panel.set(xlabel=name, ylabel="data sets")
            else:
                _boxes(result, panel, samples)
                _power(result, axes[2 * row + 1], keys)
            mark = panel.axvline if columns == 1 else panel.axhline
            for value in pick(result.summary, statistic="critical_value", **keys)["estimate"]:
                mark(value, color=BLUE, label=f"{name} > critical value")
            mark(options.rule, color=ORANGE, label=f"{name} > {options.rule:g}")
        add_legend(figure)
    return figure


def _boxes(result: Outcome, panel: Axes, samples: list[Floats]) -> None:
    places, room = _places(result)
    outliers = {"marker": ".", "markersize": 2, "markeredgecolor": GREY}
    panel.boxplot(samples, positions=places, widths=0.55 * room, flierprops=outliers, medianprops={"color": INK})
    panel.set_ylabel(difference_name(result.study.options))
    if np.concatenate(samples).max() > 100:  # large effects would flatten the boxes at which the test decides
        panel.set_yscale("symlog", linthresh=10)
        panel.yaxis.set_major_formatter("{x:g}")
    _setting_axis(result, panel)


def _power(result: Outcome, panel: Axes, keys: dict[str, str]) -> None:
    target = result.study.options.power
    panel.axhline(target, color=GREY, linestyle="--", label=f"power {target:g}")
    _rates(result, panel, -0.03, {"color": BLUE}, statistic="power", **keys)
    _rates(result, panel, 0.03, {"color": ORANGE}, statistic="rule_rate", **keys)
    panel.set(title="Power", ylabel="part of the data sets")
    _setting_axis(result, panel)


def _ranks(ranks: dict[str, Floats], colour: str) -> Chart:
    count, shown = len(next(iter(ranks.values()))), list(ranks)[:MOST_PANELS]
    low, high = uniformity.band(count, uniformity.LEVEL / len(ranks))
    grid, bins = uniformity.GRID, 20 if count >= 200 else 10
    with panels(2 * len(shown), columns=2 if len(shown) == 1 else 4, height=1.9) as (figure, axes):
        for name, histogram, curve in zip(shown, axes[::2], axes[1::2], strict=True):
            histogram.hist(ranks[name], bins, range=(0, 1), color=colour, alpha=0.6)
            histogram.axhline(count / bins, color=GREY, linestyle="--")
            histogram.set(title=shorten(name, 26), xlabel="rank of the truth", ylabel="data sets")
            curve.fill_between(grid, low / count - grid, high / count - grid, color=GREY, alpha=0.25, linewidth=0)
            curve.plot(grid, uniformity.counts_below(ranks[name]) / count - grid, color=colour)
            curve.set(xlabel="rank of the truth", ylabel="ECDF − uniform", xlim=(0, 1))
    return figure
