import numpy as np
import tifffile

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock
from napari_pcle_sr.weights import read_weights


def test_cancelled_run_resumes_and_weights_are_applied(driver, recording, recording_path, tmp_path):
    tifffile.imwrite(image_path := tmp_path / "tissue.tif", samples.tissue())
    dock = driver.open_dock("Train")
    driver.click_widget(dock.train_button)
    assert "Choose the images" in dock.message.text()
    driver.drop_files(dock, image_path)
    driver.drop_files(dock.layout_picker, recording_path)
    for name, value in {"steps": 20, "batch": 1, "seed": 7}.items():
        dock.fields[name].value = value
    driver.stub_file_dialogs(output_path := tmp_path / "tuned.safetensors")
    driver.click_widget(dock.train_button, wait=False)
    driver.wait_until(lambda: dock.loss_curves["training"] or dock.tasks.failed)
    driver.click_widget(dock.cancel)
    assert not output_path.exists()
    initial_losses = dict(dock.loss_curves["training"])

    driver.viewer.window.remove_dock_widget(dock)  # discards the settings, as a crash would
    dock = driver.open_dock("Train")
    driver.drop_files(dock, image_path)
    driver.drop_files(dock.layout_picker, recording_path)
    driver.stub_file_dialogs(tmp_path / "tuned.safetensors.checkpoint")
    driver.click_widget(dock.resume_button)
    assert dock.message.text() == "Saved tuned.safetensors."
    assert initial_losses.items() < dock.plot.series["training"].items()
    expected_metadata = {"seed": 7, "start": True, "layout": True}
    assert read_weights(output_path).recipe.items() >= expected_metadata.items()

    driver.click_widget(dock.use_button)
    driver.drop_files(find_reconstruct_dock(driver.viewer), recording_path)
    displayed_image = driver.viewer.layers["live"]._data_view
    expected_image = sr.Result(recording, "live", sr.Options(weights=output_path))[0]
    np.testing.assert_allclose(displayed_image, expected_image, atol=1e-6)
    assert not np.allclose(displayed_image, sr.Result(recording, "live")[0], atol=1e-4)
