"""Scheduling of the computation for the displayed frame.

The `FrameComparison` is replaced atomically, so images and scores always belong to one frame.
Fast methods run for every displayed frame, and frames are skipped when the slider moves faster.
Slow and untimed methods run on a second executor, and their layers are blank until they finish.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from math import inf
from time import monotonic
from typing import NamedTuple

from psygnal import Signal

from napari_pcle_sr.core.errors import CancelledError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.evaluation.comparison import Comparison, FrameComparison, MethodResult, Region
from napari_pcle_sr.evaluation.derived_maps import DerivedMap
from napari_pcle_sr.ui.state.tasks import BackgroundTask, TaskManager, format_error

MAX_FAST_METHOD_SECONDS = 1.5  # per frame
DEBOUNCE_SECONDS = 0.25  # how long the slider must be idle before a slow method starts


class _ComputedFrame(NamedTuple):
    frame: FrameComparison
    derived_images: dict[str, Array]  # by label
    failures: dict[str, str]  # error message by method


class FrameScheduler:
    """Computes the most recently requested frame in the background.

    Attributes
    ----------
    requested_index : int
        The frame that the slider selects.
    current_frame : FrameComparison or None
        The last computed frame, which may lag behind `requested_index`.
    images : dict of str to ndarray
        The images of `current_frame` and its derived maps, by label.
    failures : dict of str to str
        The error message of each method that failed.
    """

    frame_ready = Signal()

    def __init__(self, tasks: TaskManager) -> None:
        self._tasks = tasks
        self._slow_executor, self._fast_executor = tasks.create_executor(), tasks.create_executor()
        self.requested_index = 0
        self.methods: tuple[str, ...] = ()
        self.derived_maps: tuple[DerivedMap, ...] = ()
        self.region: Region | None = None
        self.set_comparison(None)
        tasks.ended.connect(self._schedule_tasks)

    @property
    def displayed_index(self) -> int:
        """The frame on screen, which lags behind the slider while the next one is computed."""
        return self.current_frame.index if self.current_frame else self.requested_index

    def set_comparison(self, comparison: Comparison | None) -> None:
        """Replace the comparison and clear the caches. `set_outputs` starts the computation."""
        self._fast_executor.cancel()
        self._slow_executor.cancel()
        self.comparison = comparison
        self.current_frame: FrameComparison | None = None
        self.images: dict[str, Array] = {}
        self.failures: dict[str, str] = {}
        self._result_cache: dict[tuple[int, str], MethodResult] = {}
        self._durations_seconds: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=2))
        self._submitted_index: int | None = None  # last given to the fast executor
        self._attempted_methods: set[str] = set()  # on that frame, by the slow executor

    def set_outputs(
        self, methods: Iterable[str], derived_maps: Iterable[DerivedMap], region: Region | None
    ) -> None:
        """Set what is computed for each frame. Failed and cancelled methods are retried."""
        if region != self.region:
            self._fast_executor.cancel()
            if frame := self.current_frame:
                unscored = {
                    name: replace(result, scores={}) for name, result in frame.outcomes.items()
                }
                self.current_frame = replace(frame, outcomes=unscored)
        self.methods, self.derived_maps, self.region = tuple(methods), tuple(derived_maps), region
        self.failures, self._submitted_index = {}, None
        self._schedule_tasks()

    def request_frame(self, index: int) -> None:
        """Compute frame `index` next, clamped to the recording's length."""
        self.requested_index = index
        self._schedule_tasks()

    def is_pending(self, method: str) -> bool:
        """Return whether a method that `current_frame` lacks will still be computed."""
        task = self._slow_executor.task
        is_running = task is not None and not task.cancelled.is_set()
        return method not in self.failures and (is_running or method not in self._attempted_methods)

    def _schedule_tasks(self) -> None:
        if not (comparison := self.comparison):
            return
        self.requested_index = min(max(self.requested_index, 0), len(comparison) - 1)
        if not self._slow_executor.task and self.current_frame:
            self._submit_slow_method(comparison, self.current_frame.index)
        if not self._fast_executor.task and self._submitted_index != self.requested_index:
            self._submitted_index, self._attempted_methods = self.requested_index, set()
            self._submit_frame(comparison, self.requested_index)

    def _is_fast(self, method: str) -> bool:
        return min(self._durations_seconds[method], default=inf) < MAX_FAST_METHOD_SECONDS

    def _submit_frame(self, comparison: Comparison, index: int) -> None:
        methods = [method for method in self.methods if method not in self.failures]
        cached_results = {method: self._result_cache.get((index, method)) for method in methods}
        fast_methods = set(filter(self._is_fast, methods))
        region, derived_maps = self.region, self.derived_maps

        def compute_frame(task: BackgroundTask) -> _ComputedFrame:
            frame, failures = comparison.compare_frame(index, ()), {}
            for method, result in cached_results.items():
                try:
                    if result:
                        scores = comparison.compute_scores(result.image, index, region)
                        frame.outcomes[method] = replace(result, scores=scores)
                    elif method in fast_methods:
                        frame.outcomes[method] = comparison.run_method(
                            method, index, region, hold_out=False
                        )
                except CancelledError:
                    raise
                except Exception as error:
                    failures[method] = format_error(error)
            derived_images = {
                derived_map.label: derived_map.compute(frame)
                for derived_map in derived_maps
                if set(derived_map.input_labels) <= frame.images.keys()
            }
            return _ComputedFrame(frame, derived_images, failures)

        self._fast_executor.submit("", compute_frame, self._publish_frame, self._on_frame_error)

    def _publish_frame(self, computed: _ComputedFrame) -> None:
        frame = computed.frame
        self._result_cache = {
            key: result for key, result in self._result_cache.items() if key[0] == frame.index
        }
        for method, result in frame.outcomes.items():
            if (frame.index, method) not in self._result_cache:
                self._cache_result(frame.index, method, result)
        self.current_frame, self.images = frame, frame.images | computed.derived_images
        for method, message in computed.failures.items():
            self._record_failure(method, message)
        self.frame_ready.emit()

    def _on_frame_error(self, message: str) -> None:
        self.current_frame, self.images = None, {}
        self._tasks.show_error(message)
        self.frame_ready.emit()

    def _submit_slow_method(self, comparison: Comparison, index: int) -> None:
        skipped_methods = self.failures.keys() | self._attempted_methods
        for method in self.methods:
            if (index, method) in self._result_cache or method in skipped_methods:
                continue
            # The first run includes initialisation, so it takes two to classify a method as slow.
            is_untimed = len(self._durations_seconds[method]) < 2
            if not self._is_fast(method) and (is_untimed or index == self.requested_index):
                self._attempted_methods.add(method)
                delay_seconds = 0 if is_untimed else DEBOUNCE_SECONDS
                self._slow_executor.submit(
                    f"Running {method}",
                    partial(self._run_slow_method, comparison, method, index, delay_seconds),
                    partial(self._on_slow_result, index, method),
                    partial(self._record_failure, method),
                )
                return

    def _run_slow_method(
        self,
        comparison: Comparison,
        method: str,
        index: int,
        delay_seconds: float,
        task: BackgroundTask,
    ) -> MethodResult | None:
        """Run a method; return None if it proves slow and its result is no longer requested."""
        comparison.get_result(method)
        if task.cancelled.wait(delay_seconds) or (delay_seconds and self.requested_index != index):
            return None
        start_time = monotonic()

        def on_progress(stage: str, completed: int, total: int) -> None:
            task.report_progress(f"Running {method}", completed, total)
            is_stale = self.requested_index != index or method not in self.methods
            if is_stale and monotonic() - start_time > MAX_FAST_METHOD_SECONDS:
                raise CancelledError

        try:
            with observe_progress(on_progress):
                return comparison.run_method(method, index, hold_out=False)
        except CancelledError:
            return None

    def _on_slow_result(self, index: int, method: str, result: MethodResult | None) -> None:
        if result:
            self._cache_result(index, method, result)
            self._submitted_index = None
        else:
            self._durations_seconds[method].append(inf)
            self._attempted_methods.discard(method)

    def _cache_result(self, index: int, method: str, result: MethodResult) -> None:
        self._result_cache[index, method] = result
        self._durations_seconds[method].append(result.milliseconds / 1000)

    def _record_failure(self, method: str, message: str) -> None:
        self.failures[method] = message
        self._tasks.show_error(message)
        self.frame_ready.emit()
