"""Background tasks with progress and cancellation."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from time import monotonic
from typing import Any

from psygnal import Signal

from napari_pcle_sr.core.devices import is_out_of_memory
from napari_pcle_sr.core.errors import CancelledError, PcleError
from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.ui.workarounds.process_tuning import trim_heap

GuiDispatcher = Callable[[Callable[[], object]], object]  # queues a callback on the GUI thread
PROGRESS_INTERVAL_SECONDS = 0.1


def format_error(error: Exception) -> str:
    """Return the status-line message for an exception.

    An unexpected exception is also logged, without its message, which may hold file names.
    """
    if isinstance(error, PcleError):
        return str(error)
    if is_out_of_memory(error):
        return "There is not enough memory for this."
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    logger = logging.getLogger(__name__)
    logger.error("%s in %s", type(error).__name__, traceback and traceback.tb_frame)
    return f"Unexpected error ({type(error).__name__}: {error})."


class BackgroundTask:
    """The handle that a worker function receives.

    Attributes
    ----------
    cancelled : threading.Event
        Set when cancellation has been requested.
    progress : tuple of (str, int, int)
        Stage, completed count and total. A task with an empty stage has no progress bar.
    """

    def __init__(self, manager: TaskManager, label: str) -> None:
        self._manager = manager
        self.cancelled = Event()
        self.progress = (label, 0, 0)
        self._last_report_time = 0.0

    def send_to_gui[T](self, callback: Callable[[T], object], value: T) -> None:
        """Call `callback(value)` on the GUI thread, unless the task is cancelled by then."""
        self._manager.call_on_gui_thread(lambda: self.cancelled.is_set() or callback(value))

    def report_progress(self, stage: str, completed: int, total: int) -> None:
        """Update the progress bar, or raise `CancelledError` if the task is cancelled."""
        if self.cancelled.is_set():
            raise CancelledError
        if self.progress[0] and monotonic() - self._last_report_time > PROGRESS_INTERVAL_SECONDS:
            self._last_report_time = monotonic()
            self.progress = (stage, completed, total)
            self._manager.call_on_gui_thread(self._manager.changed.emit)


class LatestTaskExecutor:
    """One worker thread. A new task cancels the previous one and discards its result."""

    def __init__(self, manager: TaskManager) -> None:
        self._manager = manager
        self._pool = ThreadPoolExecutor(1, "pcle-sr")
        self._has_thread = False
        self.task: BackgroundTask | None = None

    def submit[T](
        self,
        label: str,
        worker: Callable[[BackgroundTask], T],
        on_success: Callable[[T], object],
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Run a task on the worker thread.

        Parameters
        ----------
        label : str
            Text of the progress bar. An empty label shows none.
        worker : callable
            Called on the worker thread with the task's handle.
        on_success : callable
            Called on the GUI thread with the worker's return value.
        on_error : callable, optional
            Called on the GUI thread with the error message. By default the status line shows it.
        """
        if self._manager.closed:  # a closing dock still emits signals, as when it stops playback
            return
        self.cancel()
        self.task = task = BackgroundTask(self._manager, label)
        self._has_thread = True
        on_error = on_error or self._manager.show_error
        self._pool.submit(self._run_task, task, worker, on_success, on_error)
        self._manager.changed.emit()

    def cancel(self) -> None:
        """Request cancellation. `task` stays set until the worker has returned."""
        if self.task:
            self.task.cancelled.set()

    def close(self) -> None:
        """Cancel the task and let the thread exit, without waiting for it."""
        self.cancel()
        if self._has_thread:
            with suppress(RuntimeError):  # already closed, or the interpreter is shutting down
                self._pool.submit(trim_heap)
        self._pool.shutdown(wait=False)

    def _run_task(
        self,
        task: BackgroundTask,
        worker: Callable[[BackgroundTask], Any],
        on_success: Callable[[Any], object],
        on_error: Callable[[str], object],
    ) -> None:
        callback: Callable[[], object] | None = None
        try:
            with observe_progress(task.report_progress):
                if not task.cancelled.is_set():
                    callback = partial(on_success, worker(task))
        except CancelledError:
            pass
        except Exception as error:
            callback = partial(on_error, format_error(error))
        self._manager.call_on_gui_thread(partial(self._finish_task, task, callback))

    def _finish_task(self, task: BackgroundTask, callback: Callable[[], object] | None) -> None:
        if task is self.task:
            self.task = None
            if callback and not task.cancelled.is_set():
                callback()
            self._manager.ended.emit()
            self._manager.changed.emit()


class TaskManager:
    """The executors and the status line of one dock.

    Parameters
    ----------
    dispatch : callable
        Queues a callback on the GUI thread. It is called from worker threads.
    """

    changed = Signal()
    ended = Signal()  # an executor has become idle

    def __init__(self, dispatch: GuiDispatcher) -> None:
        self._dispatch = dispatch
        self._executors: list[LatestTaskExecutor] = []
        self.message, self.failed, self.closed = "", False, False

    def create_executor(self) -> LatestTaskExecutor:
        """Return a new executor. Earlier executors have priority for the progress bar."""
        self._executors.append(LatestTaskExecutor(self))
        return self._executors[-1]

    def call_on_gui_thread(self, callback: Callable[[], object]) -> None:
        """Queue `callback`. It is skipped if the manager is closed first."""
        if not self.closed:
            self._dispatch(lambda: self.closed or callback())

    @property
    def busy(self) -> bool:
        """Whether any executor has a task."""
        return any(executor.task for executor in self._executors)

    @property
    def foreground_executor(self) -> LatestTaskExecutor | None:
        """The executor whose progress is shown: the earliest that has a labelled task."""
        for executor in self._executors:
            if executor.task and executor.task.progress[0]:
                return executor
        return None

    def cancel(self) -> None:
        """Cancel the task whose progress is shown."""
        if executor := self.foreground_executor:
            executor.cancel()
            self.show_message("Cancelled.")

    def show_message(self, message: str, failed: bool = False) -> None:
        """Set the status line. An empty `message` hides it."""
        self.message, self.failed = message, failed
        self.changed.emit()

    def show_error(self, message: str) -> None:
        """Set the status line, styled as an error."""
        self.show_message(message, failed=True)

    @contextmanager
    def catch_input_errors(self) -> Iterator[None]:
        """Show a `PcleError` from the block in the status line, instead of propagating it."""
        try:
            yield
        except PcleError as error:
            self.show_error(str(error))

    def close(self) -> None:
        """Cancel every task and discard the queued callbacks."""
        self.closed = True
        for executor in self._executors:
            executor.close()
