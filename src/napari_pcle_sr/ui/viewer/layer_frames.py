"""Conversion from napari's image layers to frames, and fitting the camera."""

from pathlib import Path

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.io.axes import UNKNOWN_AXIS
from napari_pcle_sr.ui.state.layer_transform import LayerTransform
from napari_pcle_sr.ui.state.settings import FrameInput, LayerFrames
from napari_pcle_sr.ui.viewer.lazy_array import LazyArray

AXES_BY_LABEL = {
    **dict.fromkeys(("t", "time", "frame"), "T"),
    **dict.fromkeys(("z", "depth", "plane"), "Z"),
    **dict.fromkeys(("c", "channel", "channels"), "C"),
    "y": "Y",
    "x": "X",
}


def fit_view(viewer: ViewerModel, origin: Array, extent: Array) -> None:
    """Fit the camera to a rectangle. napari's `fit_to_view` fails when layers differ in `ndim`.

    Parameters
    ----------
    viewer : ViewerModel
    origin, extent : ndarray, shape (2,)
        The top left corner, and the height and width, in world coordinates.
    """
    viewbox_size = viewer.canvas.viewbox_size(viewer.layers)
    viewer.scene.camera.center = (0, *(origin + extent / 2))
    viewer.scene.camera.zoom = 0.98 * float(np.min(viewbox_size / extent))


def to_frame_input(source: Path | Image) -> FrameInput:
    """Return a picker's value in a form that a worker thread may read."""
    return source if isinstance(source, Path) else get_layer_frames(source)


def get_layer_frames(layer: Image) -> LayerFrames:
    """Return a layer's data as lazy frames, with its transform and what its axes mean."""
    data = layer.data[0] if layer.multiscale else layer.data
    leading_shape, axes = data.shape[: layer.ndim - 2], _read_axes(layer)

    def read_frame(index: int) -> Array:
        return np.asarray(data[np.unravel_index(index, leading_shape) if leading_shape else ...])

    frames_shape = (int(np.prod(leading_shape)), *data.shape[len(leading_shape) :])
    frames: Frames = LazyFrames(read_frame, frames_shape, data.dtype)
    if axes or sum(size > 1 for size in leading_shape) > 1:
        frames = data  # the loader selects and orders the axes
    steps = [float(scale) * unit for scale, unit in zip(layer.scale, layer.units, strict=True)]
    lengths = [step.m_as("micrometer") for step in steps if step.check("[length]")]
    intervals = [step.m_as("second") for step in steps if step.check("[time]")]
    return LayerFrames(
        data.frames if isinstance(data, LazyArray) else frames,
        layer.name,
        get_layer_transform(layer),
        None if layer.rgb else layer.colormap,
        abs(lengths[-1]) if len(lengths) > 1 else None,
        intervals[0] if intervals and intervals[0] > 0 else None,
        axes,
    )


def get_layer_transform(layer: Image) -> LayerTransform:
    """Return the transform of the layer's last three axes. A 2-D layer gets a time axis."""
    shear = np.asarray(layer.shear)
    if shear.ndim == 1:  # napari returns only the entries above the diagonal of such a matrix
        entries, shear = shear, np.eye(layer.ndim)
        shear[np.triu_indices(layer.ndim, 1)] = entries
    return LayerTransform(
        np.array((1.0, *layer.scale)[-3:]),
        np.array((0.0, *layer.translate)[-3:]),
        _resize_matrix(layer.rotate, 3),
        _resize_matrix(shear, 3),
        _resize_matrix(layer.affine.affine_matrix, 4),
        ("pixel", *map(str, layer.units))[-3:],
    )


def _resize_matrix(matrix: Array, size: int) -> Array:
    """Return the last `size` rows and columns of `matrix`, preceded by the identity's if fewer."""
    resized, count = np.eye(size), min(size, len(matrix))
    resized[-count:, -count:] = matrix[-count:, -count:]
    return resized


def _read_axes(layer: Image) -> str | None:
    """Return the axes that the labels name, if there is a Z or C among them."""
    letters = [AXES_BY_LABEL.get(str(label).lower(), UNKNOWN_AXIS) for label in layer.axis_labels]
    if not {"Z", "C"} & set(letters):
        return None
    if letters[-2:] == [UNKNOWN_AXIS] * 2:
        letters[-2:] = "YX"
    return "".join(letters) + "S" * bool(layer.rgb)
