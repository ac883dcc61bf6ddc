"""The timeline: the playhead, the enhanced frames, the selection and the findings."""

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_pcle_sr.findings import DRAWING_COLOUR
from napari_pcle_sr.ui.state.review.session import ReviewSession

MARGIN_PX = 6
TICK_GRAB_PX = 4
TICK_HEIGHT_PX = 9
TRACK_COLOUR, ENHANCED_COLOUR, SELECTION_COLOUR = "#59606b", "#3ba7ff", "#50ffffff"


class Timeline(QWidget):
    """Dragging seeks, and a click on a tick shows its finding."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._player, self._editor = session.player, session.editor
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(28)
        self.setMinimumWidth(120)
        self.setToolTip("Blue: enhanced frames that are ready. Yellow: findings.")

    def get_x(self, index: float) -> float:
        """Return the x of a frame's centre, in widget pixels."""
        frame_width = (self.width() - 2 * MARGIN_PX) / max(self._player.frame_count, 1)
        return MARGIN_PX + (index + 0.5) * frame_width

    def paintEvent(self, event: QPaintEvent | None) -> None:
        player, review = self._player, self._editor.review
        if not player.frame_count:
            return
        with QPainter(self) as painter:

            def fill_frames(first: int, last: int, top: int, height: int, colour: str) -> None:
                left, right = self.get_x(first - 0.5), self.get_x(last + 0.5)
                painter.fillRect(QRectF(left, top, max(right - left, 2), height), QColor(colour))

            if player.selection:
                fill_frames(player.selection[0], player.selection[-1], 0, 28, SELECTION_COLOUR)
            fill_frames(0, player.frame_count - 1, 12, 8, TRACK_COLOUR)
            indices = np.sort(player.list_enhanced_indices())
            for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
                if len(run):
                    fill_frames(int(run[0]), int(run[-1]), 12, 8, ENHANCED_COLOUR)
            for finding in review.findings if review else ():
                tick = QRectF(self.get_x(finding.frame) - 1.5, 1, 3, TICK_HEIGHT_PX)
                painter.fillRect(tick, QColor(DRAWING_COLOUR))
                if finding.mosaic_last_frame:
                    fill_frames(*finding.key, 8, 2, DRAWING_COLOUR)
            playhead = QRectF(self.get_x(player.position) - 2, 10, 4, 16)
            painter.fillRect(playhead, self.palette().windowText())

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        position, review = event.position(), self._editor.review
        distances = {
            finding: abs(self.get_x(finding.frame) - position.x())
            for finding in (review.findings if review else ())
        }
        if (
            position.y() <= TICK_HEIGHT_PX + 2
            and min(distances.values(), default=99) < TICK_GRAB_PX
        ):
            self._editor.show_finding(min(distances, key=distances.__getitem__))
        else:
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and event.buttons() & Qt.MouseButton.LeftButton:
            fraction = (event.position().x() - MARGIN_PX) / (self.width() - 2 * MARGIN_PX)
            self._player.seek_frame(int(fraction * self._player.frame_count))
