import shutil
from dataclasses import replace

import numpy as np
from PIL import Image
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QKeyEvent, QWheelEvent
from qtpy.QtWidgets import QAbstractButton, QApplication, QLabel

from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.study import Sitting, Study, make_study, merge

Key, NO_MODIFIER, LEFT_BUTTON = Qt.Key, Qt.KeyboardModifier.NoModifier, Qt.MouseButton.LeftButton


def grab_panes(window):
    """Return greyscale screenshots of the left and the right pane."""
    images = (
        window.pair_view.grab(rect.toRect()).toImage() for rect in window.pair_view.pane_rects
    )
    return np.array([Image.fromqimage(image).convert("L") for image in images], float)


def get_visible_text(widget):
    children = [*widget.findChildren(QLabel), *widget.findChildren(QAbstractButton)]
    return " ".join(f"{child.text()} {child.toolTip()}" for child in children if child.isVisible())


def test_create_study_from_dropped_files_and_current_frame(
    driver, recording, recording_path, qtbot
):
    driver.open_dock().session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    driver.press_key(Key.Key_Right)
    dock, directory = driver.open_dock("Reader study"), recording_path.parent
    form = dock.form
    (directory / "bad.mp4").write_bytes(b"not a video")
    driver.drop_files(dock, directory / "bad.mp4", recording_path, recording_path)
    assert "bad.mp4" in dock.message.text()
    driver.click_widget(form.current_frame_button)
    assert [form.table.item(row, 1).text() for row in range(form.table.rowCount())] == ["0-5", "1"]

    for label, checkbox in form.method_checkboxes.items():
        if checkbox.isChecked() != (label in ("source", "delaunay", "nw-gauss")):
            driver.click_widget(checkbox)
    for frames_text, expected_message in (("9", "no frame 9"), ("2, 4", "each reader: 9.")):
        cell_centre = form.table.visualItemRect(form.table.item(0, 1)).center()
        driver.click_widget(form.table.viewport(), cell_centre)
        qtbot.mouseDClick(form.table.viewport(), LEFT_BUTTON, pos=cell_centre)
        qtbot.keyClicks(editor := form.table.focusWidget(), frames_text)
        driver.press_key(Key.Key_Return, editor)
        assert expected_message in form.trial_count_label.text()
        assert form.save_button.isEnabled() == (frames_text != "9")

    driver.stub_file_dialogs(directory / "mine")
    driver.click_widget(form.save_button)
    plan = Study(directory / "mine.pclestudy").plan
    assert [entry.frames for entry in plan.recordings] == [[2, 4], [1]]
    assert plan.methods == ["source", "delaunay", "nw-gauss"]
    assert dock.start_button.isVisible()
    assert not any(method in get_visible_text(dock) for method in plan.methods)


def test_blinded_reading_with_keyboard_stop_and_resume(driver, recording, tmp_path, qtbot):
    """The reference is black, which tells the test where each method is rendered."""
    comparison = Comparison(replace(recording, reference=np.zeros((1, 96, 96), np.float32)))
    path = tmp_path / "a.pclestudy"
    study = make_study(path, [(comparison, range(4))], ["delaunay", "reference"])
    dock = driver.open_dock("Reader study")
    driver.drop_files(dock, path)

    def start_reading():
        qtbot.keyClicks(dock.reader_edit, "Ann")
        driver.press_key(Key.Key_Return, dock.reader_edit)
        driver.wait_until(dock.reading_window.isActiveWindow)
        return dock.reading_window

    def press_key(key):
        driver.press_key(key, QApplication.focusWidget() or dock.reading_window)

    def choose_non_black_image():
        left, right = grab_panes(window).max(axis=(1, 2))
        assert min(left, right) == 0 < max(left, right)
        press_key(Key.Key_Left if left else Key.Key_Right)

    window = start_reading()
    assert window.geometry() == window.screen().geometry()
    visible_text = f"{window.windowTitle()} {get_visible_text(window)}"
    assert "Pair 1 of 4" in visible_text
    assert not any(word in visible_text for word in ("delaunay", "reference", recording.name))
    choose_non_black_image()
    QApplication.sendEvent(
        window, QKeyEvent(QEvent.Type.KeyPress, Key.Key_Left, NO_MODIFIER, "", True)
    )
    press_key(Key.Key_Down)
    log_path = window.sitting.path
    assert len(merge([log_path])[0].answers) == 2
    press_key(Key.Key_Backspace)
    choose_non_black_image()
    press_key(Key.Key_Escape)
    assert "Ann has answered 2." in dock.progress_label.text()

    window = start_reading()
    assert "Pair 3 of 4" in window.status_label.text()
    log_path.rename(moved_path := tmp_path / "moved")
    press_key(Key.Key_Down)
    assert "was not saved" in window.status_label.text()
    moved_path.rename(log_path)
    choose_non_black_image()
    driver.click_widget(window.buttons[Key.Key_Down])
    press_key(Key.Key_Left)
    assert "last pair" in window.status_label.text()
    press_key(Key.Key_Escape)

    (tmp_path / "received").mkdir()
    other_sitting = Sitting(Study(shutil.copy(study.path, tmp_path / "received")), "<b>Bo")
    other_sitting.answer("no difference")
    driver.drop_files(dock, other_sitting.path)
    assert "<b>Bo has answered 1." in dock.progress_label.text()
    driver.stub_file_dialogs(tmp_path / "summary.csv")
    driver.click_widget(dock.summary_button)
    assert "overall,,delaunay,all others,3,2,0," in (tmp_path / "summary.csv").read_text("utf-8")
    assert not dock.plot_label.pixmap().isNull()

    window = start_reading()
    assert dock.plot_label.pixmap().isNull()
    press_key(Key.Key_Escape)


def test_zoom_and_pan_are_synchronised(driver, recording, tmp_path, qtbot):
    reference = Comparison(recording).get_result("delaunay")[0][None]
    recordings = [(Comparison(replace(recording, reference=reference)), [0])]
    study = make_study(tmp_path / "a.pclestudy", recordings, ["delaunay", "reference"])
    dock = driver.open_dock("Reader study")
    driver.drop_files(dock, study.path)
    qtbot.keyClicks(dock.reader_edit, "Ann")
    driver.click_widget(dock.start_button)
    pair_view, views = dock.reading_window.pair_view, [grab_panes(dock.reading_window)]
    position, no_button = pair_view.pane_rects[1].center(), Qt.MouseButton.NoButton
    wheel_arguments = (
        QPoint(),
        QPoint(0, 480),
        no_button,
        NO_MODIFIER,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(pair_view, QWheelEvent(position, position, *wheel_arguments))
    views.append(grab_panes(dock.reading_window))
    qtbot.mousePress(pair_view, LEFT_BUTTON, pos=position.toPoint())
    qtbot.mouseMove(pair_view, (position + QPointF(40, 0)).toPoint())
    qtbot.mouseRelease(pair_view, LEFT_BUTTON)
    views.append(grab_panes(dock.reading_window))
    for left, right in views:
        assert np.abs(left - right).mean() < 0.5
    assert views[0].min() == 0 < views[1].min()  # the black corners are outside the view
    assert np.abs(views[2][..., 40:] - views[1][..., :-40]).mean() < 0.5
    driver.press_key(Key.Key_Escape, dock.reading_window)
