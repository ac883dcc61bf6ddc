"""The Review dock. Events go to the window, so Qt routes them as it does a user's."""

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QImage, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDockWidget, QFileDialog, QPushButton

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.imaging.bicubic import resize_bicubic
from napari_pcle_sr.ui.widgets.redaction_dialog import RedactionDialog

Key, LEFT_BUTTON = Qt.Key, Qt.MouseButton.LeftButton
NO_MODIFIER, CONTROL = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier


class ReviewDriver:
    def __init__(self, driver):
        self._driver = driver
        self.open_dock()

    def open_dock(self):
        self.dock = self._driver.open_dock("Review")
        self.dock.hide_panels()
        self.session, self.player = self.dock.session, self.dock.session.player
        self.dock.window().activateWindow()
        self._driver.wait_until(self.dock.view.hasFocus)

    def reopen_dock(self, path):
        self._driver.viewer.window.remove_dock_widget(self.dock)
        self.open_dock()
        self.drop_path(path)

    def drop_path(self, path):
        self._driver.drop_files(self.dock, path)

    @property
    def findings(self):
        """The findings in the file."""
        return sr.Review(self.session.editor.review.files).findings

    def press_keys(self, *keys, modifier=NO_MODIFIER):
        for key in keys:
            QTest.keyClick(self.dock.window().windowHandle(), key, modifier)
        self._driver.wait_until_idle()

    def type_text(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)
        self.press_keys(Key.Key_Return)

    def drag_mouse(self, widget, start, end):
        window = widget.window()
        start, end = (widget.mapTo(window, point) for point in (start, end))
        QTest.mousePress(window.windowHandle(), LEFT_BUTTON, NO_MODIFIER, start)
        QTest.mouseMove(window.windowHandle(), end)
        QTest.mouseRelease(window.windowHandle(), LEFT_BUTTON, NO_MODIFIER, end)
        self._driver.wait_until_idle()

    def click_widget(self, widget, position=None):
        assert widget.isVisible()
        position = position or widget.rect().center()
        self.drag_mouse(widget, position, position)

    def click_button(self, text):
        buttons = self.dock.findChildren(QPushButton)
        self.click_widget(next(button for button in buttons if button.text() == text))

    def map_point(self, point, pane_index=0):
        return self.dock.view.get_transform(pane_index).map(QPointF(*point[::-1])).toPoint()

    def draw_shape(self, start, end, pane_index=0):
        """Drag between two (row, column) points of the recording."""
        self.drag_mouse(self.dock.view, *(self.map_point(p, pane_index) for p in (start, end)))

    def read_pixel(self, point, pane_index=0):
        image = self.dock.view.grab().toImage().convertToFormat(QImage.Format.Format_RGB888)
        return image.pixelColor(self.map_point(point, pane_index)).getRgb()[:3]

    def export_file(self, action_index, path):
        self._driver.stub_file_dialogs(path)
        self.dock.save_bar.export_menu.actions()[action_index].trigger()
        self._driver.wait_until_idle()
        assert not self.dock.tasks.failed, self.dock.tasks.message


@pytest.fixture
def reader(driver, clip_directory):
    reader = ReviewDriver(driver)
    reader.drop_path(clip_directory)
    yield reader
    vars(reader).clear()


def test_images_get_three_quarters_of_the_window_until_the_dock_closes(reader, driver):
    view, window = reader.dock.view, reader.dock.window()
    assert window.width() == 1366
    assert view.width() * view.height() >= 0.75 * window.width() * window.height()
    assert [pane.caption for pane in view.scene.panes] == ["Original", "Enhanced"]
    assert not reader.dock.advanced_panel.isVisible()
    driver.viewer.window.remove_dock_widget(reader.dock)
    assert driver.canvas.isVisible()
    assert any(dock.isVisible() for dock in window.findChildren(QDockWidget))


