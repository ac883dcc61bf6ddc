import numpy as np
import pytest
from qtpy.QtWidgets import QFileDialog

import napari_pcle_sr as sr
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.live import replay
from napari_pcle_sr.ui.widgets.redaction_dialog import RedactionDialog


@pytest.fixture
def dock(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    monkeypatch.setattr(replay, "PROBE_FIBRE_COUNT", 600)
    monkeypatch.setattr(replay, "PROBE_SIZE_PX", 80)
    dock = driver.open_dock("Live")
    yield dock
    dock.session.stop()


@pytest.fixture(scope="module")
def images(recording):
    return np.uint8(200 * np.array(list(sr.Result(recording, "delaunay"))).clip(0, 1))


def test_simulated_probe_is_shown_calibrated_saved_and_recorded(driver, dock, tmp_path):
    dock.form.fields["method"].value = "live"
    driver.click_widget(dock.start_button)
    driver.wait_until(lambda: "cores" in dock.summary_label.text())
    driver.wait_until(lambda: dock.presenter.meter.frame_count > 3)
    assert dock.display.isVisible()
    assert not driver.canvas.isVisible()
    assert dock.display.result_view.caption.startswith("live")
    assert dock.display.source_view.pixels.shape == (160, 160)
    assert dock.display.mosaic_view.pixels.max() > 100
    assert "frames dropped" in dock.statistics_label.text()

    for button in (dock.snap_button, dock.snap_button, dock.mosaic_button):
        driver.click_widget(button)
    assert {"snapshot.tif", "snapshot-2.tif"} < {path.name for path in tmp_path.iterdir()}
    assert list(tmp_path.glob("mosaic*.tif"))

    driver.click_widget(dock.flat_button)
    assert dock.tasks.message.startswith("Calibrated")
    calibration = dock.session.load_options.calibration
    driver.click_widget(dock.record_button)
    driver.wait_until(lambda: dock.session.recorder.frame_count >= 2)
    driver.click_widget(dock.start_button)
    driver.wait_until(lambda: dock.start_button.text() == "Start")
    recording = sr.open_recording(tmp_path / "recording.pclelive")
    assert f"Recorded {len(recording)} frames" in dock.recording_label.text()
    np.testing.assert_array_equal(recording.calibration.gains, calibration.gains)

    driver.click_widget(dock.start_button)  # the capture outlasts its session
    driver.wait_until(lambda: dock.session.result)
    assert dock.session.result.recording.calibration.gains is calibration.gains
    driver.click_widget(dock.canvas_button)
    assert driver.canvas.isVisible()


def test_every_change_of_a_layer_is_recorded_once(driver, dock, images, tmp_path):
    layer = driver.viewer.add_image(images[0].copy())
    dock.source_picker.select_value(layer)
    driver.wait_until(lambda: dock.session.result)
    recorder = dock.session.start_recording(tmp_path / "run.pclelive")
    layer.data = images[1].copy()
    layer.data = images[1].copy()
    layer.data[:] = images[2]
    layer.refresh()
    layer.refresh()
    layer.visible = False
    layer.data = images[3].copy()
    driver.wait_until(lambda: np.array_equal(dock.display.source_view.pixels, images[3]))
    driver.viewer.layers.remove(layer)
    driver.wait_until(lambda: not dock.session.is_running)
    frames = sr.open_recording(recorder.paths[0]).frames
    np.testing.assert_array_equal(list(frames), images[[1, 1, 2, 3]])


def test_source_is_shown_while_reconstruction_fails(driver, dock):
    dock.form.fields["kind"].value = sr.Kind.RAW
    dock.open_source("lavfi:color=gray:size=64x48:rate=10")
    driver.wait_until(lambda: dock.tasks.failed and dock.display.source_view.pixels is not None)
    dock.form.fields["kind"].value = sr.Kind.PCLE
    driver.wait_until(lambda: dock.display.result_view.pixels is not None and not dock.tasks.failed)


def test_closing_the_dock_stops_the_session_and_restores_the_canvas(driver, dock, recording_path):
    dock.form.fields["loop"].value = True
    driver.drop_files(dock, recording_path)
    driver.wait_until(lambda: dock.presenter.meter.frame_count)
    assert dock.display.source_view.pixels.shape == (96, 96)
    session = dock.session
    driver.viewer.window.remove_dock_widget(dock)
    driver.wait_until(lambda: not session.is_running)
    assert driver.canvas.isVisible()


def test_reconstruct_dock_follows_a_layer(driver, images):
    dock, layer = driver.open_dock(), driver.viewer.add_image(images[0].copy())
    dock.open_source(layer)
    driver.wait_until_idle()
    dock.session.view.select_methods(["live"])
    dock.session.set_region((20, 20, 60, 60))

    def wait_for_result(image):
        expected = sr.enhance(image, "live")
        driver.wait_until(
            lambda: np.allclose(dock.session.scheduler.images.get("live", 0), expected, atol=0.5)
        )

    layer.data = images[3].copy()
    wait_for_result(images[3])
    layer.data[:] = images[5]
    wait_for_result(images[5])
    assert (dock.session.methods, dock.session.view.region) == (("live",), (20, 20, 60, 60))


def test_dock_takes_on_the_options_of_the_command(driver, dock, recording_path):
    options = sr.LiveOptions(method="delaunay", stitch=False)
    dock.adopt_session(sr.LiveSession(str(recording_path), options), str(recording_path))
    driver.wait_until(lambda: "Stopped" in dock.summary_label.text())
    assert [dock.form.fields[name].value for name in ("method", "stitch")] == ["delaunay", False]
    assert dock.display.result_view.caption.startswith("delaunay")
    assert dock.display.mosaic_view.pixels is None
    assert "of 6 frames dropped" in dock.statistics_label.text()


def test_redaction_dialog_applies_to_snapshots(driver, dock, images, tmp_path):
    dock.form.fields["kind"].value = sr.Kind.PCLE
    dock.source_picker.select_value(driver.viewer.add_image(images[0]))
    driver.wait_until(dock.redaction_button.isEnabled)
    dock.settings.change_value(
        "redaction", RedactionOptions(boxes=[(40, 40, 50, 50)]), dock.session
    )
    dock.redaction_button.click()
    driver.wait_until_idle()
    dock.findChild(RedactionDialog).accept()
    driver.click_widget(dock.snap_button)
    snapshot = sr.open_recording(tmp_path / "snapshot.tif", kind="pcle").frames[0]
    assert not snapshot[40:50, 40:50].any()
    assert snapshot[55:65, 40:50].all()
