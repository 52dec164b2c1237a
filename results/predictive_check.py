"""The posterior predictive check: the records beside replicates of them, drawn given the fitted effects."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..common.arrays import Floats
from ..common.presentation.printing import Block, Printable
from ..model.design import Design, trait_name
from .joint_draws import batches, choose_positions
from .posterior import Posterior
from .prediction import sample_response

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..common.presentation.plotting import Chart

BINS = 30


@dataclass(frozen=True, eq=False)
class Histograms:
    """The share of records in each bin: row 0 is observed and the others are replicates."""

    edges: Floats
    shares: Floats


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Printable):
    statistics: dict[str, Floats]
    """For each statistic, its observed value and then its value in each replicate."""
    histograms: dict[str, Histograms]
    caption = (
        "p is the probability that a replicate's statistic is above the observed one, ties counting half. "
        "Near 0 or 1, the model does not reproduce that feature of the records."
    )

    @property
    def table(self) -> pd.DataFrame:
        rows = [
            (x[0], np.median(x[1:]), *np.quantile(x[1:], [0.025, 0.975]), (1 + np.sign(x[1:] - x[0]).mean()) / 2)
            for x in self.statistics.values()
        ]
        index = pd.Index(list(self.statistics), name="statistic")
        return pd.DataFrame(rows, index=index, columns=["observed", "q50", "q2.5", "q97.5", "p"])

    def blocks(self) -> Iterable[Block]:
        return "Posterior predictive check", self.table, self.caption

    def plot(self) -> "Chart":
        """Each trait's histogram, with the median and 95% range of the replicates'."""
        from ..common.presentation.plotting import add_legend, panels, shorten

        with panels(len(self.histograms), columns=2, height=2.4) as (figure, axes):
            for panel, (trait, histograms) in zip(axes, self.histograms.items(), strict=True):
                _draw(panel, histograms)
                panel.set(xlabel=shorten(trait), ylabel="share of records")
            add_legend(figure)
        return figure


def _draw(panel: "Axes", histograms: Histograms) -> None:
    from ..common.presentation.plotting import BLUE

    edges, centres = histograms.edges, (histograms.edges[1:] + histograms.edges[:-1]) / 2
    low, median, high = np.quantile(histograms.shares[1:], [0.025, 0.5, 0.975], axis=0)
    panel.bar(centres, histograms.shares[0], 0.9 * np.diff(edges), color="#D5D5D5", label="observed")
    panel.errorbar(centres, median, [median - low, high - median], fmt="o", ms=3, color=BLUE, label="replicates, 95%")
    if edges[0] == -0.5:
        panel.locator_params(axis="x", integer=True)


def predictive_check(design: Design, posterior: Posterior, draws: int) -> PredictiveCheck:
    rng = np.random.default_rng(posterior.seed)
    members = [np.flatnonzero(design.trait == trait) for trait in range(len(design.traits))]
    edges = [_edges(design, design.response[rows]) for rows in members]
    statistics: dict[str, list[Floats]] = {}
    shares: list[list[Floats]] = [[] for _ in members]

    def measure(responses: Floats) -> None:
        for trait, rows in enumerate(members):
            values = responses[:, rows]
            for name, value in _statistics(design, values).items():
                statistics.setdefault(trait_name(design, name, trait), []).append(value)
            shares[trait] += [_shares(row, edges[trait]) for row in values]

    measure(design.response[None])
    for batch in batches(posterior, choose_positions(posterior, draws)):
        eta = design.predictor(batch.beta, batch.effects)
        measure(sample_response(design, rng, eta, batch.hyper, design.size, design.trait))
    return PredictiveCheck(
        {name: np.concatenate(values) for name, values in statistics.items()},
        {name: Histograms(*pair) for name, *pair in zip(design.traits, edges, map(np.array, shares), strict=True)},
    )


def _edges(design: Design, response: Floats) -> Floats:
    if design.is_gaussian:
        return np.linspace(response.min(), response.max(), int(np.clip(np.sqrt(len(response)), 3, BINS)) + 1)
    # One bin beyond the records shows replicates that overshoot them.
    top = 1 if design.is_binary else np.quantile(response, 0.995, method="higher") + 1
    step = np.ceil((top + 1) / BINS)
    return np.arange(0, top + 1 + step, step) - 0.5


def _shares(values: Floats, edges: Floats) -> Floats:
    """The outer bins take in whatever lies beyond them."""
    bins = np.clip((values - edges[0]) / (edges[1] - edges[0]), 0, len(edges) - 2).astype(int)
    return np.bincount(bins, minlength=len(edges) - 1) / len(values)


def _statistics(design: Design, values: Floats) -> dict[str, Floats]:
    mean = values.mean(axis=1)
    if design.is_binary:
        return {"mean": mean}
    common = {"mean": mean, "sd": values.std(axis=1), "maximum": values.max(axis=1)}
    if not design.is_gaussian:
        return common | {"zeros": (values == 0).mean(axis=1)}
    standard = (values - mean[:, None]) / common["sd"][:, None]
    return common | {"minimum": values.min(axis=1), "skewness": (standard * standard**2).mean(axis=1)}
