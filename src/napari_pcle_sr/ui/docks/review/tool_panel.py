"""The drawing tools, the scale's calibration, and the choice of what the panes show."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QLineEdit, QVBoxLayout, QWidget

from napari_pcle_sr.findings import Drawing, DrawingShape, get_frame_extent
from napari_pcle_sr.review.display import ENHANCED, ORIGINAL
from napari_pcle_sr.ui.docks.review.pane_view import Pane, PaneView, Scene
from napari_pcle_sr.ui.docks.review.shortcuts import ShortcutTable
from napari_pcle_sr.ui.state.review.session import ReviewSession
from napari_pcle_sr.ui.widgets.controls import create_button, create_row

SCALE_TOOL = "Set scale"
# By label: the key, the shape and the hint.
TOOLS: dict[str, tuple[str, DrawingShape, str]] = {
    "Arrow": ("A", "arrow", "Drag towards what the arrow points at"),
    "Circle": ("C", "circle", "Drag from the centre of the circle outwards"),
    "Ruler": ("R", "line", "Drag across what you want to measure"),
    SCALE_TOOL: ("S", "line", "Drag along the scanner's scale bar, from end to end"),
}
EMPTY_HINT = "Drop a clip or a folder of clips here.\n\nFor research, not for diagnosis."
DEFAULT_HINT = "Space plays. F marks a finding. Scroll to zoom."
MOSAIC_HINT = "M returns to the frames."
LENGTH_HINT = "Type the length that is printed at the scale bar, and press Enter."
PENDING_CAPTION = f"{ORIGINAL} (the enhanced frame is not ready)"


class ToolPanel(QWidget):
    """The tools' buttons. It also keeps `view` in step with the session."""

    def __init__(self, session: ReviewSession, view: PaneView, keys: ShortcutTable) -> None:
        super().__init__()
        self._session, self._view = session, view
        self._tool_label: str | None = None
        self._scale_line: Drawing | None = None
        self.tool_buttons = {
            label: keys.create_button(
                label, key, f"{label}: {hint.lower()}", partial(self._toggle_tool, label), True
            )
            for label, (key, _, hint) in TOOLS.items()
        }
        keys.add_shortcut("Esc", "Leave the tool", self._clear_tool)
        self.scale_label, self.length_edit = QLabel(), QLineEdit()
        self.length_edit.setPlaceholderText("Its length")
        self.length_edit.returnPressed.connect(self._apply_scale)
        apply_button = create_button("OK", "Use this scale for the clip.", self._apply_scale)
        self._length_row = create_row(self.length_edit, QLabel("µm"), apply_button)
        self.wipe_button = keys.create_button(
            "Wipe", "W", "Compare in one image, with a line to drag", self._update_view, True
        )
        self.mosaic_button = keys.create_button(
            "Mosaic", "M", "Stitch the range, or the nearby frames", self._toggle_mosaic, True
        )
        *drawing_buttons, scale_button = self.tool_buttons.values()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(create_row(self.wipe_button, self.mosaic_button))
        layout.addWidget(create_row(*drawing_buttons))
        layout.addWidget(create_row(scale_button, self.scale_label))
        layout.addWidget(self._length_row)

        view.drawing_started.connect(self._on_drawing_started)
        view.drawing_finished.connect(self._on_drawing_finished)
        for source in (session.player, session.mosaics, session.editor):
            source.changed.connect(self._update_view)
        session.changed.connect(self._clear_tool)
        self._clear_tool()

    def _toggle_tool(self, label: str) -> None:
        self._select_tool(None if label == self._tool_label else label)

    def _clear_tool(self) -> None:
        self._select_tool(None)

    def _select_tool(self, selected_label: str | None) -> None:
        self._tool_label = selected_label
        for label, button in self.tool_buttons.items():
            button.setChecked(label == selected_label)
        self._view.tool = TOOLS[selected_label][1] if selected_label else None
        shape = Qt.CursorShape.CrossCursor if selected_label else Qt.CursorShape.ArrowCursor
        self._view.setCursor(shape)
        self._set_scale_line(None)

    def _set_scale_line(self, line: Drawing | None) -> None:
        """Ask for the length of `line`, which stays on screen until it is given."""
        self._scale_line = self._view.draft = line
        self.length_edit.clear()
        if self.length_edit.hasFocus():
            self._view.setFocus()
        self._length_row.setVisible(line is not None)
        if line:
            self.length_edit.setFocus()
        self._update_view()

    def _on_drawing_started(self) -> None:
        self._set_scale_line(None)
        self._session.editor.pause_on_view()

    def _on_drawing_finished(self, drawing: Drawing) -> None:
        if self._tool_label == SCALE_TOOL:
            self._set_scale_line(drawing)
        else:
            self._session.editor.add_drawing(drawing)

    def _apply_scale(self) -> None:
        line, text = self._scale_line, self.length_edit.text().strip()
        try:
            length_um = float(text.removesuffix("µm").removesuffix("um"))
        except ValueError:
            length_um = 0
        if line and 0 < length_um < float("inf"):
            self._session.tasks.show_message("")
            self._session.editor.apply_edit(lambda review: review.calibrate_scale(line, length_um))
            self._clear_tool()
        else:
            self._session.tasks.show_error("The length must be a number of µm, such as 20 or 2.5.")

    def _toggle_mosaic(self) -> None:
        mosaics = self._session.mosaics
        (mosaics.hide_mosaic if mosaics.mosaic else mosaics.show_nearest_mosaic)()
        self._update_view()

    def _update_view(self) -> None:
        session, view = self._session, self._view
        comparison, mosaic, pixel_size = (
            session.comparison,
            session.mosaics.mosaic,
            session.pixel_size,
        )
        view.is_wipe = self.wipe_button.isChecked()
        view.set_scene(scene := self._create_scene())
        if not scene:
            view.hint = "" if session.entries else EMPTY_HINT
        elif self._scale_line:
            view.hint = LENGTH_HINT
        elif self._tool_label:
            view.hint = f"{TOOLS[self._tool_label][2]}. Scroll to zoom. Esc leaves the tool."
        else:
            view.hint = MOSAIC_HINT if mosaic else DEFAULT_HINT
        self.setEnabled(scene is not None)
        self.scale_label.setText(f"{pixel_size:.3g} µm/px" if pixel_size else "No scale")
        self.wipe_button.setEnabled(mosaic is None)
        self.mosaic_button.setChecked(mosaic is not None)
        has_mosaics = comparison is not None and comparison.recording.modality.supports_mosaics
        self.mosaic_button.setEnabled(has_mosaics and session.player.frame_count > 1)

    def _create_scene(self) -> Scene | None:
        session = self._session
        finding, frame, mosaic = session.editor.view, session.player.frame, session.mosaics.mosaic
        if not (finding and frame and session.comparison):
            return None
        panes: tuple[Pane, ...]
        if mosaic:
            caption = f"{finding.format_position(None)}, enhanced"
            panes, extent = (Pane(caption, mosaic.image),), mosaic.extent
        else:
            original, extent = Pane(ORIGINAL, frame.original), get_frame_extent(session.comparison)
            if frame.enhanced is None:
                panes = original, original._replace(caption=PENDING_CAPTION)
            else:
                panes = original, Pane(ENHANCED, frame.enhanced)
        return Scene(finding.key, panes, extent, finding.drawings, session.pixel_size)
