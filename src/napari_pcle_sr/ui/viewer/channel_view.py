"""How a recording's independent channels appear in a layer, which is either grey or RGB."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_pcle_sr.core.channels import composite_channels
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.evaluation.comparison import Comparison


@dataclass(frozen=True, eq=False)
class ChannelView:
    """One channel with its true values, or the RGB composite of all if `index` is None.

    Grey and RGB images pass through unchanged.
    """

    comparison: Comparison
    index: int | None = None

    @property
    def contrast_limits(self) -> tuple[float, float]:
        recording = self.comparison.recording
        if not recording.channels:
            return self.comparison.contrast_limits
        lower, upper = (0, 1) if self.index is None else recording.channel_limits[self.index]
        return float(lower), float(upper)

    @property
    def colormap(self) -> dict[str, Any] | None:
        """The colormap from black to the channel's colour, if one channel is shown."""
        if self.index is None or not (channels := self.comparison.recording.channels):
            return None
        colour = f"#{bytes(channels[self.index].colour).hex()}"
        return {"colors": ["black", colour], "name": colour}

    def convert_image(self, image: Array) -> Array:
        """Convert an image, (h, w[, c]), to what the layer holds."""
        recording = self.comparison.recording
        if not recording.channels or image.ndim == 2:
            return image
        if self.index is not None:
            return image[..., self.index]
        return composite_channels(image, recording.channels, recording.channel_limits)

    def convert_frames(self, frames: Frames) -> Frames:
        """Apply `convert_image` lazily to frames, (t, h, w[, c])."""
        if not self.comparison.recording.channels:
            return frames
        is_composite = self.index is None
        return LazyFrames(
            lambda index: self.convert_image(frames[index]),
            (*frames.shape[:3], 3) if is_composite else frames.shape[:3],
            np.float32 if is_composite else frames.dtype,
        )
