from dataclasses import replace

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.evaluation.comparison import HOLD_OUT, Comparison
from napari_pcle_sr.pictures import format_score
from napari_pcle_sr.quality.disagreement import LIMIT


def count_orange_pixels(driver):
    """Count the orange and yellow pixels of the canvas."""
    red, _, blue = np.moveaxis(driver.take_screenshot(), -1, 0)
    return np.count_nonzero(red - blue > 200)


def test_hold_out_error_replaces_psnr_without_a_reference(driver, recording):
    dock, unscored = driver.open_dock(), replace(recording, reference=None)
    holdout = sr.HoldOut(sr.Result(unscored, "delaunay"))
    dock.session.open_source(unscored, ["delaunay"])
    driver.wait_until_idle()
    driver.press_key(Qt.Key.Key_Right)
    cells = dock.score_table.cells["delaunay"]
    assert "PSNR" not in cells
    assert cells[HOLD_OUT].text() == format_score(HOLD_OUT, holdout.score(1))
    assert "lower is better" in dock.score_table.caption.text()

    driver.press_key("f")
    driver.press_key("r")
    driver.drag_on_canvas((0.3, 0.3), (0.7, 0.7))
    mask = dock.session.comparison.get_score_mask(dock.session.view.region)
    assert cells[HOLD_OUT].text() == format_score(HOLD_OUT, holdout.score(1, mask))
    driver.click_widget(dock.score_plot.score_all_button)
    expected = {index: holdout.score(index, mask) for index in range(len(unscored))}
    assert dock.score_plot.plot.series == {"delaunay": pytest.approx(expected)}
    dock.session.set_region((46, 46, 50, 50))
    driver.wait_until_idle()
    assert cells[HOLD_OUT].text() == "n/a"


def test_disagreement_and_support_maps(driver, recording, monkeypatch):
    dock, viewer, run_method = driver.open_dock(), driver.viewer, Comparison.run_method

    def add_artefact_to_frame_1(comparison, name, index, *args, **kwargs):
        result = run_method(comparison, name, index, *args, **kwargs)
        image = result.image.copy()
        image[40:52, 40:52] += 0.4 * (index == 1)
        return replace(result, image=image)

    monkeypatch.setattr(Comparison, "run_method", add_artefact_to_frame_1)
    dock.session.open_source(replace(recording, reference=None), ["delaunay"])
    driver.wait_until_idle()
    assert not dock.diagnostic_buttons.buttons["N"].isEnabled()
    driver.press_key("w")
    driver.press_key("t")
    assert driver.list_visible_layers() == ["source", "delaunay", "delaunay: disagreement"]
    assert 0 < viewer.layers[-1]._data_view.max() < LIMIT
    baseline_count = count_orange_pixels(driver)  # the colour bar
    driver.press_key(Qt.Key.Key_Right)
    assert viewer.layers[-1]._data_view[46, 46] > LIMIT
    assert count_orange_pixels(driver) > baseline_count + 500
    driver.click_widget(dock.diagnostic_buttons.buttons["T"])

    driver.click_widget(dock.score_table.checkboxes["fusion"])
    driver.press_key("n")
    assert driver.list_visible_layers() == ["source", "delaunay", "fusion", "fusion: frames used"]
    support = sr.Result(recording, "fusion").support(1)
    np.testing.assert_allclose(viewer.layers[-1]._data_view, support, atol=0.01)
    assert support.max() > 2


def test_mosaics_are_stitched_clicked_and_saved(driver, recording, tmp_path, monkeypatch):
    other = sr.simulate(samples.tissue().T, recording.bundle, motion="path", frames=4)
    signals = np.concatenate(
        [stack_frames(recording.signals, range(6)), stack_frames(other.signals, range(4))]
    )
    concatenated = sr.Recording(sr.Kind.SIGNALS, signals, layout=recording.bundle, pixel_size=2.0)
    dock, viewer = driver.open_dock(), driver.viewer
    dock.session.open_source(concatenated, ["delaunay"])
    driver.wait_until_idle()

    def stitch_until_cancelled(*_):
        while True:
            report_progress("Stitching", 1, 2)

    with monkeypatch.context() as patch:
        patch.setattr("napari_pcle_sr.mosaicking.stitching.mosaic", stitch_until_cancelled)
        driver.click_widget(dock.mosaic_bar.toggle_button, wait=False)
        driver.wait_until(lambda: dock.progress.text() == "Stitching: 50%")
        driver.click_widget(dock.cancel)
    assert (driver.list_visible_layers(), dock.message.text()) == (
        ["source", "delaunay"],
        "Cancelled.",
    )
    assert not dock.mosaic_bar.toggle_button.isChecked()

    driver.press_key("m")
    assert driver.list_visible_layers() == ["mosaic 0-5", "mosaic 6-9", "mosaic names"]
    assert list(viewer.layers["mosaic names"].text.values) == ["0-5", "6-9"]
    assert "left out" not in dock.message.text()
    assert viewer.canvas.overlays.scale_bar.visible
    driver.drag_on_canvas((0.3, 0.5), (0.32, 0.5))  # pans, and is no click
    layer, mosaic = list(dock.mosaic_bar.layers.mosaics.items())[1]
    point = np.median(np.argwhere(mosaic.seen_by == 9), axis=0)
    camera = viewer.scene.camera
    row_offset, column_offset = (
        np.array(layer.data_to_world(point)) - camera.center[-2:]
    ) * camera.zoom
    driver.click_widget(
        driver.canvas,
        driver.canvas.rect().center() + QPoint(round(column_offset), round(row_offset)),
    )
    assert driver.list_visible_layers() == ["source", "delaunay"]
    assert dock.session.scheduler.current_frame.index == 9

    driver.press_key("m")
    assert layer.visible  # the same layer: nothing was stitched again
    driver.stub_file_dialogs(tmp_path / "wide.tif")
    driver.click_widget(dock.mosaic_bar.save_button)
    assert dock.message.text() == "Saved wide-00000-00005.tif and 1 more."
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "wide-00006-00009.tif"), mosaic.image)
    viewer.layers.remove("mosaic 0-5")
    assert list(viewer.layers["mosaic names"].text.values) == ["6-9"]

    dock.mosaic_bar.frames_edit.setText("5-6")
    driver.press_key(Qt.Key.Key_Return, dock.mosaic_bar.frames_edit)
    assert "no two consecutive frames" in dock.message.text()
    assert driver.list_visible_layers() == ["source", "delaunay"]
    dock.mosaic_bar.frames_edit.setText("1-6")
    driver.press_key(Qt.Key.Key_Return, dock.mosaic_bar.frames_edit)
    assert driver.list_visible_layers() == ["mosaic 1-5"]
    assert "frame 6 matches no neighbour" in dock.message.text()
    dock.session.open_source(samples.capsule_clip(2), ["bicubic"])
    driver.wait_until_idle()
    assert (
        [layer.name for layer in viewer.layers]
        == driver.list_visible_layers()
        == ["source", "bicubic"]
    )
    assert not dock.mosaic_bar.toggle_button.isVisible()
