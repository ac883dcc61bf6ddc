"""The interface of a live source, and the source that a program pushes frames to."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event
from time import perf_counter
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_pcle_sr.core.channels import Channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.load_options import LoadOptions

POLL_INTERVAL_SECONDS = 0.02
SOURCE_NAME = "The source"  # in error messages
CalibrationTarget = Literal["flat", "dark"]


@dataclass(frozen=True, eq=False)
class SourceFrame:
    """One frame of a live source.

    Attributes
    ----------
    values : array
        Signals, (n[, c]), or an image, (h, w[, c]). Never modified afterwards.
    time : float
        The source's timestamp in seconds, from any origin.
    arrival_time : float
        The `perf_counter` value at which the frame became available. Latency counts from it.
    """

    values: Array
    time: float
    arrival_time: float = field(default_factory=perf_counter)


class FrameSource(ABC):
    """Produces frames for one `LiveSession`, which calls it on its acquisition thread.

    Attributes
    ----------
    channels : tuple of Channel or None
        As in `Recording`.
    paths : tuple of Path
        The files that are read, which no output may overwrite.
    unreadable_count : int
        The number of frames that were skipped because they could not be decoded.
    """

    channels: Channels | None = None
    paths: tuple[Path, ...] = ()
    unreadable_count = 0

    def open(self, options: LoadOptions) -> LoadOptions:
        """Prepare the source, and return `options` with what it knows about its frames added."""
        return options

    @abstractmethod
    def iter_frames(self, stop_event: Event) -> Iterator[SourceFrame]:
        """Yield each frame when it is due, until the source ends or `stop_event` is set."""

    def set_target(self, target: CalibrationTarget | None) -> None:  # noqa: B027
        """Show a calibration target, or the tissue. With hardware, the user does this."""


class PushSource(FrameSource):
    """A live source for frames that another library delivers, such as a camera's SDK.

    Parameters
    ----------
    channels : tuple of Channel, optional
        As in `Recording`.
    """

    def __init__(self, channels: Channels | None = None) -> None:
        self.channels = channels
        self._queue = SimpleQueue[SourceFrame | None]()
        self._is_closed = False

    def push_frame(self, frame: ArrayLike, time: float | None = None) -> None:
        """Queue a copy of `frame` without blocking. Any thread may call this.

        Parameters
        ----------
        frame : array, (n[, c]) or (h, w[, c])
            Ignored once the source is closed, or its session has stopped.
        time : float, optional
            The camera's timestamp in seconds. Default: the time of this call.
        """
        values = np.array(frame)
        if values.dtype.kind not in "uif" or not values.size or not 1 <= values.ndim <= 3:
            raise InputError(
                "frame must be a numeric array of shape (n[, c]) or (h, w[, c]),"
                f" got {values.dtype} {values.shape}."
            )
        if not self._is_closed:
            self._queue.put(SourceFrame(values, perf_counter() if time is None else time))

    def close(self) -> None:
        """End the source after the frames that are queued."""
        self._is_closed = True
        self._queue.put(None)

    def iter_frames(self, stop_event: Event) -> Iterator[SourceFrame]:
        try:
            while True:
                if stop_event.is_set():
                    self.close()
                try:
                    frame = self._queue.get(timeout=POLL_INTERVAL_SECONDS)
                except Empty:
                    continue
                if frame is None:
                    return
                yield frame
        finally:
            self._is_closed = True


def pace_frames(frames: Iterator[tuple[Array, float]], stop_event: Event) -> Iterator[SourceFrame]:
    """Yield each pair of values and time in seconds when it is due. A late one is not skipped."""
    origin = None
    for values, time in frames:
        origin = perf_counter() - time if origin is None else origin
        if stop_event.wait(max(origin + time - perf_counter(), 0)):
            return
        yield SourceFrame(values, time, origin + time)
