"""Several fits of one model, measured against a reference."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..model.breeding import all_effects
from ..model.display import showing_progress
from ..model.estimates import Block, Printable
from ..model.fit import Fit
from ..model.output import INCOMPLETE, RESULT, Location, our_files, read_json, write_csv, write_json, writing
from ..model.progress import announce
from ..model.storage import FORMAT_VERSION
from . import wording
from .metrics import DEFAULT_TOLERANCE, Tolerance, Verdict, compare_marginals, effect_agreement, overall
from .report import write_comparison_report

if TYPE_CHECKING:
    from xarray import DataTree

    from ..model.plotting import Chart

PRINTED = ["mean", "reference_mean", "difference", "difference_mcse", "sd_ratio", "overlap", "verdict"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """Fits by engine. `errors` has the engines that could not finish; `reference` is None if it is among them."""

    fits: Mapping[str, Fit]
    reference: str | None
    tolerance: Tolerance = DEFAULT_TOLERANCE
    errors: Mapping[str, Exception] = field(default_factory=dict)

    @property
    def candidates(self) -> dict[str, Fit]:
        return {name: fit for name, fit in self.fits.items() if name != self.reference}

    @property
    def best_fit(self) -> Fit:
        """The reference, or where that failed, the most accurate fit that did not."""
        order = [self.fits.get(name) for name in (self.reference or "", "laplace", *self.fits)]
        return min(filter(None, order), key=lambda fit: bool(fit.failures))

    @cached_property
    def table(self) -> pd.DataFrame:
        """The errors of each engine's parameters. `verdict` is empty for those that do not count in the engine's."""
        reference = self.fits.get(self.reference or "")
        return compare_marginals(self.candidates if reference else {}, reference or self.best_fit, self.tolerance)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """For each engine but the reference. A fit that failed its diagnostics cannot agree, nor serve as reference."""
        verdicts: dict[str, Verdict] = dict.fromkeys([*self.candidates, *self.errors], "inconclusive")
        if self.reference and not self.fits[self.reference].failures:
            for name, rows in self.table.groupby("engine"):
                verdicts[name] = overall([*rows["verdict"], "inconclusive" if self.fits[name].failures else ""])
        return verdicts

    @property
    def subject(self) -> str:
        """The engine that `verdict` is about: `laplace`, unless that is absent or is the reference."""
        return "laplace" if "laplace" in self.verdicts else next(iter(self.verdicts))

    @property
    def verdict(self) -> Verdict:
        return self.verdicts[self.subject]

    @property
    def recommendation(self) -> str:
        return wording.recommendation(self)

    @property
    def failures(self) -> tuple[str, ...]:
        """A sentence for each engine that could not finish, and for each diagnostic that a fit failed."""
        unfinished = (f"{name} did not finish: {error}" for name, error in self.errors.items())
        return (*unfinished, *(f"{name}: {failure}" for name, fit in self.fits.items() for failure in fit.failures))

    @cached_property
    def breeding_values(self) -> pd.DataFrame:
        """How each engine's breeding values, and other genetic effects, agree with the reference's."""
        rows = {}
        if self.reference and all(fit.posterior.effects for fit in self.fits.values()):
            for label in (effect.component.label for effect in all_effects(self.best_fit.design) if effect.is_genetic):
                expected = self.fits[self.reference].breeding_values(label)
                for name, fit in self.candidates.items():
                    rows[name, label] = effect_agreement(fit.breeding_values(label), expected)
        return pd.DataFrame(rows.values(), index=pd.MultiIndex.from_tuples(list(rows), names=["engine", "effect"]))

    @cached_property
    def timing(self) -> pd.DataFrame:
        """Wall seconds by phase. For Stan, the fewest effective draws of a parameter, per second after compiling."""
        table = pd.DataFrame(
            [dict(fit.seconds) for fit in self.fits.values()], pd.Index(list(self.fits), name="engine")
        )
        table = table.reindex(columns=["compile", "warmup", "sampling", "total"]).astype(float)
        effective = [fit.summary()["ess"].min() if fit.posterior.is_markov else np.nan for fit in self.fits.values()]
        seconds = list(map(wording.running_time, self.fits.values()))
        return table.assign(ess=effective, ess_per_second=np.divide(effective, seconds))

    def plot(self, parameters: list[str] | None = None) -> "Chart":
        """The engines' posterior densities side by side, as a matplotlib figure."""
        from .figures import posteriors

        return posteriors(self.fits, parameters)

    def to_arviz(self) -> dict[str, "DataTree"]:
        """A tree for each engine, all with the same names and coordinates, as ArviZ's plots take them."""
        return {name: fit.to_arviz() for name, fit in self.fits.items()}

    @showing_progress()
    def save(self, folder: Location) -> Path:
        """Write the report, its tables and a folder for each fit, whole or not at all. Returns where they are.

        If an engine did not finish, an earlier complete result is kept, and these go to its subfolder `incomplete`.
        """
        folder = Path(folder).expanduser()
        aside = bool(self.errors) and _holds_complete_result(folder)
        place = INCOMPLETE if aside else ""
        with writing(folder, INCOMPLETE if aside else RESULT) as staging:
            self._write(staging / place)
        return folder / place

    def _write(self, folder: Path) -> None:
        for name, fit in self.fits.items():
            announce(f"Saving the {name} fit")
            (folder / name).mkdir(parents=True)
            fit.write(folder / name)
        announce("Writing the comparison")
        write_csv(folder / "comparison.csv", self.table)
        write_json(folder / "comparison.json", self._record())
        write_comparison_report(self, folder)

    def _record(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "recommendation": self.recommendation,
            "reference": self.reference,
            "verdicts": self.verdicts,
            "tolerance": asdict(self.tolerance),
            "unfinished": list(self.errors),
            "failures": self.failures,
            "breeding_values": self.breeding_values.reset_index().to_dict("records"),
            "timing": self.timing.to_dict("index"),
        }

    def blocks(self) -> Iterable[Block]:
        yield self.recommendation
        yield wording.headline(self.best_fit)
        yield "\n".join(wording.finding(self, name) for name in self.verdicts)
        yield "\n".join(f"FAILED: {failure}" for failure in self.failures)
        yield self.table.loc[self.table["verdict"] != "", PRINTED]
        yield self.timing
        yield "\n".join(f"Note: {note}" for note in wording.notes(self))


def _holds_complete_result(folder: Path) -> bool:
    ours = our_files(folder)
    return not read_json(folder / "comparison.json")["unfinished"] if "comparison.json" in ours else bool(ours)
