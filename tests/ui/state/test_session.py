"""The Reconstruct dock's state and layers, without a window."""

import json
from copy import deepcopy
from dataclasses import replace
from queue import SimpleQueue
from threading import Event, current_thread

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Labels, _layer_actions
from napari.layers.utils.stack_utils import split_channels
from npe2 import PluginManager
from skimage.filters import gaussian, sobel, threshold_otsu

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core import devices
from napari_pcle_sr.core.frames import LazyFrames, stack_frames
from napari_pcle_sr.ui import contributions
from napari_pcle_sr.ui.state.export_tasks import export_recording
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.tasks import TaskManager
from napari_pcle_sr.ui.state.view_state import ViewMode
from napari_pcle_sr.ui.viewer.kept_layers import KeptLayers
from napari_pcle_sr.ui.viewer.lazy_array import LazyArray
from napari_pcle_sr.ui.viewer.view_controller import ViewController


class SessionHarness:
    """A session on a `ViewerModel`, with the test's thread as the GUI thread."""

    def __init__(self):
        self.viewer, self._callbacks = ViewerModel(), SimpleQueue()
        self.tasks = TaskManager(self._callbacks.put)
        self.session = ReconstructionSession(self.tasks)
        self.view_controller = ViewController(self.viewer, self.session)

    def wait_until(self, condition):
        while not condition():
            self._callbacks.get(timeout=120)()

    def wait_until_idle(self):
        self.wait_until(lambda: not self.tasks.busy and self._callbacks.empty())

    def open_source(self, source, methods=("delaunay",), **settings):
        self.session.open_source(source, methods, **settings)
        self.wait_until_idle()

    def get_displayed_image(self, label):
        return self.view_controller.layer_manager.layers[label]._data_view


@pytest.fixture
def harness():
    harness = SessionHarness()
    yield harness
    harness.tasks.close()


def test_stale_result_is_not_displayed_on_another_frame(harness, recording, monkeypatch):
    release_event, compute = Event(), sr.Result.on_device

    def compute_when_released(result, index):
        release_event.wait(60)
        return compute(result, index)

    monkeypatch.setattr(sr.Result, "on_device", compute_when_released)
    harness.session.open_source(recording, ["delaunay"])
    scheduler, displayed = harness.session.scheduler, []
    harness.wait_until(lambda: harness.viewer.canvas.grid.enabled)
    scheduler.frame_ready.connect(
        lambda: displayed.append(
            (scheduler.current_frame.index, harness.get_displayed_image("delaunay"))
        )
    )
    harness.viewer.dims.set_current_step(0, 3)
    harness.wait_until(
        lambda: scheduler.current_frame.index == 3
    )  # the source moves on while the method is blocked
    release_event.set()
    harness.wait_until_idle()
    non_blank = [(index, image) for index, image in displayed if image.any()]
    assert non_blank
    for index, image in non_blank:
        assert index == 3
        np.testing.assert_array_equal(image, sr.Result(recording, "delaunay")[3])


def test_layers_are_tracked_by_identity(harness, recording):
    layers = harness.viewer.layers
    user_layer = harness.viewer.add_image(np.ones((8, 8)), name="nw-gauss")
    harness.open_source(recording, ["delaunay", "nw-gauss"])
    layers["delaunay"].name = "renamed"
    layers["renamed"].contrast_limits = 0.2, 0.6
    assert layers["source"].contrast_limits == [0.2, 0.6] != user_layer.contrast_limits
    layers.remove("renamed")
    harness.wait_until_idle()
    assert harness.session.methods == ("nw-gauss",)
    harness.session.view.select_methods([])
    assert [layer.name for layer in layers] == ["nw-gauss", "source", "reference"]
    assert layers[0] is user_layer


def test_the_viewer_never_reads_a_whole_recording(harness, recording):
    read_indices = set()
    signals = LazyFrames(
        lambda i: read_indices.add(i) or recording.signals[0], (5000, len(recording.bundle)), "f4"
    )
    harness.open_source(replace(recording, frames=signals, reference=None, times=None))
    assert len(read_indices) < 125  # the fixed pattern samples 80 frames
    read_indices.clear()
    harness.viewer.dims.ndisplay = 3
    harness.viewer.dims.ndisplay = 2
    harness.viewer.dims.roll()
    harness.wait_until_idle()
    assert len(read_indices) <= 2
    assert "2-D view" in harness.tasks.message


