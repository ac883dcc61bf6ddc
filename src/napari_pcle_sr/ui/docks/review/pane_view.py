"""The Original and Enhanced panes, with zoom, a wipe and drawing tools.

They are painted by Qt: napari's layers cannot be updated at video rate under software OpenGL.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from psygnal import Signal
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QMouseEvent, QPainter, QPaintEvent, QTransform, QWheelEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.findings import Drawing, DrawingShape, FindingKey, ImageExtent
from napari_pcle_sr.review.display import lift_shadows
from napari_pcle_sr.ui.docks.review.painting import (
    paint_drawing,
    paint_scale_bar,
    paint_text,
)
from napari_pcle_sr.ui.widgets.qimage import create_qimage

TEXT_HEIGHT_PX = 24  # of the captions above the images, and of the scale bar and the hint below
PANE_GAP_PX = 4
MAX_ZOOM = 24
ZOOM_PER_WHEEL_STEP = 1.25
MIN_DRAG_PX = 4
DIVIDER_GRAB_PX = 16


class Pane(NamedTuple):
    caption: str
    image: Array | None  # (h, w[, 3]) uint8


@dataclass(frozen=True, eq=False)
class Scene:
    """Images of one extent, and what is drawn over each of them."""

    key: FindingKey
    panes: tuple[Pane, ...]
    extent: ImageExtent
    drawings: tuple[Drawing, ...]
    pixel_size: float | None


class PaneView(QWidget):
    """Shows a `Scene`. The wheel zooms, and dragging draws, moves the wipe or pans.

    Attributes
    ----------
    tool : {"arrow", "circle", "line"} or None
    draft : Drawing or None
        The shape that is being drawn.
    hint : str
        Shown below the images, or in place of them.
    is_painted : bool
        Whether `scene` has reached the screen.
    """

    drawing_started = Signal()
    drawing_finished = Signal(Drawing)

    def __init__(self) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.tool: DrawingShape | None = None
        self.draft: Drawing | None = None
        self.hint, self.is_wipe, self.shadow_lift = "", False, 0.0
        self.is_painted = False
        self._zoom, self._centre = 1.0, QPointF()
        self._divider_fraction = 0.5
        self._drag_mode, self._drag_pane_index, self._drag_position = "", 0, QPointF()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(320, 240)

    def set_scene(self, scene: Scene | None) -> None:
        """Show `scene`. The zoom is kept unless the extent changes."""
        previous, self.scene = self.scene, scene
        self.is_painted &= bool(scene and previous and scene.key == previous.key)
        if not (scene and previous and scene.extent == previous.extent):
            self.reset_zoom()
        if not (scene and previous and scene.key == previous.key) and self._drag_mode == "draw":
            self._drag_mode, self.draft = "", None
        self.update()

    def reset_zoom(self) -> None:
        """Fit the images to their panes."""
        self._zoom, self._centre = 1.0, self._get_image_rect().center()
        self.update()

    def list_pane_rects(self) -> list[QRectF]:
        """List each pane's rectangle. Those of a wipe coincide."""
        area = QRectF(self.rect()).adjusted(0, TEXT_HEIGHT_PX, 0, -2 * TEXT_HEIGHT_PX)
        pane_count = len(self.scene.panes) if self.scene else 0
        if self.is_wipe or pane_count < 2:
            return [area] * pane_count
        area.setWidth((area.width() - PANE_GAP_PX) / 2)
        return [area, area.translated(area.width() + PANE_GAP_PX, 0)]

    def get_transform(self, pane_index: int) -> QTransform:
        """Return the map from the recording's (column, row) to a pane's widget coordinates."""
        pane, image = self.list_pane_rects()[pane_index], self._get_image_rect()
        scale = self._zoom * min(pane.width() / image.width(), pane.height() / image.height())
        offset = pane.center() - self._centre * scale
        return QTransform(scale, 0, 0, scale, offset.x(), offset.y())

    def paintEvent(self, event: QPaintEvent | None) -> None:
        self.is_painted = True
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            hint_rect = QRectF(self.rect())
            if self.scene:
                hint_rect.setTop(self.height() - TEXT_HEIGHT_PX)
                for index in range(len(self.scene.panes)):
                    self._paint_pane(painter, self.scene, index)
            paint_text(painter, hint_rect, self.hint, Qt.AlignmentFlag.AlignCenter)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and self.scene:
            index = self._find_pane(event.position())
            anchor = self._map_to_image(event.position(), index)
            factor = ZOOM_PER_WHEEL_STEP ** (event.angleDelta().y() / 120)
            self._zoom = min(max(self._zoom * factor, 1), MAX_ZOOM)
            self._pan_by(anchor - self._map_to_image(event.position(), index))

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if self.tool:
            self.mousePressEvent(event)
        else:
            self.reset_zoom()

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if not (event and self.scene):
            return
        position, is_left = event.position(), event.button() == Qt.MouseButton.LeftButton
        is_on_divider = abs(position.x() - self._divider_fraction * self.width()) < DIVIDER_GRAB_PX
        if is_left and self.tool:
            self.drawing_started.emit()
            self._drag_mode = "draw"
        elif is_left and self._shows_wipe() and (is_on_divider or self._zoom == 1):
            self._drag_mode = "wipe"
        else:
            self._drag_mode = "pan"
        self._drag_position, self._drag_pane_index = position, self._find_pane(position)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not (event and self.scene and self._drag_mode):
            return
        position = event.position()
        start, end = (
            self._map_to_image(point, self._drag_pane_index)
            for point in (self._drag_position, position)
        )
        if self._drag_mode == "pan":
            self._drag_position = position
            self._pan_by(start - end)
        elif self._drag_mode == "wipe":
            self._divider_fraction = min(max(position.x() / self.width(), 0), 1)
        elif self.tool and (position - self._drag_position).manhattanLength() >= MIN_DRAG_PX:
            first_point = self.draft.start if self.draft else self._clip_point(start)
            self.draft = Drawing(shape=self.tool, start=first_point, end=self._clip_point(end))
        else:
            self.draft = None
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        self.mouseMoveEvent(event)
        drawing = self.draft if self._drag_mode == "draw" else None
        self._drag_mode = ""
        if drawing:
            self.draft = None
            if drawing.length_px:
                self.drawing_finished.emit(drawing)
            self.update()

    def _shows_wipe(self) -> bool:
        return self.is_wipe and self.scene is not None and len(self.scene.panes) > 1

    def _get_image_rect(self) -> QRectF:
        top, left, height, width = self.scene.extent if self.scene else (0, 0, 1, 1)
        return QRectF(left, top, width, height)

    def _find_pane(self, position: QPointF) -> int:
        return int(position.x() > self.list_pane_rects()[0].right()) * (
            len(self.list_pane_rects()) - 1
        )

    def _map_to_image(self, position: QPointF, pane_index: int) -> QPointF:
        return self.get_transform(pane_index).inverted()[0].map(position)

    def _clip_point(self, point: QPointF) -> tuple[float, float]:
        """Return the (row, column) of the nearest point inside the image."""
        rect = self._get_image_rect()
        return (
            round(min(max(point.y(), rect.top()), rect.bottom()), 2),
            round(min(max(point.x(), rect.left()), rect.right()), 2),
        )

    def _pan_by(self, shift: QPointF) -> None:
        row, column = self._clip_point(self._centre + shift)
        self._centre = QPointF(column, row) if self._zoom > 1 else self._get_image_rect().center()
        self.update()

    def _paint_pane(self, painter: QPainter, scene: Scene, index: int) -> None:
        (caption, image), transform = scene.panes[index], self.get_transform(index)
        target = transform.mapRect(self._get_image_rect())
        visible = clip = self.list_pane_rects()[index].intersected(target)
        is_right_of_wipe = self._shows_wipe() and index == 1
        if is_right_of_wipe:
            divider_x = np.clip(self._divider_fraction * self.width(), clip.left(), clip.right())
            clip = clip.adjusted(float(divider_x) - clip.left(), 0, 0, 0)
        painter.save()
        painter.setClipRect(clip)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        if image is not None:
            qimage = create_qimage(lift_shadows(image, self.shadow_lift))
            width_px = round(target.width() * self.devicePixelRatioF())
            if 0 < width_px < qimage.width() / 2:  # the painter's bilinear filter would alias
                qimage = qimage.scaledToWidth(width_px, Qt.TransformationMode.SmoothTransformation)
            painter.drawImage(target, qimage)
        if is_right_of_wipe:
            painter.fillRect(
                QRectF(clip.left(), clip.top(), 2, clip.height()), Qt.GlobalColor.white
            )
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for drawing in (*scene.drawings, *filter(None, [self.draft])):
            paint_drawing(painter, drawing, transform, visible, scene.pixel_size)
        painter.restore()
        caption_rect = QRectF(visible).adjusted(4, -TEXT_HEIGHT_PX, -4, -visible.height())
        side = Qt.AlignmentFlag.AlignRight if is_right_of_wipe else Qt.AlignmentFlag.AlignLeft
        paint_text(painter, caption_rect, caption, side | Qt.AlignmentFlag.AlignVCenter)
        if scene.pixel_size and index == 0:
            paint_scale_bar(painter, visible, scene.pixel_size / transform.m11())
