"""Conversion of arrays to Qt images."""

from qtpy.QtGui import QImage

from napari_pcle_sr.core.frames import Array


def create_qimage(image: Array) -> QImage:
    """Copy a uint8 image, (h, w[, 3]), into a `QImage` that owns its pixels."""
    height, width = map(int, image.shape[:2])
    formats = QImage.Format
    pixel_format = formats.Format_RGB888 if image.ndim == 3 else formats.Format_Grayscale8
    data = image.tobytes()
    return QImage(data, width, height, len(data) // height, pixel_format).copy()
