"""Prior sensitivity: one model refitted under several priors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...common.arrays import Floats
from ...common.errors import InputError
from ...common.names import kind_of, tight
from ...common.presentation.density import smooth_density
from ...common.presentation.pages import write_page
from ...common.presentation.printing import Block, Printable, format_number
from ...common.runtime.display import showing_progress
from ...common.runtime.files import write_csv
from ...common.runtime.output import Location, writing
from ...fitting.engines import DEFAULT_SEED, POINT_ENGINES
from ...fitting.fits import check_request, fit
from ...model.building.model import Model
from ...results.fit import Fit, varying
from ...results.report.wording import families
from ...results.summary import hyper_draws
from .. import TEMPLATES
from ..checks import listed, table

if TYPE_CHECKING:
    from ...common.presentation.plotting import Chart

PRIOR_DRAWS = 50_000
VARIANCE_KEYS = ("variance", "sd", "shares", "total", "covariance")
MOST_PANELS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Printable):
    """Fits by the name of their priors."""

    fits: Mapping[str, Fit]

    @cached_property
    def table(self) -> pd.DataFrame:
        """By parameter and prior: the posterior, and the `shift` of its median from the first, in the first's SDs."""
        summaries = {label: one.summary().loc[varying(one)].iloc[:, :5] for label, one in self.fits.items()}
        first, rows = next(iter(summaries.values())), {}
        for label, summary in summaries.items():
            medians = {name: np.median(draws) for name, draws in self._prior_draws[label].items()}
            shift = (summary["q50"] - first["q50"]) / first["sd"]
            rows[label] = summary.assign(prior_median=pd.Series(medians, dtype=float), shift=shift)
        joined = pd.concat(rows, names=["prior"]).swaplevel()
        joined = joined.loc[joined.index.unique("parameter")]
        return joined[joined.index.get_level_values("parameter").map(kind_of) != "share"]

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(f"{label}: {failure}" for label, one in self.fits.items() for failure in one.failures)

    @property
    def headline(self) -> str:
        shifts = self.table["shift"].dropna().abs()
        name, label = shifts.idxmax()
        return (
            f"The median that moves most is that of {name}: by {format_number(shifts[name, label], 2)} posterior SDs "
            f"from {next(iter(self.fits))} to {label}."
        )

    @cached_property
    def _prior_draws(self) -> dict[str, dict[str, Floats]]:
        """A count's h² is taken at the posterior mean of its rate. Very vague priors overflow, which gives NaN."""
        draws = {}
        for label, one in self.fits.items():
            with np.errstate(all="ignore"):
                hyper = one.design.parameters.sample(np.random.default_rng(one.seed), PRIOR_DRAWS)
                rate = np.tile(one.posterior.rate.mean(axis=(0, 1)), (PRIOR_DRAWS, 1))
                draws[label] = hyper_draws(one.design, hyper, rate)
        return draws

    def plot(self, parameters: Sequence[str] | None = None) -> "Chart":
        """Each posterior as a solid line, with its prior dashed on the same scale."""
        from ...common.presentation.plotting import GREY, PALETTE, add_legend, panels, shorten

        known = self.table.index.unique("parameter").tolist()
        main = sorted((x for x in known if kind_of(x) != "beta"), key=lambda name: kind_of(name) != "h2") or known
        names = list(table("parameters", dict.fromkeys(listed(parameters or main[:MOST_PANELS])), known))
        with panels(len(names), columns=2 if len(names) == 4 else 3, height=2.8) as (figure, axes):
            for panel, name in zip(axes, names, strict=True):
                labels = self.table.loc[name].index
                ends = [np.quantile(self.fits[label].draws[name], [0.001, 0.995]) for label in labels]
                edges, top = np.linspace(np.min(ends), np.max(ends), 201), 0.0
                for label, colour in zip(self.fits, cycle(PALETTE)):
                    if label in labels:
                        density = smooth_density(self.fits[label].draws[name], edges)
                        panel.plot((edges[1:] + edges[:-1]) / 2, density, color=colour, label=shorten(label, 45))
                        panel.plot(*self._prior_density(label, name, edges[::8]), "--", color=colour, linewidth=1)
                        top = max(top, density.max())
                panel.set(title=shorten(name), ylim=(0, 1.05 * top), yticks=[])
            axes[0].plot([], [], "--", color=GREY, linewidth=1, label="prior")
            add_legend(figure, columns=3)
        return figure

    def _prior_density(self, label: str, name: str, edges: Floats) -> tuple[Floats, Floats]:
        if (draws := self._prior_draws[label].get(name)) is None:
            return np.empty(0), np.empty(0)
        counts = np.histogram(draws[np.isfinite(draws)], edges)[0]
        return (edges[1:] + edges[:-1]) / 2, counts / (PRIOR_DRAWS * np.diff(edges))

    def save(self, folder: Location) -> None:
        with writing(folder) as staging:
            write_csv(staging / "sensitivity.csv", self.table)
            write_page(
                staging, TEMPLATES / "sensitivity.html", {"sensitivity": self.plot()}, result=self, families=families
            )

    def blocks(self) -> Iterable[Block]:
        return self.headline, "\n".join(f"FAILED: {failure}" for failure in self.failures), self.table


@showing_progress()
def prior_sensitivity(
    model: Model,
    priors: Sequence[Mapping[str, str]] | Mapping[str, Mapping[str, str]],
    *,
    engine: str = "laplace",
    seed: int = DEFAULT_SEED,
) -> Sensitivity:
    """Refit under each of a list of priors, such as `[{}, {"variance": "inv_gamma(0.5, 0.5)"}]`, or a dict of them.

    Each replaces the model's own priors on the same parameters and leaves the others, so `{}` is the model as it is.
    """
    check_request(model, seed)
    if engine in POINT_ENGINES:
        raise InputError(f"{engine} uses no priors. Choose another engine.")
    if isinstance(priors, Mapping):
        named = {str(label): table(f"priors[{label!r}]", given) for label, given in priors.items()}
    else:
        tables = [table("each of the priors", given) for given in listed(priors)]
        named = {", ".join(f"{key} = {text}" for key, text in x.items()) or "the model's priors": x for x in tables}
    if len(named) < 2:
        raise InputError("Give two different priors or more. {} stands for the model's own.")
    own = model.settings.get("priors", {})
    models = {label: model.replace(priors=_overlay(own, given)) for label, given in named.items()}
    return Sensitivity({label: fit(one, engine, seed=seed) for label, one in models.items()})


def _overlay(own: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, text in own.items() if not any(_replaces(new, key) for new in given)} | dict(given)


def _replaces(new: str, old: str) -> bool:
    """A general key replaces the particular ones, and the ways of giving a variance its prior replace each other."""
    (new_kind, _, new_term), (old_kind, _, old_term) = (tight(key).partition("[") for key in (new, old))
    kinds = {new_kind, old_kind}
    is_related = len(kinds) == 1 or (kinds <= set(VARIANCE_KEYS) and kinds != {"shares", "total"})
    is_related |= kinds == {"covariance", "correlation"}
    return is_related and new_term in ("", old_term)
