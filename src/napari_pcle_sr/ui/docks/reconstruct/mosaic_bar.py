"""The controls that stitch, show and save mosaics."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtWidgets import QHBoxLayout, QLineEdit, QWidget

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions, redact_recording
from napari_pcle_sr.data.selection import drop_repeated_frames, format_frames, parse_frame_range
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.mosaicking.save import NO_MOSAIC_MESSAGE, save_mosaics
from napari_pcle_sr.ui.docks.reconstruct.export_dialogs import confirm_redaction
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.tasks import BackgroundTask
from napari_pcle_sr.ui.viewer.mosaic_layers import MosaicLayers
from napari_pcle_sr.ui.viewer.view_controller import ViewController
from napari_pcle_sr.ui.widgets.controls import ask_for_output_path, create_button

if TYPE_CHECKING:
    from napari_pcle_sr.mosaicking.stitching import Mosaic

MOSAIC_FORMATS = {".tif": "TIFF image", ".png": "PNG image"}
NAVIGATION_HINT = "Click a point to go to its frame; press M to return."


class MosaicBar(QWidget):
    """A frame range and a save button, which are shown once `toggle_button` has been pressed."""

    def __init__(
        self, viewer: ViewerModel, session: ReconstructionSession, view_controller: ViewController
    ) -> None:
        super().__init__()
        self._session, self._view_controller = session, view_controller
        self._executor = session.tasks.create_executor()
        self._comparison: Comparison | None = None
        self._last_request: tuple[str, range] | None = None  # method and frame indices
        self._stitched_redaction = RedactionOptions()
        self.layers = MosaicLayers(viewer, view_controller)
        self.shortcuts: dict[str, Callable[[], object]] = {"M": self.toggle_mosaics}
        tooltip = "Stitch the frames of the last ticked method into wide-field images. Key: M"
        self.toggle_button = create_button("Mosaic", tooltip, self.toggle_mosaics)
        self.toggle_button.setCheckable(True)
        self.frames_edit = QLineEdit()
        self.frames_edit.setPlaceholderText("All frames")
        self.frames_edit.setToolTip("The frames to stitch, for example 10-80.")
        self.frames_edit.returnPressed.connect(self.show_mosaics)
        self.save_button = create_button(
            "Save mosaics…", "One image file for each mosaic.", self.ask_for_path
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for widget in (self.frames_edit, self.save_button):
            layout.addWidget(widget, stretch=1)
        # The mosaics must be removed before layers with other units are added.
        session.changed.connect(self._on_session_changed, priority=1)
        self.layers.changed.connect(self._update_controls)

    def get_displayed_mosaics(self) -> dict[Image, Mosaic]:
        """Return the mosaics that are on screen, by layer."""
        return {layer: mosaic for layer, mosaic in self.layers.mosaics.items() if layer.visible}

    def ask_for_path(self) -> None:
        """Preview the redaction, ask for a path, and save the mosaics."""
        ask = partial(ask_for_output_path, self, "mosaic", MOSAIC_FORMATS, self._save_mosaics)
        confirm_redaction(self, self._session, ask)

    def toggle_mosaics(self) -> None:
        """Switch between the mosaics and the frames."""
        if self.layers.is_visible:
            self._view_controller.set_suspended(False)
        else:
            self.show_mosaics()

    def show_mosaics(self) -> None:
        """Show the mosaics, stitching them if the method or the frame range has changed."""
        session, comparison = self._session, self._session.comparison
        self._update_controls()
        if not comparison or not session.methods or self.toggle_button.isHidden():
            return
        with session.tasks.catch_input_errors():
            indices = parse_frame_range(self.frames_edit.text(), len(comparison))
            is_unchanged = (session.methods[-1], indices) == self._last_request
            is_unchanged &= self._stitched_redaction == session.redaction
            task = self._executor.task
            if self.layers.mosaics and is_unchanged:
                self.layers.show_layers()
                session.tasks.show_message(NAVIGATION_HINT)
            elif not task or not is_unchanged or task.cancelled.is_set():
                self._submit_stitching(comparison, session.methods[-1], indices)

    def _submit_stitching(self, comparison: Comparison, method: str, indices: range) -> None:
        redaction = self._stitched_redaction = self._session.redaction

        def stitch_frames(task: BackgroundTask) -> tuple[list[Mosaic], str]:
            mosaics = _stitch_mosaics(comparison, method, indices, redaction)
            return mosaics, _describe_omitted_frames(comparison.recording, indices, mosaics)

        def on_stitched(result: tuple[list[Mosaic], str]) -> None:
            mosaics, omitted_text = result
            if not mosaics:
                self._session.tasks.show_error(NO_MOSAIC_MESSAGE)
                return
            layer = self._view_controller.layer_manager.layers.get(method)
            self.layers.set_mosaics(mosaics, method, (layer or comparison).contrast_limits)
            count_text = f"{len(mosaics)} mosaics" if len(mosaics) > 1 else "One mosaic"
            message = f"{count_text} by {method}{omitted_text}. {NAVIGATION_HINT}"
            self._session.tasks.show_message(message)

        self._last_request = method, indices
        self.layers.remove_layers()
        self._session.tasks.show_message("")
        self._executor.submit("Stitching mosaics", stitch_frames, on_stitched)

    def _save_mosaics(self, path: Path, overwrite: bool) -> None:
        displayed_mosaics = list(self.layers.mosaics.values())
        inputs, redaction = self._session.loader.input_paths, self._session.redaction
        assert self._last_request
        request, is_current = self._last_request, redaction == self._stitched_redaction

        def write_files(comparison: Comparison) -> str:
            mosaics = (
                displayed_mosaics
                if is_current
                else _stitch_mosaics(comparison, *request, redaction)
            )
            if not mosaics:
                raise InputError(NO_MOSAIC_MESSAGE)
            # Several mosaics get names that the dialog did not confirm.
            first_path, *other_paths = save_mosaics(
                mosaics, path, overwrite=overwrite and len(mosaics) == 1, inputs=inputs
            )
            return (
                f"Saved {first_path.name}{f' and {len(other_paths)} more' if other_paths else ''}."
            )

        self._session.run_export("Saving", write_files)

    def _on_session_changed(self) -> None:
        comparison = self._session.comparison
        if comparison is not self._comparison:
            self._comparison, self._last_request = comparison, None
            self._executor.cancel()
            self.layers.remove_layers()
            self.frames_edit.clear()
        self.toggle_button.setVisible(
            comparison is not None
            and len(comparison) > 1
            and comparison.recording.modality.supports_mosaics
        )
        self._update_controls()

    def _update_controls(self) -> None:
        if self.layers.is_visible and not self.layers.mosaics:
            # Deferred: napari may be part way through removing layers.
            self._session.tasks.call_on_gui_thread(self._show_frames_if_empty)
        self.setVisible(self._last_request is not None)
        self.toggle_button.setChecked(self.layers.is_visible)
        self.toggle_button.setEnabled(bool(self._session.methods))
        self.save_button.setEnabled(bool(self.layers.mosaics))

    def _show_frames_if_empty(self) -> None:
        if self.layers.is_visible and not self.layers.mosaics:
            self._view_controller.set_suspended(False)
            self.layers.remove_layers()


def _stitch_mosaics(
    comparison: Comparison, method: str, indices: range, redaction: RedactionOptions
) -> list[Mosaic]:
    """Stitch the redacted frames, so that a mosaic's layer is safe to save as it is."""
    from napari_pcle_sr.mosaicking.stitching import mosaic

    recording = redact_recording(comparison.recording, redaction)
    return mosaic(recording, indices, method, comparison.get_method_options(method))


def _describe_omitted_frames(recording: Recording, indices: range, mosaics: list[Mosaic]) -> str:
    """Return a clause that lists the frames that are in no mosaic, or an empty string."""
    omitted = set(indices)
    for mosaic in mosaics:
        first, last = int(mosaic.frames[0]), int(mosaic.frames[-1])
        while last + 1 in indices and len(drop_repeated_frames(recording, (last, last + 1))) == 1:
            last += 1  # interpolated pCLE repeats the mosaic's last image
        omitted -= set(range(first, last + 1))
    if len(omitted) < 2:
        return f"; frame {omitted.pop()} matches no neighbour and is left out" if omitted else ""
    index_list = format_frames(omitted)
    subject = f"frames {index_list}" if len(index_list) < 40 else f"{len(omitted):,} frames"
    return f"; {subject} match no neighbour and are left out"
