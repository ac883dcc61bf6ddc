"""The controls for a recording's load options and reconstruction options."""

from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, FloatSlider
from napari import Viewer
from qtpy.QtWidgets import QAbstractSpinBox

from napari_pcle_sr.data.recording import MIN_PITCH_PX, Kind
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    SourcePicker,
    create_combo_box,
    create_float_box,
    create_int_box,
)

DEVICE_CHOICES = {"Automatic": "", "CPU": "cpu", "NVIDIA GPU": "cuda", "Apple GPU": "mps"}
UNSET_VALUES: dict[str, Any] = {  # what a control holds for None
    **dict.fromkeys(("size", "noise", "pixel_size", "pitch", "full_scale", "frame_interval"), 0),
    "device": "",
}


class SettingsForm:
    """Controls named after the settings that they edit, kept in step with the session.

    Parameters
    ----------
    viewer : napari.Viewer
        Supplies the layers that can be a reference, a flat field or a dark frame.
    session : ReconstructionSession
    on_change : callable
        Called with the edited settings as keyword arguments.

    Attributes
    ----------
    basic_form, advanced_form : ParameterForm
    fields, pickers : dict
        The magicgui widgets and the file pickers of both forms, by setting name.
    """

    def __init__(
        self, viewer: Viewer, session: ReconstructionSession, on_change: Callable[..., object]
    ) -> None:
        self._session, self._on_change, self._is_updating = session, on_change, False
        self.pickers = {
            "reference": SourcePicker(
                "None", "The ground-truth image to score the methods against.", viewer, True
            ),
            "flat": SourcePicker(
                "None",
                "The bundle under uniform illumination. It corrects each core's gain.",
                viewer,
            ),
            "dark": SourcePicker("None", "A camera frame with the illumination off.", viewer),
            "calibration": SourcePicker("None", "A file saved by the Calibrate dock."),
            "positions": SourcePicker("From the file", "A table of the fibres' coordinates."),
            "weights": SourcePicker(
                "Built-in", "A file from the Train dock, for the method it trained."
            ),
        }
        self.basic_form = ParameterForm(
            create_combo_box(
                "kind",
                "Data type",
                "The detected type of recording. Correct it if it is wrong.",
                {kind.label: kind for kind in Kind},
            ),
            ("Flat field", self.pickers["flat"]),
            ("Reference", self.pickers["reference"]),
            CheckBox(
                name="self_test",
                text="Self-test",
                tooltip="Downsample each frame, upscale it again, and score against the original.",
            ),
            FloatSlider(
                name="strength",
                label="Strength",
                tooltip="From 0, the source, to 1, each method's full result. Scores follow it.",
                value=1,
                max=1,
                step=0.05,
                tracking=False,
            ),
        )
        self.advanced_form = ParameterForm(
            create_float_box(
                "pixel_size",
                "Pixel size (µm)",
                "The size of a pixel, or of the positions' unit. It gives a scale bar.",
                0,
                "As recorded",
            ),
            create_float_box(
                "frame_interval", "Frame interval (s)", "Seconds between frames.", 0, "As recorded"
            ),
            ("Fibre positions", self.pickers["positions"]),
            ("Dark frame", self.pickers["dark"]),
            ("Calibration", self.pickers["calibration"]),
            create_int_box(
                "size", "Image size", "The results' width in pixels.", 0, 0, 8192, "Automatic"
            ),
            create_float_box(
                "noise",
                "Noise",
                "The standard deviation of a fibre signal's noise, in its units.",
                0,
                "As measured",
            ),
            create_float_box(
                "pitch", "Fibre pitch (px)", "The distance between fibres.", 0, "As measured", 2
            ),
            create_float_box(
                "full_scale",
                "Full scale",
                "The largest possible value, such as 4095. It is the peak in PSNR and SSIM.",
                0,
                "As estimated",
            ),
            create_int_box(
                "scale", "Upscaling factor", "How many times wider the results are.", 3, 2, 8
            ),
            CheckBox(
                name="whole_frame",
                text="Use the whole frame",
                tooltip="Tick this if the field of view was detected wrongly.",
            ),
            CheckBox(
                name="merge_repeats",
                text="Merge repeated frames",
                tooltip="A scanner's video may show each image several times. Compute it once.",
            ),
            CheckBox(
                name="remove_pattern",
                text="Remove the fixed pattern",
                tooltip="Dirt, dim fibres and gain errors, where the tissue has moved.",
            ),
            create_combo_box("device", "Device", "Where to compute.", DEVICE_CHOICES),
            ("Weights", self.pickers["weights"]),
        )
        self.fields = self.basic_form.fields | self.advanced_form.fields
        strength = self.fields["strength"]
        strength.native.findChild(QAbstractSpinBox).setToolTip(strength.tooltip)
        for name, field in self.fields.items():
            field.changed.connect(partial(self._on_value_changed, name))
        for name, picker in self.pickers.items():
            picker.chosen.connect(partial(self._on_value_changed, name))
        session.changed.connect(self.update_controls)
        self.update_controls()

    def update_controls(self) -> None:
        """Show the session's settings, and hide those that do not apply to its modality."""
        settings, recording = self._session.loader.settings, self._session.recording
        self._is_updating = True
        try:
            for name, field in self.fields.items():
                value = settings.get_value(name)
                if name == "kind":
                    value = recording.kind if recording else field.value
                field.value = UNSET_VALUES[name] if value is None else value
        finally:
            self._is_updating = False
        for name, picker in self.pickers.items():
            picker.set_value(settings.get_value(name))
        if not recording:
            return
        if not settings.get_value("reference") and recording.reference is not None:
            self.pickers["reference"].set_value(None, "From the recording")
        calibration = recording.calibration
        if not settings.get_value("flat") and calibration and calibration.has_gains:
            self.pickers["flat"].set_value(None, "In use")
        for name, control in (self.fields | self.pickers).items():
            is_basic = name in ("kind", "flat", "reference", "self_test", "strength")
            form = self.basic_form if is_basic else self.advanced_form
            form.show_row(control, recording.modality.applies_option(name))

    def _on_value_changed(self, name: str, value: Any) -> None:
        if not self._is_updating:
            changes = {name: (value or None) if name in UNSET_VALUES else value}
            if name == "pitch" and value:  # the first step up from "As measured" is below the range
                changes[name] = max(value, MIN_PITCH_PX)
            if name in ("flat", "dark") and value:
                changes["calibration"] = None
            self._on_change(**changes)
