"""A recording: the measured frames and their metadata."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pcle_sr.core.channels import Channels, create_channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.data.modality import Kind, Modality, parse_kind
from napari_pcle_sr.data.source_frames import estimate_channel_limits
from napari_pcle_sr.imaging.full_scale import estimate_full_scale

if TYPE_CHECKING:
    from napari_pcle_sr.fibre.bundle import Bundle
    from napari_pcle_sr.fibre.calibration import Calibration
    from napari_pcle_sr.imaging.fixed_pattern import FixedPattern
    from napari_pcle_sr.imaging.pitch import PitchEstimate
    from napari_pcle_sr.imaging.repeats import RepeatDetector

__all__ = ["Kind", "Recording"]

MIN_PITCH_PX, MAX_PITCH_PX = 1, 30


@dataclass(frozen=True, eq=False)
class Recording:
    """Lazy frames and their metadata. Immutable: derive another with `dataclasses.replace`.

    Parameters
    ----------
    kind : Kind or str
        What `frames` contains: "signals", "raw", "pcle" or "capsule".
    frames : Frames
        Signals, (t, n[, c]), or images, (t, h, w[, c]).
    name : str, default "recording"
        May identify a patient, so it is left out of anything shared.
    layout : Bundle, optional
        The fibre positions. Required for signals.
    calibration : Calibration, optional
        The core positions and gains. Required for raw frames.
    reference : Frames, optional
        The reference on the output grid: one frame, or one for each frame.
    reference_name : str, optional
    pixel_size : float, optional
        µm per pixel of `frames`, or of the layout's grid.
    times : array, (t,), optional
        The start of each frame, in seconds.
    sources : tuple of path
        The files that were read, which no output may overwrite.
    notes : tuple of str
        Messages for the user about how the files were read.
    noise : float, optional
        The standard deviation of a fibre signal, in its units. Default: estimated.
    mask : array of bool, (h, w), optional
        The field of view of pCLE or capsule frames. Default: detected.
    merge_repeats : bool, default True
        Whether consecutive frames that show the same image are reconstructed once.
    remove_pattern : bool, default True
        Whether `live`, `fusion` and mosaics remove the fixed pattern of a pCLE probe.
    pitch : float, optional
        The distance between the fibres of interpolated pCLE, in pixels. Default: measured.
    full_scale : float, optional
        The largest value that the data could take. Default: estimated.
    channels : tuple of Channel, optional
        The name and colour of each index of the last axis. None means grey, RGB, or for capsule
        frames RGBA; a last axis of another length gets default names and colours.
    selection : dict, optional
        The `axes`, `plane` and `series` that were set to read the frames, for reports.
    """

    kind: Kind
    frames: Frames
    name: str = "recording"
    # Quoted, so that `inspect.signature` works without importing SciPy.
    layout: "Bundle | None" = None  # noqa: UP037
    calibration: "Calibration | None" = None  # noqa: UP037
    reference: Frames | None = None
    reference_name: str = ""
    pixel_size: float | None = None
    times: Array | None = None
    sources: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    noise: float | None = None
    mask: Array | None = None
    merge_repeats: bool = True
    channels: Channels | None = None
    remove_pattern: bool = True
    pitch: float | None = None
    full_scale: float | None = None
    selection: dict[str, str | int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", parse_kind(self.kind))
        sources = (path if isinstance(path, Path) else Path(path) for path in self.sources)
        object.__setattr__(self, "sources", tuple(sources))
        if self.pitch is not None and not MIN_PITCH_PX <= self.pitch <= MAX_PITCH_PX:
            raise InputError(
                f"pitch must be from {MIN_PITCH_PX} to {MAX_PITCH_PX} px, got {self.pitch}."
            )
        self.modality.validate_recording(self)
        colour_shapes = ((3,), (4,)) if self.modality.keeps_colour else ((3,),)
        if self.channels is None and self._channel_shape not in ((), *colour_shapes):
            object.__setattr__(self, "channels", create_channels(self._channel_shape[0]))
        if self.channels is not None and self._channel_shape != (len(self.channels),):
            raise InputError(
                f"channels has {len(self.channels)} entries, which must equal the length of the"
                f" channel axis of frames.shape {self.frames.shape}."
            )

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def modality(self) -> Modality:
        """The capabilities and geometry of this kind of recording."""
        return self.kind.modality

    @property
    def is_rgb(self) -> bool:
        """Whether the last axis is RGB or RGBA. Only then may a method mix its channels."""
        return self.channels is None and bool(self._channel_shape)

    @property
    def _channel_shape(self) -> tuple[int, ...]:
        return self.frames.shape[2 + self.modality.has_camera_frames :]

    @property
    def bundle(self) -> Bundle:
        """The fibre positions on the output grid."""
        if (bundle := self.modality.get_bundle(self)) is None:
            raise InputError(f"{self.name} has no fibre positions.")
        return bundle

    @property
    def grid_pixel_size(self) -> float | None:
        """µm per pixel of `field`, where known. For raw frames it differs from the camera's."""
        return self.pixel_size and self.pixel_size * self.modality.get_output_grid(self, 1)[0]

    @cached_property
    def signals(self) -> Frames:
        """Fibre signals, (t, n[, c]); raw frames are read through the calibration."""
        return self.modality.get_signals(self)

    @cached_property
    def fixed_pattern(self) -> FixedPattern | None:
        """The probe's pattern that is removed. None if the tissue has not moved enough."""
        from napari_pcle_sr.imaging.fixed_pattern import MIN_VIEW_COUNT

        if not self.remove_pattern or len(self) < MIN_VIEW_COUNT:
            return None
        if (estimator := self.modality.create_pattern_estimator(self)) is None:
            return None
        estimator.add_recording(self.signals)
        return estimator.estimate_pattern()

    @cached_property
    def corrected_signals(self) -> Frames:
        """`signals` without the `fixed_pattern`."""
        signals = self.signals
        if (pattern := self.fixed_pattern) is None:
            return signals
        return LazyFrames(lambda i: pattern.correct_frame(signals[i]), signals.shape, "float32")

    @cached_property
    def field(self) -> Array:
        """The field-of-view mask: on the bundle's grid for fibre data, else on the frames'."""
        return self.modality.compute_fov_mask(self)

    @cached_property
    def channel_limits(self) -> Array:
        """Contrast limits, (c, 2), for each of `channels`, whose brightness may differ widely."""
        fov_mask = None if self.modality.has_fibres else self.field
        return estimate_channel_limits(self.signals, fov_mask)

    @cached_property
    def effective_pitch(self) -> PitchEstimate:
        """The fibre pitch of interpolated pCLE: `pitch` if set, else estimated from the frames."""
        from napari_pcle_sr.imaging.pitch import PitchEstimate, estimate_pitch

        if self.pitch is None:
            return estimate_pitch(self.frames, self.field)
        return PitchEstimate(self.pitch, "as set")

    @cached_property
    def effective_full_scale(self) -> float:
        """`full_scale` if set; else estimated from the reference if any, or from the frames."""
        frames = self.frames if self.reference is None else self.reference
        return self.full_scale or estimate_full_scale(frames)

    @cached_property
    def repeats(self) -> RepeatDetector:
        """The detector of frames that repeat the previous image."""
        from napari_pcle_sr.imaging.repeats import RepeatDetector

        return RepeatDetector(self.frames, self.field, self.merge_repeats)
