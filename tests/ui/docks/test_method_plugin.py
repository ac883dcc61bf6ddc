import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_pcle_sr as sr

pytest_plugins = ["fixtures.method_plugin"]


@pytest.mark.usefixtures("installed_plugin")
def test_an_installed_method_runs_through_the_dock(driver, recording, tmp_path):
    frame = sr.Result(recording, "delaunay")[0]
    np.save(path := tmp_path / "frame.npy", frame)
    dock = driver.open_dock()
    driver.drop_files(dock, path)
    assert "example_broken" in dock.plugin_error_label.text()

    driver.click_widget(dock.score_table.checkboxes["amplify"])
    np.testing.assert_allclose(driver.viewer.layers["amplify"]._data_view, 2 * frame)

    text_box = dock.method_parameters.fields["amplify.gain"].native
    text_box.selectAll()
    driver.press_key(Qt.Key.Key_3, text_box)
    driver.press_key(Qt.Key.Key_Return, text_box)
    np.testing.assert_allclose(driver.viewer.layers["amplify"]._data_view, 3 * frame)
