"""One object per modality, which holds everything that depends on what the frames contain.

The command line imports this module at start-up, so SciPy is imported on first use.
"""

from abc import ABC, abstractmethod
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.data.descriptions import describe_cores
from napari_pcle_sr.data.source_frames import (
    crop_to_bundle,
    estimate_contrast_limits,
    render_voronoi_frames,
)

if TYPE_CHECKING:
    from napari_pcle_sr.data.forward_models import ForwardModel
    from napari_pcle_sr.fibre.bundle import Bundle
    from napari_pcle_sr.fibre.calibration import Calibration
    from napari_pcle_sr.imaging.fixed_pattern import FixedPatternEstimator
    from napari_pcle_sr.imaging.pitch import PitchEstimate
    from napari_pcle_sr.imaging.repeats import RepeatDetector

REPEAT_SAMPLE_FRAMES = 20
ShapeAndDtype = tuple[tuple[int, ...], np.dtype[Any]]


class Kind(StrEnum):
    """What the frames of a recording contain. `modality` gives the behaviour of each."""

    SIGNALS = "signals"  # (t, n[, c]): one value per fibre
    RAW = "raw"  # (t, h, w[, c]): camera frames of the bundle's cores
    PCLE = "pcle"  # (t, h, w[, c]): images that a scanner has interpolated
    CAPSULE = "capsule"  # (t, h, w[, c])

    @property
    def modality(self) -> Modality:
        return _MODALITIES[self]

    @property
    def label(self) -> str:
        return self.modality.label

    @property
    def phrase(self) -> str:
        """The label with a lower-case initial, for use inside a sentence."""
        return self.label[0].lower() + self.label[1:]

    @property
    def has_fibres(self) -> bool:
        return self.modality.has_fibres


def parse_kind(kind: Kind | str) -> Kind:
    """Return the `Kind` with that value, or raise an `InputError` that lists the values."""
    try:
        return Kind(kind)
    except ValueError:
        raise InputError(f"kind must be one of {', '.join(Kind)}, got {kind!r}.") from None


class RecordingData(Protocol):
    """The attributes of a `Recording` that its modality reads."""

    @property
    def frames(self) -> Frames: ...
    @property
    def layout(self) -> Bundle | None: ...
    @property
    def calibration(self) -> Calibration | None: ...
    @property
    def noise(self) -> float | None: ...
    @property
    def mask(self) -> Array | None: ...
    @property
    def merge_repeats(self) -> bool: ...
    @property
    def bundle(self) -> Bundle: ...
    @property
    def signals(self) -> Frames: ...
    @property
    def field(self) -> Array: ...
    @property
    def repeats(self) -> RepeatDetector: ...
    @property
    def effective_pitch(self) -> PitchEstimate: ...


