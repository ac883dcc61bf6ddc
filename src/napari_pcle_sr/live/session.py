"""A live session: the object that scripts, the command and the dock all drive."""

import atexit
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Condition, Thread
from time import perf_counter
from typing import Any, Self

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.fibre.calibration import Calibration
from napari_pcle_sr.io.camera import DEFAULT_SIZE_PX, calibrate_files
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.io.save import check_suffix, save
from napari_pcle_sr.live.acquisition import Acquisition, IndexedFrame
from napari_pcle_sr.live.directory import DirectorySource
from napari_pcle_sr.live.mosaics import LiveMosaics
from napari_pcle_sr.live.options import LiveOptions
from napari_pcle_sr.live.processor import FrameProcessor, LiveResult
from napari_pcle_sr.live.recorder import Recorder
from napari_pcle_sr.live.redaction import render_snapshot
from napari_pcle_sr.live.source import (
    POLL_INTERVAL_SECONDS,
    CalibrationTarget,
    FrameSource,
    SourceFrame,
)
from napari_pcle_sr.live.source_names import SourceLike, create_source
from napari_pcle_sr.live.statistics import FrameMeter, LiveStatistics
from napari_pcle_sr.mosaicking.save import MOSAIC_SUFFIXES, save_mosaics

CAPTURE_FRAMES = 16
DISCARDED_CAPTURE_FRAMES = 2  # they may have been exposed before the request
MEASUREMENT_INTERVAL_SECONDS = 2.0  # between attempts to find the geometry
MOSAIC_PREVIEW_INTERVAL_SECONDS = 0.2


