"""How the engine uses several cores. It takes no more threads than BLAS is allowed, so one setting limits both."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from ..arrays import Floats
from ..runtime.cores import thread_pools

SMALLEST_THREADED_CORE = 2000
SMALLEST_SHARE = 10_000

_allowed: ContextVar[int] = ContextVar("allowed", default=1)


@contextmanager
def threads_for(core: int) -> Iterator[None]:
    """BLAS's threads cost more than they save until the factor's dense `core` is large, so until then ours run."""
    token = _allowed.set(min((pool["num_threads"] for pool in thread_pools().info()), default=1))
    try:
        with thread_pools().limit(limits=None if core > SMALLEST_THREADED_CORE else 1):
            yield
    finally:
        _allowed.reset(token)


def each[T, R](function: Callable[[T], R], items: Sequence[T], size: int) -> list[R]:
    """`function` of every item, in threads if it is one that releases the GIL on arrays of this `size`."""
    if size < SMALLEST_SHARE or _allowed.get() == 1 or len(items) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(_allowed.get()) as pool:
        return list(pool.map(function, items))


def by_records(function: Callable[..., Floats], *arrays: Floats) -> Floats:
    """`function` of arrays whose last axis is the records, each thread taking a share of them."""
    count = arrays[0].shape[-1]
    if (threads := min(_allowed.get(), count // SMALLEST_SHARE)) < 2:
        return function(*map(np.ascontiguousarray, arrays))
    ends = np.linspace(0, count, 1 + threads).astype(int)
    shares = [[np.ascontiguousarray(array[..., a:b]) for array in arrays] for a, b in zip(ends, ends[1:], strict=False)]
    return np.concatenate(each(lambda share: function(*share), shares, count), axis=-1)
