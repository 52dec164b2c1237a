"""A finished study: printed, plotted and saved."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...common.presentation.pages import write_page
from ...common.presentation.printing import Block, Printable, duration
from ...common.runtime.files import write_csv, write_json
from ...common.runtime.output import Location, writing
from ...common.runtime.progress import announce
from ...fitting.engines import ENGINES
from ...results.report.wording import families
from ...results.storage.saved_fit import FORMAT_VERSION, versions
from .. import TEMPLATES
from ..plan.replicates import Row
from ..plan.specification import Outline
from .findings import difference_name, findings, with_error
from .outcome import Outcome
from .summary import pick

if TYPE_CHECKING:
    from ...common.presentation.plotting import Chart

FIGURES = ("criterion", "estimates", "coverage", "paired", *(f"ranks_{engine}" for engine in ENGINES))
FILES = ("replicates.csv", "summary.csv", "settings.csv", "study.json", "report.html", *(f"{x}.png" for x in FIGURES))
TEST_STATISTICS = ("difference", "power", "rule_rate", "chosen")
ESTIMATE_STATISTICS = ("true", "bias", "width", "coverage", "shift", "distance", "sd_ratio", "p_value")


class StudyResult(Outcome, Printable):
    """A study's tables, with the sentences, figures and files that say what they show."""

    def __init__(self, study: Outline, rows: Sequence[Row], made: int, seconds: float) -> None:
        """`made` of the rows are from this run, which took `seconds`."""
        super().__init__(study, rows)
        self._made, self._seconds = made, seconds

    @cached_property
    def findings(self) -> list[str]:
        return findings(self)

    def figures(self) -> dict[str, "Chart"]:
        """The report's matplotlib figures, by name."""
        from .figures import study_figures

        return study_figures(self)

    def save(self, folder: Location) -> None:
        """Write the tables and the report, whole or not at all."""
        announce("Writing the report")
        with writing(folder) as staging:
            write_csv(staging / "replicates.csv", self.replicates, index=False)
            write_csv(staging / "summary.csv", self.summary, index=False)
            write_csv(staging / "settings.csv", self.settings)
            write_json(staging / "study.json", self._record())
            write_page(
                staging,
                TEMPLATES / "study.html",
                self.figures(),
                result=self,
                families=families,
                options=self.study.options,
                difference=difference_name(self.study.options),
                effort=self._effort(),
                tests=self._wide(pick(self.summary, parameter=""), TEST_STATISTICS),
                estimates={
                    name: self._wide(rows, ESTIMATE_STATISTICS)
                    for name, rows in self.summary.groupby("parameter", sort=False)
                    if name
                },
            )

    def blocks(self) -> Iterable[Block]:
        yield f"{self.study.options.kind.replace('_', ' ').capitalize()} study: {self.study.model.formula}"
        yield "\n".join(self.findings)
        yield "\n".join(self.failures)
        yield "\n".join(f"Note: {note}" for note in self.study.notes)
        yield self._effort()

    def _effort(self) -> str:
        stored = len(self.replicates) - self._made
        each = ", ".join(f"{duration(seconds)} with {engine}" for engine, seconds in self._seconds_per_fit.items())
        return (
            f"{self._made:,} fits in {duration(self._seconds)}"
            + f", and {stored:,} from an earlier run" * bool(stored)
            + f"; {len(self.failed):,} failed. "
            + f"The median fit took {each}. " * bool(each)
            + "± is one Monte Carlo error."
        )

    def _wide(self, rows: pd.DataFrame, statistics: Sequence[str]) -> pd.DataFrame:
        """One row for each setting, model and engine. Keys that the study does not vary are left out."""
        rows, vary = rows[rows["statistic"].isin(statistics)], self.study.settings.vary
        cells: dict[tuple[Any, ...], dict[str, str]] = {}
        for row in rows.itertuples():
            keys = {"model": row.model} if len(self.study.models) > 1 else {}
            keys |= {"engine": row.engine} if len(self.study.options.engines) > 1 else {}
            place = f"{row.value:g}" if vary else str(row.setting)
            cells.setdefault((place, *keys.values()), keys)[row.statistic] = with_error(row)
        table = pd.DataFrame(cells.values(), index=pd.Index([key[0] for key in cells], name=vary or "setting"))
        table = table[[column for column in ("model", "engine", *statistics) if column in table]]
        return table.rename(columns={"sd_ratio": "SD ratio", "p_value": "adjusted p", "rule_rate": "fixed rule"})

    def _record(self) -> dict[str, Any]:
        study = self.study
        return {
            "format_version": FORMAT_VERSION,
            "kind": study.options.kind,
            "findings": self.findings,
            "notes": study.notes,
            "verdicts": self.verdicts,
            "fits": len(self.replicates),
            "failed": len(self.failed),
            "seed": study.plan.seed,
            "options": {key: value for key, value in vars(study.options).items() if key != "alternatives"},
            "models": {name: model.settings for name, model in study.models.items()},
            "input_hashes": study.model.input_hashes,
            "versions": versions(),
            "seconds": {"this_run": self._seconds, "median_fit": self._seconds_per_fit},
        }
