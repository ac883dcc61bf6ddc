"""The blinded reading window. It is full screen, so that it hides napari's layer names."""

from collections.abc import Callable
from functools import partial
from time import monotonic

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import QDialog, QVBoxLayout, QWidget

from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.study import ReaderChoice, Sitting
from napari_pcle_sr.ui.widgets.controls import create_button, create_label, create_row
from napari_pcle_sr.ui.widgets.qimage import create_qimage

PANE_GAP_PX = 12
MAX_ZOOM = 16
ZOOM_PER_WHEEL_STEP = 1.25
NAVIGATION_HINT = "Scroll to zoom both images, and drag to pan."
COMPLETION_MESSAGE = "That was the last pair. Thank you; your answers are saved."


class ImagePairView(QWidget):
    """Two images of equal size, with synchronised zoom and pan."""

    def __init__(self) -> None:
        super().__init__()
        self._drag_position = QPointF()
        self.set_images([])

    def set_images(self, images: list[Array]) -> None:
        """Show two (h, w, 3) uint8 images, or none, and reset the zoom."""
        self._images = [create_qimage(image) for image in images]
        self._zoom = 1.0
        self._view_origin = QPointF()  # top left of the visible area, as a fraction of the image
        self.update()

    @property
    def pane_rects(self) -> list[QRectF]:
        """The left and the right image's rectangle, in widget coordinates."""
        if not self._images:
            return []
        max_width, aspect_mode = (
            (self.width() - PANE_GAP_PX) // 2,
            Qt.AspectRatioMode.KeepAspectRatio,
        )
        size = self._images[0].size().scaled(max_width, self.height(), aspect_mode)
        centre_x, top = self.width() // 2, (self.height() - size.height()) // 2
        left_edges = centre_x - PANE_GAP_PX // 2 - size.width(), centre_x + PANE_GAP_PX // 2
        return [QRectF(left, top, size.width(), size.height()) for left in left_edges]

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for image, pane_rect in zip(self._images, self.pane_rects, strict=True):
                width, height = image.width(), image.height()
                left, top = self._view_origin.x() * width, self._view_origin.y() * height
                source_rect = QRectF(left, top, width / self._zoom, height / self._zoom)
                painter.drawImage(pane_rect, image, source_rect)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and (pane_rects := self.pane_rects):
            position, step_count = event.position(), event.angleDelta().y() / 120
            pane_rect = pane_rects[position.x() > self.width() / 2]
            anchor = self._normalise_offset(position - pane_rect.topLeft())
            zoom = min(max(self._zoom * ZOOM_PER_WHEEL_STEP**step_count, 1), MAX_ZOOM)
            self._set_view(self._view_origin + anchor * (1 / self._zoom - 1 / zoom), zoom)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event:
            self._drag_position = event.position()

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self._images:
            offset = self._normalise_offset(event.position() - self._drag_position)
            self._drag_position = event.position()
            self._set_view(self._view_origin - offset / self._zoom, self._zoom)

    def _normalise_offset(self, offset: QPointF) -> QPointF:
        """Convert an offset in pixels to fractions of the pane size."""
        size = self.pane_rects[0].size()
        return QPointF(offset.x() / max(size.width(), 1), offset.y() / max(size.height(), 1))

    def _set_view(self, origin: QPointF, zoom: float) -> None:
        """Apply `zoom` and `origin`, clamped so that the view stays inside the image."""
        x, y = (min(max(fraction, 0), 1 - 1 / zoom) for fraction in (origin.x(), origin.y()))
        self._view_origin, self._zoom = QPointF(x, y), zoom
        self.update()


class ReadingWindow(QDialog):
    """A modal dialog that presents the trials of `sitting` and records the answers."""

    def __init__(self, parent: QWidget, sitting: Sitting) -> None:
        super().__init__(parent)
        self.sitting, self._trial_start_time = sitting, 0.0
        self.setWindowTitle("Reader study")
        self.question_label = create_label(sitting.study.plan.question)
        self.pair_view, self.status_label = ImagePairView(), create_label()
        self.question_label.setStyleSheet("font-size: 16pt")
        for label in (self.question_label, self.status_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)

        choose_left, choose_neither, choose_right = (
            partial(self._submit_answer, choice)
            for choice in (ReaderChoice.LEFT, ReaderChoice.NO_DIFFERENCE, ReaderChoice.RIGHT)
        )
        undo_answer = partial(self._apply_action, sitting.undo_answer)
        actions: dict[Qt.Key, tuple[str, str, Callable[[], object]]] = {
            Qt.Key.Key_Backspace: ("Back (Backspace)", "Answer the last pair again.", undo_answer),
            Qt.Key.Key_Left: ("Left (←)", "You prefer the left image.", choose_left),
            Qt.Key.Key_Down: ("No difference (↓)", "You prefer neither.", choose_neither),
            Qt.Key.Key_Right: ("Right (→)", "You prefer the right image.", choose_right),
            Qt.Key.Key_Escape: ("Stop (Esc)", "Enter the same name to resume.", self.reject),
        }
        self.buttons = {int(key): create_button(*action) for key, action in actions.items()}
        for button in self.buttons.values():
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # arrow keys must not move the focus
            button.setAutoDefault(False)
            button.setMinimumHeight(36)
        layout, button_row = QVBoxLayout(self), create_row(*self.buttons.values())
        for widget in (self.question_label, self.pair_view, self.status_label, button_row):
            layout.addWidget(widget, stretch=widget is self.pair_view)
        self.setModal(True)
        self._show_current_trial()

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        """Click the key's button. Auto-repeat is ignored, so a held key answers once."""
        if event and not event.isAutoRepeat() and event.key() in self.buttons:
            self.buttons[event.key()].click()

    def _submit_answer(self, choice: ReaderChoice) -> None:
        response_time = monotonic() - self._trial_start_time
        self._apply_action(partial(self.sitting.answer, choice, response_time))

    def _apply_action(self, action: Callable[[], object]) -> None:
        """Run `action` on the sitting. If it fails, show the same trial with the error."""
        try:
            action()
        except PcleError as error:
            self._show_current_trial(str(error))
        else:
            self._show_current_trial()

    def _show_current_trial(self, error_message: str = "") -> None:
        sitting, images = self.sitting, []
        try:
            images = sitting.study.pictures(sitting.trial) if sitting.trial else []
        except PcleError as error:
            error_message = str(error)
        self.pair_view.set_images(images)
        progress = f"Pair {sitting.answered_count + 1:,} of {sitting.study.trial_count:,}."
        status = f"{progress} {NAVIGATION_HINT}" if images else COMPLETION_MESSAGE
        self.status_label.setText(error_message or status)
        self.status_label.setStyleSheet("background: #9c2a2a; color: white" * bool(error_message))
        for key in (Qt.Key.Key_Left, Qt.Key.Key_Down, Qt.Key.Key_Right):
            self.buttons[key].setEnabled(bool(images))
        self.buttons[Qt.Key.Key_Backspace].setEnabled(sitting.answered_count > 0)
        self._trial_start_time = monotonic()