class Modality(ABC):
    """The capabilities, geometry and descriptions of one `Kind` of recording."""

    label: str
    source_description: str  # the legend of the source image
    method_kind: Kind  # the kind under which its methods are registered
    specific_options: frozenset[str]  # options that do not apply to every modality

    has_fibres = False  # the fibre positions are known
    has_camera_frames = True  # `frames` are images
    keeps_colour = False  # equal channels are not reduced to grey
    merges_repeats = False  # a frame may repeat the previous image
    source_is_baseline = False  # the source is already a reconstruction on the output grid
    supports_hold_out = False
    supports_mosaics = True
    supports_scale = False
    supports_self_test = False

    def applies_option(self, name: str) -> bool:
        """Return whether the load or reconstruction option `name` affects this modality."""
        return name in self.specific_options or not any(
            name in modality.specific_options for modality in _MODALITIES.values()
        )

    def get_scale(self, requested_scale: int) -> int:
        """Return the upscaling factor that results have when `requested_scale` is set."""
        return requested_scale if self.supports_scale else 1

    def validate_recording(self, recording: RecordingData) -> None:
        """Raise an `InputError` if the frames do not match the recording's geometry."""
        frame_shape = recording.frames.shape[1:3]
        if recording.mask is not None and np.shape(recording.mask) != frame_shape:
            raise InputError(
                f"mask.shape {np.shape(recording.mask)} must equal the frame shape {frame_shape}."
            )

    def get_bundle(self, recording: RecordingData) -> Bundle | None:
        """Return the fibre positions on the output grid, if known."""
        return recording.layout

    def get_signals(self, recording: RecordingData) -> Frames:
        """Return the lazy input of the methods: signals for fibre data, else the frames."""
        return recording.frames

    def get_source_frames(self, recording: RecordingData) -> Frames:
        """Return the data as lazy images, (t, h, w[, c]), of the same scene as the results."""
        return recording.frames

    def get_output_grid(self, recording: RecordingData, scale: int) -> tuple[float, Array]:
        """Return the output grid's step and its first pixel's centre, in input pixels."""
        step = 1 / self.get_scale(scale)
        return step, np.full(2, (step - 1) / 2)

    def get_geometry_arguments(self, recording: RecordingData, scale: int) -> tuple[Any, ...]:
        """Return the arguments that a registered per-frame function takes after the frame."""
        return ()

    def create_pattern_estimator(self, recording: RecordingData) -> FixedPatternEstimator | None:
        """Return an estimator of the fixed pattern in `recording.signals`, if there can be one."""
        return None

    @abstractmethod
    def get_result_shape_and_dtype(self, recording: RecordingData, scale: int) -> ShapeAndDtype:
        """Return the shape, (t, h, w[, c]), and the dtype of every method's result."""

    @abstractmethod
    def create_forward_model(self, recording: RecordingData, scale: int) -> ForwardModel:
        """Return the noiseless map from a result at `scale` to the recording's measurements."""

    @abstractmethod
    def compute_fov_mask(self, recording: RecordingData) -> Array:
        """Return the field of view, (h, w), on the output grid at scale 1."""

    @abstractmethod
    def compute_contrast_limits(self, recording: RecordingData) -> tuple[float, float]:
        """Return the values to display as black and white."""

    @abstractmethod
    def describe_measurements(self, recording: RecordingData) -> list[str]:
        """Return phrases that state what was measured from the data, for the dock."""

    @abstractmethod
    def describe_settings(
        self, recording: RecordingData, scale: int, *, is_mask_given: bool
    ) -> dict[str, str]:
        """Return the settings that affect the results, by heading, for the report."""


class _FibreModality(Modality):
    """Data with one signal per fibre, at known positions."""

    method_kind = Kind.SIGNALS
    has_fibres = True
    supports_hold_out = True

    def get_geometry_arguments(self, recording: RecordingData, scale: int) -> tuple[Any, ...]:
        return (recording.bundle,)

    def create_pattern_estimator(self, recording: RecordingData) -> FixedPatternEstimator | None:
        from napari_pcle_sr.imaging.fixed_pattern import FixedPatternEstimator

        if recording.calibration and recording.calibration.has_gains:
            return None
        return FixedPatternEstimator.for_fibres(recording.bundle.positions, recording.bundle.pitch)

    def get_result_shape_and_dtype(self, recording: RecordingData, scale: int) -> ShapeAndDtype:
        frame_count, _, *channels = recording.signals.shape
        return (frame_count, *recording.bundle.shape, *channels), np.dtype(np.float32)

    def create_forward_model(self, recording: RecordingData, scale: int) -> ForwardModel:
        from napari_pcle_sr.data.forward_models import FibreForwardModel

        return FibreForwardModel(recording.bundle)

    def compute_fov_mask(self, recording: RecordingData) -> Array:
        return recording.bundle.field

    def compute_contrast_limits(self, recording: RecordingData) -> tuple[float, float]:
        return estimate_contrast_limits(recording.signals)

    def describe_measurements(self, recording: RecordingData) -> list[str]:
        from napari_pcle_sr.fibre.signals import estimate_noise

        noise = recording.noise or estimate_noise(recording.signals[0], recording.bundle)
        qualifier = "set to" if recording.noise else "about"
        return [self._describe_geometry(recording), f"noise {qualifier} {noise:.2g}"]

    def describe_settings(
        self, recording: RecordingData, scale: int, *, is_mask_given: bool
    ) -> dict[str, str]:
        bundle, noise = recording.bundle, recording.noise
        return {
            "Fibres": f"{len(bundle):,}, at a pitch of {bundle.pitch:.2f} px",
            **self._describe_calibration(recording),
            "Noise": "as measured" if noise is None else f"set to {noise:g}",
        }

    def _describe_geometry(self, recording: RecordingData) -> str:
        return f"{len(recording.bundle):,} fibres, pitch {recording.bundle.pitch:.2f} px"

    def _describe_calibration(self, recording: RecordingData) -> dict[str, str]:
        return {}


