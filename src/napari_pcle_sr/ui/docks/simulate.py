"""The Simulate dock: simulates a fibre probe's recording of any image."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from magicgui.widgets import CheckBox
from napari import Viewer

from napari_pcle_sr import samples
from napari_pcle_sr.api import simulate_recording
from napari_pcle_sr.core.limits import MAX_FIBRES
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.io.readers import READERS
from napari_pcle_sr.io.save import save_recording
from napari_pcle_sr.simulation.options import MAX_DIRT_SPECKS, SimulationOptions
from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.lookup import show_reconstruct_dock
from napari_pcle_sr.ui.state.settings import LayerFrames
from napari_pcle_sr.ui.state.tasks import BackgroundTask
from napari_pcle_sr.ui.viewer.layer_frames import to_frame_input
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    SourcePicker,
    ask_for_output_path,
    create_advanced_section,
    create_button,
    create_combo_box,
    create_float_box,
    create_int_box,
    create_label,
    create_row,
)

INSTRUCTIONS = (
    "Drop an image here, such as histology. A simulated probe records it, "
    "and the image becomes the reference that methods are scored against."
)
MOTION_CHOICES = {"Smooth path": "path", "Living tissue": "living", "Grid, 50% overlap": "grid"}
OUTPUT_FORMATS = {
    suffix: reader.name
    for reader in READERS
    for suffix in reader.suffixes
    if suffix in (".pcle", ".npz")
}
DEFAULTS = SimulationOptions()


class SimulateDock(BaseDock):
    """Controls for `SimulationOptions`. The recording goes to the Reconstruct dock or a file."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._executor = self.tasks.create_executor()
        self.image_picker = SourcePicker("Sample tissue", "The reference image.", self.viewer)
        self.layout_picker = SourcePicker(
            "Generated", "Your probe's fibre positions or calibration."
        )
        main_form, advanced_form = self._create_main_form(), _create_advanced_form()
        self.fields = main_form.fields | advanced_form.fields
        self.layout_picker.chosen.connect(
            lambda path: main_form.show_row(self.fields["fibres"], path is None)
        )
        self.fields["motion"].changed.connect(
            lambda motion: main_form.show_row(self.fields["frames"], motion != "grid")
        )
        self.simulate_button = create_button(
            "Simulate", "Open the simulated recording in Reconstruct.", self._show_simulation
        )
        self.save_button = create_button(
            "Save…", "Save the simulated recording with its reference.", self._save_simulation
        )
        self.add_widgets(
            create_label(INSTRUCTIONS),
            main_form,
            create_advanced_section(advanced_form),
            create_row(self.simulate_button, self.save_button),
        )

    def handle_drop(self, paths: list[Path]) -> None:
        """Select the dropped file as the reference image."""
        if len(paths) > 1:
            self.tasks.show_error("Drop one image at a time.")
        else:
            self.image_picker.select_value(paths[0])

    def _create_main_form(self) -> ParameterForm:
        fibres_tooltip = "Number of fibres in a generated probe."
        frames_tooltip = "Number of frames along the path."
        return ParameterForm(
            ("Image", self.image_picker),
            ("Probe", self.layout_picker),
            create_int_box("fibres", "Fibres", fibres_tooltip, DEFAULTS.fibres, 20, MAX_FIBRES),
            create_combo_box("motion", "Motion", "The probe's trajectory.", MOTION_CHOICES),
            create_int_box("frames", "Frames", frames_tooltip, DEFAULTS.frames, 1, 100_000),
        )

    def _show_simulation(self) -> None:
        self._submit_simulation(
            lambda recording: recording,
            lambda recording: show_reconstruct_dock(self.viewer).session.open_source(recording),
        )

    def _save_simulation(self) -> None:
        def submit_save(path: Path, overwrite: bool) -> None:
            self._submit_simulation(
                partial(save_recording, path=path, overwrite=overwrite),
                lambda saved_path: self.tasks.show_message(f"Saved {saved_path.name}."),
            )

        ask_for_output_path(self, "simulation", OUTPUT_FORMATS, submit_save)

    def _submit_simulation[T](
        self, process_recording: Callable[[Recording], T], on_finished: Callable[[T], object]
    ) -> None:
        """Run `process_recording` in the background, then `on_finished` on the GUI thread."""
        with self.tasks.catch_input_errors():
            source = self.image_picker.value and to_frame_input(self.image_picker.value)
            values = {name: field.value for name, field in self.fields.items()}
            values["size"] = values["size"] or None
            options = SimulationOptions(layout=self.layout_picker.value, **values)

            def run_simulation(task: BackgroundTask) -> T:
                if source is None:
                    image, name = samples.tissue(), "the sample tissue"
                    return process_recording(simulate_recording(image, options, name))
                frames = source.frames if isinstance(source, LayerFrames) else source
                return process_recording(simulate_recording(frames, options, source.name))

            self.tasks.show_message("")
            self._executor.submit("Simulating", run_simulation, on_finished)


def _create_advanced_form() -> ParameterForm:
    size_tooltip = "Width of the field of view, in pixels."
    gain_tooltip = "Standard deviation of each fibre's fixed relative gain error."
    noise_tooltip = "Standard deviation of the additive noise, for signals from 0 to 1."
    grain_tooltip = "Standard deviation of correlated grain, which is new in every frame."
    dirt_tooltip = "Number of specks on the probe's tip."
    seed_tooltip = "The same random seed gives the same probe, path and noise."
    return ParameterForm(
        create_int_box("size", "Image size", size_tooltip, 0, 0, 8192, "Automatic"),
        create_float_box("gain", "Gain error", gain_tooltip, DEFAULTS.gain),
        create_float_box("noise", "Noise", noise_tooltip, DEFAULTS.noise),
        CheckBox(
            name="fluorescence", text="Fluorescence", tooltip="Make the image dark and saturating."
        ),
        create_float_box("puncta", "Puncta", "Peak intensity of added spots.", DEFAULTS.puncta),
        create_float_box("grain", "Grain", grain_tooltip, DEFAULTS.grain),
        create_int_box("dirt", "Dirt", dirt_tooltip, DEFAULTS.dirt, 0, MAX_DIRT_SPECKS),
        create_int_box("cuts", "Cuts", "Number of jumps along the path.", DEFAULTS.cuts, 0, 1000),
        create_int_box("seed", "Seed", seed_tooltip, DEFAULTS.seed, 0, 2**31 - 1),
    )