def test_scripts_and_layer_actions_get_the_true_frames(harness, recording, tmp_path):
    harness.open_source(recording, pixel_size=2.0)
    layer, expected = (
        harness.viewer.layers["delaunay"],
        np.stack(list(sr.Result(recording, "delaunay"))),
    )
    np.testing.assert_allclose(np.asarray(layer.data), expected, atol=1e-6)
    np.testing.assert_allclose(split_channels(layer.data, 0)[4][0], expected[4], atol=1e-6)
    harness.session.view.set_mode(ViewMode.WIPE)
    contributions.write_image(str(tmp_path / "out.tif"), *layer.as_layer_data_tuple()[:2])
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out.tif"), expected, atol=1e-6)
    assert sr.open_recording(tmp_path / "out.tif", kind="pcle").pixel_size == pytest.approx(2)


def test_the_reader_and_the_writer_work_without_a_window(recording_path, tmp_path):
    PluginManager.instance().discover()
    viewer = ViewerModel()
    (layer,) = viewer.open(recording_path, plugin="napari-pcle-sr")
    assert layer.data.shape == (6, 96, 96)
    plain = viewer.add_image(np.arange(128, dtype=np.uint8).reshape(2, 8, 8))
    plain.save(str(tmp_path / "plain.tif"), plugin="napari-pcle-sr")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "plain.tif"), plain.data)


def test_export_never_overwrites_an_input(harness, tmp_path):
    frames = samples.capsule_clip(1).frames
    clip = sr.save(frames[:, ::3, ::3], tmp_path / "clip.tif")
    reference_path = sr.save(frames, tmp_path / "reference.tif")
    harness.open_source(clip, ["bicubic"], reference=reference_path)
    assert not harness.tasks.message
    for path in (clip, reference_path):
        original_bytes = path.read_bytes()
        export_recording(harness.session, path, True)
        harness.wait_until_idle()
        assert "is an input" in harness.tasks.message
        assert path.read_bytes() == original_bytes


def test_invalid_setting_leaves_the_state_unchanged(harness, recording, tmp_path):
    harness.open_source(recording)
    comparison = harness.session.comparison
    tifffile.imwrite(tmp_path / "small.tif", np.zeros((9, 9), np.uint8))
    (tmp_path / "foreign.safetensors").write_bytes(b"nothing of ours")
    for name, file in (("reference", "small.tif"), ("weights", "foreign.safetensors")):
        harness.session.update_settings(**{name: tmp_path / file})
        harness.wait_until_idle()
        assert harness.tasks.failed
        assert file in harness.tasks.message
        assert harness.session.comparison is comparison
        assert harness.session.loader.settings.get_value(name) is None


def test_signals_without_positions_can_be_retried(harness, recording, tmp_path):
    np.save(tmp_path / "signals.npy", recording.signals[0])
    harness.open_source(tmp_path / "signals.npy")
    assert "no fibre positions" in harness.tasks.message
    np.save(tmp_path / "cores of probe 2.npy", recording.bundle.positions)
    harness.session.loader.retry_open(positions=tmp_path / "cores of probe 2.npy")
    harness.wait_until_idle()
    assert harness.get_displayed_image("delaunay").any()


