"""The base class of our docks: background tasks, a status line, file drops and cleanup."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QEvent, Qt, Signal  # type: ignore[attr-defined]
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import (
    QApplication,
    QDockWidget,
    QFrame,
    QProgressBar,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_pcle_sr.ui.state.tasks import TaskManager, format_error
from napari_pcle_sr.ui.widgets.controls import (
    create_button,
    create_label,
    create_row,
    get_dropped_paths,
)
from napari_pcle_sr.ui.workarounds.grids import drop_old_grids
from napari_pcle_sr.ui.workarounds.opengl import delete_in_own_context

DOCK_WIDTH = 364


class BaseDock(QWidget):
    """A scrollable page of controls above a fixed status line and progress bar.

    Attributes
    ----------
    viewer : napari.Viewer
    tasks : TaskManager
        Runs the dock's background tasks, and is closed with the dock.
    """

    _callback_queued = Signal(object)

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari hands plugins a proxy, which is slow and whose layers are not the viewer's own.
        self.viewer: Viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        delete_in_own_context(self.viewer)
        self.tasks = TaskManager(self._callback_queued.emit)
        self._callback_queued.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)

        self.page = QWidget()
        self._page_layout = QVBoxLayout(self.page)
        self._page_layout.setContentsMargins(0, 0, 4, 0)
        self._page_layout.setSpacing(4)
        self._page_layout.addStretch()
        scroll_area = QScrollArea()
        scroll_area.setWidget(self.page)
        scroll_area.setWidgetResizable(True)
        scroll_area.setFrameShape(QFrame.Shape.NoFrame)

        self.message, self.progress = create_label(), QProgressBar()
        self.cancel = create_button(
            "Cancel", "Stop this task. No partial file is kept.", self.tasks.cancel
        )
        self._progress_row = create_row(self.progress, self.cancel)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 2, 0)
        layout.setSpacing(4)
        for widget in (scroll_area, self.message, self._progress_row):
            layout.addWidget(widget, stretch=widget is scroll_area)

        self.setMinimumWidth(DOCK_WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setAcceptDrops(True)
        self.tasks.changed.connect(self._update_status)
        self.tasks.ended.connect(partial(drop_old_grids, self.viewer))
        self.destroyed.connect(self.tasks.close)
        if application := QApplication.instance():
            application.aboutToQuit.connect(self._close_tasks)
        self._update_status()

    def add_widgets(self, *widgets: QWidget) -> None:
        """Append `widgets` to the page."""
        for widget in widgets:
            self._page_layout.insertWidget(self._page_layout.count() - 1, widget)

    def handle_drop(self, paths: list[Path]) -> None:
        """Handle files that were dropped on the dock, outside its pickers."""
        raise NotImplementedError

    def on_visibility_changed(self, visible: bool) -> None:
        """Handle the dock being shown or hidden, as when its tab is selected."""

    def on_close(self) -> None:
        """Disconnect from the viewer after the dock is closed."""

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and get_dropped_paths(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (paths := get_dropped_paths(event)):
            event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the sender deletes
            event.accept()
            self.handle_drop(paths)

    def event(self, event: QEvent | None) -> bool:
        """Detect closing: napari sends no close event, and only unsets the parent."""
        if event and event.type() == QEvent.Type.ParentChange and not self.tasks.closed:
            if isinstance(dock_widget := self.parent(), QDockWidget):
                dock_widget.visibilityChanged.connect(self._queue_visibility_change)
            elif dock_widget is None:
                self._close_tasks()
                self.on_close()
                self.deleteLater()
        return super().event(event)

    def _queue_visibility_change(self, visible: bool) -> None:
        self.tasks.call_on_gui_thread(lambda: self.on_visibility_changed(visible))

    def _close_tasks(self) -> None:
        self.tasks.close()

    def _run_callback(self, callback: Callable[[], object]) -> None:
        try:
            callback()
        except Exception as error:  # PyQt aborts the process if an exception escapes a slot
            self.tasks.show_error(format_error(error))

    def _update_status(self) -> None:
        tasks = self.tasks
        if (tasks.message, tasks.failed) != (self.message.text(), self.message.property("failed")):
            self.message.setText(tasks.message)
            self.message.setProperty("failed", tasks.failed)
            self.message.setStyleSheet(
                "background: #9c2a2a; color: white; padding: 5px;" * tasks.failed
            )
        self.message.setVisible(bool(tasks.message))
        task = tasks.foreground_executor.task if tasks.foreground_executor else None
        self._progress_row.setVisible(task is not None)
        policy = self._progress_row.sizePolicy()
        policy.setRetainSizeWhenHidden(not tasks.message)  # so that the controls do not jump
        self._progress_row.setSizePolicy(policy)
        if task:
            stage, completed, total = task.progress
            self.progress.setRange(0, max(total, 1))
            self.progress.setValue(completed)
            self.progress.setFormat(f"{stage}: %p%" if total else f"{stage}…")
