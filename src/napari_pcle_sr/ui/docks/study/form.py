"""The form that selects a new study's recordings, frames and methods."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QGridLayout,
    QHeaderView,
    QLineEdit,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.data.redaction import RedactionOptions, describe_redaction
from napari_pcle_sr.data.selection import (
    drop_repeated_frames,
    format_frames,
    parse_frames,
    select_frames_evenly,
)
from napari_pcle_sr.evaluation.comparison import REFERENCE, SOURCE, Comparison
from napari_pcle_sr.io.load import load_recording
from napari_pcle_sr.io.reading import prefix_errors
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.study import Study, make_study
from napari_pcle_sr.study.creation import MAX_CLIP_LENGTH
from napari_pcle_sr.study.header import PAGE_SUFFIX, STUDY_SUFFIX
from napari_pcle_sr.study.plan import (
    DEFAULT_DIAGNOSTIC_QUESTION,
    DEFAULT_FRAME_COUNT,
    DEFAULT_QUESTION,
    count_trials,
    get_default_labels,
)
from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock
from napari_pcle_sr.ui.state.tasks import BackgroundTask
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    SourcePicker,
    ask_for_output_path,
    create_advanced_section,
    create_button,
    create_int_box,
    create_label,
    create_row,
)
from napari_pcle_sr.ui.widgets.redaction_dialog import ask_for_redaction

INSTRUCTIONS = (
    "Drop recordings here to create a study, in which readers choose between unlabelled images."
    " Or drop a study to read it."
)
NAME_COLUMN, FRAMES_COLUMN, TRUTH_COLUMN = range(3)
CHECKBOXES_PER_ROW = 3

type FrameSelection = tuple[Comparison, list[int]]


class StudyForm(QWidget):
    """Collects the arguments of `make_study`, and passes the study to `on_study_created`."""

    def __init__(self, dock: BaseDock, on_study_created: Callable[[Study], object]) -> None:
        super().__init__()
        self._dock, self._on_study_created = dock, on_study_created
        self._load_executor = dock.tasks.create_executor()
        self._save_executor = dock.tasks.create_executor()
        self._comparisons: list[Comparison] = []  # one per table row
        self._pending_paths: list[Path] = []

        self.table = QTableWidget(0, 3)
        self.table.setHorizontalHeaderLabels(["Recording", "Frames", "True diagnosis"])
        self.table.setToolTip("Double-click the frames to edit them, for example: 3, 10-12.")
        self.table.setFixedHeight(130)
        self.table.setWordWrap(False)
        if header := self.table.horizontalHeader():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.itemChanged.connect(self._update_trial_count)
        self.source_picker = SourcePicker("Add", "Add a file, or a folder of frames.", folders=True)
        self.source_picker.chosen.connect(lambda path: self.add_recordings([path]))
        self.current_frame_button = create_button(
            "Frame on screen",
            "Add the frame that the Reconstruct dock shows, with its settings.",
            self._add_current_frame,
        )
        self.remove_button = create_button(
            "Remove", "Remove the selected recording.", self._remove_selected_row
        )
        self.method_checkboxes: dict[str, QCheckBox] = {}
        self._checkbox_layout = QGridLayout()
        self.question_edit = QLineEdit()
        self.question_edit.setToolTip("The question that readers see above the images.")
        self.diagnoses_edit = QLineEdit()
        self.diagnoses_edit.setPlaceholderText("None: compare pairs")
        self.diagnoses_edit.setToolTip("The diagnoses to choose from, like this: normal; adenoma.")
        self.diagnoses_edit.textChanged.connect(self._update_trial_count)
        self.clip_length_box = create_int_box(
            "clip_length", "Clip length", "Images that play in a loop.", 1, 1, MAX_CLIP_LENGTH
        )
        self.seed_box = create_int_box(
            "seed", "Seed", "With a reader's name, it sets the order of pairs.", 0, 0, 2**31 - 1
        )
        self.trial_count_label = create_label()
        self.save_button = create_button(
            "Save the study…",
            "Save one file for your readers, without file names or text around the images.",
            self._ask_for_study_path,
        )

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (
            create_label(INSTRUCTIONS),
            self.table,
            create_row(self.source_picker, self.current_frame_button, self.remove_button),
        ):
            layout.addWidget(widget)
        layout.addLayout(self._checkbox_layout)
        for widget in (
            ParameterForm(
                ("Question", self.question_edit),
                ("Diagnoses", self.diagnoses_edit),
                self.clip_length_box,
            ),
            create_advanced_section(ParameterForm(self.seed_box)),
            self.trial_count_label,
            self.save_button,
        ):
            layout.addWidget(widget)
        self._update_trial_count()

    def add_recordings(self, paths: list[Path]) -> None:
        """Load each path as one recording, in the background. A failure does not stop the rest."""
        self.source_picker.set_value(None)
        self._dock.tasks.show_message("")
        self._pending_paths = [*(self._pending_paths if self._load_executor.task else ()), *paths]
        self._load_next_recording()

    def _load_next_recording(self) -> None:
        if not self._pending_paths:
            return
        path = self._pending_paths[0]

        def load_selection(task: BackgroundTask) -> FrameSelection:
            recording = load_recording(path)
            with prefix_errors(recording.name):
                comparison = Comparison(recording)
            return comparison, drop_repeated_frames(
                recording, select_frames_evenly(len(recording), DEFAULT_FRAME_COUNT)
            )

        def advance_queue() -> None:
            del self._pending_paths[0]
            self._load_next_recording()

        def on_loaded(selection: FrameSelection) -> None:
            sources = selection[0].recording.sources
            if all(sources != comparison.recording.sources for comparison in self._comparisons):
                self._append_row(*selection)
            advance_queue()

        def on_error(message: str) -> None:
            self._dock.tasks.show_error(f"{self._dock.tasks.message} {message}".strip())
            advance_queue()

        self._load_executor.submit(f"Opening {path.name}", load_selection, on_loaded, on_error)

    def _add_current_frame(self) -> None:
        reconstruct_dock = find_reconstruct_dock(self._dock.viewer)
        with self._dock.tasks.catch_input_errors():
            if not reconstruct_dock or not (comparison := reconstruct_dock.session.comparison):
                raise InputError("No recording is open in the Reconstruct dock.")
            self._dock.tasks.show_message("")
            frame_index = reconstruct_dock.session.scheduler.displayed_index
            if comparison not in self._comparisons:
                self._append_row(comparison, [frame_index])
                return
            item = self._get_frames_item(self._comparisons.index(comparison))
            frame_indices = parse_frames(f"{item.text()} {frame_index}", len(comparison))
            item.setText(format_frames(frame_indices))

    def _append_row(self, comparison: Comparison, frame_indices: list[int]) -> None:
        name_item = QTableWidgetItem(comparison.recording.name)
        name_item.setFlags(name_item.flags() & ~Qt.ItemFlag.ItemIsEditable)
        self.table.insertRow(row := len(self._comparisons))
        self.table.setItem(row, NAME_COLUMN, name_item)
        self.table.setItem(row, FRAMES_COLUMN, QTableWidgetItem(format_frames(frame_indices)))
        self._comparisons.append(comparison)
        self._rebuild_method_checkboxes()

    def _remove_selected_row(self) -> None:
        if self._comparisons:
            row = range(len(self._comparisons))[self.table.currentRow()]  # -1 with no selection
            del self._comparisons[row]
            self.table.removeRow(row)
            self._rebuild_method_checkboxes()

    def _rebuild_method_checkboxes(self) -> None:
        """Show a checkbox for each label that is available for every recording."""
        checked_labels = self._get_checked_labels()
        tooltip_maps = [_get_label_tooltips(comparison) for comparison in self._comparisons]
        common_tooltips = {
            label: tooltip
            for label, tooltip in (tooltip_maps[0].items() if tooltip_maps else ())
            if all(label in tooltips for tooltips in tooltip_maps)
        }
        if tooltip_maps and not checked_labels:
            checked_labels = get_default_labels(self._comparisons[0])
        if tooltip_maps and len(common_tooltips.keys() & checked_labels) < 2:  # mixed modalities
            last_method = [label for label in common_tooltips if label != REFERENCE][-1]
            checked_labels = [SOURCE, last_method]
        for checkbox in self.method_checkboxes.values():
            checkbox.setParent(None)
        self.method_checkboxes = {label: QCheckBox(label) for label in common_tooltips}
        for index, (label, checkbox) in enumerate(self.method_checkboxes.items()):
            checkbox.setToolTip(common_tooltips[label])
            checkbox.setChecked(label in checked_labels)
            checkbox.toggled.connect(self._update_trial_count)
            self._checkbox_layout.addWidget(checkbox, *divmod(index, CHECKBOXES_PER_ROW))
        self._update_trial_count()

    def _get_checked_labels(self) -> list[str]:
        return [label for label, checkbox in self.method_checkboxes.items() if checkbox.isChecked()]

    def _get_frames_item(self, row: int) -> QTableWidgetItem:
        item = self.table.item(row, FRAMES_COLUMN)
        assert item is not None
        return item

    def _parse_selections(self) -> list[FrameSelection]:
        selections = []
        for row, comparison in enumerate(self._comparisons):
            with prefix_errors(comparison.recording.name):
                frame_indices = parse_frames(self._get_frames_item(row).text(), len(comparison))
            selections.append((comparison, frame_indices))
        return selections

    def _get_diagnoses(self) -> list[str]:
        return [name for part in self.diagnoses_edit.text().split(";") if (name := part.strip())]

    def _ask_for_study_path(self) -> None:
        self._ask_for_redactions([])

    def _ask_for_redactions(self, redactions: list[RedactionOptions]) -> None:
        """Preview each recording that has no item in `redactions` yet, and then ask for a path."""
        if len(redactions) < len(selections := self._parse_selections()):
            comparison, frame_indices = selections[len(redactions)]
            ask_for_redaction(
                self,
                comparison.input_recording,
                RedactionOptions(),
                lambda redaction: self._ask_for_redactions([*redactions, redaction]),
                frame_indices[0],
            )
            return
        file_types = {STUDY_SUFFIX: "Reader study for napari", PAGE_SUFFIX: "Page for any browser"}
        if self._get_diagnoses() or self.clip_length_box.value > 1:
            del file_types[STUDY_SUFFIX]
        ask_for_output_path(self, "study", file_types, partial(self._save_study, redactions))

    def _update_trial_count(self) -> None:
        is_diagnostic = bool(self._get_diagnoses())
        self.table.setColumnHidden(TRUTH_COLUMN, not is_diagnostic)
        self.question_edit.setPlaceholderText(
            DEFAULT_DIAGNOSTIC_QUESTION if is_diagnostic else DEFAULT_QUESTION
        )
        trial_count, text = 0, "Tick a method." if is_diagnostic else "Tick at least two methods."
        try:
            frame_count = sum(len(frame_indices) for _, frame_indices in self._parse_selections())
            if trial_count := count_trials(
                frame_count, len(self._get_checked_labels()), is_diagnostic
            ):
                text = f"Questions for each reader: {trial_count:,}."
        except PcleError as error:
            text = str(error)
        self.trial_count_label.setText(text if self._comparisons else "")
        self.save_button.setEnabled(trial_count > 0)

    def _save_study(self, redactions: list[RedactionOptions], path: Path, overwrite: bool) -> None:
        selections, labels = self._parse_selections(), self._get_checked_labels()
        truth_items = (self.table.item(row, TRUTH_COLUMN) for row in range(len(selections)))
        diagnoses = self._get_diagnoses()
        create_study = partial(
            make_study,
            seed=self.seed_box.value,
            question=self.question_edit.text().strip(),
            diagnoses=diagnoses,
            truths=[item.text().strip() if item and diagnoses else None for item in truth_items],
            clip_length=self.clip_length_box.value,
            redactions=redactions,
            overwrite=overwrite,
        )

        def write_study(task: BackgroundTask) -> tuple[Study, list[str]]:
            study = create_study(path, selections, labels)
            warnings = {
                describe_redaction(comparison.input_recording, redaction)
                for (comparison, _), redaction in zip(selections, redactions, strict=True)
            }
            return study, sorted(warnings - {""})

        def on_saved(result: tuple[Study, list[str]]) -> None:
            study, warnings = result
            self._on_study_created(study)
            if path.suffix.lower() == PAGE_SUFFIX:
                warnings.append(
                    f"Send it to your readers. Keep {study.path.name}, which unblinds it."
                )
            self._dock.tasks.show_message(" ".join([f"Saved {path.name}.", *warnings]))

        self._dock.tasks.show_message("")
        self._save_executor.submit("Creating the study", write_study, on_saved)


def _get_label_tooltips(comparison: Comparison) -> dict[str, str]:
    """Return a tooltip for each label that a study of this recording can include."""
    tooltips = {SOURCE: "The unprocessed recording."}
    tooltips |= {method.name: method.summary for method in list_methods(comparison.recording.kind)}
    if comparison.references is not None:
        tooltips[REFERENCE] = "The reference image."
    return tooltips
