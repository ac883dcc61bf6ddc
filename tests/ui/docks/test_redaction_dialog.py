import pytest
import tifffile
from fixtures.burnt_in import create_clip, draw_text
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QFileDialog

import napari_pcle_sr as sr
from napari_pcle_sr.ui.contributions import write_image
from napari_pcle_sr.ui.widgets.redaction_dialog import RedactionDialog

FRAMES = draw_text(draw_text(create_clip(3), (60, 4)), (80, 120))[..., 0]


@pytest.fixture
def dock(driver):
    dock = driver.open_dock()
    dock.session.open_source(sr.Recording("pcle", FRAMES, "Doe Jane.mp4"), ["live"])
    driver.wait_until_idle()
    return dock


def open_preview(driver, dock):
    driver.click_widget(dock.export_button)
    dialog = dock.findChild(RedactionDialog)
    driver.wait_until(dialog.continue_button.isEnabled)
    return dialog


def test_export_is_previewed_and_takes_dragged_boxes(driver, dock, qtbot, monkeypatch, tmp_path):
    suggested_names, path = [], tmp_path / "out.tif"

    def select_path(parent, title, name, filters):
        suggested_names.append(name)
        return str(path), ""

    monkeypatch.setattr(QFileDialog, "getSaveFileName", select_path)
    dialog = open_preview(driver, dock)
    assert "text detected in the image" in dialog.status_label.text()
    text_colour, tissue_colour = (dialog.editor.image.pixelColor(120, row) for row in (128, 80))
    assert text_colour.blue() > text_colour.red() + 100
    assert tissue_colour.blue() == tissue_colour.red()

    rect = dialog.editor.get_image_rect()
    start, stop = (
        (rect.topLeft() + QPointF(*point) * (rect.width() / 256)).toPoint()
        for point in ((150, 190), (100, 170))
    )
    qtbot.mousePress(dialog.editor, Qt.MouseButton.LeftButton, pos=start)
    qtbot.mouseRelease(dialog.editor, Qt.MouseButton.LeftButton, pos=stop)
    assert dialog.options.boxes[0] == pytest.approx((170, 100, 190, 150), abs=1)
    driver.click_widget(dialog.continue_button)

    assert suggested_names == ["live"]
    write_image(str(layer_path := tmp_path / "layer.tif"), driver.viewer.layers["source"].data, {})
    for saved in map(tifffile.imread, (path, layer_path)):
        assert 150 < saved.max() < 200  # the text is 255
        assert not saved[:, 171:189, 101:149].any()


def test_cancelled_preview_saves_nothing(driver, dock, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: pytest.fail("asked for a path"))
    dialog = open_preview(driver, dock)
    dialog.keep_outside_checkbox.setChecked(True)
    dialog.reject()
    assert dock.session.redaction == sr.RedactionOptions()


def test_tick_box_keeps_text_until_the_next_recording(driver, dock, monkeypatch, tmp_path):
    path = tmp_path / "out.tif"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    dialog = open_preview(driver, dock)
    driver.click_widget(dialog.keep_outside_checkbox)
    driver.click_widget(dialog.continue_button)
    assert tifffile.imread(path)[:, :24].max() == 255
    assert dock.share_bar.keep_outside_checkbox.isChecked()

    dock.session.open_source(sr.Recording("pcle", FRAMES), ["live"])
    driver.wait_until_idle()
    assert not dock.session.redaction.keep_outside
    assert not dock.share_bar.keep_outside_checkbox.isChecked()
