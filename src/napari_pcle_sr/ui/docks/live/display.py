"""The Live dock's three panes, which take the place of napari's canvas.

With software OpenGL, napari's layers take several times longer to draw than plain widgets do.
"""

import numpy as np
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_pcle_sr.core.channels import Channels, composite_channels
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.source_frames import estimate_channel_limits
from napari_pcle_sr.live.processor import LiveResult
from napari_pcle_sr.ui.widgets.image_view import ImageView

CONTRAST_SAMPLE_SIZE_PX = 64
BYTE_LIMITS = np.array([[0.0, 255.0]])


class LiveDisplay(QWidget):
    """The result, beside the source and the mosaic. Contrast limits widen, and never narrow."""

    def __init__(self) -> None:
        super().__init__()
        self.source_view, self.result_view, self.mosaic_view = ImageView(), ImageView(), ImageView()
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.source_view, 0, 0)
        layout.addWidget(self.mosaic_view, 1, 0)
        layout.addWidget(self.result_view, 0, 1, 2, 1)
        layout.setColumnStretch(0, 2)
        layout.setColumnStretch(1, 3)
        self.clear_images()

    def clear_images(self) -> None:
        """Remove the images, and reset the contrast limits."""
        self.reset_contrast()
        self.source_view.set_image(None, "Source")
        self.result_view.set_image(None, "Result")
        self.mosaic_view.set_image(None, "Mosaic")

    def reset_contrast(self) -> None:
        """Measure the contrast limits afresh from the next images."""
        self._source_limits: Array | None = None
        self._result_limits: Array | None = None
        self._channels: Channels | None = None

    def show_source(self, image: Array, channels: Channels | None = None) -> None:
        """Show a frame, (h, w[, c]), of the source."""
        self._source_limits = _widen_limits(self._source_limits, image, channels)
        self.source_view.set_image(_render_image(image, self._source_limits, channels), "Source")

    def show_result(self, result: LiveResult) -> None:
        """Show a result, after `show_source` has shown its frame or a later one."""
        image, self._channels = result.image, result.recording.channels
        if result.recording.modality.has_fibres or self._channels or self._source_limits is None:
            self._result_limits = _widen_limits(self._result_limits, image, self._channels)
        else:
            self._result_limits = self._source_limits
        ranges = (f"{lower:.4g} to {upper:.4g}" for lower, upper in self._result_limits)
        caption = f"{result.method}, from {', '.join(ranges)}"
        self.result_view.set_image(
            _render_image(image, self._result_limits, self._channels), caption
        )

    def show_mosaic(self, image: Array | None) -> None:
        """Show a mosaic, with the result's contrast limits."""
        if image is not None and self._result_limits is not None:
            image = _render_image(image, self._result_limits, self._channels)
            self.mosaic_view.set_image(image, "Mosaic")
        else:
            self.mosaic_view.set_image(None, "Mosaic")


def _widen_limits(limits: Array | None, image: Array, channels: Channels | None) -> Array:
    """Return contrast limits that include `limits`: (c, 2) for `channels`, else (1, 2)."""
    if image.dtype == np.uint8 and not channels:
        return BYTE_LIMITS
    stride = max(min(image.shape[:2]) // CONTRAST_SAMPLE_SIZE_PX, 1) | 1
    samples = image[::stride, ::stride].reshape(1, -1, len(channels) if channels else 1)
    new_limits = estimate_channel_limits(samples)
    if limits is None or limits.shape != new_limits.shape:
        return new_limits
    both = np.stack([limits, new_limits])
    return np.column_stack([both[..., 0].min(0), both[..., 1].max(0)])


def _render_image(image: Array, limits: Array, channels: Channels | None) -> Array:
    """Convert to uint8 grey or RGB. Grey stays one plane, which is three times faster."""
    if channels:
        return (255 * composite_channels(image, channels, limits)).astype(np.uint8)
    if image.ndim == 3:
        image = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    if image.dtype == np.uint8 and limits is BYTE_LIMITS:
        return image
    lower, upper = limits[0].tolist()
    levels = np.subtract(image, lower, dtype=np.float32)
    levels *= 255 / (upper - lower)
    np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels)  # fmax maps NaN to 0
    return np.asarray(levels, np.uint8)