class _SignalsModality(_FibreModality):
    label = "Fibre signals"
    source_description = "What each fibre measured, as one flat patch."
    specific_options = frozenset({"positions", "size", "noise", "remove_pattern"})
    has_camera_frames = False

    def validate_recording(self, recording: RecordingData) -> None:
        recording.bundle.check_signals(recording.frames.shape[1:])

    def get_source_frames(self, recording: RecordingData) -> Frames:
        return render_voronoi_frames(recording.signals, recording.bundle)


class _RawModality(_FibreModality):
    label = "Raw bundle frames"
    source_description = "The camera's frame of the bundle."
    specific_options = frozenset({"flat", "dark", "calibration", "size", "noise", "remove_pattern"})

    def get_bundle(self, recording: RecordingData) -> Bundle:
        return self._get_calibration(recording).bundle

    def get_signals(self, recording: RecordingData) -> Frames:
        from napari_pcle_sr.fibre.drift_tracker import estimate_drift

        frames, calibration = recording.frames, self._get_calibration(recording)

        def read_signals(index: int) -> Array:
            calibration.check_frame(frame := frames[index])
            return calibration.read(frame, estimate_drift(calibration.registrar, frame))

        return LazyFrames(read_signals, (len(frames), *read_signals(0).shape), np.float32)

    def get_source_frames(self, recording: RecordingData) -> Frames:
        return crop_to_bundle(recording.frames, self._get_calibration(recording))

    def get_output_grid(self, recording: RecordingData, scale: int) -> tuple[float, Array]:
        calibration = self._get_calibration(recording)
        return calibration.step, np.asarray(calibration.origin)

    def _describe_geometry(self, recording: RecordingData) -> str:
        return describe_cores(self._get_calibration(recording))

    def _describe_calibration(self, recording: RecordingData) -> dict[str, str]:
        has_gains = self._get_calibration(recording).has_gains
        return {"Calibration": "on a flat field" if has_gains else "on the frames, without gains"}

    def _get_calibration(self, recording: RecordingData) -> Calibration:
        if recording.calibration is None:
            raise InputError("Raw frames have no fibre positions without a calibration.")
        return recording.calibration


