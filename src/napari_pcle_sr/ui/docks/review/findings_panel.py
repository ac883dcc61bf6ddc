"""The note of the finding on screen, and the list of findings with thumbnails."""

from functools import partial

import numpy as np
from PIL import Image
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QFocusEvent, QIcon, QKeyEvent, QPixmap
from qtpy.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.findings import Finding
from napari_pcle_sr.review.display import render_display_image
from napari_pcle_sr.ui.docks.review.shortcuts import ShortcutTable
from napari_pcle_sr.ui.state.review.editor import ReviewEditor
from napari_pcle_sr.ui.state.review.session import ReviewSession
from napari_pcle_sr.ui.state.tasks import BackgroundTask
from napari_pcle_sr.ui.widgets.controls import create_row
from napari_pcle_sr.ui.widgets.qimage import create_qimage

THUMBNAIL_SIZE_PX = 56


class NoteEdit(QPlainTextEdit):
    """A text box that pauses playback, and gives the keys back to `view` on Enter or Esc."""

    def __init__(self, editor: ReviewEditor, view: QWidget) -> None:
        super().__init__()
        self._editor, self._view = editor, view
        self.setPlaceholderText("Note. Enter ends it.")
        self.setFixedHeight(56)
        self.setStyleSheet("QPlainTextEdit { border: 1px solid gray; font-size: 13px }")
        self.setTabChangesFocus(True)
        self.setAcceptDrops(False)
        self.textChanged.connect(lambda: editor.set_note(self.toPlainText()))

    def focusInEvent(self, event: QFocusEvent | None) -> None:
        self._editor.pause_on_view()
        super().focusInEvent(event)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        ends_note = event and event.key() in (
            Qt.Key.Key_Return,
            Qt.Key.Key_Enter,
            Qt.Key.Key_Escape,
        )
        if event and ends_note and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._view.setFocus()
        else:
            super().keyPressEvent(event)


class FindingsPanel(QWidget):
    """Marks, lists and deletes findings."""

    def __init__(self, session: ReviewSession, view: QWidget, keys: ShortcutTable) -> None:
        super().__init__()
        self._session, self._editor = session, (editor := session.editor)
        self._executor = session.tasks.create_executor()
        self._thumbnails: dict[int, QIcon] = {}  # by frame
        self._findings: tuple[Finding, ...] = ()  # as listed
        self.mark_button = keys.create_button(
            "Mark a finding", "F", "Mark what is on screen, and type a note", self._mark_view
        )
        self.note_edit = NoteEdit(editor, view)
        self.finding_list = QListWidget()
        self.finding_list.setIconSize(QSize(THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX))
        self.finding_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.finding_list.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.finding_list.setMinimumHeight(2 * THUMBNAIL_SIZE_PX)
        self.finding_list.clicked.connect(
            lambda index: editor.show_finding(self._findings[index.row()])
        )
        step_buttons = [
            keys.create_button(label, key, description, partial(editor.show_adjacent_finding, step))
            for label, key, description, step in (
                ("<", "P", "Previous finding", -1),
                (">", "N", "Next finding", 1),
            )
        ]
        self.delete_button = keys.create_button(
            "Delete", "Del", "Delete the finding on screen", editor.remove_view
        )
        self.undo_button = keys.create_button("Undo", "Ctrl+Z", "Undo", editor.undo_change)
        keys.add_shortcut("Backspace", "Delete the last drawing", editor.remove_last_drawing)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self.mark_button)
        layout.addWidget(self.note_edit)
        layout.addWidget(self.finding_list, stretch=1)
        layout.addWidget(create_row(*step_buttons, self.delete_button, self.undo_button))
        session.changed.connect(self._reset_thumbnails)
        editor.changed.connect(self._update_list)
        for source in (session.player, session.mosaics):
            source.changed.connect(self._update_selection)
        self._update_list()

    def _mark_view(self) -> None:
        self._editor.mark_view()
        self.note_edit.setFocus()
        self.note_edit.moveCursor(self.note_edit.textCursor().MoveOperation.End)

    def _reset_thumbnails(self) -> None:
        self._executor.cancel()
        self._thumbnails = {}
        self._update_list()

    def _update_list(self, _: object = None) -> None:
        session, review = self._session, self._editor.review
        self._findings = review.findings if review and session.comparison else ()
        while self.finding_list.count() > len(self._findings):
            self.finding_list.takeItem(len(self._findings))
        for row, finding in enumerate(self._findings):
            item = self.finding_list.item(row) or QListWidgetItem(self.finding_list)
            lines = (
                finding.format_position(session.player.times).replace(" of frames", ""),
                ", ".join(finding.format_measurements(session.pixel_size)),
                " ".join(finding.note.split())[:80],
            )
            item.setText("\n".join(filter(None, lines)))
            item.setIcon(self._thumbnails.get(finding.frame, QIcon()))
            item.setSizeHint(QSize(0, THUMBNAIL_SIZE_PX + 6))
        self.undo_button.setEnabled(bool(review and review.can_undo))
        self._update_selection()
        missing = (each.frame for each in self._findings if each.frame not in self._thumbnails)
        if session.comparison and (index := next(missing, None)) is not None:
            worker = partial(_render_thumbnail, session.comparison, index)
            self._executor.submit("", worker, partial(self._add_thumbnail, index))

    def _add_thumbnail(self, index: int, image: Array) -> None:
        icon, pixmap = QIcon(), QPixmap.fromImage(create_qimage(image))
        for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):  # Qt would tint the selected one
            icon.addPixmap(pixmap, mode)
        self._thumbnails[index] = icon
        self._update_list()

    def _update_selection(self) -> None:
        view = self._editor.view
        keys = [finding.key for finding in self._findings]
        row = keys.index(view.key) if view and view.key in keys else -1
        self.setEnabled(view is not None)
        self.finding_list.setCurrentRow(row)
        self.delete_button.setEnabled(row >= 0)
        if (note := view.note if view else "") != self.note_edit.toPlainText():
            self.note_edit.blockSignals(True)
            self.note_edit.setPlainText(note)
            self.note_edit.blockSignals(False)


def _render_thumbnail(comparison: Comparison, index: int, task: BackgroundTask) -> Array:
    try:
        image = Image.fromarray(render_display_image(comparison, comparison.source_frames[index]))
    except PcleError:  # the player reports a damaged frame
        image = Image.new("L", (1, 1))
    image.thumbnail((2 * THUMBNAIL_SIZE_PX,) * 2)  # for high-density screens
    return np.array(image)
