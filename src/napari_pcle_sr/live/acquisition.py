"""The thread that receives every frame of a source, for recording and for calibration."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Condition, Event, Lock, Thread
from time import perf_counter
from typing import Any

import numpy as np

from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.fibre.calibration import Calibration
from napari_pcle_sr.io.camera import DEFAULT_SIZE_PX, calibrate_files
from napari_pcle_sr.io.formats.live_file import LiveMetadata
from napari_pcle_sr.io.load import load_recording
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.live.recorder import Recorder
from napari_pcle_sr.live.source import POLL_INTERVAL_SECONDS, SOURCE_NAME, FrameSource, SourceFrame
from napari_pcle_sr.live.statistics import FrameMeter

MAX_FRAME_AGE_INTERVALS, ARRIVAL_JITTER_INTERVALS = 0.6, 0.2
SOURCE_EXIT_TIMEOUT_SECONDS = 2.0  # a read from a camera with no signal never returns


@dataclass(frozen=True, eq=False)
class IndexedFrame:
    index: int
    frame: SourceFrame


class Acquisition:
    """Reads a source without ever waiting for reconstruction.

    Attributes
    ----------
    load_options : LoadOptions
        Once the source is open, with what it knows, and a `Calibration` in place of a flat field.
    latest : IndexedFrame or None
    recorder : Recorder or None
    meter : FrameMeter
    end_time : float or None
        The `perf_counter` value at which it stopped.
    """

    def __init__(
        self,
        source: FrameSource,
        load_options: LoadOptions,
        duration: float | None,
        on_error: Callable[[Exception], object],
    ) -> None:
        self.source, self.load_options = source, load_options
        self.latest: IndexedFrame | None = None
        self.recorder: Recorder | None = None
        self.meter = FrameMeter()
        self.end_time: float | None = None
        self._duration, self._on_error = duration, on_error
        self._deadline = np.inf
        self._condition, self._stop_event = Condition(), Event()
        self._options_lock = Lock()
        self._captured_frames: list[Array] | None = None
        self._metadata_key: object = None
        self._metadata = LiveMetadata()
        self._thread = Thread(target=self._read_source, name="pcle-acquire", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Ask the source to stop, without waiting for it."""
        self._stop_event.set()

    def join(self) -> None:
        """After `stop`, wait until the source has delivered its queued frames and is closed."""
        self._thread.join(SOURCE_EXIT_TIMEOUT_SECONDS)
        self._mark_ended()

    def update_load_options(self, changes: dict[str, Any]) -> None:
        """Validate and apply `changes`. A new flat field or dark frame is calibrated at once."""
        is_recalibrated = "calibration" not in changes and changes.keys() & {"flat", "dark"}
        with self._options_lock:
            values = dict(self.load_options) | changes
            if is_recalibrated and values["flat"] is not None:
                values["calibration"] = None
            self.load_options = _resolve_calibration(LoadOptions(**values))

    def wait_for_frame(self, min_index: int) -> IndexedFrame | None:
        """Return the newest frame once its index is `min_index` or more; None after the end.

        If a newer frame is nearly due, wait for that: it costs little rate, and saves latency.
        """
        with self._condition:
            if (latest := self.latest) and latest.index >= min_index and not self.end_time:
                now = perf_counter()
                rate = self.meter.compute_rate(now)
                if (age := (now - latest.frame.arrival_time) * rate) > MAX_FRAME_AGE_INTERVALS:
                    self._condition.wait(max(1 + ARRIVAL_JITTER_INTERVALS - age, 0) / rate)
            while self.latest is None or self.latest.index < min_index:
                if perf_counter() > self._deadline:
                    self.stop()
                if self.end_time or self._stop_event.is_set():
                    return None
                self._condition.wait(POLL_INTERVAL_SECONDS)
            return self.latest

    def capture_frames(self, frame_count: int) -> Array:
        """Return the next `frame_count` frames as one array, reporting progress as it waits."""
        with self._condition:
            if self._captured_frames is not None:
                raise InputError("Another capture is still running.")
            frames = self._captured_frames = []
            try:
                while len(frames) < frame_count:
                    if self.end_time:
                        raise PcleError("The source stopped before the capture was complete.")
                    report_progress("Capturing", len(frames), frame_count)
                    self._condition.wait(POLL_INTERVAL_SECONDS)
            finally:
                self._captured_frames = None
        if len({frame.shape for frame in frames}) > 1:
            raise InputError("The frame shape changed during the capture.")
        return np.stack(frames[:frame_count])

    def _read_source(self) -> None:
        try:
            with self._options_lock:
                self.load_options = _resolve_calibration(self.source.open(self.load_options))
            for index, frame in enumerate(self.source.iter_frames(self._stop_event)):
                if not index and self._duration:
                    self._deadline = frame.arrival_time + self._duration
                if frame.arrival_time >= self._deadline:
                    break
                if (recorder := self.recorder) and recorder.is_recording:
                    recorder.append_frame(frame, self._get_metadata(frame.values))
                self.meter.add_frame(index, frame.arrival_time)
                with self._condition:
                    self.latest = IndexedFrame(index, frame)
                    if self._captured_frames is not None:
                        self._captured_frames.append(frame.values)
                    self._condition.notify_all()
        except Exception as error:  # `LiveSession` raises it on the caller's thread
            self._on_error(error)
        finally:
            self._mark_ended()

    def _mark_ended(self) -> None:
        with self._condition:
            self.end_time = self.end_time or perf_counter()
            self._condition.notify_all()

    def _get_metadata(self, frame: Array) -> LiveMetadata:
        """Return what is declared about `frame`: the same object until that changes.

        Nothing inferred from single frames is stored, as the whole recording is better evidence.
        """
        options = self.load_options
        key = (
            options.kind,
            options.calibration,
            options.pixel_size,
            options.positions if isinstance(options.positions, Path) else id(options.positions),
            self.source.channels,
            frame.shape,
        )
        if key == self._metadata_key:
            return self._metadata
        kind, layout, pixel_size = options.kind, None, options.pixel_size
        calibration = options.calibration
        if not isinstance(calibration, Calibration) or calibration.camera_shape != frame.shape[:2]:
            calibration = None
        if options.positions is not None:
            recording = load_recording(frame[None], options, name=SOURCE_NAME)
            kind, layout, pixel_size = recording.kind, recording.layout, recording.pixel_size
        self._metadata_key = key
        self._metadata = LiveMetadata(kind, calibration, layout, pixel_size, self.source.channels)
        return self._metadata


def _resolve_calibration(options: LoadOptions) -> LoadOptions:
    """Load or compute the calibration once. `flat` and `dark` stay, for a later capture."""
    if isinstance(options.calibration, Path):
        calibration = Calibration.load(options.calibration)
    elif options.calibration:
        calibration = options.calibration
    elif options.flat is not None:
        calibration = calibrate_files(options.flat, options.dark, options.size or DEFAULT_SIZE_PX)
    else:
        return options
    if options.size and options.size != calibration.size:
        calibration = replace(calibration, size=options.size)
    return options.model_copy(update={"calibration": calibration})
