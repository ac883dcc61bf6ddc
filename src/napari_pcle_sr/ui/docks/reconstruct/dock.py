"""The Reconstruct dock: open a recording, and compare its reconstructions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.layers import Image
from napari.qt import QtViewer
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QDropEvent, QHideEvent
from qtpy.QtWidgets import QMenu, QSizePolicy, QWidget
from superqt import QElidingLabel

from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.evaluation.comparison import SOURCE
from napari_pcle_sr.io.readers import READERS, find_reader, list_suffixes
from napari_pcle_sr.methods.registry import get_plugin_errors
from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.preload import preload_modules
from napari_pcle_sr.ui.docks.reconstruct.channel_controls import ChannelSelector, StackDialog
from napari_pcle_sr.ui.docks.reconstruct.diagnostic_buttons import DiagnosticButtons
from napari_pcle_sr.ui.docks.reconstruct.method_parameters import MethodParameters
from napari_pcle_sr.ui.docks.reconstruct.mosaic_bar import MosaicBar
from napari_pcle_sr.ui.docks.reconstruct.score_widgets import ScorePlot, ScoreTable
from napari_pcle_sr.ui.docks.reconstruct.settings_form import SettingsForm
from napari_pcle_sr.ui.docks.reconstruct.share_bar import ShareBar
from napari_pcle_sr.ui.docks.reconstruct.view_mode_bar import ViewModeBar
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.settings import LAYER_OPTION_NAMES, LayerFrames, get_source_name
from napari_pcle_sr.ui.state.tasks import LatestTaskExecutor
from napari_pcle_sr.ui.viewer.kept_layers import KeptLayers
from napari_pcle_sr.ui.viewer.layer_follower import LayerFollower
from napari_pcle_sr.ui.viewer.lazy_array import LazyArray
from napari_pcle_sr.ui.viewer.view_controller import ViewController
from napari_pcle_sr.ui.widgets.controls import (
    SourcePicker,
    add_menu_item,
    ask_for_file,
    create_advanced_toggle,
    create_button,
    create_column,
    create_label,
    create_row,
    get_dropped_paths,
)
from napari_pcle_sr.ui.workarounds.process_tuning import unfreeze_gc

PLACEHOLDER_TEXT = """Drop a recording here:
a clip, images, a folder or fibre signals.

