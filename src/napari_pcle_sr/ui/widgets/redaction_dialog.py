"""The dialog that previews a redaction before a file is saved, and edits its boxes."""

from collections.abc import Callable

from qtpy.QtCore import QPointF, QRectF, Qt, Signal  # type: ignore[attr-defined]
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QSlider, QVBoxLayout, QWidget

from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import Box, RedactionOptions, describe_redaction
from napari_pcle_sr.ui.state.redaction_preview import REDACTION_TINT, RedactionPreview
from napari_pcle_sr.ui.state.tasks import TaskManager
from napari_pcle_sr.ui.widgets.controls import create_button, create_label, create_row
from napari_pcle_sr.ui.widgets.qimage import create_qimage

INSTRUCTIONS = (
    "What is tinted blue will be black in the saved file. Drag to cover more in every frame;"
    " right-click a box to remove it."
)
KEEP_OUTSIDE_LABEL = "Keep burnt-in text"


def ask_for_redaction(
    parent: QWidget,
    recording: Recording,
    options: RedactionOptions,
    on_accepted: Callable[[RedactionOptions], object],
    frame_index: int = 0,
) -> None:
    """Open a `RedactionDialog` without blocking, and call `on_accepted` unless it is cancelled.

    Fibre signals have no burnt-in text, so for them `on_accepted(options)` is called at once.
    """
    if not recording.modality.has_camera_frames:
        on_accepted(options)
        return
    dialog = RedactionDialog(parent, recording, options, frame_index)
    dialog.accepted.connect(lambda: on_accepted(dialog.options))
    dialog.open()


class BoxEditor(QWidget):
    """An image on which boxes are dragged.

    Attributes
    ----------
    boxes : list of (top, left, bottom, right)
        On a grid of `grid_shape` that spans the image.
    """

    changed = Signal()

    def __init__(self, boxes: tuple[Box, ...]) -> None:
        super().__init__()
        self.boxes, self.grid_shape, self.image = list(boxes), (1, 1), QImage()
        self._drag: tuple[QPointF, QPointF] | None = None
        self.setMinimumSize(420, 380)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def get_image_rect(self) -> QRectF:
        """Return where the image is drawn, in the widget's coordinates."""
        height, width = self.grid_shape
        zoom = min(self.width() / width, self.height() / height)
        rect = QRectF(0, 0, zoom * width, zoom * height)
        rect.moveCenter(QRectF(self.rect()).center())
        return rect

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter, rect = QPainter(self), self.get_image_rect()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(rect, self.image)
        zoom = rect.width() / self.grid_shape[1]
        painter.translate(rect.topLeft())
        painter.setPen(QColor("yellow"))
        painter.setBrush(QColor(*REDACTION_TINT, 150))
        for top, left, bottom, right in filter(None, [*self.boxes, self._get_dragged_box()]):
            painter.drawRect(QRectF(QPointF(left, top) * zoom, QPointF(right, bottom) * zoom))
        painter.end()

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is None or self.image.isNull():
            return
        point = self._map_to_grid(event)
        if event.button() == Qt.MouseButton.LeftButton:
            self._drag = point, point
        elif event.button() == Qt.MouseButton.RightButton:
            self.set_boxes(
                [
                    box
                    for box in self.boxes
                    if not (box[0] <= point.y() < box[2] and box[1] <= point.x() < box[3])
                ]
            )

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self._drag:
            self._drag = self._drag[0], self._map_to_grid(event)
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        self.mouseMoveEvent(event)
        box, self._drag = self._get_dragged_box(), None
        if box:
            self.set_boxes([*self.boxes, box])

    def set_boxes(self, boxes: list[Box]) -> None:
        """Replace the boxes."""
        self.boxes = boxes
        self.update()
        self.changed.emit()

    def _map_to_grid(self, event: QMouseEvent) -> QPointF:
        rect = self.get_image_rect()
        return (event.position() - rect.topLeft()) * (self.grid_shape[1] / rect.width())

    def _get_dragged_box(self) -> Box | None:
        """Round the drag outwards to whole pixels inside the image; None if it has no area."""
        if not self._drag:
            return None
        image_rect = QRectF(0, 0, *self.grid_shape[::-1])
        if (dragged_rect := QRectF(*self._drag).normalized() & image_rect).isEmpty():
            return None
        rect = dragged_rect.toAlignedRect()
        return rect.top(), rect.left(), rect.top() + rect.height(), rect.left() + rect.width()


class RedactionDialog(QDialog):
    """Shows what is redacted in any frame. The frames are read and searched in the background."""

    _callback_queued = Signal(object)

    def __init__(
        self, parent: QWidget, recording: Recording, options: RedactionOptions, frame_index: int
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check the redaction")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._recording, self._preview = recording, RedactionPreview(recording)
        self._callback_queued.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)
        self.tasks = TaskManager(self._callback_queued.emit)
        self._executor = self.tasks.create_executor()

        self.editor = BoxEditor(options.boxes)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, len(recording) - 1)
        self.slider.setValue(frame_index)
        self.slider.setToolTip("The frame that is previewed.")
        self.keep_outside_checkbox = QCheckBox(KEEP_OUTSIDE_LABEL)
        self.keep_outside_checkbox.setToolTip("This may identify the patient.")
        self.keep_outside_checkbox.setChecked(options.keep_outside)
        clear_button = create_button(
            "Remove the boxes", "Remove every box.", lambda: self.editor.set_boxes([])
        )
        self.status_label = create_label("Searching for text…")
        self.status_label.setMinimumHeight(3 * self.fontMetrics().height())
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.continue_button = create_button("Continue…", "Choose the file to save.")
        buttons.addButton(self.continue_button, QDialogButtonBox.ButtonRole.AcceptRole)
        self.continue_button.setDefault(True)
        self.continue_button.setEnabled(False)

        layout = QVBoxLayout(self)
        layout.addWidget(create_label(INSTRUCTIONS))
        layout.addWidget(self.editor, stretch=1)
        controls = create_row(self.keep_outside_checkbox, clear_button)
        for widget in (self.slider, self.status_label, controls, buttons):
            layout.addWidget(widget)
        self.slider.setVisible(len(recording) > 1)
        self.resize(600, 660)

        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.destroyed.connect(self.tasks.close)
        for signal in (
            self.slider.valueChanged,
            self.keep_outside_checkbox.toggled,
            self.editor.changed,
        ):
            signal.connect(self._submit_preview)
        self._submit_preview()

    @property
    def options(self) -> RedactionOptions:
        """The options on screen."""
        keep_outside = self.keep_outside_checkbox.isChecked()
        return RedactionOptions(keep_outside=keep_outside, boxes=tuple(self.editor.boxes))

    def done(self, result: int) -> None:
        self.tasks.close()
        super().done(result)

    def _run_callback(self, callback: Callable[[], object]) -> None:
        callback()

    def _submit_preview(self) -> None:
        recording, preview = self._recording, self._preview
        index, options = self.slider.value(), self.options

        def render_preview(_: object) -> tuple[QImage, tuple[int, int], str]:
            image = create_qimage(preview.render_frame(index, options.keep_outside))
            return image, recording.field.shape, describe_redaction(recording, options)

        def show_preview(result: tuple[QImage, tuple[int, int], str]) -> None:
            self.editor.image, self.editor.grid_shape, statement = result
            self.editor.update()
            self.status_label.setText(f"Frame {index}. {statement}")
            self.continue_button.setEnabled(True)

        self._executor.submit("", render_preview, show_preview, self.status_label.setText)
