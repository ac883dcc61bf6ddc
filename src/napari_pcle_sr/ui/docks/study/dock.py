"""The Reader study dock: create a study, run blinded readings, and summarise the answers."""

from functools import partial
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QFileDialog, QLabel, QLineEdit

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.study import Sitting, Study, answers_beside, merge, save_summary
from napari_pcle_sr.study.header import ANSWERS_SUFFIX, STUDY_SUFFIX
from napari_pcle_sr.study.records import AnswerLog
from napari_pcle_sr.ui.docks.base import DOCK_WIDTH, BaseDock
from napari_pcle_sr.ui.docks.study.form import StudyForm
from napari_pcle_sr.ui.docks.study.reading_window import ReadingWindow
from napari_pcle_sr.ui.widgets.controls import (
    ask_for_file,
    ask_for_output_path,
    create_button,
    create_column,
    create_label,
    create_row,
)


class StudyDock(BaseDock):
    """Shows the form or an open study. Method names stay hidden until the summary is saved."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._summary_executor = self.tasks.create_executor()
        self.study: Study | None = None
        self.reading_window: ReadingWindow | None = None
        self._extra_log_paths: list[Path] = []  # outside the study's directory

        self.form = StudyForm(self, self._set_study)
        ask_for_study = partial(
            ask_for_file, self, "Choose a study", self.open, f"Reader study (*{STUDY_SUFFIX})"
        )
        self.open_button = create_button(
            "Open a study…", "Read a study, or summarise it.", ask_for_study
        )
        self.new_button = create_button(
            "New study", "Close this study and create another.", partial(self._set_study, None)
        )
        self.title_label, self.progress_label, self.plot_label = (
            create_label(),
            create_label(),
            QLabel(),
        )
        self.title_label.setStyleSheet("font-weight: bold")
        self.reader_edit = QLineEdit()
        self.reader_edit.setPlaceholderText("Your name or initials")
        self.reader_edit.setToolTip("Enter the same name to resume an earlier reading.")
        self.reader_edit.returnPressed.connect(self._start_reading)
        self.start_button = create_button(
            "Start reading",
            "Show the pairs full screen. Answer with the arrow keys.",
            self._start_reading,
        )
        self.add_answers_button = create_button(
            "Add answers…",
            "Add the answer files of other readers, or drop them here.",
            self._ask_for_answers,
        )
        self.summary_button = create_button(
            "Save the summary…",
            "Save a plot and tables of each method's results. This unblinds the study.",
            partial(
                ask_for_output_path, self, "summary", {".csv": "CSV table"}, self._save_summary
            ),
        )
        self._study_panel = create_column(
            self.title_label,
            create_row(self.reader_edit, self.start_button),
            self.progress_label,
            create_row(self.add_answers_button, self.summary_button),
            self.plot_label,
        )
        self.add_widgets(
            create_row(self.open_button, self.new_button), self.form, self._study_panel
        )
        self._set_study(None)

    def open(self, path: Path) -> None:
        """Open a .pclestudy file, or show why it cannot be read."""
        with self.tasks.catch_input_errors():
            self._set_study(Study(path))

    def handle_drop(self, paths: list[Path]) -> None:
        study_paths, log_paths = (
            [path for path in paths if path.suffix.lower() == suffix]
            for suffix in (STUDY_SUFFIX, ANSWERS_SUFFIX)
        )
        with self.tasks.catch_input_errors():
            if len(study_paths) > 1:
                raise InputError("Drop one study at a time.")
            if study_paths:
                self._set_study(Study(study_paths[0]))
            if log_paths:
                self._add_answers(log_paths)
            if not study_paths and not log_paths:
                self._set_study(None)
                self.form.add_recordings(paths)

    def on_close(self) -> None:
        if self.reading_window:
            self.reading_window.reject()

    def _set_study(self, study: Study | None) -> None:
        self.study, self._extra_log_paths = study, []
        self.tasks.show_message("")
        self.plot_label.clear()
        self.form.setVisible(study is None)
        for widget in (self._study_panel, self.new_button):
            widget.setVisible(study is not None)
        if study:
            self.title_label.setText(study.path.name)
            self.reader_edit.setFocus()
            self._update_progress_label()

    def _read_logs(self, *additional_paths: Path) -> list[AnswerLog]:
        assert self.study
        logs = merge(
            [*answers_beside(self.study), *self._extra_log_paths, *additional_paths], self.study
        )
        if logs and logs[0].header.study != self.study.plan.id:
            raise InputError(f"{logs[0].path.name} belongs to another study.")
        return logs

    def _update_progress_label(self) -> None:
        assert self.study
        self.progress_label.setText(
            heading := f"Questions for each reader: {self.study.trial_count:,}."
        )
        with self.tasks.catch_input_errors():
            answer_counts = {log.header.reader: len(log.answers) for log in self._read_logs()}
            lines = (f"{reader} has answered {count:,}." for reader, count in answer_counts.items())
            self.progress_label.setText("\n".join([heading, *lines]))

    def _start_reading(self) -> None:
        assert self.study
        with self.tasks.catch_input_errors():
            self.reading_window = ReadingWindow(self, Sitting(self.study, self.reader_edit.text()))
            self._summary_executor.cancel()
            self.plot_label.clear()
            self.tasks.show_message("")
            self.reading_window.finished.connect(self._on_reading_finished)
            if screen := self.screen():  # showFullScreen needs a window manager
                self.reading_window.setGeometry(screen.geometry())
            self.reading_window.showFullScreen()
            self.reading_window.activateWindow()

    def _on_reading_finished(self) -> None:
        assert self.reading_window
        self.tasks.show_message(
            f"Your answers are in {self.reading_window.sitting.path.name}, next to the study file."
        )
        self.reading_window.deleteLater()
        self.reading_window = None
        self.reader_edit.clear()  # the next reader must not resume under this name
        self._update_progress_label()

    def _ask_for_answers(self) -> None:
        file_names, _ = QFileDialog.getOpenFileNames(
            self, "Choose answers", "", f"Answers (*{ANSWERS_SUFFIX})"
        )
        self._add_answers([Path(name) for name in file_names])

    def _add_answers(self, paths: list[Path]) -> None:
        with self.tasks.catch_input_errors():
            if not self.study:
                raise InputError("Open the study that these answers belong to first.")
            self._read_logs(*paths)
            self._extra_log_paths += paths
            self.tasks.show_message("")
            self.plot_label.clear()
            self._update_progress_label()

    def _save_summary(self, path: Path, overwrite: bool) -> None:
        with self.tasks.catch_input_errors():
            write_summary = partial(save_summary, self._read_logs(), path, overwrite=overwrite)
            self.tasks.show_message("")
            self._summary_executor.submit(
                "Summarising", lambda _: write_summary(), self._on_summary_saved
            )

    def _on_summary_saved(self, paths: list[Path]) -> None:
        *names, last_name = (path.name for path in paths)
        self.tasks.show_message(f"Saved {', '.join(names)} and {last_name}.")
        if (plot_path := paths[1]).suffix != ".png":
            return
        pixel_ratio, pixmap = self.devicePixelRatioF(), QPixmap()
        pixmap.loadFromData(plot_path.read_bytes())
        transformation_mode = Qt.TransformationMode.SmoothTransformation
        pixmap = pixmap.scaledToWidth(round((DOCK_WIDTH - 30) * pixel_ratio), transformation_mode)
        pixmap.setDevicePixelRatio(pixel_ratio)
        self.plot_label.setPixmap(pixmap)
