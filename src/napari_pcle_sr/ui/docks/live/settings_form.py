"""The Live dock's choice of source, and its settings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit
from napari import Viewer
from napari.layers import Image
from qtpy.QtWidgets import QFileDialog

from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.live.camera import list_cameras
from napari_pcle_sr.live.source_names import SIMULATED_PROBE
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    SourcePicker,
    add_menu_item,
    ask_for_file,
    create_combo_box,
    create_float_box,
)

DockSource = str | Path | Image


class LiveSourcePicker(SourcePicker):
    """A `SourcePicker` that also offers cameras and the simulated probe."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__("Choose", "Where the frames come from.", viewer)

    def set_value(self, value: Any, name: str | None = None) -> None:
        if isinstance(value, str):
            name = "Simulated probe" if value == SIMULATED_PROBE else Path(value).name
        super().set_value(value, name)

    def fill_menu(self) -> None:
        self.choices.clear()
        items: list[tuple[str, Callable[[], object]]] = [
            (f"The camera {description}", partial(self._select_source, f"camera:{name}"))
            for name, description in list_cameras().items()
        ]
        items += [
            ("A directory that is being filled…", self._ask_for_directory),
            ("Replay a file…", partial(ask_for_file, self, "Replay", self._select_source)),
            ("Replay a directory…", self._ask_for_replayed_directory),
            ("Simulated probe", partial(self._select_source, SIMULATED_PROBE)),
        ]
        items += [
            (f"The layer {layer.name}", partial(self._select_source, layer))
            for layer in (self._viewer.layers if self._viewer else ())
            if isinstance(layer, Image)
        ]
        for label, callback in items:
            add_menu_item(self.choices, label, callback)

    def _select_source(self, source: Any) -> None:
        self.select_value(source)

    def _ask_for_replayed_directory(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Replay"):
            self._select_source(f"replay:{name}")


class LiveSettingsForm:
    """Two forms that call `on_change(name, value)`, with the names of the options' fields."""

    def __init__(self, on_change: Callable[[str, Any], object]) -> None:
        self._kind, self._method_name = Kind.PCLE, None
        method_box = ComboBox(
            name="method",
            label="Method",
            tooltip="Reconstructs each frame.",
            choices=lambda _: self._list_method_choices(),
        )
        kinds = {"As measured": None} | {kind.label: kind for kind in Kind}
        self.basic_form = ParameterForm(
            method_box,
            CheckBox(value=True, name="stitch", text="Grow a mosaic"),
        )
        self._pickers = {
            "calibration": SourcePicker("None", "A .pclecal file, for raw frames."),
            "weights": SourcePicker("Built in", "Weights from the Train dock."),
        }
        self.advanced_form = ParameterForm(
            create_combo_box("kind", "Data type", "What the frames contain.", kinds),
            ("Calibration", self._pickers["calibration"]),
            ("Weights", self._pickers["weights"]),
            create_float_box("pixel_size", "Pixel size (µm)", "Of the frames.", 0, "Unknown"),
            LineEdit(
                name="camera_options",
                label="Camera options",
                tooltip="For the next start, such as video_size=1280x720,framerate=30.",
            ),
            CheckBox(
                value=False, name="loop", text="Replay in a loop", tooltip="For the next start."
            ),
        )
        self.fields = self.basic_form.fields | self.advanced_form.fields
        for name, field in self.fields.items():
            report = partial(self._report_change, on_change, name)
            signal = field.native.editingFinished if isinstance(field, LineEdit) else field.changed
            signal.connect(report)
        for name, picker in self._pickers.items():
            picker.chosen.connect(partial(on_change, name))

    def show_methods(self, kind: Kind | None) -> None:
        """List the methods for `kind`, keeping the selected one."""
        if kind and kind is not self._kind:
            self._kind = kind
            self._reset_method_choices()

    def show_values(self, values: dict[str, Any]) -> None:
        """Show `values` without reporting a change."""
        self._method_name = values["method"]
        self._reset_method_choices()
        for name, field in self.fields.items():
            with field.changed.blocked():
                unset_value = {"pixel_size": 0, "camera_options": ""}.get(name)
                field.value = unset_value if values[name] is None else values[name]
        for name, picker in self._pickers.items():
            picker.set_value(values[name])

    def _list_method_choices(self) -> list[tuple[str, str | None]]:
        names = [*(method.name for method in list_methods(self._kind)), self._method_name]
        return [("Default", None), *{name: name for name in names if name}.items()]

    def _reset_method_choices(self) -> None:
        with self.fields["method"].changed.blocked():
            self.fields["method"].reset_choices()

    def _report_change(self, on_change: Callable[[str, Any], object], name: str, *_: Any) -> None:
        value = self.fields[name].value
        on_change(name, value if isinstance(value, bool) else value or None)
