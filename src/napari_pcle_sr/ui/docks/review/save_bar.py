"""The buttons that save a report, an image or a video."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QLineEdit, QMenu, QVBoxLayout, QWidget

from napari_pcle_sr.core.atomic import find_unused_path
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.review.export import ReviewExporter
from napari_pcle_sr.ui.docks.review.shortcuts import ShortcutTable
from napari_pcle_sr.ui.state.review.session import ReviewSession
from napari_pcle_sr.ui.widgets.controls import (
    add_menu_item,
    ask_for_output_path,
    create_button,
    create_row,
)
from napari_pcle_sr.ui.widgets.redaction_dialog import ask_for_redaction

FORMAT_NAMES = {".html": "Web page", ".png": "PNG image", ".mp4": "MP4 video"}


class SaveBar(QWidget):
    """Each export previews the redaction, asks for a path, and then runs in the background.

    Attributes
    ----------
    title_edit : QLineEdit
        The report's heading, for the caller to lay out.
    """

    def __init__(self, session: ReviewSession, keys: ShortcutTable) -> None:
        super().__init__()
        self._session, self._review = session, session.editor.review
        self._output_directory, self._saved_url = Path(), QUrl()
        self.title_edit = QLineEdit()
        self.report_button = keys.create_button(
            "Save a report…", "Ctrl+S", "Save the findings as one web page", self._save_report
        )
        self.report_button.setStyleSheet("font-weight: bold")
        self.export_button = create_button("Export", "An image or a video, for slides.")
        self.export_menu = QMenu(self)
        self.export_button.setMenu(self.export_menu)
        add_menu_item(self.export_menu, "The image on screen…", self._save_image)
        add_menu_item(self.export_menu, "Enhanced video…", partial(self._save_video, False))
        add_menu_item(self.export_menu, "Side-by-side video…", partial(self._save_video, True))
        self.open_button = create_button(
            "", "View what was saved.", lambda: QDesktopServices.openUrl(self._saved_url)
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(create_row(self.report_button, self.export_button))
        layout.addWidget(self.open_button)
        self.open_button.hide()
        self.setEnabled(False)
        session.changed.connect(self._update_controls)

    def _update_controls(self) -> None:
        self.setEnabled(self._session.comparison is not None)
        if self._review is not self._session.editor.review:  # keep patients' reports apart
            self._review = self._session.editor.review
            self.title_edit.clear()
            self.open_button.hide()

    def _save_report(self) -> None:
        view, title = self._session.editor.view, self.title_edit.text()
        self._start_export(
            "report.html", partial(ReviewExporter.save_report, view=view, title=title)
        )

    def _save_image(self) -> None:
        if view := self._session.editor.view:
            self._start_export("image.png", partial(ReviewExporter.save_image, finding=view))

    def _save_video(self, side_by_side: bool) -> None:
        frame_range = self._session.player.selection
        export = partial(
            ReviewExporter.save_video, frame_range=frame_range, side_by_side=side_by_side
        )
        self._start_export("comparison.mp4" if side_by_side else "enhanced.mp4", export)

    def _start_export(self, default_name: str, export: Callable[..., Path]) -> None:
        """Run `export(exporter, path, overwrite=...)` once both dialogs are accepted."""
        session = self._session
        comparison, review = session.comparison, session.editor.review
        assert comparison
        assert review
        session.editor.pause_on_view()

        def submit_export(keep_outside: bool, path: Path, overwrite: bool) -> None:
            def write_file() -> Path:
                exporter = ReviewExporter(
                    review,
                    comparison.methods[-1],
                    comparison.options,
                    recording=comparison.recording,
                    keep_outside=keep_outside,
                )
                return export(exporter, path, overwrite=overwrite)

            self._output_directory = path.parent
            session.run_export(write_file, self._on_saved)

        def ask_for_path(redaction: RedactionOptions) -> None:
            session.set_boxes(review, redaction)
            path = find_unused_path(self._output_directory / default_name)
            formats = {path.suffix: FORMAT_NAMES[path.suffix]}
            on_selected = partial(submit_export, redaction.keep_outside)
            ask_for_output_path(self, str(path), formats, on_selected)

        redaction = RedactionOptions(boxes=review.state.boxes)
        ask_for_redaction(
            self, comparison.recording, redaction, ask_for_path, session.player.position
        )

    def _on_saved(self, path: Path) -> None:
        self._session.tasks.show_message(f"Saved {path.name}.")
        self._saved_url = QUrl.fromLocalFile(str(path.absolute()))
        self.open_button.setText("Open the report" if path.suffix == ".html" else "Open the file")
        self.open_button.show()
