"""Reconstruction and stitching of one live source's frames. Not thread-safe."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from napari_pcle_sr.core.channels import Channels
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.source_frames import render_voronoi_frames
from napari_pcle_sr.io.camera import create_image_recording
from napari_pcle_sr.io.load import apply_overrides, load_recording
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.io.reading import ImageSequence
from napari_pcle_sr.live.source import SOURCE_NAME, SourceFrame
from napari_pcle_sr.methods.registry import find_method, list_methods
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.methods.streaming import HISTORY_FRAMES, StreamReconstructor

DEFAULT_METHODS = ("fusion", "live")  # in order of preference
MAX_GREY_CHANNEL_RANGE = 0.025  # of the maximum: what a video signal's chroma noise adds to grey
MAX_GREY_COLOUR_FRACTION = 1e-3


@dataclass(frozen=True, eq=False)
class LiveResult:
    """One reconstructed frame.

    Attributes
    ----------
    image : array, (h, w[, c])
        In the source's units, and not redacted.
    frame : SourceFrame
    source_image : array, (h, w[, c])
        `frame` as an image: for signals, one flat patch per fibre.
    index : int
        The number of frames that the source delivered before `frame`.
    method : str
    options : Options
    recording : Recording
        The last few frames that were reconstructed, ending with `frame`, with their geometry.
    drift, saturated_fraction
        See `StreamReconstructor`.
    """

    image: Array
    frame: SourceFrame
    source_image: Array
    index: int
    method: str
    options: Options
    recording: Recording
    drift: Array
    saturated_fraction: float


class FrameProcessor:
    """Measures the kind and geometry of `first_frame`, and reconstructs frames like it.

    Attributes
    ----------
    recording : Recording
        The first frame, with what was measured.
    """

    def __init__(
        self,
        first_frame: Array,
        channels: Channels | None,
        load_options: LoadOptions,
        method_name: str | None,
        options: Options,
    ) -> None:
        self._frame_layout = first_frame.shape, first_frame.dtype
        self._reduces_to_grey = (
            channels is None and not load_options.keeps_colour and _is_grey_rgb(first_frame)
        )
        frames = (first_frame[..., 1] if self._reduces_to_grey else first_frame)[None]
        if channels and load_options.positions is None:  # an array alone would be taken for RGB
            sequence = ImageSequence(frames, channels=channels)
            recording = create_image_recording(sequence, SOURCE_NAME, load_options, ())
            recording = apply_overrides(recording, load_options)
        else:
            recording = load_recording(frames, load_options, name=SOURCE_NAME)
            recording = replace(recording, channels=channels) if channels else recording
        self.recording, self._is_kind_inferred = recording, load_options.kind is None
        method_names = [method.name for method in list_methods(recording.kind)]
        method_name = method_name or next(filter(method_names.__contains__, DEFAULT_METHODS))
        self._method_name, self._options = find_method(recording.kind, method_name).name, options
        self._recent_frames = deque[Array](maxlen=HISTORY_FRAMES)
        self._source_images: Frames = LazyFrames(
            lambda _: self._recent_frames[-1], recording.frames.shape, recording.frames.dtype
        )
        if not recording.modality.has_camera_frames:
            self._source_images = render_voronoi_frames(self._source_images, recording.bundle)
        self._stream = None
        if recording.modality.supports_mosaics:  # consecutive frames are related
            self._stream = StreamReconstructor.from_recording(recording, method_name, options)

    @property
    def is_provisional(self) -> bool:
        """Whether to measure a later frame: the first may have been dark, or off the tissue."""
        is_unsettled = self._is_kind_inferred or self._stream is None
        return is_unsettled and self.recording.mask is None and bool(self.recording.field.all())

    def improves_on(self, other: FrameProcessor) -> bool:
        """Return whether this processor should replace the provisional `other`."""
        return not self.is_provisional or self.recording.kind is not other.recording.kind

    def accepts_frame(self, frame: Array) -> bool:
        """Return whether `frame` has the shape, dtype and colour of the first."""
        has_same_layout = (frame.shape, frame.dtype) == self._frame_layout
        return has_same_layout and (not self._reduces_to_grey or _is_grey_rgb(frame))

    def process_frame(self, frame: SourceFrame, index: int) -> LiveResult:
        """Reconstruct the next frame."""
        values, shape = frame.values, self.recording.frames.shape[1:]
        if values.shape != shape:  # grey stored as colour, or constant alpha
            values = values[..., 1] if len(shape) < values.ndim else values[..., :3]
        self._recent_frames.append(values)
        frames = tuple(self._recent_frames)
        stream, method_name, options = self._stream, self._method_name, self._options
        if stream:
            image, fov_mask = stream.process_frame(values), stream.fov_mask
        else:
            fov_mask = self.recording.field
            last_frame = replace(self.recording, frames=values[None], mask=fov_mask)
            image = Result(last_frame, method_name, options)[0]
        recording = replace(
            self.recording,
            frames=LazyFrames(frames.__getitem__, (len(frames), *shape), values.dtype),
            mask=None if self.recording.modality.has_fibres else fov_mask,
        )
        drift, saturated_fraction = (
            (stream.drift, stream.saturated_fraction) if stream else (np.zeros(2), 0.0)
        )
        source_image = self._source_images[0]
        return LiveResult(
            image,
            frame,
            source_image,
            index,
            method_name,
            options,
            recording,
            drift,
            saturated_fraction,
        )


def _is_grey_rgb(frame: Array) -> bool:
    """Test whether an RGB image is grey, as a frame grabber delivers a scanner's output."""
    if frame.ndim != 3 or frame.shape[2] != 3:
        return False
    red, green, blue = np.moveaxis(frame[::8, ::8], 2, 0).astype(np.float32)
    full_scale = 255 if frame.dtype == np.uint8 else green.max()
    channel_range = np.maximum(abs(red - green), abs(blue - green))
    colour_fraction = np.mean(channel_range > MAX_GREY_CHANNEL_RANGE * full_scale)
    return bool(colour_fraction <= MAX_GREY_COLOUR_FRACTION)
