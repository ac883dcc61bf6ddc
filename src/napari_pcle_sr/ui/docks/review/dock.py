"""The Review dock's layout, keys and lifetime."""

from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QHideEvent, QKeyEvent
from qtpy.QtWidgets import (
    QFileDialog,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.preload import preload_modules
from napari_pcle_sr.ui.docks.review.advanced_panel import AdvancedPanel
from napari_pcle_sr.ui.docks.review.findings_panel import FindingsPanel
from napari_pcle_sr.ui.docks.review.pane_view import PaneView
from napari_pcle_sr.ui.docks.review.save_bar import SaveBar
from napari_pcle_sr.ui.docks.review.shortcuts import ShortcutTable, format_key
from napari_pcle_sr.ui.docks.review.tool_panel import ToolPanel
from napari_pcle_sr.ui.docks.review.transport_bar import TransportBar
from napari_pcle_sr.ui.docks.review.window_layout import WindowLayout
from napari_pcle_sr.ui.docks.review.worklist_panel import WorklistPanel
from napari_pcle_sr.ui.state.review.session import ReviewSession
from napari_pcle_sr.ui.widgets.controls import create_advanced_section, create_button
from napari_pcle_sr.ui.workarounds.process_tuning import unfreeze_gc

SIDE_PANEL_WIDTH_PX = 236
DIRECTORY_PROMPT = "Findings cannot be saved beside this clip. Choose a folder for them"


class ReviewDock(BaseDock):
    """The panes and the playback controls, beside a side panel. `session` holds the state."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.session = session = ReviewSession(self.tasks)
        self.keys, self.view = (keys := ShortcutTable()), (view := PaneView())
        self._window_layout, self._has_preloaded = WindowLayout(self), False
        self.transport_bar = TransportBar(session, view, keys)
        self.worklist_panel = WorklistPanel(session, keys)
        self.tool_panel = ToolPanel(session, view, keys)
        self.findings_panel = FindingsPanel(session, view, keys)
        self.save_bar = SaveBar(session, keys)
        self.advanced_panel = AdvancedPanel(session, self.save_bar.title_edit)
        self.advanced_panel.panels_checkbox.toggled.connect(self._set_panels_visible)
        self.keys_button = create_button("Keys", "List the keyboard shortcuts.", self._show_keys)
        self.directory_button = create_button(
            "Findings are not being saved.\nChoose a folder…", "", self._ask_for_directory
        )
        self.directory_button.setStyleSheet("background: #9c2a2a; color: white")
        self.directory_button.hide()
        self._lay_out_widgets()

        # Clicks leave the focus on the panes, so that Space always plays.
        for widget in self.findChildren(QWidget):
            is_text_field = isinstance(widget, QLineEdit | QPlainTextEdit | QSpinBox)
            if widget.focusPolicy() != Qt.FocusPolicy.NoFocus and not is_text_field:
                widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.findings_panel.note_edit.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        view.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFocusProxy(view)
        session.editor.changed.connect(self._update_directory_button)
        session.editor.directory_needed.connect(self._ask_for_directory)

    def handle_drop(self, paths: list[Path]) -> None:
        """Open clips, or directories of them, as the worklist."""
        self.session.open_paths(paths)
        self.view.setFocus()

    def hide_panels(self) -> None:
        """Give the dock the whole window. A box under Advanced brings napari's panels back."""
        self.advanced_panel.panels_checkbox.setChecked(False)

    def on_visibility_changed(self, visible: bool) -> None:
        """Take the place of napari's canvas while visible, and pause when hidden."""
        window = self.window()
        if not visible:
            self.session.player.set_playing(False)
            if window and window.isMinimized():
                return
            self.advanced_panel.panels_checkbox.setChecked(True)
        self._window_layout.set_canvas_hidden(False)
        if visible and window:
            self._window_layout.set_canvas_hidden(True)
            window.installEventFilter(self)
            self.view.setFocus()
            if not self._has_preloaded:
                self._has_preloaded = True
                preload_modules(self.viewer, self.tasks.create_executor())

    def on_close(self) -> None:
        """Save the position, and return the window to napari."""
        self._prepare_to_close()
        self._window_layout.set_canvas_hidden(False)
        self._window_layout.set_panels_hidden(False)
        self.session.close_recording()
        unfreeze_gc()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Close and not self.tasks.closed:
            self._prepare_to_close()
            self._set_panels_visible(True)  # napari may store the window's layout
        return False

    def event(self, event: QEvent | None) -> bool:
        """Take our keys before napari's menus do."""
        is_override = isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride
        if isinstance(event, QKeyEvent) and is_override and self.keys.find_shortcut(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        """Run the key's action. No key goes on to napari, whose canvas is hidden."""
        if event and (shortcut := self.keys.find_shortcut(event)):
            shortcut.callback()

    def keyReleaseEvent(self, event: QKeyEvent | None) -> None:
        pass

    def hideEvent(self, event: QHideEvent | None) -> None:
        if not (window := self.window()) or not window.isVisible():
            unfreeze_gc()

    def _lay_out_widgets(self) -> None:
        """Move the base class's page and status line into the side panel."""
        column = QVBoxLayout(controls := QWidget())
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(8)
        for widget in (
            self.worklist_panel,
            self.directory_button,
            self.tool_panel,
            self.findings_panel,
            self.save_bar,
            create_advanced_section(self.advanced_panel, self.keys_button),
        ):
            column.addWidget(widget, stretch=widget is self.findings_panel)
        self._page_layout.insertWidget(0, controls, stretch=1)
        side_panel = QWidget()
        side_panel.setLayout(self.layout())
        side_panel.setFixedWidth(SIDE_PANEL_WIDTH_PX)
        stage = QVBoxLayout()
        stage.addWidget(self.view)
        stage.addWidget(self.transport_bar)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addLayout(stage, stretch=1)
        layout.addWidget(side_panel)
        self.setMinimumWidth(0)

    def _set_panels_visible(self, is_visible: bool) -> None:
        self._window_layout.set_panels_hidden(not is_visible)

    def _show_keys(self) -> None:
        popup = QWidget(self, Qt.WindowType.Popup)
        popup.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        grid, shortcuts = QGridLayout(popup), self.keys.shortcuts
        for index, (key, shortcut) in enumerate(shortcuts.items()):
            column, row = divmod(index, (len(shortcuts) + 1) // 2)
            grid.addWidget(QLabel(f"<b>{format_key(key)}</b>"), row, 2 * column)
            grid.addWidget(QLabel(shortcut.description), row, 2 * column + 1)
        popup.adjustSize()
        popup.move(self.view.mapToGlobal(self.view.rect().center() - popup.rect().center()))
        popup.show()

    def _update_directory_button(self) -> None:
        editor = self.session.editor
        self.directory_button.setVisible(editor.is_unwritable or bool(editor.unsaved_reviews))

    def _ask_for_directory(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, DIRECTORY_PROMPT, str(Path.home())):
            self.session.editor.set_directory(Path(name))

    def _prepare_to_close(self) -> None:
        self.session.player.set_playing(False)
        self.session.editor.save_position()
        if self.session.editor.unsaved_reviews:
            self._ask_for_directory()
