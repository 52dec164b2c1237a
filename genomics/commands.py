"""The bodies of the commands `scan` and `bslmm`. Each gives the failures, for the exit status."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from ..common.runtime.display import showing_progress
from ..common.runtime.output import check_output
from ..common.runtime.progress import announce
from ..model.building.model import Model
from . import bslmm, scan
from .outcome import Outcome


def run_scan(source: Path, out: Path, **options: Any) -> tuple[str, ...]:
    return _run(scan.scan, scan.FILES, source, out, options)


def run_bslmm(source: Path, out: Path, **options: Any) -> tuple[str, ...]:
    return _run(bslmm.bslmm, bslmm.FILES, source, out, options)


def _run(
    analyse: Callable[..., Outcome], files: Collection[str], source: Path, out: Path, options: dict[str, Any]
) -> tuple[str, ...]:
    check_output(out, files)
    with showing_progress(always=True):
        announce("Reading the model")
        result = analyse(Model.from_file(source), **options)
        result.save(out)
    print(f"{result}\n\nReport: {out / 'report.html'}")
    return result.failures
