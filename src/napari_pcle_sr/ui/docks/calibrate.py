"""The Calibrate dock: detects the cores in a flat field, and overlays them on it."""

from functools import partial
from pathlib import Path

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer, Points

from napari_pcle_sr.core.frames import Array, to_grey
from napari_pcle_sr.data.descriptions import describe_cores
from napari_pcle_sr.fibre.calibration import Calibration
from napari_pcle_sr.io.camera import calibrate_files
from napari_pcle_sr.io.reading import prefix_errors
from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock, show_reconstruct_dock
from napari_pcle_sr.ui.state.settings import FrameInput, LayerFrames, load_frames
from napari_pcle_sr.ui.state.tasks import BackgroundTask
from napari_pcle_sr.ui.viewer.layer_frames import fit_view, to_frame_input
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    SourcePicker,
    ask_for_output_path,
    create_button,
    create_float_box,
    create_int_box,
    create_label,
    create_row,
)

INSTRUCTIONS = "Drop a flat field here: a camera frame of the bundle under uniform illumination."
LEGEND = "Green dots are cores. Red rings mark dead ones, and yellow rings saturated ones."


class CalibrateDock(BaseDock):
    """Controls for core detection, with layers that show its result."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.calibration: Calibration | None = None
        self.layers: list[Layer] = []
        self._layer_pool = _create_empty_layers()  # reused, because creating a layer is slow
        self._input_paths: list[Path] = []
        self._detection_executor = self.tasks.create_executor()
        self._save_executor = self.tasks.create_executor()

        self.flat = SourcePicker(
            "Choose", "The bundle under uniform illumination.", self.viewer, True
        )
        self.dark = SourcePicker("None", "A camera frame with the light off.", self.viewer, True)
        self.size_box = create_int_box(
            "size", "Image size", "Width of the reconstructed images, in pixels.", 512, 8, 8192
        )
        self.pitch_box = create_float_box(
            "pitch", "Pitch", "Core spacing, in camera pixels.", 0, "As measured"
        )
        for signal in (
            self.flat.chosen,
            self.dark.chosen,
            self.size_box.changed,
            self.pitch_box.changed,
        ):
            signal.connect(self._submit_detection)
        self.summary_label = create_label()
        self.use_button = create_button(
            "Use in Reconstruct", "Apply this calibration to raw frames.", self._use_calibration
        )
        self.save_button = create_button(
            "Save…", "Save the calibration for later recordings.", self._save_calibration
        )
        self._result_buttons = create_row(self.use_button, self.save_button)
        self._result_buttons.setEnabled(False)
        form = ParameterForm(
            ("Flat field", self.flat), ("Dark frame", self.dark), self.size_box, self.pitch_box
        )
        self.add_widgets(create_label(INSTRUCTIONS), form, self.summary_label, self._result_buttons)

    def handle_drop(self, paths: list[Path]) -> None:
        """Select the flat field, and as the dark frame a file with "dark" in its name."""
        dark_paths = [path for path in paths if "dark" in path.stem.lower()]
        flat_paths = [path for path in paths if path not in dark_paths]
        if len(dark_paths) > 1 or len(flat_paths) > 1:
            self.tasks.show_error(
                "Drop one flat field, and at most one dark frame with 'dark' in its file name."
            )
            return
        for picker, matching_paths in ((self.dark, dark_paths), (self.flat, flat_paths)):
            if matching_paths:
                picker.set_value(matching_paths[0])
        self._submit_detection()

    def on_visibility_changed(self, visible: bool) -> None:
        """Show this dock's layers in place of the Reconstruct dock's while it is visible."""
        if not self.layers:
            return
        layers = self.viewer.layers
        if not visible:
            self._remove_layers(self.layers)
        if dock := find_reconstruct_dock(self.viewer):
            dock.view_controller.set_suspended(visible)
        if visible and (missing_layers := [layer for layer in self.layers if layer not in layers]):
            layers.extend(missing_layers)
            self._fit_view()

    def on_close(self) -> None:
        self.on_visibility_changed(False)

    def _submit_detection(self) -> None:
        if self.flat.value is None:
            return
        with self.tasks.catch_input_errors():
            flat, dark = (
                to_frame_input(self.flat.value),
                self.dark.value and to_frame_input(self.dark.value),
            )
            input_paths = [source for source in (flat, dark) if isinstance(source, Path)]
            detect_cores = partial(
                _detect_cores, flat, dark, self.size_box.value, self.pitch_box.value or None
            )
            self.tasks.show_message("")
            self._detection_executor.submit(
                "Detecting cores",
                detect_cores,
                partial(self._show_calibration, flat.name, input_paths),
            )

    def _show_calibration(
        self, name: str, input_paths: list[Path], result: tuple[Calibration, Array]
    ) -> None:
        calibration, flat_image = result
        self.calibration, self._input_paths = calibration, input_paths
        self.summary_label.setText(f"{name}: {describe_cores(calibration)}.\n\n{LEGEND}")
        self._result_buttons.setEnabled(True)
        flat_layer, core_layer, *defect_layers = self._layer_pool
        shape_changed = flat_layer.data.shape != flat_image.shape
        flat_layer.data = flat_image
        flat_layer.contrast_limits_range = flat_layer.contrast_limits = 0, flat_image.max()
        core_layer.data, core_layer.size = calibration.positions, calibration.pitch / 3
        for layer, points in zip(
            defect_layers, (calibration.dead, calibration.saturated), strict=True
        ):
            layer.data, layer.size = points, 1.5 * calibration.pitch
        self.layers = [layer for layer in self._layer_pool if len(layer.data)]
        self._remove_layers([layer for layer in defect_layers if layer not in self.layers])
        self.on_visibility_changed(True)
        if shape_changed:
            self._fit_view()

    def _fit_view(self) -> None:
        fit_view(self.viewer, np.full(2, -0.5), np.array(self.layers[0].data.shape))

    def _remove_layers(self, layers: list[Layer]) -> None:
        if present_layers := [layer for layer in layers if layer in self.viewer.layers]:
            with self.viewer.layers.batched_update():
                for layer in present_layers:
                    self.viewer.layers.remove(layer)

    def _use_calibration(self) -> None:
        self.on_visibility_changed(False)
        session = show_reconstruct_dock(self.viewer).session
        if session.recording and session.recording.modality.applies_option("calibration"):
            session.update_settings(calibration=self.calibration, flat=None, dark=None)
        else:
            session.set_next_settings(calibration=self.calibration)
            session.tasks.show_message(
                "Drop the raw frames: they will be read with this calibration."
            )

    def _save_calibration(self) -> None:
        calibration, input_paths = self.calibration, self._input_paths

        def write_calibration(path: Path, overwrite: bool, task: BackgroundTask) -> str:
            assert calibration
            calibration.save(path, overwrite=overwrite, inputs=input_paths)
            return f"Saved {path.name}."

        def submit_save(path: Path, overwrite: bool) -> None:
            self._save_executor.submit(
                "Saving", partial(write_calibration, path, overwrite), self.tasks.show_message
            )

        ask_for_output_path(self, "bundle", {".pclecal": "Calibration"}, submit_save)


def _create_empty_layers() -> list[Layer]:
    core_style = {"face_color": "#19d36b", "border_width": 0, "antialiasing": 0}
    defect_style = {"face_color": "transparent", "border_width": 0.2}
    return [
        Image(np.zeros((2, 2), np.float32), name="flat field", multiscale=False),
        Points(name="cores", canvas_size_limits=(0, 100), **core_style),
        Points(name="dead", border_color="red", **defect_style),
        Points(name="saturated", border_color="yellow", **defect_style),
    ]


def _detect_cores(
    flat: FrameInput, dark: FrameInput | None, size: int, pitch: float | None, task: BackgroundTask
) -> tuple[Calibration, Array]:
    """Calibrate, and return the flat field's first frame in grey for display."""
    flat_source = flat if isinstance(flat, Path) else flat.frames
    dark_source = dark.frames if isinstance(dark, LayerFrames) else dark
    with prefix_errors(flat.name):
        calibration = calibrate_files(flat_source, dark_source, size, pitch)
    _ = calibration.dead  # compute the cached property off the GUI thread
    return calibration, np.nan_to_num(to_grey(load_frames(flat)[0]))
