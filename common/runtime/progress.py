"""How long work says what it is doing. It is silent until someone listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def announce(activity: str, fraction: float | None = None) -> None:
    """Say what is under way and, if known, how much of it is done."""
    if listener := _listener.get():
        listener(activity, fraction)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
