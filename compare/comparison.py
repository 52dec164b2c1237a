"""A comparison as users get it: printed, plotted and saved."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common.presentation.printing import Block, Printable
from ..common.runtime.display import showing_progress
from ..common.runtime.files import read_json, write_csv, write_json
from ..common.runtime.output import INCOMPLETE, RESULT, Location, our_files, writing
from ..common.runtime.progress import announce
from ..fitting.engines import ENGINES
from ..results.report import fit_report
from ..results.report.wording import headline
from ..results.storage.saved_fit import FORMAT_VERSION
from . import wording
from .agreement import Agreement
from .comparison_report import write_comparison_report
from .metrics import is_main

if TYPE_CHECKING:
    from xarray import DataTree

    from ..common.presentation.plotting import Chart

PRINTED = ["mean", "reference_mean", "difference", "difference_mcse", "sd_ratio", "overlap", "verdict"]
FILES = ("comparison.csv", "comparison.json", "report.html", "posteriors.png", "accuracy.png", "breeding_values.png")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Agreement, Printable):
    """Several fits of one model measured against a reference, with the sentences, figures and files that say how."""

    @property
    def recommendation(self) -> str:
        return wording.recommendation(self)

    def plot(self, parameters: list[str] | None = None) -> "Chart":
        """The engines' posterior densities side by side, as a matplotlib figure."""
        from ..results.report.figures import posteriors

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
        yield headline(self.best_fit)
        yield "\n".join(wording.findings(self))
        yield "\n".join(f"FAILED: {failure}" for failure in self.failures)
        yield self.table.loc[[is_main(self.best_fit, name) for _, name in self.table.index], PRINTED]
        yield self.timing
        yield "\n".join(f"Note: {note}" for note in wording.notes(self))


def files_of(engines: Iterable[str] | None) -> list[str]:
    """The names to check before a comparison of these engines, or of any, starts."""
    return [*FILES, *(f"{engine}/{name}" for engine in engines or ENGINES for name in fit_report.FILES)]


def _holds_complete_result(folder: Path) -> bool:
    ours = our_files(folder)
    return not read_json(folder / "comparison.json")["unfinished"] if "comparison.json" in ours else bool(ours)
