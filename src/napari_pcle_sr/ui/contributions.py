"""The reader, the writer and the samples that the manifest declares."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np

from napari_pcle_sr import samples
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import compute_frame_mask, redact_recording
from napari_pcle_sr.data.source_frames import resize_nearest
from napari_pcle_sr.evaluation.comparison import REFERENCE, SOURCE, Comparison
from napari_pcle_sr.io.axes import StackSelection
from napari_pcle_sr.io.load import load_recording
from napari_pcle_sr.io.save import save
from napari_pcle_sr.io.sequences import as_sequence
from napari_pcle_sr.ui.state.session import layer_redactions
from napari_pcle_sr.ui.viewer.channel_view import ChannelView
from napari_pcle_sr.ui.viewer.layer_frames import get_layer_frames
from napari_pcle_sr.ui.viewer.lazy_array import LazyArray, limit_viewer_slicing

LayerData = list[tuple[Any, ...]]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], LayerData]:
    """Return `read_layers`. The manifest's patterns have already matched `path`."""
    return read_layers


def read_layers(path: str | list[str]) -> LayerData:
    """Return the source layer of a recording.

    Inside a running event loop no layer is returned: the dock opens the file in the background.
    """
    paths = [Path(path)] if isinstance(path, str) else list(map(Path, path))
    if viewer := _get_current_viewer():
        from qtpy.QtCore import QThread

        from napari_pcle_sr.ui.docks.lookup import show_reconstruct_dock

        if (thread := QThread.currentThread()) and thread.loopLevel():
            show_reconstruct_dock(viewer).handle_drop(paths)
            return [(None,)]
    return _create_layer_data(load_recording(paths[0] if len(paths) == 1 else paths))


def write_image(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save an image layer frame by frame, redacted if it shows a recording of ours.

    napari's dialog has already confirmed an overwrite.
    """
    if isinstance(data, LazyArray) and (comparison := data.comparison):
        recording = comparison.recording
        metadata: dict[str, Any] = {"inputs": recording.sources, "times": recording.times}
        redacted = comparison.redact(layer_redactions.get(comparison))
        if data.label:  # the layer may hold one channel, or their composite
            frames, metadata["channels"] = redacted.get_frames(data.label), recording.channels
        else:
            frames = _redact_derived_map(data.frames, comparison, redacted)
        width_um = comparison.pixel_size and comparison.pixel_size * comparison.shape[1]
        metadata["pixel_size"] = width_um and width_um / frames.shape[2]
        if data.label and data.label not in (SOURCE, REFERENCE):
            frames = redacted.get_result(data.label)
    else:
        layer_frames = get_layer_frames(napari.layers.Image(data, **attributes))
        sequence = as_sequence(layer_frames.frames, StackSelection(layer_frames.axes))
        frames, interval = sequence.frames, layer_frames.frame_interval
        metadata = {"pixel_size": layer_frames.pixel_size, "channels": sequence.channels}
        metadata["times"] = np.arange(len(frames)) * interval if interval else None
    return [str(save(frames, path, overwrite=True, **metadata))]


def _redact_derived_map(frames: Frames, comparison: Comparison, redacted: Comparison) -> Frames:
    """Zero a map, (t, h, w), wherever the frames that it was computed from are redacted."""
    recording = redact_recording(redacted.input_recording)

    def read_frame(index: int) -> Array:
        visible_mask = compute_frame_mask(comparison.input_recording, recording, index)
        return np.where(resize_nearest(visible_mask, frames.shape[1:]), frames[index], 0)

    return LazyFrames(read_frame, frames.shape, frames.dtype)


def load_signals_sample() -> LayerData:
    """Return the layer of the fibre signals sample."""
    return _create_layer_data(samples.fibre_signals())


def load_raw_sample() -> LayerData:
    """Return the layer of the raw frames sample."""
    return _create_layer_data(samples.raw_frames())


def load_capsule_sample() -> LayerData:
    """Return the layer of the capsule clip sample."""
    return _create_layer_data(samples.capsule_clip())


def load_flat_sample() -> LayerData:
    """Return the layer of the flat field sample."""
    return [(samples.flat_field(), {"name": "Sample: flat field"}, "image")]


def _get_current_viewer() -> napari.Viewer | None:
    """Return the current viewer without importing Qt, which a script may not have."""
    return napari.current_viewer() if "napari._qt.qt_main_window" in sys.modules else None


def _create_layer_data(recording: Recording) -> LayerData:
    """Wrap the source frames. The dock adopts the layer once napari has added it."""
    comparison = Comparison(recording, ())
    view = ChannelView(comparison)
    array = LazyArray(view.convert_frames(comparison.source_frames), comparison, SOURCE)
    if viewer := _get_current_viewer():
        from napari_pcle_sr.ui.docks.lookup import schedule_layer_adoption

        limit_viewer_slicing(viewer)
        schedule_layer_adoption(array)
    attributes = {
        "name": SOURCE,
        "rgb": array.ndim == 4,
        "contrast_limits": view.contrast_limits,
        "multiscale": False,
        "projection_mode": "none",
    }
    return [(array, attributes, "image")]
