"""Running the compiler and the chains so that none of them outlives the caller."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from ...common.errors import EngineError
from ...common.runtime.cores import available_cores

type Command = Sequence[str]


def run_all(
    commands: Sequence[Command],
    *,
    what: str,
    folder: Path,
    environment: Mapping[str, str] | None = None,
    watch: Callable[[list[list[str]]], None] = lambda outputs: None,
) -> None:
    """Run the commands in `folder`, one for each core at a time. `watch` is shown their output as it grows."""
    outputs: list[list[str]] = [[] for _ in commands]
    started: list[subprocess.Popen[str]] = []
    gate, stopped = threading.Lock(), threading.Event()

    def run(command: Command, lines: list[str]) -> None:
        with gate:
            if stopped.is_set():
                return
            process = _start(command, what, folder, environment)
            started.append(process)
        with process:
            for line in process.stdout or ():
                lines.append(line)
        if process.returncode:
            raise EngineError(f"{what} failed (status {process.returncode}):\n{''.join(lines[-15:]).strip()}")

    with exit_on_terminate(), ThreadPoolExecutor(available_cores()) as pool:
        try:
            pending = {pool.submit(run, *job) for job in zip(commands, outputs, strict=True)}
            while pending:
                done, pending = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
                watch(outputs)
        finally:
            with gate:
                stopped.set()
                for process in started:
                    _kill(process)


@contextmanager
def exit_on_terminate() -> Iterator[None]:
    """Make SIGTERM unwind the stack, as Ctrl-C does, unless the application has a handler of its own."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _start(command: Command, what: str, folder: Path, environment: Mapping[str, str] | None) -> subprocess.Popen[str]:
    # Output goes to a pipe, so a chain whose parent is killed outright dies at its next line of progress.
    try:
        return subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        raise EngineError(f"{what} could not start: {error}") from error


def _kill(process: subprocess.Popen[str]) -> None:
    """End the process with its children: make has the compiler under it."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