def test_space_plays_every_frame_also_after_a_click(reader, driver):
    indices, view = [], reader.dock.view
    reader.player.changed.connect(lambda: view.scene and indices.append(view.scene.key[0]))
    reader.click_button("Wipe")
    reader.press_keys(Key.Key_Space)
    driver.wait_until(lambda: not reader.player.is_playing)
    assert list(dict.fromkeys(indices)) == list(range(12))
    assert reader.dock.view.is_wipe
    assert reader.dock.transport_bar.time_label.text() == "0:00.5 / 0:00.5  Frame 11"
    assert reader.session.entries[0].is_read

    reader.press_keys(Key.Key_Up, Key.Key_Up, Key.Key_Up, Key.Key_L, Key.Key_Space)
    assert (reader.player.speed, reader.player.loops) == (4, True)
    indices.clear()
    driver.wait_until(lambda: indices.count(11) > 1 and 0 in indices)
    reader.press_keys(Key.Key_Space)
    assert not reader.player.is_playing


def test_frame_is_not_replaced_before_it_is_painted(reader, driver, qtbot):
    reader.dock.view.setUpdatesEnabled(False)
    reader.press_keys(Key.Key_Space)
    driver.wait_until(lambda: reader.player.position)
    qtbot.wait(200)
    assert reader.player.position == 1
    reader.dock.view.setUpdatesEnabled(True)
    driver.wait_until(lambda: reader.player.position == 11)


def test_findings_are_marked_listed_visited_and_undone(reader):
    timeline, panel = reader.dock.transport_bar.timeline, reader.dock.findings_panel
    reader.press_keys(Key.Key_Right, Key.Key_Right, Key.Key_F)
    reader.type_text("crypt with a <b>dark</b> rim")  # holds Space and several shortcuts
    reader.click_widget(timeline, QPoint(round(timeline.get_x(8)), 16))
    assert panel.note_edit.toPlainText() == ""
    reader.press_keys(Key.Key_A)
    reader.draw_shape((30, 30), (60, 60), pane_index=1)
    reader.press_keys(Key.Key_C)
    reader.draw_shape((80, 80), (80, 90))
    first, second = reader.findings
    assert first == sr.Finding(frame=2, note="crypt with a <b>dark</b> rim")
    assert [drawing.shape for drawing in second.drawings] == ["arrow", "circle"]
    assert (second.frame, second.drawings[0].end) == (8, pytest.approx((60, 60), abs=0.3))
    assert reader.read_pixel((45, 45), 0)[2] < 50 < 150 < reader.read_pixel((45, 45), 0)[0]
    assert not any(panel.finding_list.item(row).icon().isNull() for row in range(2))
    assert timeline.grab().toImage().pixelColor(int(timeline.get_x(2)), 4).name() == "#ffe600"

    for key, position in ((Key.Key_P, 2), (Key.Key_P, 2), (Key.Key_N, 8)):
        reader.press_keys(key)
        assert reader.player.position == position
    reader.press_keys(Key.Key_Backspace)
    assert reader.findings[1].drawings == second.drawings[:1]
    reader.click_widget(panel.finding_list.viewport(), QPoint(20, 20))
    assert panel.note_edit.toPlainText() == first.note
    reader.press_keys(Key.Key_Delete)
    assert len(reader.findings) == 1
    reader.press_keys(Key.Key_Z, Key.Key_Z, modifier=CONTROL)
    assert reader.findings == (first, second)
    reader.press_keys(*[Key.Key_Z] * 3, modifier=CONTROL)
    assert reader.findings == ()


def test_ruler_reads_pixels_and_then_micrometres_at_any_zoom(reader):
    view, finding_list = reader.dock.view, reader.dock.findings_panel.finding_list
    reader.press_keys(Key.Key_R)
    reader.draw_shape((40, 40), (70, 80))
    assert reader.findings[0].drawings[0].length_px == pytest.approx(50, abs=0.3)
    assert finding_list.item(0).text().endswith(" px")

    position = QPointF(reader.map_point((110, 30)))
    wheel_arguments = QPoint(), QPoint(0, 480), Qt.MouseButton.NoButton, NO_MODIFIER
    phase = Qt.ScrollPhase.NoScrollPhase
    QApplication.sendEvent(view, QWheelEvent(position, position, *wheel_arguments, phase, False))
    assert view.get_transform(0).m11() > 2 * view.width() / 2 / 128
    assert (reader.map_point((110, 30)) - position.toPoint()).manhattanLength() <= 1
    reader.press_keys(Key.Key_S)
    reader.draw_shape((110, 25), (110, 50))
    reader.type_text("x")
    assert reader.dock.tasks.failed
    reader.press_keys(Key.Key_Backspace)
    reader.type_text("20")
    assert float(finding_list.item(0).text().split()[-2]) == pytest.approx(40, abs=0.4)
    assert finding_list.item(0).text().endswith(" µm")
    assert len(reader.findings[0].drawings) == 1
    assert view.hasFocus()


