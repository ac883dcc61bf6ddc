import numpy as np
import pytest
import tifffile

import napari_pcle_sr as sr
from napari_pcle_sr.simulation.fibre import render_camera_frame
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock


def test_calibration_is_displayed_saved_and_applied(driver, recording, tmp_path):
    dock, viewer, bundle = driver.open_dock("Calibrate"), driver.viewer, recording.bundle

    def drop_image(widget, file_name, image):
        tifffile.imwrite(tmp_path / file_name, image)
        driver.drop_files(widget, tmp_path / file_name)

    drop_image(dock, "blank.tif", np.ones((64, 64), np.uint8))
    assert dock.tasks.failed
    assert "blank.tif" in dock.message.text()

    signals = np.ones(len(bundle), np.float32)
    drop_image(dock, "magnified.tif", render_camera_frame(signals, bundle, 3))
    assert viewer.layers["flat field"].data.shape == (288, 288)
    signals[np.linalg.norm(bundle.positions - 48, axis=1).argmin()] = 0
    drop_image(dock, "flat.tif", render_camera_frame(signals, bundle))
    core_positions = viewer.layers["cores"].data
    assert bundle.kd_tree.query((core_positions + 0.5) / 2 - 0.5)[0].mean() < 0.2
    assert viewer.scene.camera.center[-1] == pytest.approx(95.5)
    assert f"{len(core_positions):,} cores" in dock.summary_label.text()
    assert np.linalg.norm(viewer.layers["dead"].data - 96, axis=1).min() < 5

    driver.stub_file_dialogs(calibration_path := tmp_path / "probe.pclecal")
    driver.click_widget(dock.save_button)
    np.testing.assert_array_equal(sr.Calibration.load(calibration_path).positions, core_positions)
    driver.click_widget(dock.use_button)
    reconstruct_dock = find_reconstruct_dock(viewer)
    drop_image(reconstruct_dock, "scene.tif", render_camera_frame(recording.signals[0], bundle))
    applied_calibration = reconstruct_dock.session.recording.calibration
    np.testing.assert_array_equal(applied_calibration.positions, core_positions)
    assert "cores" not in viewer.layers
