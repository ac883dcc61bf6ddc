"""Conversion of Shapes and Labels layers to regions on a recording's grid."""

import numpy as np
from napari.layers import Image, Labels, Layer, Shapes
from scipy import ndimage

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.traces.regions import convert_shape_to_polygon


def get_layer_regions(
    layer: Shapes | Labels,
    image_layer: Image,
    grid_shape: tuple[int, ...],
    point: tuple[float, ...],
) -> Array | list[Array]:
    """Return polygons or a label image, as `extract_traces` takes them.

    Parameters
    ----------
    layer : Shapes or Labels
        With any transform. All shapes count, whichever frame they are on.
    image_layer : Image
        A layer that covers the same scene as the grid, at any resolution.
    grid_shape : (h, w)
    point : tuple of float
        The viewer's world position, which selects the slice of a Labels layer.
    """
    grid_to_layer = _compute_grid_to_layer(layer, image_layer, grid_shape)
    if isinstance(layer, Shapes):
        inverse = np.linalg.inv(grid_to_layer)
        return [
            convert_shape_to_polygon(shape_type, vertices[:, -2:]) @ inverse[:2, :2].T
            + inverse[:2, 2]
            for shape_type, vertices in zip(layer.shape_type, layer.data, strict=True)
        ]
    data = layer.data[0] if layer.multiscale else layer.data
    position = np.rint(layer.world_to_data(point)[:-2]).astype(int)
    labels = np.asarray(data[tuple(position.clip(0, np.subtract(data.shape[:-2], 1)).tolist())])
    return np.asarray(
        ndimage.affine_transform(
            labels, grid_to_layer, output_shape=grid_shape, order=0, mode="grid-constant"
        )
    )


def _compute_grid_to_layer(layer: Layer, image_layer: Image, grid_shape: tuple[int, ...]) -> Array:
    """Fit the affine map, (3, 3), from the grid to the last two axes of `layer` at three points."""
    points = np.array([[0, 0], [grid_shape[0], 0], [0, grid_shape[1]]])
    zoom = np.divide(image_layer.data.shape[1:3], grid_shape)
    world_points = (image_layer.data_to_world((0, *each)) for each in (points + 0.5) * zoom - 0.5)
    targets = np.array([layer.world_to_data(each)[-2:] for each in world_points])
    return np.linalg.solve(np.c_[points, np.ones(3)], np.c_[targets, np.ones(3)]).T
