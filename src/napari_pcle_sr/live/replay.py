"""Sources that need no hardware: a replayed recording and a simulated probe."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from threading import Event
from time import perf_counter

import numpy as np
from skimage import data

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.io.load import load_recording
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.live.source import CalibrationTarget, FrameSource, SourceFrame, pace_frames
from napari_pcle_sr.simulation.fibre import (
    FRAME_RATE_HZ,
    create_camera_renderer,
    simulate,
    to_unit_grey,
)

PROBE_FIBRE_COUNT, PROBE_SIZE_PX = 6000, 256
PATH_FRAME_COUNT = 3600 * FRAME_RATE_HZ
DARK_LEVEL, FLAT_LEVEL = 100, 3000  # counts of a 12-bit camera
CORE_GAIN_STD, SIGNAL_NOISE_STD = 0.05, 0.02


class ReplaySource(FrameSource):
    """Replays a recording at its own times, or at `FRAME_RATE_HZ` if it has none."""

    def __init__(self, recording: Recording | Path, loop: bool = False) -> None:
        self._source, self._loop = recording, loop

    def open(self, options: LoadOptions) -> LoadOptions:
        self._recording = recording = load_recording(self._source, options)
        self.channels, self.paths = recording.channels, recording.sources
        known_values = {
            "kind": recording.kind,
            "positions": recording.layout,
            "calibration": recording.calibration,
            "pixel_size": recording.pixel_size,
            "noise": recording.noise,
        }
        applied_names = ("flat", "dark", "size", "axes", "plane", "series", "reference")
        return options.model_copy(update=known_values | dict.fromkeys(applied_names))

    def iter_frames(self, stop_event: Event) -> Iterator[SourceFrame]:
        frames, times = self._recording.frames, self._recording.times
        if times is None or len(frames) == 1:
            times, interval = np.arange(len(frames)) / FRAME_RATE_HZ, 1 / FRAME_RATE_HZ
        else:
            interval = float(np.median(np.diff(times)))
        period = times[-1] - times[0] + interval
        timed_frames = (
            (np.asarray(frames[index]), float(time + repetition * period))
            for repetition in (count() if self._loop else [0])
            for index, time in enumerate(times)
        )
        return pace_frames(timed_frames, stop_event)


class SimulatedProbe(FrameSource):
    """Endless raw frames of a bundle that moves over colonic glands, with a calibration."""

    def __init__(self) -> None:
        self._target: CalibrationTarget | None = None

    def open(self, options: LoadOptions) -> LoadOptions:
        bundle = generate_layout(PROBE_FIBRE_COUNT, PROBE_SIZE_PX)
        scene = 1 - to_unit_grey(data.immunohistochemistry())
        self._signals = simulate(
            scene, bundle, motion="path", frames=PATH_FRAME_COUNT, gain=0, noise=0
        ).signals
        self._render_cores = create_camera_renderer(bundle)
        self._rng = np.random.default_rng(0)
        self._gains = self._rng.normal(1, CORE_GAIN_STD, len(bundle))
        defaults = {"kind": Kind.RAW, "size": options.size or PROBE_SIZE_PX}
        if options.flat is None and options.calibration is None:
            defaults |= {"flat": self._render_frame(1), "dark": self._render_frame(0)}
        return options.model_copy(update=defaults)

    def set_target(self, target: CalibrationTarget | None) -> None:
        self._target = target

    def iter_frames(self, stop_event: Event) -> Iterator[SourceFrame]:
        return pace_frames(self._expose_frames(), stop_event)

    def _expose_frames(self) -> Iterator[tuple[Array, float]]:
        """Yield frames and their times. On a busy machine the frame rate falls, as a camera's."""
        start_time, index = perf_counter(), 0
        while True:
            yield self._expose_frame(index), index / FRAME_RATE_HZ
            index = max(index + 1, int((perf_counter() - start_time) * FRAME_RATE_HZ))

    def _expose_frame(self, index: int) -> Array:
        if self._target == "dark":
            return self._render_frame(0)
        signals = 1 if self._target else self._signals[index % PATH_FRAME_COUNT]
        return self._render_frame(signals + self._rng.normal(0, SIGNAL_NOISE_STD, len(self._gains)))

    def _render_frame(self, signals: Array | float) -> Array:
        counts = DARK_LEVEL + FLAT_LEVEL * self._render_cores(self._gains * signals)
        return np.asarray(counts.clip(0, 4095), np.uint16)
