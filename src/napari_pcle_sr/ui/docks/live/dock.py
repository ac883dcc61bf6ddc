"""The Live dock: controls and a display for a `LiveSession`."""

from collections.abc import Callable
from functools import partial
from math import hypot
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.layers import Image
from napari.qt import QtViewer
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFileDialog

from napari_pcle_sr.core.atomic import find_unused_path
from napari_pcle_sr.data.descriptions import describe_cores
from napari_pcle_sr.io.formats.live_file import LIVE_SUFFIX
from napari_pcle_sr.live.session import LiveSession
from napari_pcle_sr.live.source import CalibrationTarget, PushSource
from napari_pcle_sr.live.source_names import SIMULATED_PROBE
from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.live.display import LiveDisplay
from napari_pcle_sr.ui.docks.live.presenter import LivePresenter
from napari_pcle_sr.ui.docks.live.settings_form import (
    DockSource,
    LiveSettingsForm,
    LiveSourcePicker,
)
from napari_pcle_sr.ui.docks.preload import preload_modules
from napari_pcle_sr.ui.state.live_settings import LiveSettings
from napari_pcle_sr.ui.state.tasks import BackgroundTask, format_error
from napari_pcle_sr.ui.viewer.layer_frames import get_layer_frames
from napari_pcle_sr.ui.viewer.layer_watcher import LayerWatcher
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    create_advanced_section,
    create_button,
    create_column,
    create_label,
    create_row,
)
from napari_pcle_sr.ui.widgets.redaction_dialog import ask_for_redaction
from napari_pcle_sr.ui.workarounds.process_tuning import unfreeze_gc

DISPLAY_INTERVAL_MS, STATUS_INTERVAL_MS = 5, 500
MIN_SATURATED_FRACTION = 0.01  # that is reported


