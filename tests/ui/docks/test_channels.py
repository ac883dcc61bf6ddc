import numpy as np
import pytest
import tifffile

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.ui.contributions import write_image
from napari_pcle_sr.ui.docks.reconstruct.channel_controls import StackDialog

NAMES = ["GCaMP", "tdTomato"]


@pytest.fixture
def stack():
    """Return (t, c, h, w) frames, with one channel on the left and a dim one on the right."""
    tissue = 0.2 + np.stack([samples.tissue()[3 * index :][:96, :96] for index in range(5)])
    is_left = np.arange(96) < 48
    return np.stack([3000 * tissue * is_left, 100 * tissue * ~is_left], 1).astype(np.uint16)


def answer_stack_dialog(driver, dock, **values):
    dialog = dock.findChild(StackDialog)
    for name, value in values.items():
        dialog.fields[name].value = value
    dialog.accept()
    driver.wait_until_idle()


def test_composite_and_single_channels(driver, stack, tmp_path):
    metadata = {"axes": "TCYX", "Channel": {"Name": NAMES}}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", stack, metadata=metadata)
    dock = driver.open_dock()
    dock.session.open_source(path, ["live"], whole_frame=True)
    driver.wait_until_idle()
    red, green, _ = np.moveaxis(driver.take_screenshot().astype(int), -1, 0)
    assert (green - red > 80).sum() > 5000
    assert (red - green > 80).sum() > 5000  # the dim channel has its own contrast limits

    layers = dock.view_controller.layer_manager.layers
    expected = sr.Result(dock.session.recording, "live")[0]
    write_image(str(tmp_path / "b.tif"), layers["live"].data, {})
    assert [channel.name for channel in sr.open_recording(tmp_path / "b.tif").channels] == NAMES

    assert dock.channel_selector.itemText(2) == "tdTomato"
    dock.channel_selector.activated.emit(2)
    driver.wait_until_idle()
    np.testing.assert_array_equal(layers["live"].data[0], expected[..., 1])
    red, green, _ = np.moveaxis(driver.take_screenshot().astype(int), -1, 0)
    assert (green - red > 80).sum() == 0 < (red - green > 80).sum()

    dock.session.open_source(sr.as_recording(stack[:, 0]), ["live"])
    driver.wait_until_idle()
    assert not dock.channel_selector.isVisible()
    assert layers["live"].colormap.name == "gray"


def test_labelled_layer_gives_axes_pixel_size_and_interval(driver, stack):
    layer = driver.viewer.add_image(
        stack, axis_labels=list("tcyx"), scale=(80, 1, 500, 500), units=("ms", "pixel", "nm", "nm")
    )
    dock = driver.open_dock()
    dock.open_source(layer)
    driver.wait_until_idle()
    recording = dock.session.recording
    np.testing.assert_array_equal(list(recording.frames), np.moveaxis(stack, 1, -1))
    assert (recording.pixel_size, recording.times[1]) == pytest.approx((0.5, 0.08))
    driver.viewer.dims.set_current_step(1, 4)
    driver.wait_until_idle()
    assert dock.session.scheduler.requested_index == 4


def test_ambiguous_layer_opens_once_its_axes_are_set(driver, stack):
    dock = driver.open_dock()
    dock.open_source(driver.viewer.add_image(stack))
    driver.wait_until_idle()
    assert "set axes" in dock.message.text()
    next(each for each in dock.retry_button.menu().actions() if "axes" in each.text()).trigger()
    answer_stack_dialog(driver, dock, axes="tzyx", plane=0)
    np.testing.assert_array_equal(list(dock.session.recording.frames), stack[:, 0])
    dock.stack_button.click()
    answer_stack_dialog(driver, dock, plane=1)
    np.testing.assert_array_equal(list(dock.session.recording.frames), stack[:, 1])