class _ImageModality(Modality):
    """Images whose field of view and repeated frames are detected from their content."""

    specific_options = frozenset({"mask", "whole_frame", "merge_repeats"})
    merges_repeats = True

    def compute_fov_mask(self, recording: RecordingData) -> Array:
        from napari_pcle_sr.imaging.fov import detect_fov

        mask = recording.mask
        return detect_fov(recording.frames) if mask is None else np.asarray(mask, bool)

    def compute_contrast_limits(self, recording: RecordingData) -> tuple[float, float]:
        if recording.frames.dtype == np.uint8:  # already scaled for display
            return 0.0, 255.0
        return estimate_contrast_limits(recording.frames, recording.field)

    def describe_measurements(self, recording: RecordingData) -> list[str]:
        height, width = recording.field.shape
        phrases = [f"{width} x {height} px", f"field of view {recording.field.mean():.0%} of that"]
        frame_count = min(len(recording.frames), REPEAT_SAMPLE_FRAMES)
        image_count = len(set(map(recording.repeats.find_first_occurrence, range(frame_count))))
        if image_count < frame_count:
            phrases.append(f"{image_count} different images in the first {frame_count} frames")
        return phrases

    def describe_settings(
        self, recording: RecordingData, scale: int, *, is_mask_given: bool
    ) -> dict[str, str]:
        mask_origin = "as set" if is_mask_given else "as measured"
        return {
            "Field of view": f"{recording.field.mean():.1%} of the frame, {mask_origin}",
            "Repeated frames": "computed once" if recording.merge_repeats else "not merged",
        }


class _InterpolatedModality(_ImageModality):
    label = "Interpolated pCLE"
    source_description = "The frame as the scanner exported it."
    method_kind = Kind.PCLE
    specific_options = _ImageModality.specific_options | {"pitch", "remove_pattern"}
    source_is_baseline = True

    def get_result_shape_and_dtype(self, recording: RecordingData, scale: int) -> ShapeAndDtype:
        return recording.frames.shape, np.dtype(np.float32)

    def create_forward_model(self, recording: RecordingData, scale: int) -> ForwardModel:
        from napari_pcle_sr.data.forward_models import ScannerForwardModel

        return ScannerForwardModel(recording.effective_pitch.pixels)

    def describe_measurements(self, recording: RecordingData) -> list[str]:
        pixels, origin = recording.effective_pitch
        return [*super().describe_measurements(recording), f"pitch {pixels:.1f} px ({origin})"]

    def describe_settings(
        self, recording: RecordingData, scale: int, *, is_mask_given: bool
    ) -> dict[str, str]:
        settings = super().describe_settings(recording, scale, is_mask_given=is_mask_given)
        pixels, origin = recording.effective_pitch
        return settings | {"Fibre pitch": f"{pixels:.2f} px, {origin}"}

    def create_pattern_estimator(self, recording: RecordingData) -> FixedPatternEstimator | None:
        from napari_pcle_sr.imaging.fixed_pattern import FixedPatternEstimator

        return FixedPatternEstimator.for_images(recording.field) if recording.field.any() else None


class _CapsuleModality(_ImageModality):
    label = "Capsule frames"
    source_description = "The frame that the methods enlarge, with its pixels repeated."
    method_kind = Kind.CAPSULE
    specific_options = _ImageModality.specific_options | {"scale", "self_test"}
    keeps_colour = True
    supports_mosaics = False
    supports_scale = True
    supports_self_test = True

    def get_geometry_arguments(self, recording: RecordingData, scale: int) -> tuple[Any, ...]:
        return (scale,)

    def get_result_shape_and_dtype(self, recording: RecordingData, scale: int) -> ShapeAndDtype:
        frame_count, height, width, *channels = recording.frames.shape
        return (frame_count, height * scale, width * scale, *channels), recording.frames.dtype

    def create_forward_model(self, recording: RecordingData, scale: int) -> ForwardModel:
        from napari_pcle_sr.data.forward_models import CapsuleForwardModel

        return CapsuleForwardModel(scale)

    def describe_settings(
        self, recording: RecordingData, scale: int, *, is_mask_given: bool
    ) -> dict[str, str]:
        settings = super().describe_settings(recording, scale, is_mask_given=is_mask_given)
        return settings | {"Enlargement": f"{scale} times"}


_MODALITIES: dict[Kind, Modality] = {
    Kind.SIGNALS: _SignalsModality(),
    Kind.RAW: _RawModality(),
    Kind.PCLE: _InterpolatedModality(),
    Kind.CAPSULE: _CapsuleModality(),
}
