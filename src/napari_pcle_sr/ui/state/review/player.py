"""Playback of a recording beside its enhanced frames."""

from collections.abc import Callable
from functools import partial
from math import prod
from time import monotonic
from typing import NamedTuple

import numpy as np
from psygnal import Signal

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.evaluation.comparison import SOURCE, Comparison
from napari_pcle_sr.io.formats.mp4 import DEFAULT_FRAME_RATE_HZ
from napari_pcle_sr.review.display import get_original_label, render_display_image
from napari_pcle_sr.ui.state.review.frame_buffer import FrameBuffer, FrameReader
from napari_pcle_sr.ui.state.tasks import LatestTaskExecutor, TaskManager

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0)
ORIGINAL_CACHE_BYTES = 64 * 2**20
ENHANCED_CACHE_BYTES = 384 * 2**20
MAX_ORIGINAL_FRAMES = 32
MAX_ENHANCED_FRAMES = 1500
LEAD_SECONDS = 2  # how far ahead of playback a new run of enhanced frames starts
MAX_CATCH_UP_SECONDS = 0.25  # a longer delay postpones playback, so that it does not race


class DisplayedFrame(NamedTuple):
    """The images on screen, (h, w[, 3]) uint8. None is an image that is not available."""

    frame_index: int
    original: Array | None
    enhanced: Array | None


