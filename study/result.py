"""A finished study: its tables, findings and files."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..compare.engines import ENGINES
from ..compare.pages import write_page
from ..compare.wording import duration
from ..model.estimates import Block, Printable
from ..model.output import Location, write_csv, write_json, writing
from ..model.progress import announce
from ..model.storage import FORMAT_VERSION, versions
from .findings import difference_name, findings, with_error
from .replicates import OK, Row
from .summary import pick, summarise_study
from .verdicts import judge_engines

if TYPE_CHECKING:
    from ..model.plotting import Chart
    from .study import Study

TEMPLATES = Path(__file__).parent / "templates"
FIGURES = ("criterion", "estimates", "coverage", "paired", *(f"ranks_{engine}" for engine in ENGINES))
FILES = ("replicates.csv", "summary.csv", "settings.csv", "study.json", "report.html", *(f"{x}.png" for x in FIGURES))
FIRST_COLUMNS = ("setting", "replicate", "model", "engine", "status", "message", "seed")
TEST_STATISTICS = ("difference", "power", "rule_rate", "chosen")
ESTIMATE_STATISTICS = ("true", "bias", "width", "coverage", "shift", "distance", "sd_ratio", "p_value")
MOST_CAUSES = 5


class StudyResult(Printable):
    """`replicates` has one row for each fit, and `summary` one for each statistic."""

    def __init__(self, study: "Study", rows: Sequence[Row], made: int, seconds: float) -> None:
        self.study, self._made, self._seconds = study, made, seconds
        table = pd.DataFrame(rows)
        table = table.reindex(columns=list(dict.fromkeys([*FIRST_COLUMNS, *table.columns, "seconds"])))
        self._seconds_per_fit = table.pop("seconds").groupby(table["engine"]).median().dropna().to_dict()
        numbers = table.columns[len(FIRST_COLUMNS) :]
        self.replicates = table.astype({"seed": "Int64"} | dict.fromkeys(numbers, float))
        self.summary = summarise_study(study, self.replicates)
        self.verdicts = judge_engines(study, self.summary)
        """By engine, in a validation or a calibration study."""

    @cached_property
    def findings(self) -> list[str]:
        return findings(self)

    @cached_property
    def failed(self) -> pd.DataFrame:
        """The fits that did not finish or failed their diagnostics. They count in no statistic but `failed`."""
        return self.replicates.loc[self.replicates["status"] != OK, list(FIRST_COLUMNS)]

    @cached_property
    def failures(self) -> tuple[str, ...]:
        """How many fits failed, and the commonest causes."""
        if self.failed.empty:
            return ()
        # Messages that differ only in their numbers have one cause.
        causes = self.failed.groupby(["engine", self.failed["message"].str.replace(r"[\d.,]+", "", regex=True)])
        return (
            f"{len(self.failed):,} of {len(self.replicates):,} fits failed, and are left out of the statistics.",
            *(
                f"{len(rows):,} with {engine}, such as: {rows['message'].iloc[0]}"
                for (engine, _), rows in sorted(causes, key=lambda cause: -len(cause[1]))[:MOST_CAUSES]
            ),
        )

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The true parameters of each setting. Empty in a calibration study, where each replicate has its own."""
        design, settings = self.study.model.design, self.study.settings
        rows = {k: truth.named(design) for k, truth in zip(settings.numbers, settings.truths, strict=True) if truth}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("setting")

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
