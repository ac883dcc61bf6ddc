"""The table of methods with the displayed frame's scores, and the plot of scores over time."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QVBoxLayout,
    QWidget,
)

from napari_pcle_sr.evaluation.comparison import SCORE_DESCRIPTIONS, Comparison
from napari_pcle_sr.methods.registry import Method
from napari_pcle_sr.pictures import format_score
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.widgets.controls import create_button, create_column, create_label
from napari_pcle_sr.ui.widgets.line_plot import LinePlot

COLUMN_TOOLTIPS = {
    **SCORE_DESCRIPTIONS,
    "ms": "Milliseconds that this frame took. A star marks a time that includes initialisation.",
    "device": "Where it was computed.",
}


class ScoreTable(QWidget):
    """One row per method: a checkbox that selects it, and its scores.

    Attributes
    ----------
    checkboxes : dict of str to QCheckBox
        By method name.
    cells : dict of str to dict of str to QLabel
        By method name, then by column.
    """

    def __init__(self, session: ReconstructionSession) -> None:
        super().__init__()
        self._session = session
        self.checkboxes: dict[str, QCheckBox] = {}
        self.cells: dict[str, dict[str, QLabel]] = {}
        self.caption = create_label()
        self._rows_and_columns: object = None
        self._grid_widget = QWidget()
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(4)
        self._layout.addWidget(self._grid_widget)
        self._layout.addWidget(self.caption)
        session.changed.connect(self._update_cells)
        session.scheduler.frame_ready.connect(self._update_cells)
        session.tasks.ended.connect(self._update_cells)
        session.scores.changed.connect(self._update_cells)

    def _rebuild_grid(self, methods: tuple[Method, ...], columns: tuple[str, ...]) -> None:
        old_widget, self._grid_widget = self._grid_widget, QWidget()
        self._layout.replaceWidget(old_widget, self._grid_widget)
        old_widget.hide()
        old_widget.deleteLater()
        grid = QGridLayout(self._grid_widget)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(1)
        align_left, align_right = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight
        for column_index, column in enumerate(("Method", *columns) if methods else ()):
            heading = QLabel(f"<b>{column}</b>")
            heading.setToolTip(COLUMN_TOOLTIPS.get(column, ""))
            grid.addWidget(heading, 0, column_index, align_right if column_index else align_left)
            grid.setColumnStretch(column_index, 1)
        self.checkboxes = {method.name: QCheckBox(method.name) for method in methods}
        self.cells = {name: {column: QLabel() for column in columns} for name in self.checkboxes}
        for row_index, method in enumerate(methods, 1):
            checkbox = self.checkboxes[method.name]
            checkbox.setToolTip(f"{method.summary} ({method.origin})")
            checkbox.clicked.connect(self._on_checkbox_clicked)
            grid.addWidget(checkbox, row_index, 0)
            for column_index, cell in enumerate(self.cells[method.name].values(), 1):
                grid.addWidget(cell, row_index, column_index, align_right)

    def _on_checkbox_clicked(self) -> None:
        self._session.view.select_methods(
            name for name, checkbox in self.checkboxes.items() if checkbox.isChecked()
        )

    def _update_cells(self) -> None:
        session = self._session
        if not (comparison := session.view.comparison):
            return
        rows_and_columns = session.view.available_methods, (*comparison.score_names, "ms", "device")
        if rows_and_columns != self._rows_and_columns:
            self._rows_and_columns = rows_and_columns
            self._rebuild_grid(*rows_and_columns)
        for method, cells in self.cells.items():
            is_selected = method in session.methods
            self.checkboxes[method].setChecked(is_selected)
            self.checkboxes[method].setEnabled(
                is_selected or method in session.loader.runnable_methods
            )
            texts = self._format_row(method) if is_selected else {}
            for column, cell in cells.items():
                cell.setText(texts.get(column, ""))
            cells["ms"].setToolTip(session.scheduler.failures.get(method, ""))
        self.caption.setText(self._format_caption(comparison))

    def _format_row(self, method: str) -> dict[str, str]:
        scheduler = self._session.scheduler
        if (frame := scheduler.current_frame) and (result := frame.outcomes.get(method)):
            scores = self._session.scores.get_frame_scores(method, frame.index)
            texts = dict.fromkeys(self.cells[method], "…")
            texts |= {name: format_score(name, value) for name, value in scores.items()}
            duration = f"{result.milliseconds:,.{int(result.milliseconds < 10)}f}"
            return texts | {"ms": duration + "*" * result.is_first_call, "device": result.device}
        if method in scheduler.failures:
            return {"ms": "failed"}
        return {"ms": "…" if scheduler.is_pending(method) else "stopped"}

    def _format_caption(self, comparison: Comparison) -> str:
        frame = self._session.scheduler.current_frame
        prefix = f"Frame {frame.index}. " if frame and len(comparison) > 1 else ""
        if not comparison.score_names:
            return f"{prefix}No reference, so no PSNR or SSIM."
        area = "marked region" if self._session.view.region else "field of view"
        if not comparison.reference_name:
            return f"{prefix}No reference. Hold-out error in the {area}: lower is better."
        return f"{prefix}Scored in the {area} against {comparison.reference_name}."


class ScorePlot(QWidget):
    """One score of each selected method, against the frame index."""

    def __init__(self, session: ReconstructionSession) -> None:
        super().__init__()
        self._session = session
        self.plot = LinePlot("The score of each frame seen so far. Click to go to a frame.", 84)
        self.score_combo_box = QComboBox()
        self.score_combo_box.setToolTip("The score to plot.")
        self.score_combo_box.activated.connect(self._update_plot)
        self.score_all_button = create_button(
            "Score every frame",
            "Fill in the plot for the whole recording.",
            session.scores.score_all_frames,
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self.plot, stretch=1)
        controls = create_column(self.score_combo_box, self.score_all_button)
        layout.addWidget(controls, alignment=Qt.AlignmentFlag.AlignVCenter)
        session.changed.connect(self._on_session_changed)
        session.scores.changed.connect(self._update_plot)

    def _on_session_changed(self) -> None:
        comparison, combo_box = self._session.comparison, self.score_combo_box
        score_names = comparison.score_names if comparison and len(comparison) > 1 else ()
        if list(score_names) != [combo_box.itemText(index) for index in range(combo_box.count())]:
            combo_box.clear()
            combo_box.addItems(score_names)
        self.setVisible(bool(score_names))
        self._update_plot()

    def _update_plot(self) -> None:
        session, score_name = self._session, self.score_combo_box.currentText()
        if session.comparison:
            series = {name: session.scores.get_series(name, score_name) for name in session.methods}
            frame = session.scheduler.current_frame
            cursor = frame.index if frame else None
            self.plot.set_series(series, len(session.comparison) - 1, cursor, joined=False)