class LiveSession:
    """Reconstructs, stitches and records the frames of a source, on background threads.

    When reconstruction falls behind it skips to the newest frame. Recording skips none. Use it as
    a context manager, which starts and stops it, and iterate over it for each `LiveResult`.

    Parameters
    ----------
    source : str, path, Recording or PushSource
        "simulated"; "camera:NAME"; "lavfi:GRAPH", one of FFmpeg's test sources; a directory that
        another program is filling; or a file, "replay:PATH" or a `Recording`, to replay.
    live_options : LiveOptions, optional
    load_options : LoadOptions, optional
        The kind of data and its calibration. Default: measured from the frames.
    options : Options, optional
    redaction : RedactionOptions, optional
        What is redacted in snapshots and mosaics. Default: burnt-in text.

    Attributes
    ----------
    result : LiveResult or None
        The newest result.
    mosaic_preview : array or None
        The growing mosaic, subsampled for display.
    error : Exception or None
        The failure of the source or of a recording.
    reconstruction_error : Exception or None
        Why the newest frame has no result. The session continues, and tries again.
    """

    def __init__(
        self,
        source: SourceLike,
        live_options: LiveOptions | None = None,
        load_options: LoadOptions | None = None,
        options: Options | None = None,
        redaction: RedactionOptions | None = None,
    ) -> None:
        self.live_options, self.options = live_options or LiveOptions(), options or Options()
        self.result: LiveResult | None = None
        self.mosaic_preview: Array | None = None
        self.error: Exception | None = None
        self.reconstruction_error: Exception | None = None
        self._acquisition = Acquisition(
            create_source(source, self.live_options),
            load_options or LoadOptions(),
            self.live_options.duration,
            self._set_error,
        )
        self._recorders: list[Recorder] = []
        self._processor: FrameProcessor | None = None
        self._mosaics = LiveMosaics(redaction or RedactionOptions())
        self._meter, self._condition = FrameMeter(), Condition()
        self._needs_reset = self._is_finished = False
        self._next_measurement_time = self._preview_time = 0.0
        self._thread = Thread(target=self._process_frames, name="pcle-live", daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.stop()
        if self.error and not error_type:
            raise self.error

    def __iter__(self) -> Iterator[LiveResult]:
        """Yield each newest result, until the source ends or anything fails."""
        result = None
        while True:
            with self._condition:
                while self.result is result and self.is_running and not self._get_error():
                    self._condition.wait(POLL_INTERVAL_SECONDS)
            if error := self._get_error():
                raise error
            if self.result is result or self.result is None:
                return
            yield (result := self.result)

    @property
    def is_running(self) -> bool:
        """Whether it has started, and has frames left to process or to record."""
        return self._thread.is_alive() and not self._is_finished

    @property
    def source(self) -> FrameSource:
        """The source of frames."""
        return self._acquisition.source

    @property
    def frame(self) -> SourceFrame | None:
        """The source's newest frame."""
        return latest.frame if (latest := self._acquisition.latest) else None

    @property
    def load_options(self) -> LoadOptions:
        """The options in effect, including any captured calibration."""
        return self._acquisition.load_options

    @property
    def redaction(self) -> RedactionOptions:
        """What is redacted in snapshots and mosaics."""
        return self._mosaics.redaction

    @property
    def recorder(self) -> Recorder | None:
        """The current or last recording."""
        return self._acquisition.recorder

    def start(self) -> None:
        """Open the source in the background. A session starts once."""
        if self._thread.ident:
            raise InputError("This session has been started already; create another.")
        atexit.register(self.stop)  # so that queued frames are recorded
        self._acquisition.start()
        self._thread.start()

    def stop(self, wait: bool = True) -> None:
        """Stop the source. With `wait`, return once every recorded frame is on disk."""
        self._acquisition.stop()
        if not self._thread.ident:
            self.stop_recording()
        elif wait:
            self._thread.join()

    def wait_until_stopped(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds for the source to end, and return whether it has."""
        with self._condition:
            return self._condition.wait_for(lambda: not self.is_running, timeout)

    def update_options(self, **changes: Any) -> None:
        """Change `method`, `stitch`, `redaction`, or a field of `Options` or `LoadOptions`.

        The geometry is measured again, even without changes, and a new mosaic starts. Changing
        `redaction` discards the earlier mosaics.
        """
        redaction = changes.pop("redaction", self.redaction)
        live_changes = {name: changes.pop(name) for name in changes.keys() & {"method", "stitch"}}
        load_changes = {
            name: changes.pop(name) for name in changes.keys() & LoadOptions.model_fields
        }
        live_options = LiveOptions(**dict(self.live_options) | live_changes)
        options = replace(self.options, **changes)
        if load_changes:
            self._acquisition.update_load_options(load_changes)
        self._mosaics.set_redaction(redaction)
        self.live_options, self.options, self._needs_reset = live_options, options, True

    def capture_flat_field(self) -> Calibration:
        """Calibrate on the next 16 frames, which must show the bundle uniformly lit. Blocks."""
        calibration = self._capture_target("flat")
        assert calibration
        return calibration

    def capture_dark_frame(self) -> Calibration | None:
        """Average the next 16 frames, taken with the light off. Blocks.

        Returns
        -------
        Calibration or None
            None if there is no flat field yet. The dark frame then applies to the next.
        """
        return self._capture_target("dark")

    def start_recording(self, path: str | Path) -> Recorder:
        """Record every frame from now on, unredacted, to a new .pclelive file."""
        if self.recorder and self.recorder.is_recording:
            raise InputError(f"The session is already recording to {self.recorder.paths[0].name}.")
        if self._acquisition.end_time:
            raise InputError("The source has stopped, so there is nothing to record.")
        recorder = self._acquisition.recorder = Recorder(Path(path), self._set_error)
        self.error = None  # of an earlier recording
        self._recorders.append(recorder)
        if self._acquisition.end_time:  # it ended meanwhile
            recorder.close()
        return recorder

    def stop_recording(self, wait: bool = True) -> None:
        """End the recording. With `wait`, return once every frame is on disk."""
        for recorder in self._recorders:
            recorder.close()
            if wait:
                recorder.join()

    def save_snapshot(
        self, path: str | Path, *, result: LiveResult | None = None, overwrite: bool = False
    ) -> Path:
        """Write `result`, or the newest, redacted, as TIFF or PNG, and return its path."""
        self._check_image_path(Path(path))
        if (result := result or self.result) is None:
            raise InputError("There is no result to save yet.")
        recording, image = result.recording, render_snapshot(result, self.redaction)
        pixel_size = recording.grid_pixel_size
        return save(
            image[None],
            path,
            overwrite=overwrite,
            inputs=self._inputs,
            pixel_size=pixel_size and pixel_size * len(recording.field) / len(image),
            channels=recording.channels,
        )

    def save_mosaics(self, path: str | Path, *, overwrite: bool = False) -> list[Path]:
        """Write the session's mosaics, redacted, as `sr.save_mosaics` does."""
        self._check_image_path(Path(path))
        mosaics = self._mosaics.list_mosaics()
        return save_mosaics(mosaics, path, overwrite=overwrite, inputs=self._inputs)

    def get_statistics(self, meter: FrameMeter | None = None) -> LiveStatistics:
        """Return the current rates and counts: up to the result, or to the stage of `meter`."""
        acquisition, meter = self._acquisition, meter or self._meter
        end_time = acquisition.end_time or perf_counter()
        return LiveStatistics(
            acquisition.meter.compute_rate(end_time),
            meter.compute_rate(end_time),
            meter.compute_latency(),
            acquisition.meter.frame_count,
            meter.skipped_count,
            acquisition.source.unreadable_count,
        )

    @property
    def _inputs(self) -> list[Path]:
        option_paths = [value for _, value in self.load_options if isinstance(value, Path)]
        return [*self.source.paths, *option_paths]

    def _check_image_path(self, path: Path) -> None:
        check_suffix(path, MOSAIC_SUFFIXES)
        source = self.source
        is_watched = isinstance(source, DirectorySource) and self.is_running
        if is_watched and path.parent.resolve() in source.paths:
            raise InputError(f"{path.name} would be read as a frame; save it in another directory.")

    def _get_error(self) -> Exception | None:
        return self.error or self.reconstruction_error

    def _set_error(self, error: Exception) -> None:
        self.error = error

    def _capture_target(self, target: CalibrationTarget) -> Calibration | None:
        if not self.is_running:
            raise InputError("The source is not running, so there is nothing to capture.")
        self.source.set_target(target)
        try:
            frames = self._acquisition.capture_frames(DISCARDED_CAPTURE_FRAMES + CAPTURE_FRAMES)
        finally:
            self.source.set_target(None)
        options = self.load_options
        images: dict[str, Any] = {"flat": options.flat, "dark": options.dark}
        images[target] = frames[DISCARDED_CAPTURE_FRAMES:]
        if images["flat"] is None:
            self._acquisition.update_load_options(images)
            return None
        previous = options.calibration
        size = options.size or (previous.size if isinstance(previous, Calibration) else None)
        calibration = calibrate_files(**images, size=size or DEFAULT_SIZE_PX)
        self.update_options(**images, kind=Kind.RAW, calibration=calibration)
        return calibration

    def _process_frames(self) -> None:
        try:
            min_index = 0
            while item := self._acquisition.wait_for_frame(min_index):
                min_index = item.index + 1
                try:
                    self._process_frame(item)
                except Exception as error:  # the source and the recording continue
                    self._processor, self.reconstruction_error = None, error
                    self._next_measurement_time = perf_counter() + MEASUREMENT_INTERVAL_SECONDS
            self.mosaic_preview = self._mosaics.render_preview()
        finally:
            self._acquisition.join()
            self.stop_recording()
            atexit.unregister(self.stop)
            with self._condition:
                self._is_finished = True
                self._condition.notify_all()

    def _process_frame(self, item: IndexedFrame) -> None:
        if (processor := self._update_processor(item.frame.values)) is None:
            return
        result = processor.process_frame(item.frame, item.index)
        self._meter.add_frame(item.index, item.frame.arrival_time)
        with self._condition:
            self.result, self.reconstruction_error = result, None
            self._condition.notify_all()
        if self.live_options.stitch and result.recording.modality.supports_mosaics:
            self._mosaics.add_result(result)
            if perf_counter() - self._preview_time > MOSAIC_PREVIEW_INTERVAL_SECONDS:
                self.mosaic_preview = self._mosaics.render_preview()
                self._preview_time = perf_counter()

    def _update_processor(self, frame: Array) -> FrameProcessor | None:
        """Return the processor for `frame`, measuring the geometry again where it is in doubt."""
        previous, needs_reset, self._needs_reset = self._processor, self._needs_reset, False
        is_due = perf_counter() > self._next_measurement_time
        is_usable = previous is not None and previous.accepts_frame(frame) and not needs_reset
        if previous and is_usable and not (previous.is_provisional and is_due):
            return previous
        if previous is None and not (is_due or needs_reset):
            return None
        self._next_measurement_time = perf_counter() + MEASUREMENT_INTERVAL_SECONDS
        processor = FrameProcessor(
            frame,
            self.source.channels,
            self.load_options,
            self.live_options.method,
            self.options,
        )
        if previous and is_usable and not processor.improves_on(previous):
            return previous
        self._mosaics.finish_mosaic()
        self._processor, self.mosaic_preview = processor, None
        return processor
