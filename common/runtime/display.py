"""Showing the progress of long work: a live bar in a terminal, and plain lines in a notebook or a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .progress import listening

PATIENCE = 3.0
"""Seconds before anything is shown, so that quick work stays silent and never imports rich."""
LINE_INTERVAL = 15.0

_showing: ContextVar[bool] = ContextVar("showing", default=False)


@contextmanager
def showing_progress(*, always: bool = False) -> Iterator[None]:
    """Show what the block announces. Outside a terminal or a notebook that takes `always`. Blocks may be nested."""
    if _showing.get() or not (always or sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield
        return
    display, token = _Display(), _showing.set(True)
    watcher = threading.Thread(target=display.watch, daemon=True)
    watcher.start()
    try:
        with listening(display.update):
            yield
    finally:
        display.done.set()
        watcher.join()
        _showing.reset(token)


class _Display:
    def __init__(self) -> None:
        self.done = threading.Event()
        self.state: tuple[str, float | None] = ("Working", None)

    def update(self, activity: str, fraction: float | None) -> None:
        self.state = activity, fraction

    def watch(self) -> None:
        if not self.done.wait(PATIENCE):
            (self._bar if sys.stderr.isatty() else self._lines)()

    def _bar(self) -> None:
        from rich import progress
        from rich.console import Console

        text = progress.TextColumn("{task.description}", markup=False)
        columns = progress.SpinnerColumn(), text, progress.BarColumn(), progress.TaskProgressColumn()
        console = Console(stderr=True)
        with progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=console, transient=True, auto_refresh=False
        ) as bar:
            task = bar.add_task("", total=None)
            while not self.done.wait(0.2):
                activity, fraction = self.state
                bar.tasks[0].total = None if fraction is None else 1  # `update` cannot make it unknown again
                bar.update(task, description=activity, completed=fraction or 0, refresh=True)

    def _lines(self) -> None:
        shown: tuple[str, float | None] = ("", None)
        when = 0.0
        while not self.done.wait(0.5):
            activity, fraction = state = self.state
            if state != shown and time.monotonic() - when > (LINE_INTERVAL if activity == shown[0] else PATIENCE):
                print(activity + ("" if fraction is None else f" ({fraction:.0%})"), file=sys.stderr, flush=True)
                shown, when = state, time.monotonic()
