import gc
import runpy
import weakref
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pydantic import BaseModel, Field
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QScrollArea
from vispy.gloo.context import GLContext

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.methods.registry import METHODS, list_methods
from napari_pcle_sr.simulation.fibre import render_camera_frame
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock
from napari_pcle_sr.ui.widgets.line_plot import LinePlot


def test_dropped_file_is_displayed_scored_and_exported(driver, recording, recording_path, tmp_path):
    dock, viewer = driver.open_dock(), driver.viewer
    driver.drop_files(dock, recording_path)
    default_method = dock.session.methods[-1]
    assert driver.list_visible_layers() == ["source", "delaunay", default_method, "reference"]
    assert viewer.canvas.grid.enabled
    assert list(dock.score_table.checkboxes) == [
        method.name for method in list_methods(recording.kind)
    ]
    assert dock.settings_form.fields["kind"].current_choice == "Fibre signals"
    assert "the reference in the file" in dock.score_table.caption.text()

    driver.click_widget(dock.score_table.checkboxes["nw-gauss"])
    driver.click_widget(dock.score_table.checkboxes[default_method])
    driver.press_key(Qt.Key.Key_Right)
    image = sr.Result(recording, "nw-gauss")[1]
    np.testing.assert_allclose(viewer.layers["nw-gauss"]._data_view, image, atol=1e-6)
    psnr = sr.psnr(image, recording.reference[1], mask=recording.field)
    assert dock.score_table.cells["nw-gauss"]["PSNR"].text() == f"{psnr:.2f} dB"

    driver.stub_file_dialogs(tmp_path / "out.tif")
    driver.click_widget(dock.export_button)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out.tif")[1], image, atol=1e-6)
    for action, name in zip(
        dock.share_bar.slides_menu.actions(), ("a.png", "a.mp4", "a.csv"), strict=False
    ):
        driver.stub_file_dialogs(tmp_path / name)
        action.trigger()
        driver.wait_until_idle()
        assert dock.message.text() == f"Saved {name}."
    assert sr.open_video(tmp_path / "a.mp4").shape[0] == len(recording)
    assert f"1,nw-gauss,{psnr:.3f}"[:-1] in (tmp_path / "a.csv").read_text()

    (invalid_path := tmp_path / "&bad.mp4").write_bytes(b"not a video")
    driver.drop_files(dock, invalid_path)
    assert dock.tasks.failed
    assert "&bad.mp4" in dock.message.text()
    assert driver.list_visible_layers() == ["source", "delaunay", "nw-gauss", "reference"]


def test_first_drop_builds_one_layer_per_turn_of_the_event_loop(driver, recording_path):
    dock, layer_counts = driver.open_dock(), [0]
    dock.tasks.ended.connect(lambda: layer_counts.append(len(driver.viewer.layers)))
    driver.drop_files(dock, recording_path)
    assert sorted(set(layer_counts)) == [0, 1, 2, 3, 4]
    assert all(layer.visible and layer.name_overlay.visible for layer in driver.viewer.layers)