class LiveDock(BaseDock):
    """Layout and wiring.

    Attributes
    ----------
    session : LiveSession or None
        The running or last session.
    presenter : LivePresenter or None
    settings : LiveSettings
    output_directory : Path or None
        Where snapshots, mosaics and recordings go. It is asked for on first use.
    """

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.session: LiveSession | None = None
        self.presenter: LivePresenter | None = None
        self.settings, self.display = LiveSettings(), LiveDisplay()
        self.output_directory: Path | None = None
        self._source: DockSource | None = None  # of `session`
        self._qt_viewer: QtViewer | None = None
        self._layer_watcher: LayerWatcher | None = None
        self._shown_error: Exception | None = None
        self._is_visible = False
        self._calibration_executor = self.tasks.create_executor()
        self._save_executor = self.tasks.create_executor()
        self._create_controls()
        self._display_timer = self._create_timer(DISPLAY_INTERVAL_MS, self._update_display)
        self._status_timer = self._create_timer(STATUS_INTERVAL_MS, self._update_controls)
        # Closing napari's window destroys the dock without `on_close`.
        self._stop_callbacks = callbacks = list[Callable[[], object]]()
        self.destroyed.connect(lambda: [stop() for stop in callbacks])
        self.tasks.ended.connect(self._update_controls)
        self.viewer.layers.events.removed.connect(self._on_layer_removed)
        self._update_controls()
        preload_modules(self.viewer, self.tasks.create_executor())

    def open_source(self, source: DockSource) -> None:
        """Start a session on `source`, with the current settings."""
        self.source_picker.set_value(source)
        if source == self._source and self.session and self.session.is_running:
            return
        if source != self._source and self._source is not None:
            self.settings.forget_probe()
        with self.tasks.catch_input_errors():
            push_source = PushSource()
            is_layer = isinstance(source, Image)
            self.start_session(self.settings.create_session(push_source if is_layer else source))
            self._source = source
            if isinstance(source, Image):
                push_frame = partial(self._run_callback, partial(_push_layer, source, push_source))
                self._layer_watcher = LayerWatcher(source, push_frame)
                push_frame()

    def adopt_session(self, session: LiveSession, source: str) -> None:
        """Start and show a session that was created for `source`, and take on its settings."""
        self.settings, self._source = LiveSettings(session), source
        self.source_picker.set_value(source)
        self._show_settings()
        self.start_session(session)

    def start_session(self, session: LiveSession) -> None:
        """Start `session` in place of the current one."""
        self.stop_session()
        self.session, self.presenter = session, LivePresenter(session, self.display)
        session.start()
        self._stop_callbacks[:] = [partial(session.stop, wait=False)]
        self.tasks.show_message("")
        self.canvas_button.setChecked(False)
        self._display_timer.start()
        self._status_timer.start()
        self._show_settings()
        self._update_controls()

    def stop_session(self) -> None:
        """Stop the source and any recording. The last images stay, and can be saved."""
        if self._layer_watcher:
            self._layer_watcher.close()
            self._layer_watcher = None
        if self.session:
            self.session.stop(wait=False)

    def handle_drop(self, paths: list[Path]) -> None:
        """Apply a calibration or weights, or else use the first path as the source."""
        if name := {".pclecal": "calibration", ".safetensors": "weights"}.get(paths[0].suffix):
            self._change_setting(name, paths[0])
        else:
            self.open_source(paths[0])

    def on_visibility_changed(self, visible: bool) -> None:
        self._is_visible = visible
        self._place_display()

    def on_close(self) -> None:
        self.stop_session()
        self._display_timer.stop()
        self._status_timer.stop()
        self.viewer.layers.events.removed.disconnect(self._on_layer_removed)
        self.on_visibility_changed(False)
        self.display.deleteLater()
        unfreeze_gc()

    def _create_controls(self) -> None:
        self.source_picker = LiveSourcePicker(self.viewer)
        self.source_picker.set_value(SIMULATED_PROBE)
        self.source_picker.chosen.connect(self.open_source)
        self.source_picker.setAcceptDrops(False)
        self.form = LiveSettingsForm(self._change_setting)
        self.statistics_label, self.summary_label = create_label(), create_label()
        self.recording_label = create_label()
        self.start_button = create_button("Start", "Start or stop the source.", self._toggle_source)
        self.start_button.setFixedWidth(70)
        self.flat_button = create_button(
            "Capture flat field",
            "Light the bundle uniformly, then click. Calibrates on the next 16 frames.",
            partial(self._capture_target, "flat"),
        )
        self.dark_button = create_button(
            "Capture dark frame",
            "Switch the light off, then click. Averages the next 16 frames.",
            partial(self._capture_target, "dark"),
        )
        self.snap_button = create_button(
            "Snap", "Save the result, redacted.", partial(self._save_output, "snapshot.tif")
        )
        self.mosaic_button = create_button(
            "Save mosaics", "Save the mosaics, redacted.", partial(self._save_output, "mosaic.tif")
        )
        self.record_button = create_button(
            "Record", "Record every source frame, not redacted.", self._toggle_recording
        )
        self.reset_button = create_button(
            "Reset",
            "Measure the data and the contrast again, and start a new mosaic.",
            self._reset_session,
        )
        self.canvas_button = create_button("Show layers", "Show napari's canvas instead.")
        self.canvas_button.setCheckable(True)
        self.canvas_button.toggled.connect(lambda _: self._place_display())
        self.calibration_button = create_button(
            "Save calibration",
            "Save the calibration for later sessions.",
            partial(self._save_output, "bundle.pclecal"),
        )
        self.redaction_button = create_button(
            "Redaction…", "Choose what snapshots and mosaics hide.", self._ask_for_redaction
        )
        directory_button = create_button(
            "Save to…", "Choose the directory for every file saved.", self._ask_for_directory
        )
        advanced_buttons = create_row(
            self.calibration_button, self.redaction_button, directory_button
        )
        self.add_widgets(
            ParameterForm(("Source", create_row(self.source_picker, self.start_button))),
            self.form.basic_form,
            self.summary_label,
            self.statistics_label,
            create_row(self.flat_button, self.dark_button),
            create_row(self.snap_button, self.mosaic_button, self.record_button),
            self.recording_label,
            create_advanced_section(
                create_column(self.form.advanced_form, advanced_buttons),
                self.reset_button,
                self.canvas_button,
            ),
        )

    def _create_timer(self, interval_ms: int, callback: Callable[[], object]) -> QTimer:
        timer = QTimer(self)
        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.setInterval(interval_ms)
        timer.timeout.connect(lambda: self._run_callback(callback))
        return timer

    def _place_display(self) -> None:
        """Put the display in place of napari's canvas, or give the canvas back."""
        is_shown = bool(self.session) and self._is_visible and not self.canvas_button.isChecked()
        if is_shown and not self._qt_viewer and (window := self.window()):
            self._qt_viewer = window.findChild(QtViewer)
            assert self._qt_viewer
            central_widget = self._qt_viewer.parentWidget()
            layout = central_widget and central_widget.layout()
            assert layout is not None
            self._qt_viewer.hide()
            layout.addWidget(self.display)
            self.display.show()
        elif not is_shown and self._qt_viewer:
            self.display.setParent(None)
            self._qt_viewer.show()
            self._qt_viewer = None

    def _update_display(self) -> None:
        if self.presenter and self._qt_viewer:
            self.presenter.update_display()

    def _update_controls(self) -> None:
        session = self.session
        is_running, result = bool(session and session.is_running), session and session.result
        recorder = session and session.recorder
        self.start_button.setText("Stop" if is_running else "Start")
        self.record_button.setText(
            "Stop recording" if recorder and recorder.is_recording else "Record"
        )
        for button in (self.flat_button, self.dark_button):
            button.setEnabled(is_running and not self._calibration_executor.task)
        for button in (self.record_button, self.reset_button):
            button.setEnabled(is_running)
        for button in (self.snap_button, self.mosaic_button, self.redaction_button):
            button.setEnabled(bool(result) and not self._save_executor.task)
        self.calibration_button.setEnabled(bool(result and result.recording.calibration))
        self.canvas_button.setEnabled(session is not None)
        self.recording_label.setVisible(bool(recorder and recorder.paths))
        if recorder and recorder.paths:
            verb = "Recording" if recorder.is_recording else "Recorded"
            self.recording_label.setText(
                f"{verb} {recorder.frame_count:,} frames to {recorder.paths[-1].name}, unredacted."
            )
        self._place_display()
        if session and self.presenter:
            self._show_status(session, self.presenter)
            if not is_running:
                self.stop_session()
                self.presenter.update_display()
                self._display_timer.stop()
                self._status_timer.stop()

    def _show_status(self, session: LiveSession, presenter: LivePresenter) -> None:
        self.summary_label.setText(_describe_session(session))
        statistics = str(session.get_statistics(presenter.meter)).replace("ms, ", "ms\n")
        self.statistics_label.setText(statistics if session.frame else "")
        self.form.show_methods(session.result.recording.kind if session.result else None)
        error, previous_error = session.error or session.reconstruction_error, self._shown_error
        self._shown_error = error
        if error and repr(error) != repr(previous_error):
            self.tasks.show_error(format_error(error))
        elif previous_error and not error:
            self.tasks.show_message("")

    def _show_settings(self) -> None:
        self.form.show_values(self.settings.values)

    def _toggle_source(self) -> None:
        if self.session and self.session.is_running:
            self.stop_session()
        else:
            self.open_source(self.source_picker.value)

    def _on_layer_removed(self, event: Any) -> None:
        if event.value is self.source_picker.value:
            self.stop_session()
            self.source_picker.set_value(SIMULATED_PROBE)

    def _change_setting(self, name: str, value: Any) -> None:
        with self.tasks.catch_input_errors():
            self.settings.change_value(name, value, self.session)
        self._show_settings()

    def _reset_session(self) -> None:
        if self.session:
            self.session.update_options()
            self.display.reset_contrast()

    def _capture_target(self, target: CalibrationTarget) -> None:
        session = self.session
        assert session

        def capture_frames(task: BackgroundTask) -> str:
            if target == "flat":
                return f"Calibrated: {describe_cores(session.capture_flat_field())}."
            if session.capture_dark_frame():
                return "The dark frame is subtracted."
            return "The dark frame applies once a flat field is captured."

        def keep_calibration(message: str) -> None:
            if session is self.session:
                self.settings.copy_calibration(session)
                self._show_settings()
            self.tasks.show_message(message)

        self.tasks.show_message("")
        self._calibration_executor.submit("Capturing", capture_frames, keep_calibration)
        self._update_controls()

    def _ask_for_directory(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Save snapshots and recordings to"):
            self.output_directory = Path(name)

    def _find_output_path(self, name: str) -> Path | None:
        if not self.output_directory:
            self._ask_for_directory()
        return self.output_directory and find_unused_path(self.output_directory / name)

    def _toggle_recording(self) -> None:
        assert self.session
        if self.session.recorder and self.session.recorder.is_recording:
            self.session.stop_recording(wait=False)
        elif path := self._find_output_path(f"recording{LIVE_SUFFIX}"):
            with self.tasks.catch_input_errors():
                self.session.start_recording(path)
        self._update_controls()

    def _save_output(self, name: str) -> None:
        assert self.session
        assert self.session.result
        session, result = self.session, self.session.result  # as it was at the click
        if (path := self._find_output_path(name)) is None:
            return

        def write_file(task: BackgroundTask) -> str:
            paths = [path]
            if name.startswith("snapshot"):
                session.save_snapshot(path, result=result)
            elif name.startswith("mosaic"):
                paths = session.save_mosaics(path)
            elif calibration := result.recording.calibration:
                calibration.save(path)
            return f"Saved {', '.join(path.name for path in paths)} in {path.parent.name}."

        self._save_executor.submit("", write_file, self.tasks.show_message)
        self._update_controls()

    def _ask_for_redaction(self) -> None:
        assert self.session
        assert self.session.result
        recording = self.session.result.recording
        on_accepted = partial(self._change_setting, "redaction")
        ask_for_redaction(self, recording, self.session.redaction, on_accepted, len(recording) - 1)


def _push_layer(layer: Image, source: PushSource) -> None:
    """Push the layer's image, or the last of its stack."""
    frames = get_layer_frames(layer).frames
    source.push_frame(frames[len(frames) - 1])


def _describe_session(session: LiveSession) -> str:
    if not session.result:
        return "Waiting for frames…" if session.is_running else "Stopped."
    recording = session.result.recording
    height, width = session.result.image.shape[:2]
    phrases = [recording.kind.label, f"{width} x {height} px"]
    if calibration := recording.calibration:
        phrases[1] = f"{len(calibration.positions):,} cores"
        phrases += ["no flat field"] * (not calibration.has_gains)
        phrases.append(f"drift {hypot(*session.result.drift):.1f} px")
    if (saturated_fraction := session.result.saturated_fraction) >= MIN_SATURATED_FRACTION:
        phrases.append(f"{saturated_fraction:.0%} saturated")
    return ", ".join(phrases) + ("." if session.is_running else ". Stopped.")