class Player:
    """A clock that shows every original frame in turn, and never waits for an enhanced one.

    Attributes
    ----------
    position : int
        The requested frame.
    frame : DisplayedFrame or None
        The frame on screen, which lags behind `position` during a seek.
    selection : range or None
        The frames that playback, mosaics and videos are limited to.
    speed : float
        Relative to the recording's own rate.
    loops : bool
    """

    changed = Signal()
    reached_end = Signal()  # playback has shown the recording's last frame

    def __init__(self, tasks: TaskManager, clock: Callable[[], float] = monotonic) -> None:
        self._tasks, self._clock = tasks, clock
        self._executors = tasks.create_executor(), tasks.create_executor()
        self.speed, self.loops = 1.0, False
        self._due_time = 0.0
        self.set_comparison(None)
        self._is_yielding = False
        tasks.changed.connect(self._yield_to_foreground_task)

    def set_comparison(self, comparison: Comparison | None, position: int = 0) -> None:
        """Show frame `position` of a comparison, whose last method gives the enhanced frames."""
        for executor in self._executors:
            executor.cancel()
        self.is_playing, self.position = False, 0
        self.frame: DisplayedFrame | None = None
        self.selection: range | None = None
        self._buffers: tuple[FrameBuffer, ...] = ()
        self.frame_count = len(comparison) if comparison else 0
        self.times = comparison.recording.times if comparison else None
        if comparison:
            create_buffer = partial(self._create_buffer, comparison)
            original_limits = ORIGINAL_CACHE_BYTES, MAX_ORIGINAL_FRAMES
            enhanced_limits = ENHANCED_CACHE_BYTES, MAX_ENHANCED_FRAMES
            self._buffers = (
                create_buffer(self._executors[0], get_original_label(comparison), *original_limits),
                create_buffer(self._executors[1], comparison.methods[-1], *enhanced_limits),
            )
            self.seek_frame(position)
        else:
            self.changed.emit()

    @property
    def frame_range(self) -> range:
        """The selection if it holds the position, and otherwise every frame."""
        selection = self.selection
        return selection if selection and self.position in selection else range(self.frame_count)

    def list_enhanced_indices(self) -> list[int]:
        """List the frames whose enhanced image is cached."""
        return self._buffers[1].list_cached_indices() if self._buffers else []

    def compute_enhancement_seconds(self) -> float | None:
        """Return the mean time of the most recent enhanced frames; None before the first."""
        durations = list(self._buffers[1].durations_seconds) if self._buffers else []
        return sum(durations) / len(durations) if durations else None

    def seek_frame(self, index: int) -> None:
        """Show frame `index`, clamped to the recording."""
        if self._buffers:
            self.position = min(max(index, 0), self.frame_count - 1)
            self._due_time = self._clock() + self._get_frame_duration()
            self._update_playhead(is_seek=True)

    def set_playing(self, is_playing: bool) -> None:
        """Start or pause playback. From the last frame it starts at the first."""
        self.is_playing = is_playing and self.frame_count > 1
        if self.is_playing and self.position == self.frame_range[-1]:
            self.seek_frame(self.frame_range[0])
        elif self._buffers:
            self._due_time = self._clock() + self._get_frame_duration()
            self._update_playhead()

    def set_selection(self, selection: range | None) -> None:
        """Limit playback to `selection`, or lift the limit."""
        self.selection = selection
        if self._buffers:
            self._update_playhead()

    def advance_clock(self) -> None:
        """Show the next frame if it is due and has been read. Call this every few milliseconds."""
        now, frame_range = self._clock(), self.frame_range
        is_displayed = self.frame and self.frame.frame_index == self.position
        if not (self.is_playing and is_displayed and now >= self._due_time):
            return
        if self.position < frame_range[-1] or self.loops:
            self.position = self.position + 1 if self.position < frame_range[-1] else frame_range[0]
            start_time = max(self._due_time, now - MAX_CATCH_UP_SECONDS)
            self._due_time = start_time + self._get_frame_duration()
            self._update_playhead()
            if self.position == self.frame_count - 1:
                self.reached_end.emit()
        else:
            self.set_playing(False)

    def _get_frame_duration(self) -> float:
        """Return the seconds for which the current frame is shown."""
        if self.times is None or self.frame_count < 2:
            return 1 / DEFAULT_FRAME_RATE_HZ / self.speed
        index = min(self.position, self.frame_count - 2)
        return float(self.times[index + 1] - self.times[index]) / self.speed

    def _create_buffer(
        self,
        comparison: Comparison,
        executor: LatestTaskExecutor,
        label: str,
        max_bytes: int,
        max_count: int,
    ) -> FrameBuffer:
        def create_reader() -> FrameReader:
            frames = comparison.source_frames if label == SOURCE else comparison.get_result(label)
            return lambda index: render_display_image(comparison, frames[index])

        shape = comparison.get_frames(label).shape
        frame_bytes = prod(shape[1:3]) * (3 if shape[3:] else 1)
        capacity = min(max_bytes // frame_bytes, max_count)
        buffer = FrameBuffer(executor, create_reader, len(comparison), capacity)
        buffer.frame_ready.connect(self._update_frame)
        return buffer

    def _yield_to_foreground_task(self) -> None:
        """Suspend the look-ahead while the user waits for a mosaic or an export."""
        is_yielding = self._tasks.foreground_executor is not None
        if is_yielding != self._is_yielding:
            self._is_yielding = is_yielding
            if self._buffers:
                self._update_playhead()

    def _update_playhead(self, is_seek: bool = False) -> None:
        original, enhanced = self._buffers
        lead_count = int(np.ceil(LEAD_SECONDS / self._get_frame_duration())) * self.is_playing
        original.set_playhead(self.position, self.frame_range)
        is_limited = self._is_yielding and not self.is_playing
        frame_range = range(self.position, self.position + 1) if is_limited else self.frame_range
        enhanced.set_playhead(self.position, frame_range, lead_count, is_seek)
        self._update_frame()

    def _update_frame(self) -> None:
        results = [buffer.get_frame(self.position) for buffer in self._buffers]
        if results[0] is not None:
            images = [None if isinstance(result, str) else result for result in results]
            self.frame = DisplayedFrame(self.position, *images)
            error = next((result for result in results if isinstance(result, str)), None)
            if error and error != self._tasks.message:
                self._tasks.show_error(error)
        self.changed.emit()
