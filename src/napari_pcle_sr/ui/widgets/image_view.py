"""An image pane that draws without OpenGL."""

import numpy as np
from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.ui.widgets.qimage import create_qimage

CAPTION_MARGIN_PX = 4


class ImageView(QWidget):
    """Shows a uint8 image, scaled to fit, below a caption."""

    def __init__(self) -> None:
        super().__init__()
        self.pixels: Array | None = None
        self.caption = ""
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def set_image(self, pixels: Array | None, caption: str) -> None:
        """Schedule a repaint with uint8 `pixels`, (h, w[, 3]), or with no image."""
        self.pixels = None if pixels is None else np.ascontiguousarray(pixels)
        self.caption = caption
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), Qt.GlobalColor.black)
        caption_height = self.fontMetrics().height() + 2 * CAPTION_MARGIN_PX
        painter.setPen(Qt.GlobalColor.lightGray)
        caption_rect = QRect(0, 0, self.width(), caption_height)
        painter.drawText(caption_rect, Qt.AlignmentFlag.AlignCenter, self.caption)
        area = self.rect().adjusted(0, caption_height, 0, 0)
        if self.pixels is not None and not area.isEmpty():
            # Unlike the painter's scaling, this averages, so a core pattern does not alias.
            image = create_qimage(self.pixels).scaled(
                area.size() * self.devicePixelRatioF(),
                Qt.AspectRatioMode.KeepAspectRatio,
                Qt.TransformationMode.SmoothTransformation,
            )
            target = QRect(area.topLeft(), image.size() / self.devicePixelRatioF())
            target.moveCenter(area.center())
            painter.drawImage(target, image)
        painter.end()
