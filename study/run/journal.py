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
FORMAT_VERSION = 2
STARTED_BY, STATED = "version_of_animalbayes", "stated_values"
"""The header's entries that say how the study began, and that need not be the same when it resumes."""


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
        mark = {} if header["format_version"] == FORMAT_VERSION else {"format_version": FORMAT_VERSION}
        yield [row for row in lines if row], lambda row: store(row | mark)


def read_journal(folder: Path) -> Iterator[Row]:
    """The header and then the stored rows, or nothing."""
    if (folder / NAME).is_file():
        with (folder / NAME).open("rb") as file:
            yield from filter(None, map(_parse, file))


def _parse(line: bytes) -> Row:
    """A line that a killed process cut short counts for nothing, so its fit is made again."""
    with suppress(ValueError):
        if isinstance(row := json.loads(line), dict):
            return row
    return {}


def _check_header(path: Path, found: Row, wanted: Row) -> None:
    if isinstance(newer := found.get("format_version"), int) and newer > FORMAT_VERSION and STARTED_BY in found:
        raise InputError(f"animalbayes {found[STARTED_BY]} began the study in {path.parent}. Upgrade to resume it.")
    if found.keys() != wanted.keys():
        raise InputError(f"{path} is not the progress of a study. Move it away, or choose another output folder.")
    if changed := [
        key.replace("_", " ") for key in wanted if key not in (STARTED_BY, STATED) and found[key] != wanted[key]
    ]:
        raise InputError(
            f"{path.parent} holds a different study (changed: {'; '.join(changed)}), so it cannot be resumed. "
            f"Choose another output folder, or delete {path.name} there to start again."
        )
