"""`StreamReconstructor`: any method, applied to the newest frame of a growing recording."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_pcle_sr.core.channels import Channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, drop_alpha
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.saturation import find_saturated_values
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.calibration import Calibration
from napari_pcle_sr.fibre.drift_tracker import DriftTracker
from napari_pcle_sr.imaging.fixed_pattern import FixedPatternEstimator
from napari_pcle_sr.imaging.pitch import PitchEstimate
from napari_pcle_sr.imaging.repeats import StreamRepeatDetector
from napari_pcle_sr.methods.fusion import WINDOW_LENGTH
from napari_pcle_sr.methods.registry import BUILTIN_METHODS, find_method
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.methods.streaming.history import FrameHistory, StreamRecording

# The geometry is measured at each power of 2 frames, and then at this interval.
GEOMETRY_INTERVAL_FRAMES = 128
MIN_FOV_CHANGE = 0.01  # of the frame's area


class _Geometry(NamedTuple):
    """What a method measures once per recording, and a stream's first frame may not show."""

    fov_mask: Array
    pitch: PitchEstimate | None
    has_joint_colour: bool


class StreamReconstructor:
    """Reconstructs each frame as it arrives, from that frame and earlier ones only.

    Time and memory per frame do not grow with the number of frames. Not thread-safe.

    Parameters
    ----------
    geometry : Bundle, Calibration or None
        A `Bundle` takes fibre signals, a `Calibration` raw frames, and None interpolated pCLE.
    method : str, default "fusion"
        Any method for that kind of data.
    device : str, optional
        Overrides `options.device`. Default: the fastest available.
    options : Options, optional
    mask, noise, pitch, channels, merge_repeats, remove_pattern : optional
        See `Recording`.

    Attributes
    ----------
    fov_mask : array of bool, (h, w), or None
        The field of view of the last image. It is replaced by another array if later frames of
        interpolated pCLE show more of it.
    """

    def __init__(
        self,
        geometry: Bundle | Calibration | None,
        method: str = "fusion",
        device: str | None = None,
        *,
        options: Options | None = None,
        mask: Array | None = None,
        noise: float | None = None,
        pitch: float | None = None,
        channels: Channels | None = None,
        merge_repeats: bool = True,
        remove_pattern: bool = True,
    ) -> None:
        if not isinstance(geometry, Bundle | Calibration | None):
            raise InputError(
                f"geometry must be a Bundle, a Calibration or None, got {type(geometry).__name__}."
            )
        self._calibration = geometry if isinstance(geometry, Calibration) else None
        self._bundle = geometry.bundle if isinstance(geometry, Calibration) else geometry
        self._kind = Kind.PCLE if geometry is None else Kind.SIGNALS
        self.method = find_method(self._kind, method)
        self._is_builtin = self.method in BUILTIN_METHODS
        options = options or Options()
        self._options = replace(options, device=device or options.device)
        self._mask, self._noise, self._pitch, self._channels = mask, noise, pitch, channels
        self._merge_repeats = merge_repeats
        self._removes_pattern = remove_pattern and self.method.removes_pattern
        self.reset_state()

    @classmethod
    def from_recording(
        cls, recording: Recording, method: str = "fusion", options: Options | None = None
    ) -> Self:
        """Create a stream for frames like those of a pCLE `recording`, with its settings."""
        if recording.kind is Kind.CAPSULE:
            raise InputError("A stream takes pCLE, not capsule frames; call upscale on each.")
        return cls(
            recording.calibration if recording.kind is Kind.RAW else recording.layout,
            method,
            options=options,
            mask=recording.mask,
            noise=recording.noise,
            pitch=recording.pitch,
            channels=recording.channels,
            merge_repeats=recording.merge_repeats,
            remove_pattern=recording.remove_pattern,
        )

    @property
    def drift(self) -> Array:
        """The shift of the bundle's centre since its calibration: row and column, camera pixels."""
        if self._calibration is None or self._drift_tracker is None:
            return np.zeros(2)
        centre = self._calibration.positions.mean(0, keepdims=True)
        return np.asarray((self._drift_tracker.drift.move_positions(centre) - centre)[0])

    @property
    def saturated_fraction(self) -> float:
        """The fraction of the last frame's cores, signals or pixels in view that clip."""
        values = self._measured_values
        if self._bundle is None and self.fov_mask is not None:
            values = values[self.fov_mask]
        return float(find_saturated_values(values).mean()) if values.size else 0

    def reset_state(self) -> None:
        """Discard all earlier frames, and everything that was estimated from them."""
        self._recording: StreamRecording | None = None
        calibration = self._calibration
        self._drift_tracker = DriftTracker(calibration.registrar) if calibration else None
        self._last_image = self._measured_values = np.empty(0, np.float32)
        self.fov_mask: Array | None = None

    def process_frame(self, frame: ArrayLike) -> Array:
        """Reconstruct the next frame.

        Parameters
        ----------
        frame : array
            Signals, (n[, c]), or an image, (h, w[, c]). It is copied, so its buffer may be reused.

        Returns
        -------
        array of float32, (h, w[, c])
            In the frame's units.

        Raises
        ------
        InputError
            If the frame does not match the geometry. The stream can continue afterwards.
        """
        frame, measured_values = self._read_frame(np.asarray(frame))
        frames = self._recording.frames if self._recording else None
        if frames is None or (frames.shape[1:], frames.dtype) != (frame.shape, frame.dtype):
            self._start_recording(frame)
        elif self._merge_repeats and self._is_repeat(frames[-1], frame):
            return self._repeat_last_image(frame)
        else:
            self._append_frame(frame)
        self._measured_values, self._last_image = measured_values, self._result[-1]
        return self._last_image.copy()

    def _read_frame(self, frame: Array) -> tuple[Array, Array]:
        """Validate a frame. Return the method's input, and the values that the sensor gave."""
        ndim = 1 if self._bundle and not self._calibration else 2
        if frame.ndim not in (ndim, ndim + 1) or not frame.size or frame.dtype.kind not in "uif":
            expected = "(n[, c])" if ndim == 1 else "(h, w[, c])"
            raise InputError(
                f"frame must be a numeric array of shape {expected}, got {frame.dtype} "
                f"{frame.shape}."
            )
        if self._calibration is None or self._drift_tracker is None:
            frame = np.array(frame if self._bundle or self._channels else drop_alpha(frame))
            return frame, frame
        self._calibration.check_frame(frame)
        drift = self._drift_tracker.track_frame(frame)
        signals = self._calibration.read(frame, drift)
        centres = self._calibration.sample_centres(frame, drift)
        return signals, centres[..., : signals.shape[1]] if signals.ndim == 2 else centres

    def _start_recording(self, frame: Array) -> None:
        recording = StreamRecording(
            self._kind,
            FrameHistory(frame),
            layout=self._bundle,
            calibration=self._calibration,
            noise=self._noise,
            mask=self._mask,
            pitch=self._pitch,
            channels=self._channels,
            merge_repeats=False,
            remove_pattern=False,
            corrected_frames=FrameHistory(frame.astype(np.float32)),
        )
        self._set_geometry(recording, self._measure_geometry(recording))
        self._frame_count = 1

    def _append_frame(self, frame: Array) -> None:
        assert self._recording is not None
        estimator = self._pattern_estimator
        corrected = estimator.correct_frame(frame) if estimator else np.asarray(frame, np.float32)
        if self.method.looks_ahead and self._frame_count < WINDOW_LENGTH:
            # Fusion estimates gain errors from these same frames, and does so better.
            corrected = np.asarray(frame, np.float32)
        self._recording.append_frame(frame, corrected)
        self._frame_count = count = self._frame_count + 1
        if count.bit_count() == 1 or count % GEOMETRY_INTERVAL_FRAMES == 0:
            self._update_geometry(self._recording.copy_readable_frames())
        if not self._is_builtin:  # a registered method may assume that the length is fixed
            recording = self._recording.copy_readable_frames()
            self._result = Result(recording, self.method.name, self._options)

    def _measure_geometry(self, recording: Recording) -> _Geometry:
        has_joint_colour = False
        if self.method.removes_pattern and recording.is_rgb:
            from napari_pcle_sr.methods.colour_axes import estimate_colour_axes  # imports torch

            has_joint_colour = estimate_colour_axes(recording) is not None
        pitch = None if self._bundle else recording.effective_pitch
        return _Geometry(recording.field, pitch, has_joint_colour)

    def _update_geometry(self, recording: StreamRecording) -> None:
        """Adopt the geometry of the recent frames if it shows more than the current one."""
        current = self._geometry
        measured = self._measure_geometry(replace(recording, mask=self._mask, pitch=self._pitch))
        # No border is found in a blank frame, and a dark scene hides part of the field of view.
        growth = measured.fov_mask.mean() - current.fov_mask.mean()
        if not measured.fov_mask.all() and (current.fov_mask.all() or growth > MIN_FOV_CHANGE):
            self._set_geometry(recording, measured)
        elif measured.has_joint_colour > current.has_joint_colour or (
            _is_pitch_measured(measured) > _is_pitch_measured(current)
        ):
            self._set_geometry(recording, measured._replace(fov_mask=current.fov_mask))

    def _set_geometry(self, recording: StreamRecording, geometry: _Geometry) -> None:
        """Prepare the method, and restart the estimate of the fixed pattern."""
        if geometry.pitch:
            recording = replace(recording, mask=geometry.fov_mask, pitch=geometry.pitch.pixels)
        self._result = Result(recording, self.method.name, self._options)
        self._recording, self._geometry, self.fov_mask = recording, geometry, geometry.fov_mask
        self._repeat_detector = StreamRepeatDetector(geometry.fov_mask)
        if self._bundle is None:
            self._repeat_detector.is_repeat(recording.frames[-1])
        self._pattern_estimator: FixedPatternEstimator | None = None
        if self._removes_pattern:
            self._pattern_estimator = recording.modality.create_pattern_estimator(recording)

    def _is_repeat(self, previous: Array, frame: Array) -> bool:
        if self._bundle:
            return np.array_equal(previous, frame, equal_nan=True)
        return self._repeat_detector.is_repeat(frame)

    def _repeat_last_image(self, frame: Array) -> Array:
        """Copy the last image, with this frame's own pixels outside the field of view."""
        image = self._last_image.copy()
        if self._bundle is None:
            image[~self._geometry.fov_mask] = frame[~self._geometry.fov_mask]
        return image


def _is_pitch_measured(geometry: _Geometry) -> bool:
    return geometry.pitch is not None and geometry.pitch.origin == "as measured"
