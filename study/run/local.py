"""Running a study's fits on this machine's cores.

The workers are fresh interpreters. multiprocessing would either fork a process that has threads, or run the user's
script again in each worker.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

from ...common.errors import EngineError
from ...fitting.engines import STAN_ENGINES
from ..plan.replicates import Plan, Row, Task

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
ATTEMPTS, MOST_DEATHS_IN_A_ROW = 2, 10


def run_locally(plan: Plan, tasks: Sequence[Task], workers: int) -> Generator[Row]:
    """The rows as they are finished. Closing the generator ends the workers."""
    from ...stan.sampling.chains import CHAINS

    quick = [task for task in tasks if task.engine not in STAN_ENGINES]
    slow = [task for task in tasks if task.engine in STAN_ENGINES]
    # Each Stan fit runs its chains side by side already.
    for some, count in ((quick, workers), (slow, workers // CHAINS)):
        yield from map(plan.run, some) if min(count, len(some)) <= 1 else _Pool(plan).run(some, count)


class _Pool:
    """Each thread feeds one process, and replaces it if it dies."""

    def __init__(self, plan: Plan) -> None:
        self._plan = pickle.dumps(plan)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._gate, self._is_closed = threading.Lock(), False
        self._own = threading.local()

    def run(self, tasks: Sequence[Task], workers: int) -> Generator[Row]:
        threads = ThreadPoolExecutor(workers)
        try:
            for future in as_completed(threads.submit(self._attempt, task) for task in tasks):
                yield future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            with self._gate:
                self._is_closed = True
                for process in self._processes.values():
                    process.terminate()
            threads.shutdown()
            for process in self._processes.values():
                _end(process)

    def _attempt(self, task: Task) -> Row:
        for _ in range(ATTEMPTS):
            process, is_new = self._own_process()
            assert process.stdin and process.stdout
            try:
                process.stdin.write((self._plan if is_new else b"") + pickle.dumps(task))
                process.stdin.flush()
                row, self._own.deaths = pickle.load(process.stdout), 0
                return row
            except (OSError, EOFError, pickle.UnpicklingError):
                _end(process)
                self._own.deaths = getattr(self._own, "deaths", 0) + 1
        if self._own.deaths >= MOST_DEATHS_IN_A_ROW:
            raise EngineError(f"The workers keep dying (status {process.returncode}). Resume with fewer, or with one.")
        return task.failed(f"The worker died (status {process.returncode}). If memory ran out, use fewer workers.")

    def _own_process(self) -> tuple[subprocess.Popen[bytes], bool]:
        with self._gate:
            if self._is_closed:
                raise EngineError("The study was stopped.")
            process = self._processes.get(threading.get_ident())
            if process and process.returncode is None:
                return process, False
            self._processes[threading.get_ident()] = process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                process_group=0,  # Ctrl-C is for the parent, which then ends its workers
            )
            return process, True


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.terminate()
    process.wait()
