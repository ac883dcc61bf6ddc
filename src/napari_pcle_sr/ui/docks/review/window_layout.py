"""Giving the Review dock the space of napari's canvas and panels, and returning it."""

from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget


class WindowLayout:
    """Hides parts of the main window around `dock`, and shows again only those that it hid."""

    def __init__(self, dock: QWidget) -> None:
        self._dock = dock
        self._hidden_canvas: QWidget | None = None
        self._hidden_panels: list[QWidget] = []
        self._title_bar: QWidget | None = None

    def set_canvas_hidden(self, is_hidden: bool) -> None:
        """Hide or show napari's canvas, on which the dock draws nothing."""
        if self._hidden_canvas and not is_hidden:
            self._hidden_canvas.show()
            self._hidden_canvas = None
        elif is_hidden and isinstance(window := self._dock.window(), QMainWindow):
            self._hidden_canvas = window.centralWidget()
            if self._hidden_canvas:
                self._hidden_canvas.hide()

    def set_panels_hidden(self, is_hidden: bool) -> None:
        """Hide or show the other docks, the menu bar, the status bar and the dock's title."""
        window, own_dock = self._dock.window(), self._dock.parent()
        for widget in self._hidden_panels:
            widget.show()
        if self._title_bar and isinstance(own_dock, QDockWidget):
            own_dock.setTitleBarWidget(self._title_bar)
            self._title_bar.show()
        self._hidden_panels, self._title_bar = [], None
        if is_hidden and isinstance(window, QMainWindow) and isinstance(own_dock, QDockWidget):
            docks = [dock for dock in window.findChildren(QDockWidget) if dock is not own_dock]
            panels = (*docks, window.menuBar(), window.statusBar())
            self._hidden_panels = [panel for panel in panels if panel and not panel.isHidden()]
            for widget in self._hidden_panels:
                widget.hide()
            self._title_bar = own_dock.titleBarWidget()
            own_dock.setTitleBarWidget(QWidget(own_dock))  # a hidden one would keep its space
