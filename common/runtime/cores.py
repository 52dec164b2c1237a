"""The cores that this process may use, and the thread pools of its numerical libraries."""

import os
from functools import cache

from threadpoolctl import ThreadpoolController


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def thread_pools() -> ThreadpoolController:
    """Finding them scans the loaded libraries, which takes milliseconds."""
    return ThreadpoolController()
