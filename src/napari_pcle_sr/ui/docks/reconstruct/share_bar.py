"""The controls that export frames, a report, images for slides, and scores."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QCheckBox, QLineEdit, QMenu, QVBoxLayout, QWidget

from napari_pcle_sr.core.atomic import find_unused_path
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.redaction import RedactionOptions, describe_redaction
from napari_pcle_sr.data.selection import format_frames, parse_frame_range, parse_frames
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.findings import Finding, create_mosaic_finding
from napari_pcle_sr.io.save import save
from napari_pcle_sr.io.writers import WRITERS
from napari_pcle_sr.pictures import side_by_side, side_by_side_clip
from napari_pcle_sr.review.display import render_finding
from napari_pcle_sr.ui.docks.reconstruct.export_dialogs import confirm_redaction
from napari_pcle_sr.ui.docks.reconstruct.mosaic_bar import MosaicBar
from napari_pcle_sr.ui.state.export_tasks import export_recording, export_scores
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    add_menu_item,
    ask_for_output_path,
    create_button,
    create_column,
    create_row,
)

EXPORT_FORMATS = {writer.suffixes[0]: writer.name for writer in WRITERS}


class ShareBar(QWidget):
    """The export, report and slide buttons, and their options.

    Parameters
    ----------
    session : ReconstructionSession
    mosaic_bar : MosaicBar
        While its mosaics are on screen, they are saved in place of frames.
    get_contrast_limits : callable
        Returns the displayed contrast limits, which the exported images use, or None.
    """

    def __init__(
        self,
        session: ReconstructionSession,
        mosaic_bar: MosaicBar,
        get_contrast_limits: Callable[[], tuple[float, float] | None],
    ) -> None:
        super().__init__()
        self._session, self._get_contrast_limits = session, get_contrast_limits
        self._source, self._mosaic_bar = session.loader.source, mosaic_bar
        self._output_directory, self._report_url = Path(), QUrl()
        self.export_button = create_button(
            "Export",
            "Save the frames, as this method reconstructs them.",
            self._ask_for_export_path,
        )
        self.range_edit = QLineEdit()
        self.range_edit.setPlaceholderText("All frames")
        self.range_edit.setToolTip("The frames of Export, the video and the scores, such as 10-80.")
        self.export_row = create_row(self.export_button, self.range_edit)
        self.report_button = create_button(
            "Save a report…",
            "One web page with images, a wipe and scores, without file names or burnt-in text.",
            partial(self._ask_for_path, "report", {".html": "Web page"}, self.export_report),
        )
        self.report_button.setStyleSheet("font-weight: bold")
        self.open_report_button = create_button(
            "Open the report",
            "View it in your web browser.",
            lambda: QDesktopServices.openUrl(self._report_url),
        )
        self.slides_button = create_button("For slides", "An image, a video or a table.")
        self.slides_menu = QMenu(self)
        self.slides_button.setMenu(self.slides_menu)
        for label, stem, formats, export in (
            (
                "The frame or mosaics on screen…",
                "comparison",
                {".png": "PNG image"},
                self._export_image,
            ),
            ("The recording side by side…", "comparison", {".mp4": "MP4 video"}, self._export_clip),
            ("Every frame's scores…", "scores", {".csv": "CSV table"}, self._export_scores),
        ):
            add_menu_item(
                self.slides_menu, label, partial(self._ask_for_path, stem, formats, export)
            )

        self.frames_edit, self.title_edit, self.note_edit = QLineEdit(), QLineEdit(), QLineEdit()
        self.frames_edit.setPlaceholderText("The one on screen")
        self.frames_edit.setToolTip("The report's frames, for example 3, 10-12.")
        self.title_edit.setToolTip("The report's heading.")
        self.note_edit.setToolTip("Your comments, under the heading.")
        add_frame_button = create_button(
            "Add", "Add the frame on screen to the report. Key: K", self.add_current_frame
        )
        self.shortcuts: dict[str, Callable[[], object]] = {"K": self.add_current_frame}
        self.keep_names_checkbox = QCheckBox("Name the files in the report")
        self.keep_outside_checkbox = QCheckBox("Keep burnt-in text")
        for checkbox in (self.keep_names_checkbox, self.keep_outside_checkbox):
            checkbox.setToolTip("This may identify the patient.")
        self.keep_outside_checkbox.toggled.connect(self._set_keep_outside)
        form = ParameterForm(
            ("Frames", create_row(self.frames_edit, add_frame_button)),
            ("Title", self.title_edit),
            ("Note", self.note_edit),
        )
        options_panel = create_column(form, self.keep_names_checkbox, self.keep_outside_checkbox)
        self.options_button = create_button("Report options", "More frames, a title and a note.")
        self.options_button.setCheckable(True)
        self.options_button.toggled.connect(options_panel.setVisible)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(create_row(self.report_button, self.options_button, self.slides_button))
        for widget in (self.open_report_button, options_panel):
            layout.addWidget(widget)
            widget.hide()
        session.changed.connect(self._update_export_row)
        mosaic_bar.layers.changed.connect(self._update_export_row)
        session.changed.connect(self._reset_on_new_source)
        session.redaction_changed.connect(self._show_redaction)

    def add_current_frame(self) -> None:
        """Add the displayed frame to the report's frames."""
        session = self._session
        assert session.comparison
        with session.tasks.catch_input_errors():
            text = f"{self.frames_edit.text()} {session.scheduler.displayed_index}"
            self.frames_edit.setText(format_frames(parse_frames(text, len(session.comparison))))
            session.tasks.show_message(f"Frames for the report: {self.frames_edit.text()}.")

    def export_report(self, path: Path, overwrite: bool) -> None:
        """Write the HTML report to `path` in the background, with the options on screen."""
        session = self._session
        frames_text, findings = self.frames_edit.text().strip(), self._create_mosaic_findings()
        if not frames_text and not findings:
            frames_text = str(session.scheduler.displayed_index)
        title, note = self.title_edit.text(), self.note_edit.text()
        keep_names = self.keep_names_checkbox.isChecked()
        region, inputs = session.view.region, session.loader.input_paths

        def write_report(comparison: Comparison, redaction: RedactionOptions) -> Path:
            from napari_pcle_sr.report import save_report

            save_report(
                comparison,
                path,
                parse_frames(frames_text, len(comparison)) if frames_text else None,
                findings=findings,
                title=title,
                note=note,
                region=region,
                keep_names=keep_names,
                redaction=redaction,
                overwrite=overwrite,
                inputs=inputs,
            )
            session.tasks.call_on_gui_thread(partial(self._show_open_button, path))
            return path

        self._run_export(write_report)

    def _reset_on_new_source(self) -> None:
        """Clear the options, so that one patient's notes never reach the next one's report."""
        if self._source is not self._session.loader.source:
            self._source = self._session.loader.source
            for line_edit in (self.range_edit, self.frames_edit, self.title_edit, self.note_edit):
                line_edit.clear()
            self.keep_names_checkbox.setChecked(False)
            self.open_report_button.hide()

    def _update_export_row(self) -> None:
        methods, comparison = self._session.methods, self._session.comparison
        shows_mosaics = self._mosaic_bar.layers.is_visible
        subject = "mosaics" if shows_mosaics else "".join(methods[-1:])
        self.export_button.setEnabled(bool(methods))
        self.export_button.setText(f"Export {subject}".strip() + "…")
        self.range_edit.setVisible(not shows_mosaics and len(comparison or ()) > 1)

    def _create_mosaic_findings(self) -> list[Finding]:
        return list(map(create_mosaic_finding, self._mosaic_bar.get_displayed_mosaics().values()))

    def _parse_range(self) -> range:
        return parse_frame_range(self.range_edit.text(), len(self._session.comparison or ()))

    def _ask_for_export_path(self) -> None:
        """Suggest a name that does not repeat the input's, which may identify the patient."""
        session = self._session
        if self._mosaic_bar.layers.is_visible:
            self._mosaic_bar.ask_for_path()
            return
        with session.tasks.catch_input_errors():
            export = partial(export_recording, session, frame_range=self._parse_range())
            ask = partial(ask_for_output_path, self, session.methods[-1], EXPORT_FORMATS, export)
            confirm_redaction(self, session, ask)

    def _export_scores(self, path: Path, overwrite: bool) -> None:
        export_scores(self._session, path, overwrite, self._parse_range())

    def _show_redaction(self) -> None:
        self.keep_outside_checkbox.setChecked(self._session.redaction.keep_outside)

    def _set_keep_outside(self, keep_outside: bool) -> None:
        redaction = self._session.redaction
        self._session.set_redaction(redaction.model_copy(update={"keep_outside": keep_outside}))

    def _ask_for_path(
        self, stem: str, formats: dict[str, str], export: Callable[[Path, bool], object]
    ) -> None:
        """Open a save dialog at an unused name in the last output directory."""

        def on_path_selected(path: Path, overwrite: bool) -> None:
            self._output_directory = path.parent
            with self._session.tasks.catch_input_errors():
                export(path, overwrite)

        (suffix,) = formats
        default_path = find_unused_path(self._output_directory / f"{stem}{suffix}")
        ask = partial(ask_for_output_path, self, str(default_path), formats, on_path_selected)
        if suffix == ".csv":
            ask()
        else:
            confirm_redaction(self, self._session, ask)

    def _show_open_button(self, report_path: Path) -> None:
        self._report_url = QUrl.fromLocalFile(str(report_path.absolute()))
        self.open_report_button.show()

    def _export_image(self, path: Path, overwrite: bool) -> None:
        index, findings = self._session.scheduler.displayed_index, self._create_mosaic_findings()
        region, inputs = self._session.view.region, self._session.loader.input_paths

        def write_image(comparison: Comparison, redaction: RedactionOptions) -> Path:
            if findings:
                redacted = comparison.redact(redaction)
                image = _stack_images([render_finding(redacted, each) for each in findings])
            else:
                image = side_by_side(comparison, index, region=region, redaction=redaction)
            return save(image, path, overwrite=overwrite, inputs=inputs)

        self._run_export(write_image)

    def _export_clip(self, path: Path, overwrite: bool) -> None:
        region, inputs = self._session.view.region, self._session.loader.input_paths
        frame_range = self._parse_range()

        def write_clip(comparison: Comparison, redaction: RedactionOptions) -> Path:
            frames = side_by_side_clip(comparison, region=region, redaction=redaction)
            times = comparison.recording.times
            return save(
                frames,
                path,
                overwrite=overwrite,
                inputs=inputs,
                times=times,
                frame_range=frame_range,
            )

        self._run_export(write_clip)

    def _run_export(self, write_file: Callable[[Comparison, RedactionOptions], Path]) -> None:
        contrast_limits = self._get_contrast_limits()
        redaction = self._session.redaction

        def export_file(comparison: Comparison) -> str:
            comparison.contrast_limits = contrast_limits or comparison.contrast_limits
            path = write_file(comparison, redaction)
            statement = describe_redaction(comparison.input_recording, redaction)
            return f"Saved {path.name}. {statement}".strip()

        self._session.run_export("Saving", export_file)


def _stack_images(images: list[Array]) -> Array:
    """Stack RGB images vertically, padded with black to the greatest width."""
    width = max(image.shape[1] for image in images)
    return np.vstack(
        [np.pad(image, ((0, 0), (0, width - image.shape[1]), (0, 0))) for image in images]
    )
