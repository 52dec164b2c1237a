"""`Study`: making the fits of an outline, and resuming them."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.errors import InputError
from ..common.runtime.cores import available_cores
from ..common.runtime.display import showing_progress
from ..common.runtime.output import Location, check_output
from ..common.runtime.progress import announce
from ..model.building.migrations import is_old_study
from ..model.building.model import Model
from .checks import whole
from .plan.planned import planned_model
from .plan.replicates import ERROR, Row, Task
from .plan.specification import Outline
from .plan.study_file import read_study_file
from .run.cluster import run_on_cluster
from .run.journal import journal, read_journal
from .run.local import run_locally
from .run.resuming import check_same_data, join_stored
from .simulate.responses import as_records
from .summarise.result import FILES, StudyResult

REPLICATES_IN_TURN = 10


class Study(Outline):
    """A simulation study on a model's own pedigree and records, such as
    `Study(model, "power", without="maternal(dam)", values=[0, 0.1, 0.2]).run("out")`.

    In the place of a model, a dict of its keys plans a study before any trait is measured: its `data` need no
    response, and may be left out if every animal of the pedigree is to have one record.

    The kinds are `critical_value`, `power`, `omission`, `bias`, `validation` and `calibration`.
    docs/studies.md describes them and their keys.
    """

    @classmethod
    def from_file(cls, path: Location, *, resuming: Location | None = None, **changes: Any) -> "Study":
        """Read a TOML file with the same keys, and replace those in `changes`. Its paths are relative to the file.

        If an earlier release began the study in the folder `resuming`, a file that only its defaults allow is read too.
        """
        keys = read_study_file(Path(path).expanduser(), changes)
        try:
            return cls(**keys)
        except InputError:
            if resuming is None or not is_old_study(next(read_journal(Path(resuming).expanduser()), {})):
                raise
        model, keys = planned_model(keys.pop("model"), keys["kind"], keys, [], Model.from_old_keys)
        return cls(model, **keys)

    def records(self, replicate: int, setting: int = 1) -> pd.DataFrame:
        """One simulated data set, by its numbers in `replicates.csv`, for `model.replace(data=...)`."""
        if whole("setting", setting) > len(self.settings.truths):
            raise InputError(f"The study has settings 1 to {len(self.settings.truths)}, and not {setting}.")
        return as_records(self.model, self.plan.data_set(setting, whole("replicate", replicate)).simulated)

    @showing_progress()
    def run(self, out: Location | None = None, *, workers: int | None = None, scheduler: Any = None) -> StudyResult:
        """Make the fits on all local cores, on `workers` of them, or on a Dask `scheduler` (an address or a client).

        With `out`, each fit is stored there as it arrives, a second run resumes, and the report is written at the end.
        """
        workers = self._check_resources(workers, scheduler)
        folder = None if out is None else Path(out).expanduser()
        if folder:
            check_output(folder, FILES)
        identity, read = join_stored(self, folder)
        began, tasks = time.perf_counter(), self._tasks()
        with journal(folder, identity) as (stored, store):
            rows = {_task_of(row): read(row) for row in stored if row["status"] != ERROR}
            left = [task for task in tasks if task not in rows]
            if left and rows:
                check_same_data(self, next(iter(rows.values())))
            announce(activity := f"Making {len(tasks):,} fits", 1 - len(left) / len(tasks))
            is_local = scheduler is None or not left
            run = run_locally(self.plan, left, workers) if is_local else run_on_cluster(self.plan, left, scheduler)
            with closing(run):
                for done, row in enumerate(run, start=len(tasks) - len(left) + 1):
                    store(row)
                    rows[_task_of(row)] = row
                    announce(activity, done / len(tasks))
            result = StudyResult(self, [rows[task] for task in tasks], len(left), time.perf_counter() - began)
            if folder:
                result.save(folder)
        return result

    def _check_resources(self, workers: int | None, scheduler: Any) -> int:
        if workers is not None and scheduler is not None:
            raise InputError("Give `workers` or `scheduler`, not both: a cluster has its own workers.")
        if scheduler is None and self.options.reference:
            from ..stan.sampling.toolchain import require_cmdstan

            try:
                require_cmdstan()
            except InputError as error:
                raise InputError(f"{error} Or leave Stan out of the study's `engines`.") from error
        return available_cores() if workers is None else whole("workers", workers)

    def _tasks(self) -> Sequence[Task]:
        """All settings advance together, and a worker stays with one model for a while, to reuse its analysis."""
        tasks = [
            Task(setting, replicate, name, engine)
            for name in self.models
            for engine in self.options.engines
            for replicate in range(1, self.options.replicates_of(engine) + 1)
            for setting in range(1, len(self.settings.truths) + 1)
        ]
        return sorted(tasks, key=lambda task: (task.replicate - 1) // REPLICATES_IN_TURN)


def _task_of(row: Row) -> Task:
    return Task(*(row[field] for field in Task._fields))