def test_wipe_flicker_and_difference(driver, recording):
    dock, viewer = driver.open_dock(), driver.viewer
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    driver.press_key("f")
    result = driver.take_screenshot()
    assert driver.list_visible_layers() == ["delaunay"]
    driver.press_key("f", dock.export_button)  # with the focus in the dock too
    source = driver.take_screenshot()
    assert driver.list_visible_layers() == ["source"]

    driver.press_key("w")
    centre = viewer.scene.camera.center
    driver.drag_on_canvas((0.5, 0.5), (0.3, 0.5))
    assert viewer.scene.camera.center == pytest.approx(centre)
    wiped, (height, width, _) = driver.take_screenshot(), result.shape
    rows = slice(height // 3, 2 * height // 3)
    for expected, other, start, end in ((source, result, 0.1, 0.28), (result, source, 0.33, 0.9)):
        area = rows, slice(int(start * width), int(end * width))
        assert np.abs(wiped - expected)[area].mean() < 0.2 < 2 < np.abs(wiped - other)[area].mean()
    driver.drag_on_canvas((0.7, 0.5), (0.8, 0.5))  # away from the divider, a drag pans
    assert viewer.scene.camera.center[-1] < centre[-1] - 5

    driver.press_key("d")
    images = dock.session.scheduler.current_frame.images
    expected = (images["delaunay"] - images["source"]) * recording.field
    np.testing.assert_allclose(viewer.layers[-1]._data_view, expected)
    assert len(driver.list_visible_layers()) == 3
    driver.press_key("g")
    assert driver.list_visible_layers() == ["source", "delaunay", "reference"]


def test_region_plot_and_scale_bar(driver, recording):
    dock, viewer = driver.open_dock(), driver.viewer
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    driver.press_key("f")
    driver.press_key("r")
    driver.drag_on_canvas((0.3, 0.3), (0.5, 0.5))
    top, left, bottom, right = dock.session.view.region
    assert (bottom, right) == pytest.approx((48, 48), abs=1)
    assert (top, left) == pytest.approx((28, 28), abs=3)

    driver.click_widget(dock.score_plot.score_all_button)
    plot = dock.score_plot.plot
    assert sorted(plot.series["delaunay"]) == list(range(len(recording)))
    driver.click_widget(plot, QPoint(int(plot.area.left() + 0.8 * plot.area.width()), 50))
    assert viewer.dims.current_step[0] == 4
    box = np.s_[top:bottom, left:right]
    psnr = sr.psnr(sr.Result(recording, "delaunay")[4][box], recording.reference[4][box])
    assert dock.score_table.cells["delaunay"]["PSNR"].text() == f"{psnr:.2f} dB"
    assert plot.series["delaunay"][4] == pytest.approx(psnr, abs=1e-3)
    driver.press_key("r")
    assert "field of view" in dock.score_table.caption.text()

    assert not viewer.canvas.overlays.scale_bar.visible
    dock.settings_form.fields["pixel_size"].value = 2.5
    driver.wait_until_idle()
    assert viewer.canvas.overlays.scale_bar.visible
    assert viewer.dims.current_step[0] == 4
    for layer in viewer.layers:
        assert (layer.scale[-1], str(layer.units[-1])) == (2.5, "micrometer")


def test_the_docks_fit_a_small_screen_in_both_themes(driver, recording):
    dock = driver.open_dock()
    flat, *raw = (
        render_camera_frame(s, recording.bundle)
        for s in (np.ones(len(recording.bundle)), *recording.signals)
    )
    dock.session.open_source(sr.as_recording(np.stack(raw), flat=flat, size=96), ["delaunay"])
    for name in ("Reconstruct", "Calibrate", "Simulate", "Train", "Reader study"):
        dock = driver.open_dock(name)
        driver.wait_until_idle()
        scroll = dock.findChild(QScrollArea)
        assert not scroll.horizontalScrollBar().maximum(), name
        assert not scroll.verticalScrollBar().maximum(), name
        for kind in (QAbstractButton, QAbstractSpinBox, QComboBox):
            controls = [c for c in dock.findChildren(kind) if not c.inherits("QTableCornerButton")]
            assert all(control.toolTip() for control in controls), name
    plot = driver.open_dock("Train").findChild(LinePlot)
    for theme, has_dark_text in (("dark", False), ("light", True)):
        driver.viewer.theme = theme
        driver.wait_until_idle()
        assert (plot.palette().windowText().color().lightness() < 128) == has_dark_text
        assert driver.viewer.window.geometry()[2:] == (1366, 740)


def test_user_layer_is_opened_and_restored_on_close(driver):
    dock, viewer = driver.open_dock(), driver.viewer
    user_layer = viewer.add_image(
        samples.capsule_clip(2).frames[:, ::4, ::4], name="mine", scale=(1, 6, 6)
    )
    dock.source_picker.fill_menu()
    next(a for a in dock.source_picker.choices.actions() if a.text() == "The layer mine").trigger()
    driver.wait_until_idle()
    np.testing.assert_allclose(viewer.layers["bicubic"].scale, (1, 2, 2))
    np.testing.assert_allclose(viewer.layers["bicubic"].translate, (0, -2, -2))
    driver.click_widget(dock.settings_form.fields["self_test"].native)
    assert float(dock.score_table.cells["bicubic"]["PSNR"].text().split()[0]) > 20

    viewer.window.remove_dock_widget(dock)
    assert list(viewer.layers) == [user_layer]
    assert user_layer.visible
    assert not viewer.canvas.grid.enabled
    assert not viewer.keymap


def test_canvas_drop_reader_and_samples_open_the_dock(driver, recording_path, tmp_path):
    viewer = driver.viewer
    viewer.open_sample("napari-pcle-sr", "signals")
    driver.wait_until(lambda: find_reconstruct_dock(viewer))
    driver.wait_until_idle()
    assert driver.list_visible_layers()[:2] == ["source", "delaunay"]

    dock = find_reconstruct_dock(viewer)
    clip = sr.save(samples.capsule_clip(2).frames[:, ::4, ::4], tmp_path / "clip.mp4")
    driver.drop_files(viewer.window._qt_viewer, clip)  # napari's own reader claims it too
    assert dock.session.recording.kind is sr.Kind.CAPSULE

    viewer.window.remove_dock_widget(dock)
    QTimer.singleShot(0, lambda: driver.drop_files(viewer.window._qt_viewer, recording_path))
    driver.wait_until(lambda: find_reconstruct_dock(viewer))
    driver.wait_until_idle()
    assert find_reconstruct_dock(viewer).title_label.text() == "probe.pcle"
    assert [name for name in driver.list_visible_layers() if "source" in name] == ["source"]


def test_old_grids_and_a_closed_dock_are_freed(driver, recording):
    dock, viewer = driver.open_dock(), driver.viewer
    canvas = viewer.window._qt_viewer.canvas
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    first_grid = weakref.ref(canvas.grid)
    viewer.layers["reference"].visible = False  # it stays behind in the first grid
    viewer.layers["source"].visible = False
    driver.press_key(Qt.Key.Key_Right)
    gc.collect()
    assert first_grid()

    weak_refs = [first_grid, *map(weakref.ref, (dock, dock.session.comparison, *viewer.layers))]
    viewer.window.remove_dock_widget(dock)
    del dock
    driver.open_dock().session.open_source(recording, [])
    driver.wait_until_idle()
    gc.collect()
    assert [ref() for ref in weak_refs if ref() is not None] == []


def test_shaders_are_deleted_in_the_canvas_context(driver, recording, monkeypatch):
    dock, viewer = driver.open_dock(), driver.viewer
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    canvas, contexts = viewer.window._qt_viewer.canvas.native, []
    monkeypatch.setattr(
        GLContext, "finish", lambda _: contexts.append(QOpenGLContext.currentContext())
    )
    for remove in (viewer.layers.pop, viewer.layers.clear):
        canvas.doneCurrent()
        remove()
    assert len(contexts) >= 2
    assert all(context is canvas.context() for context in contexts)


def test_random_actions_leave_no_stale_result(driver):
    benchmark = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "long_day.py"))
    figures = benchmark["run"](driver.viewer, 40, seed=1)
    assert figures["pictures checked"]


