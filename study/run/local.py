"""Running a study's fits on this machine's cores.

loky's workers are fresh interpreters. multiprocessing would either fork a process that has threads, or run the user's
script again in each worker.
"""

import signal
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from ...common.errors import EngineError
from ...fitting.engines import STAN_ENGINES
from ..plan.replicates import Plan, Row, Task

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
IDLE_SECONDS = 10
"""A worker without work ends after this long, so that none outlives a study that was killed."""
MOST_DEATHS_IN_A_ROW = 3
"""Of fits that ran alone. So many point to the machine, and not to one data set."""

_opened: list[Plan] = []
"""A worker's plan, which keeps the engine's analysis of the pedigree from one fit to the next."""


def run_locally(plan: Plan, tasks: Sequence[Task], workers: int) -> Generator[Row]:
    """The rows as they are finished. Closing the generator ends the workers."""
    from ...stan.sampling.chains import CHAINS

    quick = [task for task in tasks if task.engine not in STAN_ENGINES]
    slow = [task for task in tasks if task.engine in STAN_ENGINES]
    # Each Stan fit runs its chains side by side already.
    for some, count in ((quick, workers), (slow, workers // CHAINS)):
        yield from map(plan.run, some) if min(count, len(some)) <= 1 else _in_workers(plan, deque(some), count)


def _in_workers(plan: Plan, left: deque[Task], workers: int) -> Generator[Row]:
    """One death ends the whole pool, so each fit that was under way is made again alone, to find the one at fault."""
    deaths = 0
    while left:
        for task in (yield from _until_a_death(plan, left, workers)):
            deaths = deaths + 1 if (yield from _until_a_death(plan, deque([task]), 1)) else 0
            if deaths >= MOST_DEATHS_IN_A_ROW:
                raise EngineError("The workers keep dying. They may lack memory: resume with fewer, or with one.")
            if deaths:
                yield task.failed("The worker died. If memory ran out, use fewer workers.")


def _until_a_death(plan: Plan, left: deque[Task], workers: int) -> Generator[Row, None, list[Task]]:
    """Takes tasks from `left`. Returns those that were under way when a worker died, and none if all were done."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, timeout=IDLE_SECONDS, initializer=_open, initargs=(plan,), env=ONE_THREAD)
    running: dict[Future[Row], Task] = {}
    try:
        while left or running:
            while left and len(running) < workers:
                running[pool.submit(_run, left[0])] = left[0]
                left.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield future.result()
                del running[future]
    except BrokenExecutor:
        return list(running.values())
    finally:
        pool.shutdown(kill_workers=bool(running))
    return []


def _open(plan: Plan) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends its workers
    _opened.append(plan)


def _run(task: Task) -> Row:
    return _opened[0].run(task)
