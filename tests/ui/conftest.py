"""A real viewer, and a driver that sends it Qt input events."""

import logging
import os
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent
from qtpy.QtWidgets import QApplication, QFileDialog

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.ui.widgets.redaction_dialog import RedactionDialog

LEFT_BUTTON, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier


@cache
def has_display():
    """Check in a subprocess, because Qt aborts its process when there is no display."""
    if os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return False
    script = "from qtpy.QtWidgets import QApplication; QApplication([])"
    return subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


class ViewerDriver:
    """Sends input events, and waits for the background tasks that they start."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self._qtbot, self._monkeypatch = viewer, qtbot, monkeypatch
        self.canvas = viewer.window._qt_viewer.canvas.native

    def open_dock(self, name="Reconstruct"):
        dock = self.viewer.window.add_plugin_dock_widget("napari-pcle-sr", name)[1]
        self.wait_until_idle()
        return dock

    def wait_until(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=300_000)

    def wait_until_idle(self):
        self._qtbot.wait(30)
        docks = self.viewer.window.dock_widgets
        self.wait_until(lambda: not any(dock.tasks.busy for dock in docks.values()))

    def drop_files(self, widget, *paths):
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        event_args = Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, NO_MODIFIER
        QApplication.sendEvent(widget, QDragEnterEvent(QPoint(5, 5), *event_args))
        QApplication.sendEvent(widget, QDropEvent(QPointF(5, 5), *event_args))
        self.wait_until_idle()

    def click_widget(self, widget, position=None, wait=True):
        assert widget.isVisible()
        self._qtbot.mouseClick(widget, LEFT_BUTTON, pos=position or QPoint(8, widget.height() // 2))
        if wait:
            self.wait_until_idle()

    def press_key(self, key, widget=None):
        self._qtbot.keyClick(widget or self.canvas, key)
        self.wait_until_idle()

    def drag_on_canvas(self, start, end):
        """Drag between two points, given as fractions of the canvas width and height."""
        points = np.linspace(start, end, 4) * (self.canvas.width(), self.canvas.height())
        steps = [(QEvent.Type.MouseButtonPress, points[0], LEFT_BUTTON, LEFT_BUTTON)]
        steps += [(QEvent.Type.MouseMove, point, NO_BUTTON, LEFT_BUTTON) for point in points[1:]]
        steps += [(QEvent.Type.MouseButtonRelease, points[-1], LEFT_BUTTON, NO_BUTTON)]
        for event_type, point, button, held_buttons in steps:
            position = QPointF(*point)
            event = QMouseEvent(event_type, position, position, button, held_buttons, NO_MODIFIER)
            QApplication.sendEvent(self.canvas, event)
            self._qtbot.wait(20)
        self.wait_until_idle()

    def stub_file_dialogs(self, path):
        """Make the open and save dialogs return `path`, and accept the redaction preview as is."""
        self._monkeypatch.setattr(RedactionDialog, "open", lambda dialog: dialog.accept())
        for dialog in ("getSaveFileName", "getOpenFileName"):
            self._monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))

    def take_screenshot(self):
        return self.viewer.screenshot(flash=False)[..., :3].astype(int)

    def list_visible_layers(self):
        return [layer.name for layer in self.viewer.layers if layer.visible]


@pytest.fixture(autouse=True)
def assert_no_error_logged(caplog):
    yield
    records = caplog.get_records("call")
    assert not [record.message for record in records if record.levelno >= logging.ERROR]


@pytest.fixture(scope="session")
def qapp_args(qapp_args):
    """Skip the tests that need a QApplication when there is no display."""
    if not has_display():
        pytest.skip("needs a display")
    return qapp_args


@pytest.fixture
def driver(qtbot, make_napari_viewer, monkeypatch):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 740)
    driver = ViewerDriver(viewer, qtbot, monkeypatch)
    yield driver
    for dock in list(viewer.window.dock_widgets.values()):
        viewer.window.remove_dock_widget(dock)
    driver.viewer = driver.canvas = None


@pytest.fixture(scope="session")
def recording():
    """Six frames of simulated fibre signals, with a reference."""
    return sr.simulate(samples.tissue(), generate_layout(900, 96), motion="path", frames=6)


@pytest.fixture
def recording_path(recording, tmp_path):
    return sr.save_recording(recording, tmp_path / "probe.pcle")
