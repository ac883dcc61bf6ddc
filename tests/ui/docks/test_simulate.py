import numpy as np
import tifffile

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock


def test_saved_and_displayed_simulations_match_api(driver, recording, recording_path, tmp_path):
    dock = driver.open_dock("Simulate")
    tifffile.imwrite(image_path := tmp_path / "tissue.tif", samples.tissue()[:150, :150])
    driver.drop_files(dock, image_path)
    driver.drop_files(dock.layout_picker, recording_path)
    dock.fields["frames"].value = 3
    driver.stub_file_dialogs(tmp_path / "simulation")
    driver.click_widget(dock.save_button)
    driver.click_widget(dock.simulate_button)

    options = sr.SimulationOptions(layout=recording_path, motion="path", frames=3)
    expected = sr.simulate_recording(image_path, options)
    saved = sr.open_recording(tmp_path / "simulation.pcle")
    displayed = find_reconstruct_dock(driver.viewer).session.recording
    assert saved.signals.shape == (3, len(recording.bundle))
    np.testing.assert_array_equal(saved.signals[2], expected.signals[2])
    np.testing.assert_array_equal(displayed.signals[2], expected.signals[2])
    assert "reference" in driver.viewer.layers
