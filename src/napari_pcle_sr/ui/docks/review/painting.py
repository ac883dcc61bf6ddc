"""Painting images, drawings and text with Qt."""

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from napari_pcle_sr.findings import DRAWING_COLOUR, Drawing, ImageExtent
from napari_pcle_sr.pictures import fit_scale_bar

FONT_SIZE_PX = 15
LABEL_BACKGROUND = QColor(0, 0, 0, 170)


def paint_text(
    painter: QPainter, rect: QRectF, text: str, alignment: Qt.AlignmentFlag, colour: str = "white"
) -> None:
    """Paint plain text on a dark background, aligned in `rect` and not clipped to it."""
    font = painter.font()
    font.setPixelSize(FONT_SIZE_PX)
    painter.setFont(font)
    painter.setPen(QColor(colour))
    text_rect = painter.boundingRect(rect, alignment.value, text)
    painter.fillRect(text_rect.adjusted(-2, 0, 2, 0), LABEL_BACKGROUND)
    painter.drawText(text_rect, alignment.value, text)


def paint_drawing(
    painter: QPainter,
    drawing: Drawing,
    transform: QTransform,
    visible_rect: QRectF,
    pixel_size: float | None,
) -> None:
    """Paint a drawing, whose line ends and label keep their size on screen at any zoom."""
    rect = transform.inverted()[0].mapRect(visible_rect)
    extent = ImageExtent(rect.top(), rect.left(), rect.height(), rect.width())
    polygons = [
        transform.map(QPolygonF([QPointF(column, row) for row, column in polyline.tolist()]))
        for polyline in drawing.compute_polylines(extent)
    ]
    for colour, width in (("black", 4), (DRAWING_COLOUR, 2)):
        painter.setPen(QPen(QColor(colour), width))
        for polygon in polygons:
            painter.drawPolyline(polygon)
    line_rect = polygons[0].boundingRect().adjusted(-1, -1, 1, 1)
    if drawing.shape == "line" and line_rect.intersects(visible_rect):
        row, column = drawing.get_label_position(extent)
        centre = transform.map(QPointF(column, row))
        label_rect = QRectF(centre.x() - 50, centre.y() - 12, 100, 24)
        text = drawing.format_length(pixel_size)
        paint_text(painter, label_rect, text, Qt.AlignmentFlag.AlignCenter, DRAWING_COLOUR)


def paint_scale_bar(painter: QPainter, rect: QRectF, um_per_screen_pixel: float) -> None:
    """Paint a scale bar below the left corner of the image in `rect`, clear of burnt-in text."""
    scale_bar = fit_scale_bar(rect.width() * um_per_screen_pixel)
    bar = QRectF(rect.left() + 8, rect.bottom() + 10, scale_bar.width_fraction * rect.width(), 3)
    painter.fillRect(bar, Qt.GlobalColor.white)
    label_rect = QRectF(bar.right() + 8, bar.center().y() - 12, 100, 24)
    alignment = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
    paint_text(painter, label_rect, f"{scale_bar.length_um:g} µm", alignment)
