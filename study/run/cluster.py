"""Running a study's fits on Dask distributed, whose workers need the same animalbayes and no shared files."""

import pickle
import threading
from collections.abc import Generator, Sequence
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

from ...common.errors import EngineError, InputError
from ..plan.replicates import Plan, Row, Task

PATIENCE = 20.0
"""Seconds after which a finished fit is asked for again: Dask can lose a request, and never gives up on one."""

_opened = threading.local()


def run_on_cluster(plan: Plan, tasks: Sequence[Task], scheduler: Any) -> Generator[Row]:
    """The rows as they are finished. `scheduler` is an address or a client. Dask reruns what a lost worker had."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("A scheduler needs Dask. Install it with `pip install distributed`.") from error

    with nullcontext(scheduler) if isinstance(scheduler, distributed.Client) else _connect(scheduler) as client:
        # The result of a task can be made again if its worker is lost; scattered data cannot.
        shipped = client.submit(bytes, pickle.dumps(plan), pure=False)
        name, expected = f"plan of {shipped.key}", version("animalbayes")
        futures = client.map(_run, list(map(list, tasks)), pure=False, shipped=shipped, name=name, expected=expected)
        pending = dict(zip(futures, tasks, strict=True))
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                yield _collect(future, pending.pop(future))
        finally:
            if pending and client.status == "running":
                client.cancel(list(pending))


def _collect(future: Any, task: Task) -> Row:
    """The row of a future that has ended. If its worker has died since, this waits for the fit to be made again."""
    from distributed import KilledWorker

    while True:
        try:
            return future.result(timeout=PATIENCE)
        except KilledWorker:
            return task.failed("Several workers died during this fit. They may lack memory.")
        except Exception as error:
            if not isinstance(error, TimeoutError) or future.status == "error":
                cause = "its tasks were cancelled" if future.cancelled() else error
                raise EngineError(f"The cluster could not run the study: {cause}. Run it again to resume.") from error


def _connect(address: Any) -> Any:
    from distributed import Client

    if not isinstance(address, str) or not address.strip():
        raise InputError(f"`scheduler` must be an address such as tcp://HOST:8786 or a Dask client, not {address!r}.")
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error


def _run(task: list[Any], shipped: bytes, name: str, expected: str) -> Row:
    """Each thread keeps a plan of its own, and with it the engine's analysis of the pedigree."""
    if getattr(_opened, "name", None) != name:
        if version("animalbayes") != expected:
            raise InputError(f"a worker has animalbayes {version('animalbayes')}, and not {expected}")
        _opened.plan, _opened.name = pickle.loads(shipped), name
    return _opened.plan.run(Task(*task))