def test_dock_does_not_tune_its_host_process(driver, monkeypatch):
    calls = []
    for name in ("freeze", "unfreeze"):
        monkeypatch.setattr(gc, name, lambda name=name: calls.append(name))
    driver.viewer.window.remove_dock_widget(driver.open_dock())
    assert calls == []


def test_registered_method_has_a_row_and_parameter_controls(driver, recording, monkeypatch):
    class FillParameters(BaseModel):
        level: float = Field(0.25, le=1, description="The value of every pixel.")
        negate: bool = False

    monkeypatch.setattr(METHODS, "_methods", {method.key: method for method in METHODS})

    @sr.register_method("fill", "signals", parameters=FillParameters)
    def fill_image(signals, bundle, level, negate):
        return np.full(bundle.shape, -level if negate else level)

    def get_centre_value():
        return driver.viewer.layers["fill"]._data_view[48, 48]

    dock = driver.open_dock()
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    assert not dock.method_parameters.isVisible()
    driver.click_widget(dock.score_table.checkboxes["fill"])
    assert get_centre_value() == 0.25
    fields = dock.method_parameters.fields
    for text in ("0.5", "2"):
        fields["fill.level"].value = text
        driver.press_key(Qt.Key.Key_Return, fields["fill.level"].native)
        assert get_centre_value() == 0.5
    assert dock.tasks.failed
    assert "level" in dock.message.text()
    assert fields["fill.level"].value == "0.5"
    driver.click_widget(fields["fill.negate"].native)
    assert get_centre_value() == -0.5
