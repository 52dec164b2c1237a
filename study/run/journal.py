"""The file to which each finished fit is added at once, and from which a study resumes."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...common.errors import InputError
from ..plan.replicates import Row

NAME, LOCK = "progress.jsonl", ".animalbayes-study.lock"
FORMAT_VERSION = 1
STARTED_BY = "version_of_animalbayes"


@contextmanager
def journal(folder: Path | None, identity: dict[str, Any]) -> Iterator[tuple[list[Row], Callable[[Row], None]]]:
    """The rows stored so far, and a function that stores another. The first line says which study they belong to."""
    if folder is None:
        yield [], lambda row: None
        return
    path = folder / NAME
    header = {"format_version": FORMAT_VERSION, STARTED_BY: version("animalbayes"), **identity}

    def store(row: Row) -> None:
        try:
            with path.open("ab") as file:
                file.write(json.dumps(row).encode() + b"\n")
        except OSError as error:
            raise InputError(
                f"Cannot write to {path}: {error.strerror}. Make room, and run again to resume."
            ) from error

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another study is running in {folder}. Wait for it, or choose another folder.") from error
    with held:
        content = path.read_bytes() if path.exists() else b""
        if not content:
            store(header)
        first, *lines = (_parse(line) for line in content.splitlines() or [json.dumps(header).encode()])
        _check_header(path, first, header)
        if content and not content.endswith(b"\n"):
            with path.open("ab") as file:
                file.write(b"\n")
        yield [row for row in lines if row], store


def left_by_another_version(folder: Path) -> list[Row]:
    """The stored rows, if another version of animalbayes began the study."""
    if not (folder / NAME).is_file():
        return []
    with (folder / NAME).open("rb") as file:
        is_ours = _parse(file.readline()).get(STARTED_BY) in (None, version("animalbayes"))
        return [] if is_ours else list(filter(None, map(_parse, file)))


def _parse(line: bytes) -> Row:
    """A line that a killed process cut short counts for nothing, so its fit is made again."""
    with suppress(ValueError):
        if isinstance(row := json.loads(line), dict):
            return row
    return {}


def _check_header(path: Path, found: Row, wanted: Row) -> None:
    if found.keys() != wanted.keys():
        raise InputError(f"{path} is not the progress of a study. Move it away, or choose another output folder.")
    if changed := [key.replace("_", " ") for key in wanted if key != STARTED_BY and found[key] != wanted[key]]:
        raise InputError(
            f"{path.parent} holds a different study (changed: {'; '.join(changed)}), so it cannot be resumed. "
            f"Choose another output folder, or delete {path.name} there to start again."
        )
