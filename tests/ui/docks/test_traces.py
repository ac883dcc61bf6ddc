import csv

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock

ACTIVITY = [0, 0, 0.5, 0.25, 0]


@pytest.fixture
def dock(driver):
    """Open signals, at 0.5 µm per pixel, whose channel 1 is active in the upper right."""
    bundle = generate_layout(900, 96)
    is_active = (bundle.positions[:, 0] < 40) & (bundle.positions[:, 1] > 56)
    signals = np.ones((5, len(bundle), 2))
    signals[..., 1] += np.outer(ACTIVITY, is_active)
    recording = sr.Recording("signals", signals, layout=bundle, pixel_size=0.5)
    driver.open_dock().session.open_source(recording, ["delaunay"])
    return driver.open_dock("Traces")


@pytest.mark.parametrize("layer_type", ["shapes", "labels"])
def test_regions_of_any_scale_are_plotted_and_saved(driver, dock, tmp_path, layer_type):
    if layer_type == "shapes":
        driver.viewer.add_shapes([[(10, 30), (18, 36)]], shape_type="rectangle", units=("µm",) * 2)
    else:
        labels = np.zeros((24, 24), int)
        labels[5:9, 15:18] = 1
        driver.viewer.add_labels(labels, scale=(2, 2), units=("µm",) * 2)
    dock.extract_button.click()
    driver.wait_until_idle()
    assert list(dock.plot.series["1"].values()) == [0] * 5
    dock.fields["channel"].value = 1
    assert list(dock.plot.series["1"].values()) == pytest.approx(ACTIVITY)
    dock.plot.picked.emit(3)
    driver.wait_until_idle()
    assert dock.plot.cursor_x == driver.viewer.dims.current_step[0] == 3

    driver.stub_file_dialogs(path := tmp_path / "a.csv")
    dock.save_button.click()
    driver.wait_until_idle()
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert [float(row["dff"]) for row in rows[1::2]] == pytest.approx(ACTIVITY)


def test_fibres_are_the_default_and_signals_are_saved(driver, dock, tmp_path):
    dock.extract_button.click()
    driver.wait_until_idle()
    dock.fields["first"].value = 100
    assert next(iter(dock.plot.series)) == "100"
    driver.stub_file_dialogs(path := tmp_path / "a.pcle")
    dock.save_signals_button.click()
    driver.wait_until_idle()
    np.testing.assert_array_equal(list(sr.open_recording(path).frames), dock.traces.intensity)


def test_no_recording_is_an_error(driver):
    (dock := driver.open_dock("Traces")).extract_button.click()
    assert "Open a recording" in dock.message.text()


def test_box_added_after_extraction_is_redacted_in_the_table(driver, dock, tmp_path):
    driver.click_widget(dock.extract_button)
    session = find_reconstruct_dock(driver.viewer).session
    session.set_redaction(sr.RedactionOptions(boxes=[(0, 0, 40, 96)]))
    driver.stub_file_dialogs(path := tmp_path / "a.csv")
    driver.click_widget(dock.save_button)
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert not any(row["intensity"] for row in rows if float(row["row"]) < 39)
    assert all(row["intensity"] for row in rows if float(row["row"]) > 43)
