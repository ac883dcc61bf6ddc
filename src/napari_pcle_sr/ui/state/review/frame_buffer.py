"""Frames computed ahead of the playhead, into a bounded cache."""

from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from psygnal import Signal

from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.ui.state.tasks import BackgroundTask, LatestTaskExecutor

MIN_CAPACITY_FRAMES = 4
TIMED_FRAME_COUNT = 10
LOOK_AHEAD_FRACTION = 0.8  # of the capacity; the rest holds frames behind the playhead

type FrameReader = Callable[[int], Array]


class _Playhead(NamedTuple):
    position: int
    frame_range: range  # in which playback wraps around
    lead_count: int


class FrameBuffer:
    """Computes frames on a worker thread, in the order in which they will be played.

    Parameters
    ----------
    executor : LatestTaskExecutor
    create_reader : callable
        Called once on the worker thread. Returns the function from an index to its image.
    frame_count : int
    capacity : int
        The maximum number of cached frames.

    Attributes
    ----------
    error : str
        Why no frame can be computed; empty otherwise.
    durations_seconds : deque of float
        The computing times of the most recent frames.
    """

    frame_ready = Signal()

    def __init__(
        self,
        executor: LatestTaskExecutor,
        create_reader: Callable[[], FrameReader],
        frame_count: int,
        capacity: int,
    ) -> None:
        self._executor, self._create_reader = executor, create_reader
        self.capacity, self.error = max(capacity, MIN_CAPACITY_FRAMES), ""
        fits = frame_count <= self.capacity
        self._window_size = frame_count if fits else int(LOOK_AHEAD_FRACTION * self.capacity)
        self._read_frame: FrameReader | None = None
        self._cache: dict[int, Array | str] = {}  # written by the worker only
        self._playhead = _Playhead(0, range(frame_count), 0)
        self._last_index: int | None = None  # the worker's last frame since a seek
        self._is_running = False
        self.durations_seconds = deque[float](maxlen=TIMED_FRAME_COUNT)

    def get_frame(self, index: int) -> Array | str | None:
        """Return the frame's image, its error message, or None if it is not computed yet."""
        return self._cache.get(index, self.error or None)

    def list_cached_indices(self) -> list[int]:
        """List the indices of the cached images."""
        return [index for index, image in list(self._cache.items()) if not isinstance(image, str)]

    def set_playhead(
        self, position: int, frame_range: range, lead_count: int = 0, is_seek: bool = False
    ) -> None:
        """Compute the frames of `frame_range` from `position` on.

        With a `lead_count`, the worker continues its run of consecutive frames, and starts a new
        run that far ahead: a method slower than playback would miss every frame at `position`.
        """
        self._playhead = _Playhead(position, frame_range, lead_count)
        if is_seek:
            self._last_index = None
        self._start_worker()

    def _start_worker(self) -> None:
        if not self._is_running and not self.error and self._select_index() is not None:
            self._is_running = True
            self._executor.submit("", self._fill_cache, self._on_idle, self._on_error)

    def _on_idle(self, _: None) -> None:
        self._is_running = False
        self._start_worker()  # the playhead may have moved since the worker's last check

    def _on_error(self, message: str) -> None:
        self._is_running, self.error = False, message
        self.frame_ready.emit()

    def _list_window(self, playhead: _Playhead) -> list[int]:
        """List the indices to cache, in playing order."""
        position, frame_range, _ = playhead
        ahead = range(position, frame_range.stop)[: self._window_size]
        return [*ahead, *range(frame_range.start, position)[: self._window_size - len(ahead)]]

    def _select_index(self) -> int | None:
        window = self._list_window(playhead := self._playhead)
        missing = [index for index in window if index not in self._cache]
        if missing and playhead.lead_count:
            if (last := self._last_index) is not None and last + 1 in missing:
                return last + 1
            skipped = set(window[: playhead.lead_count])
            return next((index for index in missing if index not in skipped), missing[0])
        return missing[0] if missing else None

    def _fill_cache(self, task: BackgroundTask) -> None:
        self._read_frame = self._read_frame or self._create_reader()
        while not task.cancelled.is_set() and (index := self._select_index()) is not None:
            self._last_index, start_time = index, perf_counter()
            try:
                image: Array | str = self._read_frame(index)
            except PcleError as error:  # a damaged frame must not stop the others
                image = str(error)
            self.durations_seconds.append(perf_counter() - start_time)
            if len(self._cache) >= self.capacity:
                self._evict_frame()
            self._cache[index] = image
            task.send_to_gui(lambda _: self.frame_ready.emit(), None)

    def _evict_frame(self) -> None:
        """Remove the frame outside the window that is farthest from the playhead."""
        playhead = self._playhead
        candidates = self._cache.keys() - set(self._list_window(playhead))
        del self._cache[max(candidates, key=lambda index: abs(index - playhead.position))]
