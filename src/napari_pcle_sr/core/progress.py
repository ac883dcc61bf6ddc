"""Progress reporting and cooperative cancellation of long tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ProgressCallback = Callable[[str, int, int], None]
_current_callback: ContextVar[ProgressCallback | None] = ContextVar("progress", default=None)


@contextmanager
def observe_progress(callback: ProgressCallback) -> Iterator[None]:
    """Send the current context's progress reports to `callback`.

    Parameters
    ----------
    callback : callable
        Receives the arguments of `report_progress`, and may raise `CancelledError`.
    """
    token = _current_callback.set(callback)
    try:
        yield
    finally:
        _current_callback.reset(token)


def report_progress(stage: str, completed: int, total: int) -> None:
    """Report `completed` of `total` units of `stage`. Every call is a cancellation point."""
    if callback := _current_callback.get():
        callback(stage, completed, total)
