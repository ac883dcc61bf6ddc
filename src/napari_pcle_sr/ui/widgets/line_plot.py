"""A small line plot, for scores over a recording and for loss over training."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from psygnal import Signal
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_pcle_sr.core.frames import Array

# Distinguishable with colour vision deficiency, on light and dark themes.
COLOURS = ("#3d9bdc", "#e08a00", "#14a37f", "#cc6fa5", "#d5502a", "#8f86e8", "#9a9a30")
Series = Mapping[str, Mapping[int, float]]


class LinePlot(QWidget):
    """A plot of named series, each a mapping from integer x to y. `height` is in pixels."""

    picked = Signal(int)  # the x value under a click or a drag

    def __init__(self, tooltip: str, height: int) -> None:
        super().__init__()
        self.series: Series = {}
        self.cursor_x: int | None = None
        self.max_x, self._joined = 1, True
        self.setToolTip(tooltip)
        self.setFixedHeight(height)

    def set_series(
        self, series: Series, max_x: int, cursor: int | None = None, joined: bool = True
    ) -> None:
        """Replace the plotted data.

        Parameters
        ----------
        series : mapping of str to mapping of int to float
        max_x : int
            The x axis spans 0 to `max_x`.
        cursor : int, optional
            The x value of a vertical marker line.
        joined : bool, default True
            If false, a series with missing x values is drawn as points only.
        """
        self.series, self.max_x, self.cursor_x, self._joined = series, max(max_x, 1), cursor, joined
        self.update()

    @property
    def area(self) -> QRectF:
        """The rectangle inside the axes, in widget coordinates."""
        line_height = self.fontMetrics().height()
        return QRectF(self.rect()).adjusted(
            3.5 * line_height, line_height + 4, -6, -line_height - 2
        )

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and event.buttons() & Qt.MouseButton.LeftButton:
            x_fraction = (event.position().x() - self.area.left()) / self.area.width()
            self.picked.emit(round(min(max(x_fraction, 0), 1) * self.max_x))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        self.mousePressEvent(event)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter = QPainter(self)
        try:
            self._paint_plot(painter)
        finally:
            painter.end()

    def _paint_plot(self, painter: QPainter) -> None:
        area, line_height = self.area, self.fontMetrics().height()
        points = {
            name: _decimate_points(values, int(area.width()))
            for name, values in self.series.items()
        }
        y_values = np.concatenate([np.empty(0), *(xy[:, 1] for xy in points.values())])
        min_y, max_y = (y_values.min(), y_values.max()) if y_values.size else (0, 1)

        text_colour = self.palette().windowText().color()
        painter.setPen(text_colour)
        align_right = Qt.AlignmentFlag.AlignRight
        x_label_rect = QRectF(area.left(), area.bottom() + 1, area.width(), line_height)
        painter.drawText(x_label_rect, Qt.AlignmentFlag.AlignLeft, "0")
        painter.drawText(x_label_rect, align_right, f"{self.max_x:,}")
        for value, top in ((max_y, area.top() - 4), (min_y, area.bottom() - line_height + 4)):
            if y_values.size:
                painter.drawText(
                    QRectF(0, top, area.left() - 4, line_height), align_right, f"{value:.3g}"
                )
        if self.cursor_x is not None:
            x = area.left() + area.width() * self.cursor_x / self.max_x
            painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))
        text_colour.setAlpha(70)
        painter.setPen(text_colour)
        painter.drawRect(area)

        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        legend_x, data_rect = 4, area.adjusted(0, 3, 0, -3)
        for (name, xy), colour in zip(points.items(), cycle(COLOURS)):
            painter.setPen(QPen(QColor(colour), 1))
            painter.drawText(QPointF(legend_x, line_height - 2), name)
            legend_x += self.fontMetrics().horizontalAdvance(f"{name}  ")
            x_pixels = data_rect.left() + data_rect.width() * xy[:, 0] / self.max_x
            y_pixels = data_rect.bottom() - data_rect.height() * (xy[:, 1] - min_y) / (
                max_y - min_y or 1
            )
            vertices = [QPointF(x, y) for x, y in zip(x_pixels, y_pixels, strict=True)]
            if self._joined or len(self.series[name]) > self.max_x:
                painter.drawPolyline(QPolygonF(vertices))
            painter.setPen(QPen(QColor(colour), 3 if len(vertices) < 100 else 1.5))
            painter.drawPoints(QPolygonF(vertices))


def _decimate_points(values: Mapping[int, float], width: int) -> Array:
    """Sort the finite points by x, and decimate them to a minimum and maximum per pixel column."""
    xy: Array = np.column_stack(
        [np.fromiter(column, float) for column in (values, values.values())]
    )
    xy = xy[np.isfinite(xy[:, 1])]
    xy = xy[xy[:, 0].argsort()]
    if len(xy) <= 2 * width or width < 1:
        return xy
    starts = np.linspace(0, len(xy), width, endpoint=False, dtype=int)
    extremes = [ufunc.reduceat(xy[:, 1], starts) for ufunc in (np.minimum, np.maximum)]
    return np.column_stack([xy[starts, 0].repeat(2), np.ravel(extremes, "F")])