@pytest.mark.parametrize(("name", "content"), [("a.npy", b""), ("a.mp4", b"bad"), ("a.doc", b"a")])
def test_an_unreadable_file_cannot_be_retried(harness, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    harness.open_source(tmp_path / name)
    assert harness.tasks.failed
    assert harness.session.loader.failed_request is None


def test_classical_methods_run_without_torch(harness, recording, monkeypatch):
    def raise_load_error():
        raise sr.PcleError("This method needs PyTorch, which did not load.")

    monkeypatch.setattr(devices, "load_torch", raise_load_error)
    devices.list_devices.cache_clear()
    harness.open_source(recording, ["delaunay", "live"])
    assert "needs PyTorch" in harness.tasks.message
    assert harness.get_displayed_image("delaunay").any()
    assert not harness.get_displayed_image("live").any()


def test_reloaded_recording_object_keeps_its_sources(harness, recording_path):
    harness.open_source(sr.open_recording(recording_path), size=128)
    assert harness.get_displayed_image("delaunay").shape == (128, 128)
    assert recording_path in harness.session.loader.input_paths


def test_missing_weights_do_not_block_loading(harness, recording, tmp_path):
    harness.session.update_settings(weights=tmp_path / "gone.safetensors")
    harness.open_source(recording)
    assert harness.get_displayed_image("delaunay").any()
    assert "gone.safetensors" in harness.tasks.message


def test_export_during_self_test_uses_the_original_frames(harness, tmp_path):
    harness.open_source(samples.capsule_clip(2), ["bicubic"], self_test=True)
    export_recording(harness.session, tmp_path / "out.tif", False)
    harness.wait_until_idle()
    assert tifffile.imread(tmp_path / "out.tif").shape == (2, 720, 720, 3)


def test_pixel_size_matches_open_recording(harness, recording, tmp_path):
    path = tmp_path / "run.npz"
    np.savez(path, signals=recording.signals[0], positions=7 * recording.bundle.positions)
    harness.open_source(path)
    harness.session.update_settings(pixel_size=0.5)
    harness.wait_until_idle()
    assert (
        harness.session.comparison.pixel_size == sr.open_recording(path, pixel_size=0.5).pixel_size
    )


def test_a_file_that_is_opened_again_is_read_again(harness, tmp_path):
    path = tmp_path / "frame.tif"
    for level in (1, 2):
        sr.save(np.full((32, 32), level, np.uint8), path, overwrite=True)
        harness.open_source(path, (), kind=sr.Kind.PCLE)
        assert harness.session.recording.frames[0].max() == level


def test_gui_thread_never_computes_a_result(harness, recording, monkeypatch):
    threads, compute = set(), sr.Result.on_device

    def record_thread(result, index):
        threads.add(current_thread())
        return compute(result, index)

    monkeypatch.setattr(sr.Result, "on_device", record_thread)
    harness.open_source(recording)
    for mode in ViewMode:
        harness.session.view.set_mode(mode)
        harness.viewer.dims.set_current_step(0, len(mode) % 5)
        harness.viewer.dims.ndisplay = 3
        harness.viewer.dims.ndisplay = 2
        harness.wait_until_idle()
    assert threads
    assert current_thread() not in threads


def test_duplicated_layer_reads_one_frame_at_a_time(harness):
    read_indices = set()
    frames = LazyFrames(lambda i: read_indices.add(i) or np.full((8, 8), i, "u1"), (99, 8, 8), "u1")
    harness.viewer.dims.ndisplay = 3
    layer = harness.viewer.add_image(deepcopy(LazyArray(frames)))
    harness.viewer.dims.ndisplay = 2
    harness.viewer.dims.set_current_step(0, 7)
    assert (layer._data_view == 7).all()
    assert len(read_indices) <= 3


def test_result_layer_data_supports_array_operations(harness, recording, tmp_path):
    harness.open_source(recording)
    layer = harness.viewer.layers["delaunay"]
    expected = np.stack([sr.Result(recording, "delaunay")[index] for index in range(6)])
    assert layer.data.mean() == pytest.approx(expected.mean())
    np.testing.assert_allclose(layer.data.max(axis=0), expected.max(axis=0))
    np.testing.assert_allclose(1 - 2 * layer.data, 1 - 2 * expected)
    np.testing.assert_array_equal(layer.data > 0.5, expected > 0.5)
    assert threshold_otsu(layer.data) == pytest.approx(threshold_otsu(expected))
    with pytest.raises(TypeError, match="read-only"):
        layer.data *= 2
    PluginManager.instance().discover()
    layer.save(str(tmp_path / "builtin.tif"), plugin="napari")
    np.testing.assert_allclose(tifffile.imread(tmp_path / "builtin.tif"), expected)


def test_reference_file_sets_the_grid_as_in_open_recording(harness, recording, tmp_path):
    path, reference_path = tmp_path / "run.npz", tmp_path / "reference.tif"
    np.savez(path, signals=recording.signals[0], positions=recording.bundle.positions)
    tifffile.imwrite(reference_path, recording.reference[0])
    harness.open_source(path)
    harness.session.update_settings(reference=reference_path)
    harness.wait_until_idle()
    comparison = sr.Comparison(sr.open_recording(path, reference=reference_path), ["delaunay"])
    expected = comparison[0].outcomes["delaunay"].scores
    assert harness.session.scores.get_frame_scores("delaunay", 0) == pytest.approx(expected)


def test_out_of_range_setting_is_reported(harness, recording):
    harness.open_source(recording)
    harness.session.update_settings(size=3)
    assert harness.tasks.failed
    assert "size" in harness.tasks.message
    assert harness.session.loader.settings.get_value("size") is None


def test_a_wipe_crops_only_what_the_canvas_draws(harness, recording):
    harness.open_source(recording, ["delaunay", "nw-gauss"])
    layers, expected = harness.viewer.layers, np.stack(list(sr.Result(recording, "nw-gauss")))
    layer = layers["nw-gauss"]
    harness.session.view.set_mode(ViewMode.WIPE)
    harness.wait_until_idle()
    np.testing.assert_allclose(layer._data_view[:, 4:], expected[0, :, 52:], atol=1e-6)
    np.testing.assert_allclose(layer._transforms.simplified((0, 0, 0)), (0, 0, 48))
    np.testing.assert_allclose(layer.data_to_world((0, 0, 0)), (0, 0, 0))
    assert layer.get_value((0, 40, 70)) == pytest.approx(expected[0, 40, 70], abs=1e-6)
    for function in (np.asarray, gaussian, sobel, lambda data: data.T):
        np.testing.assert_allclose(function(layer.data), function(expected), atol=1e-5)

    layers.selection.active = layer
    _layer_actions._project(layers, mode="mean")
    np.testing.assert_allclose(layers[-1].data, expected.mean(0), atol=1e-6)
    layers.selection.active = layer
    _layer_actions._duplicate_layer(layers)
    shared = harness.viewer.add_image(layer.data)
    for other in (layers["nw-gauss copy"], shared):
        np.testing.assert_allclose(other._data_view, expected[0], atol=1e-6)
    layers.selection.active = layer
    _layer_actions._split_stack(layers)
    np.testing.assert_allclose(layers[-1].data, expected[-1], atol=1e-6)


def test_an_integer_result_converts_to_labels_of_every_frame(harness):
    frames = np.random.default_rng(0).integers(0, 255, (3, 24, 24), np.uint8)
    harness.open_source(sr.open_recording(frames, kind="capsule"), ["bicubic"])
    layers = harness.viewer.layers
    expected, layers.selection.active = np.asarray(layers["bicubic"].data), layers["bicubic"]
    _layer_actions._convert_to_labels(layers)
    harness.wait_until_idle()
    harness.viewer.dims.set_current_step(0, 2)
    assert isinstance(layers["bicubic"], Labels)
    np.testing.assert_array_equal(layers["bicubic"]._slice.image.raw, expected[2])


@pytest.mark.parametrize("ndim", [2, 3])
def test_results_keep_the_transform_and_the_colormap_of_a_layer(harness, ndim):
    affine = np.eye(ndim + 1)
    affine[-3:-1, -3:] = [[1.2, 0.1, 5], [-0.2, 0.9, -7]]
    source = harness.viewer.add_image(
        np.random.default_rng(0).random((3, 24, 30)[-ndim:], np.float32),
        name="Jane Doe",
        colormap="magma",
        scale=(2, 0.5, -0.25)[-ndim:],
        translate=(4, 10, 20)[-ndim:],
        rotate=30,
        shear=(0, 0, 0.3) if ndim == 3 else (0.3,),
        affine=affine,
        units=("s", "mm", "mm")[-ndim:],
    )
    manager = harness.view_controller.layer_manager
    harness.open_source(manager.wrap_user_layer(source), ["bicubic"], kind="capsule", strength=0.5)
    result = manager.layers["bicubic"]
    for row, column in ((0, 0), (23, 0), (5, 29)):  # the centre of each block of 3 x 3 pixels
        np.testing.assert_allclose(
            result.data_to_world((2, 3 * row + 1, 3 * column + 1))[-ndim:],
            source.data_to_world((2, row, column)[-ndim:]),
        )
    assert (result.colormap.name, result.units[-ndim:]) == ("magma", source.units)
    position = source.data_to_world((0, 5.5, 14.5)[-ndim:])
    np.testing.assert_allclose(manager.get_relative_position(position), (0.25, 0.5))
    harness.view_controller.go_to_frame(2)
    assert harness.session.scheduler.requested_index == (2 if ndim == 3 else 0)
    assert (result.metadata["method"], result.metadata["settings"]["strength"]) == ("bicubic", 0.5)
    assert "Jane" not in json.dumps(result.metadata)

    harness.viewer.layers.remove(source)
    harness.open_source(sr.open_recording(source.data, kind="capsule"), ["bicubic"])
    np.testing.assert_allclose(manager.layers["bicubic"].data_to_world((0, 1, 1)), 0, atol=1e-9)
    assert manager.layers["bicubic"].colormap.name == "gray"


def test_metadata_names_no_file(harness, tmp_path):
    frames = samples.capsule_clip(1).frames
    clip = sr.save(frames[:, ::3, ::3], tmp_path / "Jane Doe.tif")
    harness.open_source(clip, ["bicubic"], reference=sr.save(frames, tmp_path / "Jane Doe 2.tif"))
    metadata = harness.viewer.layers["bicubic"].metadata
    assert metadata["settings"]["reference"] == "custom"
    assert "Jane" not in json.dumps(metadata)


def test_a_kept_layer_outlives_the_session(harness, recording):
    harness.open_source(recording)
    kept_layers = KeptLayers(harness.viewer)
    (kept,) = kept_layers.add_copies([harness.viewer.layers["delaunay"]])
    assert not kept.visible
    harness.view_controller.close()
    harness.session.close()
    kept_layers.show_layers()
    harness.viewer.dims.set_current_step(0, 4)
    assert list(harness.viewer.layers) == [kept]
    assert kept.metadata["method"] == "delaunay"
    np.testing.assert_allclose(kept._data_view, sr.Result(recording, "delaunay")[4], atol=1e-6)


def test_a_flat_field_and_a_dark_frame_can_be_layers(harness):
    raw, flat = stack_frames(samples.raw_frames(2).frames, range(2)), samples.flat_field()
    images = {"flat": flat, "dark": np.full_like(flat, 0.01)}
    manager = harness.view_controller.layer_manager
    layers = {name: harness.viewer.add_image(image) for name, image in images.items()}
    inputs = {name: manager.wrap_user_layer(layer) for name, layer in layers.items()}
    harness.open_source(manager.wrap_user_layer(harness.viewer.add_image(raw)), **inputs)
    np.testing.assert_array_equal(
        harness.session.recording.signals[1], sr.open_recording(raw, **images).signals[1]
    )
    assert not any(layer.visible for layer in layers.values())
    harness.session.update_settings(dark=None)
    harness.wait_until_idle()
    assert [layer.visible for layer in layers.values()] == [False, True]


def test_annotations_take_no_pane(harness, recording):
    viewer = harness.viewer
    points = viewer.add_points([(0, 40, 40)])
    harness.open_source(recording)
    viewer.add_labels(np.zeros((96, 96), int))
    assert viewer.layers.index(points) == 3
    assert [
        indices for _, indices in viewer.canvas.grid.iter_viewboxes(viewer.layers) if indices
    ] == [(0, 3, 4), (1,), (2,)]
    harness.view_controller.close()
    viewer.add_image(np.zeros((4, 4)))
    viewer.canvas.grid.enabled = True
    assert np.prod(viewer.canvas.grid.actual_shape(viewer.layers)) >= 3


def test_the_wipe_of_capsule_frames_opens_on_bicubic(harness):
    harness.open_source(samples.capsule_clip(1), None)
    assert harness.session.view.pair == ("bicubic", harness.session.methods[-1])
