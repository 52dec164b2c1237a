"""The tables that a study's fits give."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from ..plan.replicates import OK, Row
from ..plan.specification import Outline
from .summary import summarise_study
from .verdicts import judge_engines

FIRST_COLUMNS = ("setting", "replicate", "model", "engine", "status", "message", "seed")
MOST_CAUSES = 5


class Outcome:
    """`replicates` has one row for each fit, and `summary` one for each statistic."""

    def __init__(self, study: Outline, rows: Sequence[Row]) -> None:
        self.study = study
        table = pd.DataFrame(rows)
        table = table.reindex(columns=list(dict.fromkeys([*FIRST_COLUMNS, *table.columns, "seconds"])))
        self._seconds_per_fit = table.pop("seconds").groupby(table["engine"]).median().dropna().to_dict()
        numbers = table.columns[len(FIRST_COLUMNS) :]
        self.replicates = table.astype({"seed": "Int64"} | dict.fromkeys(numbers, float))
        self.summary = summarise_study(study, self.replicates)
        self.verdicts = judge_engines(study, self.summary)
        """By engine, in a validation or a calibration study."""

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
