import csv
import re
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

import napari_pcle_sr as sr
from napari_pcle_sr.findings import create_mosaic_finding
from napari_pcle_sr.review.display import render_finding


def find_frame_headings(page):
    return re.findall(r"<h2>Frame (\d+)</h2>", page)


def test_report_of_the_current_or_the_listed_frames(
    driver, recording, tmp_path, qtbot, monkeypatch
):
    dock, path = driver.open_dock(), tmp_path / "out.html"
    share_bar = dock.share_bar
    dock.session.open_source(sr.save_recording(recording, tmp_path / "Doe Jane.pcle"), ["delaunay"])
    driver.wait_until_idle()
    driver.press_key(Qt.Key.Key_Right)
    driver.stub_file_dialogs(path)
    driver.click_widget(share_bar.report_button)
    page = path.read_text("utf-8")
    assert dock.message.text() == "Saved out.html."
    assert find_frame_headings(page) == ["1"]
    assert dock.score_table.cells["delaunay"]["PSNR"].text() in page
    assert "Doe Jane" not in page

    opened_paths = []
    with monkeypatch.context() as patch:
        patch.setattr(
            QDesktopServices, "openUrl", lambda url: opened_paths.append(url.toLocalFile())
        )
        patch.setattr(QFileDialog, "getSaveFileName", lambda *a: (opened_paths.append(a[2]), ""))
        (tmp_path / "report.html").touch()
        driver.click_widget(share_bar.open_report_button)
        driver.click_widget(share_bar.report_button)
    assert list(map(Path, opened_paths)) == [path, tmp_path / "report-2.html"]

    for key in ("k", Qt.Key.Key_Right, Qt.Key.Key_Right, "k"):
        driver.press_key(key)
    driver.click_widget(share_bar.options_button)
    qtbot.keyClicks(share_bar.note_edit, "<dark> field, weak")  # D, F, K, R and W are shortcuts
    driver.click_widget(share_bar.keep_names_checkbox)
    driver.viewer.layers["delaunay"].contrast_limits = (0.125, 0.5)
    driver.click_widget(share_bar.report_button)
    page = path.read_text("utf-8")
    assert find_frame_headings(page) == ["1", "3"]
    assert all(part in page for part in ("&lt;dark&gt; field, weak", "Doe Jane", "0.125 and 0.5"))

    qtbot.keyClicks(share_bar.frames_edit, ", 99")
    driver.click_widget(share_bar.report_button)
    assert "no frame 99" in dock.message.text()
    assert path.read_text("utf-8") == page

    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    assert (
        share_bar.frames_edit.text(),
        share_bar.note_edit.text(),
        share_bar.keep_names_checkbox.isChecked(),
    ) == ("", "", False)


def test_slides_redact_burnt_in_text_unless_it_is_kept(driver, tmp_path, qtbot):
    frames = np.zeros((2, 96, 96, 3), np.uint8)
    frames[:, np.hypot(*(np.indices((96, 96)) - 47.5)) < 44] = 160, 90, 60
    frames[:, 2:4, 2:14] = 0, 0, 255
    dock = driver.open_dock()
    dock.session.open_source(sr.Recording(sr.Kind.CAPSULE, frames), ["bicubic"])
    driver.wait_until_idle()
    menu = dock.share_bar.slides_menu

    def export_has_blue_text(name):
        driver.stub_file_dialogs(path := tmp_path / name)
        menu.popup(
            dock.share_bar.slides_button.mapToGlobal(dock.share_bar.slides_button.rect().center())
        )
        is_video = path.suffix == ".mp4"
        driver.click_widget(menu, menu.actionGeometry(menu.actions()[is_video]).center())
        image = sr.open_video(path)[1] if is_video else np.asarray(Image.open(path))
        return (image[..., 2].astype(int) - image[..., 0] > 100).any()

    assert [export_has_blue_text("a.png"), export_has_blue_text("a.mp4")] == [False, False]
    driver.click_widget(dock.share_bar.options_button)
    driver.click_widget(dock.share_bar.keep_outside_checkbox)
    assert [export_has_blue_text("b.png"), export_has_blue_text("b.mp4")] == [True, True]


def test_the_frame_on_screen_is_marked_while_the_slider_is_ahead(driver, recording, tmp_path):
    dock = driver.open_dock()
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    dock.view_controller.go_to_frame(4)  # its result arrives only once the event loop runs
    assert dock.session.scheduler.requested_index == 4
    dock.share_bar.export_report(tmp_path / "out.html", False)
    dock.share_bar.shortcuts["K"]()
    driver.wait_until_idle()
    assert dock.share_bar.frames_edit.text() == "0"
    assert find_frame_headings((tmp_path / "out.html").read_text("utf-8")) == ["0"]


def test_exports_take_a_range_or_the_mosaics_on_screen(driver, recording, tmp_path):
    dock = driver.open_dock()
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    image_action, video_action, scores_action = dock.share_bar.slides_menu.actions()

    def save_file(name, trigger):
        driver.stub_file_dialogs(tmp_path / name)
        trigger()
        driver.wait_until_idle()
        return tmp_path / name

    dock.share_bar.range_edit.setText("2-99")
    assert not save_file("a.tif", dock.export_button.click).exists()
    assert dock.tasks.failed
    dock.share_bar.range_edit.setText("2-4")
    frames = tifffile.imread(save_file("a.tif", dock.export_button.click))
    np.testing.assert_allclose(frames, driver.viewer.layers["delaunay"].data[2:5], atol=1e-6)
    assert len(sr.open_video(save_file("a.mp4", video_action.trigger))) == 3
    with save_file("a.csv", scores_action.trigger).open(encoding="utf-8-sig") as file:
        assert [row["frame"] for row in csv.DictReader(file)] == ["2", "3", "4"]

    driver.press_key("m")
    (mosaic,) = dock.mosaic_bar.layers.mosaics.values()
    image = tifffile.imread(save_file("b.tif", dock.export_button.click))
    np.testing.assert_array_equal(image, mosaic.image)
    page = save_file("b.html", dock.share_bar.report_button.click).read_text("utf-8")
    assert "mosaic of frames 0" in page.lower()
    assert not find_frame_headings(page)
    comparison = dock.session.comparison.with_methods(["delaunay"])
    expected = render_finding(comparison.redact(), create_mosaic_finding(mosaic))
    np.testing.assert_array_equal(Image.open(save_file("b.png", image_action.trigger)), expected)