def test_review_returns_after_a_restart_and_stays_with_its_clip(reader, clip_directory):
    reader.press_keys(Key.Key_End, Key.Key_Left, Key.Key_F)
    reader.type_text("first clip")
    reader.press_keys(Key.Key_S)
    reader.draw_shape((64, 20), (64, 60))
    reader.type_text("20")
    reader.press_keys(Key.Key_Left)
    state = sr.Review(clip_directory / "clip1.mp4").state  # what a crash would leave
    assert (state.position, state.pixel_size) == (9, pytest.approx(0.5, abs=0.01))

    reader.click_button("Next")
    assert (reader.player.position, reader.findings, reader.session.pixel_size) == (0, (), None)
    assert not reader.dock.findings_panel.finding_list.count()
    reader.press_keys(Key.Key_Z, modifier=CONTROL)
    reader.reopen_dock(clip_directory)
    entry_list = reader.dock.worklist_panel.entry_list
    assert [entry_list.item(row).checkState().name for row in (0, 1)] == ["Checked", "Unchecked"]
    assert reader.session.entry_index == 1
    reader.press_keys(Key.Key_PageUp)
    assert (reader.player.position, reader.session.pixel_size) == (9, state.pixel_size)
    assert reader.dock.findings_panel.finding_list.item(0).text().endswith("first clip")
    row_centre = entry_list.visualItemRect(entry_list.item(1)).center()
    reader.click_widget(entry_list.viewport(), QPoint(10, row_centre.y()))
    assert sr.Review(clip_directory / "clip2.mp4").state.is_read
    assert reader.session.entry_index == 0
    reader.click_widget(entry_list.viewport(), row_centre)
    assert reader.session.comparison.recording.name == "clip2.mp4"


def test_damaged_clip_shows_no_other_clip(reader, clip_directory):
    (clip_directory / "clip2.mp4").write_bytes(b"not a video")
    reader.press_keys(Key.Key_PageDown, Key.Key_F, Key.Key_Space)
    assert "clip2.mp4 is damaged" in reader.dock.tasks.message
    assert reader.dock.view.scene is None
    reader.press_keys(Key.Key_F, Key.Key_PageUp)
    assert reader.dock.view.scene
    assert reader.findings == ()


def test_read_only_directory_asks_where_and_loses_nothing(
    reader, read_only_directory, tmp_path, monkeypatch
):
    answers = ["", str(tmp_path / "findings")]
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: answers.pop(0))
    reader.press_keys(Key.Key_Right)
    assert len(answers) == 2
    reader.press_keys(Key.Key_F)
    reader.type_text("kept")
    reader.press_keys(Key.Key_PageDown)
    assert len(answers) == 1
    reader.click_widget(reader.dock.directory_button)
    assert not reader.dock.directory_button.isVisible()
    reader.reopen_dock(read_only_directory / "clip1.mp4")
    assert reader.findings == (sr.Finding(frame=1, note="kept"),)


