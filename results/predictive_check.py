"""The posterior predictive check: the records beside replicates of them, drawn given the fitted effects."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..common.arrays import Floats, Integers
from ..common.presentation.printing import Block, Printable
from ..model.design import Design, trait_name
from ..model.families.base import Family
from ..model.sampling import sample_response
from .joint_draws import batches, choose_positions
from .posterior import Posterior
from .replicates import as_recorded, uncensored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..common.presentation.plotting import Chart

BINS = 30
CAPTION = (
    "p is the probability that a replicate's statistic is above the observed one, ties counting half. "
    "Near 0 or 1, the model does not reproduce that feature of the records."
)
CENSORED = " Each censored record has been given one value from its posterior beyond the limit."


@dataclass(frozen=True, eq=False)
class Histograms:
    """The share of records in each bin: row 0 is observed and the others are replicates."""

    edges: Floats
    shares: Floats
    categories: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Printable):
    statistics: dict[str, Floats]
    """For each statistic, its observed value and then its value in each replicate."""
    histograms: dict[str, Histograms]
    caption: str = CAPTION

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
    from ..common.presentation.plotting import BLUE, shorten

    edges, centres = histograms.edges, (histograms.edges[1:] + histograms.edges[:-1]) / 2
    low, median, high = np.quantile(histograms.shares[1:], [0.025, 0.5, 0.975], axis=0)
    panel.bar(centres, histograms.shares[0], 0.9 * np.diff(edges), color="#D5D5D5", label="observed")
    panel.errorbar(centres, median, [median - low, high - median], fmt="o", ms=3, color=BLUE, label="replicates, 95%")
    if histograms.categories:
        panel.set_xticks(centres, [shorten(name, 10) for name in histograms.categories])
    elif edges[0] == -0.5:
        panel.locator_params(axis="x", integer=True)


def predictive_check(design: Design, posterior: Posterior, draws: int) -> PredictiveCheck:
    rng = np.random.default_rng(posterior.seed)
    members = {trait: np.flatnonzero(design.trait == trait) for trait in design.data_traits}
    found, observed = [], None
    for batch in batches(posterior, choose_positions(posterior, draws)):
        eta = design.predictor(batch.beta, batch.effects)
        if observed is None:
            observed = uncensored(design, rng, eta[0], batch.hyper[0])
            measures = [_Measure.of(design, trait, rows, observed) for trait, rows in members.items()]
            found.append([measure(observed[None]) for measure in measures])
        replicates = sample_response(design, design, rng, eta, batch.hyper)
        found.append([measure(replicates) for measure in measures])
    statistics, histograms = {}, {}
    for trait, measure, results in zip(members, measures, zip(*found, strict=True), strict=True):
        for name in results[0][0]:
            statistics[trait_name(design, name, trait)] = np.concatenate([values[name] for values, _ in results])
        shares, categories = (
            np.concatenate([shares for _, shares in results]),
            getattr(measure.family, "categories", ()),
        )
        histograms[design.traits[trait]] = Histograms(measure.edges, shares, categories)
    return PredictiveCheck(statistics, histograms, CAPTION + CENSORED * bool(design.censoring.any()))


@dataclass(frozen=True, eq=False)
class _Measure:
    """Takes responses (sets, observations) to one trait's statistics and histograms."""

    family: Family
    rows: Integers
    edges: Floats
    is_binary: bool

    @classmethod
    def of(cls, design: Design, trait: int, rows: Integers, observed: Floats) -> "_Measure":
        family, values = design.responses[trait].family, observed[rows]
        is_binary = family.size_key == "trials" and bool((design.size[rows] == 1).all())
        if not family.is_discrete:
            edges = np.linspace(values.min(), values.max(), int(np.clip(np.sqrt(len(values)), 3, BINS)) + 1)
        elif is_binary or family.parameter_is_vector:
            edges = np.arange(max(values.max(), 1) + 2) - 0.5
        else:
            # One bin beyond the records shows replicates that overshoot them.
            top = np.quantile(values, 0.995, method="higher") + 1
            step = np.ceil((top + 1) / BINS)
            edges = np.arange(0, top + 1 + step, step) - 0.5
        return cls(family, rows, edges, is_binary)

    def __call__(self, responses: Floats) -> tuple[dict[str, Floats], Floats]:
        values = responses[:, self.rows]
        shares = np.array([_shares(row, self.edges) for row in values])
        return self._statistics(as_recorded(self.family, values)), shares

    def _statistics(self, values: Floats) -> dict[str, Floats]:
        found = {"mean": values.mean(axis=1)}
        if self.is_binary:
            return found
        found["sd"] = values.std(axis=1)
        if self.family.parameter_is_vector:
            return found
        found["maximum"] = values.max(axis=1)
        if self.family.is_discrete:
            return found | {"zeros": (values == 0).mean(axis=1)}
        standard = (values - found["mean"][:, None]) / found["sd"][:, None]
        return found | {"minimum": values.min(axis=1), "skewness": (standard * standard**2).mean(axis=1)}


def _shares(values: Floats, edges: Floats) -> Floats:
    """The outer bins take in whatever lies beyond them."""
    bins = np.clip((values - edges[0]) / (edges[1] - edges[0]), 0, len(edges) - 2).astype(int)
    return np.bincount(bins, minlength=len(edges) - 1) / len(values)
