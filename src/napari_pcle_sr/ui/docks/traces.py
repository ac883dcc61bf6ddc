"""The Traces dock: intensity and ΔF/F over time for the recording in the Reconstruct dock."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit
from napari import Viewer
from napari.layers import Labels, Shapes

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import redact_recording
from napari_pcle_sr.data.selection import parse_frames
from napari_pcle_sr.io.save import save_recording
from napari_pcle_sr.traces.extraction import Traces, extract_traces
from napari_pcle_sr.traces.redaction import extract_redacted_traces
from napari_pcle_sr.traces.regions import RegionsInput
from napari_pcle_sr.traces.save import save_traces
from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.lookup import find_reconstruct_dock, show_reconstruct_dock
from napari_pcle_sr.ui.docks.reconstruct.dock import ReconstructDock
from napari_pcle_sr.ui.docks.reconstruct.export_dialogs import confirm_redaction
from napari_pcle_sr.ui.viewer.layer_regions import get_layer_regions
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    ask_for_output_path,
    create_button,
    create_column,
    create_combo_box,
    create_int_box,
    create_label,
    create_row,
)
from napari_pcle_sr.ui.widgets.line_plot import COLOURS, LinePlot

INSTRUCTIONS = (
    "Measures the recording that is open in Reconstruct, from its calibrated fibre signals. "
    "Mark regions in a Shapes or Labels layer."
)
SIGNAL_FORMATS = {".pcle": "Fibre recording", ".npz": "NumPy archive"}
PLOT_HEIGHT_PX = 200


class TracesDock(BaseDock):
    """Controls for `extract_traces`, and a plot. `traces` holds the last result."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._executor, self._save_executor = (self.tasks.create_executor() for _ in range(2))
        self.traces: Traces | None = None
        self._recording: Recording | None = None
        self._extract = partial(extract_traces)  # with the settings of `traces`
        form = ParameterForm(
            ComboBox(name="regions", label="Regions", choices=self._list_region_choices),
            LineEdit(
                name="baseline_frames",
                label="Baseline frames",
                tooltip="The frames whose median is F0, such as 0-19.",
            ),
            CheckBox(
                name="correct_motion",
                text="Correct motion",
                tooltip="Follow the tissue that the regions mark in the current frame.",
            ),
        )
        plot_form = ParameterForm(
            create_combo_box(
                "quantity", "Plot", "Both are saved.", {"ΔF/F": "dff", "Intensity": "intensity"}
            ),
            ComboBox(name="channel", label="Channel", choices=self._list_channel_choices),
            create_int_box(
                "first", "Traces to skip", f"{len(COLOURS)} traces are plotted at once.", 0, 0, 0
            ),
        )
        self.fields = form.fields | plot_form.fields
        self.fields["baseline_frames"].native.setPlaceholderText("All")
        for field in plot_form.fields.values():
            field.changed.connect(self._update_plot)
        self.plot = LinePlot("Against the frame index. Click to go to a frame.", PLOT_HEIGHT_PX)
        self.plot.picked.connect(self._go_to_frame)
        self.extract_button = create_button("Extract", "Measure every frame.", self._extract_traces)
        self.save_signals_button = create_button(
            "Save signals…", "Save the calibrated signal of every fibre.", self._ask_to_save_signals
        )
        self.save_button = create_button(
            "Save CSV…", "Save every trace, in every channel.", self._ask_to_save_traces
        )
        self._result_panel = create_column(plot_form, self.plot, self.save_button)
        self._result_panel.hide()
        self.add_widgets(
            create_label(INSTRUCTIONS),
            form,
            create_row(self.extract_button, self.save_signals_button),
            self._result_panel,
        )
        for emitter, callback in self._list_viewer_connections():
            emitter.connect(callback)

    def handle_drop(self, paths: list[Path]) -> None:
        """Open the dropped recording in the Reconstruct dock."""
        show_reconstruct_dock(self.viewer).handle_drop(paths)

    def on_close(self) -> None:
        """Disconnect from the viewer."""
        for emitter, callback in self._list_viewer_connections():
            emitter.disconnect(callback)

    def _list_viewer_connections(self) -> list[tuple[Any, Any]]:
        events = self.viewer.layers.events
        return [
            (events.inserted, self._on_layers_changed),
            (events.removed, self._on_layers_changed),
            (self.viewer.dims.events.current_step, self._update_cursor),
        ]

    def _list_region_choices(self, _: object) -> list[tuple[str, Any]]:
        layers = (layer for layer in self.viewer.layers if isinstance(layer, Shapes | Labels))
        return [*((layer.name, layer) for layer in layers), ("Each fibre", "")]

    def _list_channel_choices(self, _: object) -> list[tuple[str, int]]:
        names = self.traces.channel_names if self.traces else ()
        return [(name, index) for index, name in enumerate(names)]

    def _on_layers_changed(self, event: Any) -> None:
        self.fields["regions"].reset_choices()
        if event.type == "inserted" and isinstance(event.value, Shapes | Labels):
            self.fields["regions"].value = event.value

    def _get_open_recording(self) -> tuple[ReconstructDock, Recording]:
        dock = find_reconstruct_dock(self.viewer)
        if not dock or dock.session.recording is None:
            raise InputError("Open a recording in the Reconstruct dock first.")
        return dock, dock.session.recording

    def _read_regions(self, dock: ReconstructDock, recording: Recording) -> RegionsInput | None:
        if not isinstance(layer := self.fields["regions"].value, Shapes | Labels):
            return None
        image_layer = next(iter(dock.view_controller.layer_manager.layers.values()))
        return get_layer_regions(layer, image_layer, recording.field.shape, self.viewer.dims.point)

    def _extract_traces(self) -> None:
        with self.tasks.catch_input_errors():
            dock, recording = self._get_open_recording()
            text = self.fields["baseline_frames"].value.strip()
            extract = partial(
                extract_traces,
                regions=self._read_regions(dock, recording),
                baseline_frames=parse_frames(text, len(recording)) if text else None,
                correct_motion=self.fields["correct_motion"].value,
                reference_frame=dock.session.scheduler.displayed_index,
            )
            self.tasks.show_message("")
            on_finished = partial(self._show_traces, recording, extract)
            self._executor.submit("Extracting traces", lambda _: extract(recording), on_finished)

    def _show_traces(self, recording: Recording, extract: partial[Traces], traces: Traces) -> None:
        self._recording, self._extract, self.traces = recording, extract, traces
        self.fields["channel"].reset_choices()
        self.fields["first"].max = len(traces.numbers) - 1
        self._result_panel.show()
        self._update_plot()
        self.tasks.show_message(" ".join([f"Traces of {recording.name}.", *traces.notes]))

    def _update_plot(self) -> None:
        if (traces := self.traces) is None or (channel := self.fields["channel"].value) is None:
            return
        values, first = getattr(traces, self.fields["quantity"].value), self.fields["first"].value
        series = {
            str(traces.numbers[index]): dict(enumerate(values[:, index, channel].tolist()))
            for index in range(len(traces.numbers))[first : first + len(COLOURS)]
        }
        self.plot.set_series(series, len(values) - 1)
        self._update_cursor()

    def _find_measured_dock(self) -> ReconstructDock | None:
        """Return the Reconstruct dock if it still shows the recording of `traces`."""
        dock = find_reconstruct_dock(self.viewer) if self.traces else None
        return dock if dock and dock.session.recording is self._recording else None

    def _update_cursor(self) -> None:
        dock = self._find_measured_dock()
        self.plot.cursor_x = dock.session.scheduler.requested_index if dock else None
        self.plot.update()

    def _go_to_frame(self, index: int) -> None:
        if dock := self._find_measured_dock():
            dock.view_controller.go_to_frame(index)

    def _ask_to_save_traces(self) -> None:
        traces, extract, recording = self.traces, self._extract, self._recording
        assert traces
        assert recording

        def ask_for_path(save: Callable[..., Path]) -> None:
            ask_for_output_path(self, "traces", {".csv": "Table"}, partial(self._submit_save, save))

        def save_redacted_traces(path: Path, overwrite: bool) -> Path:
            assert dock
            redacted = extract_redacted_traces(extract, recording, dock.session.redaction)
            return save_traces(redacted, path, overwrite=overwrite)

        if not traces.is_per_fibre:
            ask_for_path(partial(save_traces, traces))
        elif dock := self._find_measured_dock():
            confirm_redaction(self, dock.session, partial(ask_for_path, save_redacted_traces))
        else:
            self.tasks.show_error("The recording has changed; press Extract again.")

    def _ask_to_save_signals(self) -> None:
        with self.tasks.catch_input_errors():
            dock, recording = self._get_open_recording()

            def save_signals(path: Path, overwrite: bool) -> Path:
                redacted = redact_recording(recording, dock.session.redaction)
                return save_recording(redacted, path, overwrite=overwrite)

            save = partial(self._submit_save, save_signals)
            ask_for_path = partial(ask_for_output_path, self, "signals", SIGNAL_FORMATS, save)
            confirm_redaction(self, dock.session, ask_for_path)

    def _submit_save(self, save: Callable[..., Path], path: Path, overwrite: bool) -> None:
        if self._save_executor.task:
            self.tasks.show_error("Another file is still being saved; wait for it, or cancel it.")
            return
        self._save_executor.submit(
            "Saving",
            lambda _: save(path, overwrite=overwrite),
            lambda saved_path: self.tasks.show_message(f"Saved {saved_path.name}."),
        )