def test_dark_areas_are_lifted_in_both_panes_and_in_no_export(reader, tmp_path):
    reader.export_file(0, tmp_path / "before.png")
    levels = np.array([reader.read_pixel((64, 64), pane)[0] for pane in (0, 1)])
    slider = reader.dock.transport_bar.shadow_slider
    reader.drag_mouse(slider, QPoint(5, slider.height() // 2), QPoint(200, slider.height() // 2))
    lifted_levels = [reader.read_pixel((64, 64), pane)[0] for pane in (0, 1)]
    assert lifted_levels == pytest.approx(255 * (levels / 255) ** (1 / 3), abs=3)
    reader.export_file(0, tmp_path / "after.png")
    assert (tmp_path / "before.png").read_bytes() == (tmp_path / "after.png").read_bytes()


def test_capsule_wipe_compares_with_bicubic(reader, driver, tmp_path):
    frames = samples.capsule_clip(2).frames[:, ::4, ::4]
    reader.drop_path(sr.save(frames, tmp_path / "capsule.png"))
    view = reader.dock.view
    expected = resize_bicubic(frames[0].astype(np.float32), 180, 180).clip(0, 255)
    assert np.abs(view.scene.panes[0].image - expected).max() <= 1
    assert not reader.dock.tool_panel.mosaic_button.isEnabled()
    reader.press_keys(Key.Key_W)
    reader.draw_shape((30, 30), (30, 15))
    divider = reader.map_point((30, 15)) + QPoint(1, 0)
    assert view.grab().toImage().pixelColor(divider).name() == "#ffffff"


def test_range_limits_the_video(reader, tmp_path):
    reader.press_keys(Key.Key_Right, Key.Key_I, Key.Key_Right, Key.Key_Right, Key.Key_O)
    reader.export_file(1, tmp_path / "range.mp4")
    assert len(sr.open_video(tmp_path / "range.mp4")) == 3


def test_redaction_boxes_are_kept_for_later_exports(reader, driver, clip_directory, tmp_path):
    reader.press_keys(Key.Key_S, modifier=CONTROL)
    dialog = reader.dock.findChild(RedactionDialog)
    driver.wait_until(dialog.continue_button.isEnabled)
    centre = dialog.editor.rect().center()
    reader.drag_mouse(dialog.editor, centre - QPoint(60, 60), centre + QPoint(60, 60))
    driver.stub_file_dialogs(tmp_path / "report.html")
    QTest.mouseClick(dialog.continue_button, LEFT_BUTTON)
    driver.wait_until_idle()
    assert "1 selected box" in (tmp_path / "report.html").read_text("utf-8")
    reader.reopen_dock(clip_directory)
    reader.export_file(1, tmp_path / "a.mp4")
    assert sr.open_video(tmp_path / "a.mp4")[0][58:70, 58:70].max() < 20


def test_mosaic_on_screen_is_measured_and_saved(reader, driver, clip_directory, tmp_path):
    reader.press_keys(Key.Key_M)
    (pane,) = reader.dock.view.scene.panes
    reader.export_file(0, tmp_path / "mosaic.png")
    saved = np.asarray(Image.open(tmp_path / "mosaic.png"))[22:-5, 5:-5, 0]  # inside the margins
    assert np.abs(saved - 1.0 * pane.image).max() <= 1
    driver.stub_file_dialogs(tmp_path / "report.html")
    reader.click_button("Save a report…")
    assert 'id="mosaic-0-11"' in (tmp_path / "report.html").read_text("utf-8")

    reader.press_keys(Key.Key_R)
    reader.draw_shape((64, 10), (64, 150))  # longer than a frame is wide
    (finding,) = reader.findings
    assert finding.key == (0, 11)
    assert finding.drawings[0].length_px == pytest.approx(140, abs=0.5)
    reader.press_keys(Key.Key_Right)
    assert len(reader.dock.view.scene.panes) == 2
    reader.reopen_dock(clip_directory)
    reader.press_keys(Key.Key_P)
    assert reader.dock.view.scene.drawings == finding.drawings


def test_advanced_settings_keep_the_frame_and_its_findings(reader):
    panel = reader.dock.advanced_panel
    reader.press_keys(Key.Key_Right, Key.Key_F, Key.Key_Return)
    fusion_image = reader.player.frame.enhanced
    reader.click_button("Advanced")
    QTest.keyClick(panel.method_box, Key.Key_L)
    reader.press_keys()
    assert reader.session.comparison.methods == ("live",)
    assert not np.array_equal(reader.player.frame.enhanced, fusion_image)
    panel.strength_box.setValue(0)
    reader.press_keys()
    assert np.array_equal(reader.player.frame.enhanced, reader.player.frame.original)
    assert (reader.player.position, len(reader.findings)) == (1, 1)
    assert panel.timing_label.text().endswith("ms a frame")