For research, not for diagnosis."""
SETTINGS_BY_SUFFIX = {".safetensors": "weights", ".pclecal": "calibration"}


class ReconstructDock(BaseDock):
    """Layout and wiring. `session` holds the state, and `view_controller` the layers."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.session = session = ReconstructionSession(self.tasks)
        self.view_controller = ViewController(self.viewer, session)
        self._layer_follower = LayerFollower(session, self)
        self._kept_layers = KeptLayers(self.viewer)

        self.title_label, self.placeholder = QElidingLabel(), create_label(PLACEHOLDER_TEXT)
        self.title_label.setTextFormat(Qt.TextFormat.PlainText)
        self.title_label.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.title_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.title_label.setStyleSheet("font-weight: bold")
        self.placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.placeholder.setStyleSheet(
            "border: 1px dashed gray; border-radius: 5px; padding: 60px 4px"
        )
        self.source_picker = SourcePicker(
            "Open", "Open a file, a folder of frames or a layer.", self.viewer, True
        )
        self.source_picker.name_filter = _create_name_filter()
        self.source_picker.chosen.connect(self.open_source)
        self.source_picker.setAcceptDrops(False)
        self.source_picker.setFixedWidth(76)
        self.retry_button = create_button("Try again", "Supply what the file needs to open.")
        self.retry_button.setMenu(self._create_retry_menu())
        self.summary_label, self.plugin_error_label = create_label(), create_label()
        self.settings_form = SettingsForm(self.viewer, session, self._update_settings)
        self.score_table, self.score_plot = ScoreTable(session), ScorePlot(session)
        self.score_plot.plot.picked.connect(self.view_controller.go_to_frame)
        self.method_parameters = MethodParameters(session)
        self.view_mode_bar = ViewModeBar(session, self.view_controller)
        self.diagnostic_buttons = DiagnosticButtons(session)
        self.mosaic_bar = MosaicBar(self.viewer, session, self.view_controller)
        self.share_bar = ShareBar(session, self.mosaic_bar, self._get_contrast_limits)
        self.export_button = self.share_bar.export_button
        self.keep_button = create_button(
            "Keep",
            "Copy the result that Export saves to a layer that stays when this dock closes.",
            self.keep_result,
        )

        self.channel_selector = ChannelSelector(session, self.view_controller)
        self.stack_button = create_button(
            "Axes, plane and series…", "Choose what to read from a stack.", self._ask_for_stack
        )

        advanced_panel = create_column(self.settings_form.advanced_form, self.stack_button)
        self.advanced_button = create_advanced_toggle(advanced_panel)
        self.advanced_button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

        recording_widgets = [
            self.summary_label,
            self.channel_selector,
            self.settings_form.basic_form,
            advanced_panel,
            self.score_table,
            self.plugin_error_label,
            self.method_parameters,
            self.view_mode_bar,
            create_row(*self.diagnostic_buttons.buttons.values(), self.mosaic_bar.toggle_button),
            self.mosaic_bar,
            self.score_plot,
            create_row(self.share_bar.export_row, self.keep_button),
            self.share_bar,
        ]
        self._recording_panel = create_column(*recording_widgets)
        self.add_widgets(
            create_row(self.title_label, self.advanced_button, self.source_picker),
            self.placeholder,
            self.retry_button,
            self._recording_panel,
        )
        self._qt_viewer: QWidget | None = None
        self._preload_executor: LatestTaskExecutor | None = None
        self._bound_keys: list[str] = []
        for owner in (self.view_mode_bar, self.diagnostic_buttons, self.mosaic_bar, self.share_bar):
            for key, callback in owner.shortcuts.items():
                self._bind_key(key, callback)
        session.changed.connect(self._update_controls)
        session.summary_changed.connect(self._update_summary)
        session.changed.emit()

    def open_source(self, source: Path | Image | None) -> None:
        """Open a file, a directory or a layer."""
        self.source_picker.set_value(None)
        if isinstance(source, Path):
            self.handle_drop([source])
        elif source is not None and (recording := _get_layer_recording(source)):
            self.session.open_source(recording)
        elif source is not None:
            self._use_layer_frames(source, self.session.open_source)

    def adopt_layer(self, layer: Image) -> None:
        """Open a layer that our reader or a sample created, and reuse it as the source layer."""
        self.view_controller.layer_manager.adopt_layer(layer)
        self.open_source(layer)

    def keep_result(self) -> None:
        """Copy the mosaics on screen, or else the last method's layer, to layers of the user's."""
        layers = list(self.mosaic_bar.get_displayed_mosaics())
        if not layers:
            manager = self.view_controller.layer_manager
            manager.sync_layers()  # just after a drop, only the source has a layer
            layers = [manager.layers[self.session.methods[-1]]]
        names = ", ".join(layer.name for layer in self._kept_layers.add_copies(layers))
        self.tasks.show_message(f"Added {names}, hidden until this dock closes.")

    def handle_drop(self, paths: list[Path]) -> None:
        """Open `paths`. Weights and calibrations apply to the dropped or the open recording."""
        settings = {
            name: path for path in paths if (name := SETTINGS_BY_SUFFIX.get(path.suffix.lower()))
        }
        if data_paths := [path for path in paths if path not in settings.values()]:
            source = data_paths[0] if len(data_paths) == 1 else data_paths
            self.session.open_source(source, None, **settings)
        else:
            self.session.update_settings(**settings)

    def on_visibility_changed(self, visible: bool) -> None:
        """Intercept drops on the canvas while visible, which avoids napari's reader dialog."""
        if visible and not self._preload_executor:
            self._preload_executor = self.tasks.create_executor()
            if not self.tasks.busy and not self.session.recording:
                preload_modules(self.viewer, self._preload_executor)
        if self._qt_viewer:
            self._qt_viewer.removeEventFilter(self)
        window = self.window()
        self._qt_viewer = window.findChild(QtViewer) if visible and window else None
        if self._qt_viewer:
            self._qt_viewer.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if not isinstance(event, QDropEvent) or event.type() != QEvent.Type.Drop:
            return False
        paths = get_dropped_paths(event)
        if event.modifiers() & (
            Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.ShiftModifier
        ):
            return False
        if is_supported := bool(paths) and all(map(_is_supported_path, paths)):
            self.dropEvent(event)
        return is_supported

    def hideEvent(self, event: QHideEvent | None) -> None:
        if not (window := self.window()) or not window.isVisible():
            unfreeze_gc()

    def on_close(self) -> None:
        """Unbind the shortcuts and remove the layers."""
        unfreeze_gc()
        self.on_visibility_changed(False)
        for key in self._bound_keys:
            self.viewer.bind_key(key, None, overwrite=True)
        self.mosaic_bar.layers.close()
        self._layer_follower.close()
        self.view_controller.close()
        self.session.close()
        self._kept_layers.show_layers()

    def _bind_key(self, key: str, callback: Callable[[], object]) -> None:
        """Bind a shortcut, unless the user has bound that key already."""

        def on_key(viewer: Viewer) -> None:
            if self.session.comparison:
                callback()

        if key not in map(str, self.viewer.keymap):
            self.viewer.bind_key(key, on_key)
            self._bound_keys.append(key)

    def _update_settings(self, **changes: Any) -> None:
        for name in LAYER_OPTION_NAMES:
            if isinstance(layer := changes.get(name), Image):
                self._use_layer_frames(layer, partial(self._apply_layer, changes, name))
                return
        self.session.update_settings(**changes)

    def _apply_layer(self, changes: dict[str, Any], name: str, frames: LayerFrames) -> None:
        self.session.update_settings(**changes | {name: frames})

    def _use_layer_frames(self, layer: Image, callback: Callable[[LayerFrames], object]) -> None:
        """Pass a layer's frames to `callback`. If the layer is invalid, reset the form."""
        with self.tasks.catch_input_errors():
            callback(frames := self.view_controller.layer_manager.wrap_user_layer(layer))
            self._layer_follower.follow_layer(layer, frames)
            return
        self.settings_form.update_controls()

    def _create_retry_menu(self) -> QMenu:
        def retry_with_file(name: str, path: Path) -> None:
            self.session.loader.retry_open(**{name: path})

        menu = QMenu(self)
        for name, label in (
            ("positions", "fibre positions"),
            ("flat", "a flat field"),
            ("calibration", "a calibration"),
        ):
            callback = partial(
                ask_for_file, self, f"Choose {label}", partial(retry_with_file, name)
            )
            add_menu_item(menu, f"With {label}…", callback)
        add_menu_item(menu, "With axes, a plane or a series…", self._ask_for_stack_and_retry)
        for kind in Kind:
            add_menu_item(
                menu, f"As {kind.phrase}", partial(self.session.loader.retry_open, kind=kind)
            )
        return menu

    def _ask_for_stack(self) -> None:
        loader = self.session.loader
        StackDialog(self, loader.settings.load_options, self.session.update_settings).open()

    def _ask_for_stack_and_retry(self) -> None:
        if request := self.session.loader.failed_request:
            StackDialog(self, request.settings.load_options, self.session.loader.retry_open).open()

    def _get_contrast_limits(self) -> tuple[float, float] | None:
        layers = self.view_controller.layer_manager.layers
        labels = (label for label in self.session.view.labels if label in layers)
        return next((tuple(layers[label].contrast_limits) for label in labels), None)

    def _update_controls(self) -> None:
        recording, methods = self.session.recording, self.session.methods
        failed_request = self.session.loader.failed_request
        self.title_label.setText(recording.name if recording else "")
        self.placeholder.setVisible(recording is None)
        self.retry_button.setVisible(failed_request is not None)
        if failed_request:
            name = get_source_name(failed_request.source)[-28:]
            self.retry_button.setText(f"Try {name} again".replace("&", "&&"))
        self._recording_panel.setVisible(recording is not None)
        self.advanced_button.setVisible(recording is not None)
        plugin_errors = get_plugin_errors() if recording else ()  # the loader has imported them
        self.plugin_error_label.setText("\n".join(plugin_errors))
        self.plugin_error_label.setVisible(bool(plugin_errors))
        self.keep_button.setEnabled(bool(methods))
        self._update_summary()

    def _update_summary(self) -> None:
        self.summary_label.setText(self.session.summary or "Measuring…")


def _get_layer_recording(layer: Image) -> Recording | None:
    """Return the recording whose source frames `layer` holds, if we created it."""
    data = layer.data
    if isinstance(data, LazyArray) and data.comparison and data.label == SOURCE:
        return data.comparison.recording
    return None


def _is_supported_path(path: Path) -> bool:
    suffix = path.suffix.lower()
    if path.is_dir():
        return suffix != ".zarr"
    return suffix in SETTINGS_BY_SUFFIX or find_reader(path) is not None


def _create_name_filter() -> str:
    """Build the open dialog's Qt name filter from the table of readers."""
    suffixes_by_label = {"All supported files": (*list_suffixes(), *SETTINGS_BY_SUFFIX)}
    suffixes_by_label |= {reader.name: reader.suffixes for reader in READERS}
    suffixes_by_label["All files"] = ("",)
    return ";;".join(
        f"{label} ({' '.join(f'*{suffix}' for suffix in suffixes)})"
        for label, suffixes in suffixes_by_label.items()
    )
