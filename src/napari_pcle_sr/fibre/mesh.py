"""Rasterisation of Delaunay triangles and Voronoi cells."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.fibre.operator import FixedWidthOperator, SparseOperator


def compute_edge_lengths(points: Array, triangles: Array) -> Array:
    """Return the edge lengths (m, 3) of `triangles` (m, 3), which index `points` (n, 2)."""
    vertices = points[triangles]
    edges = vertices - np.roll(vertices, 1, axis=1)
    return np.asarray(np.sqrt(edges[..., 0] ** 2 + edges[..., 1] ** 2))


def compute_voronoi_labels(points: Array, max_distance: float, shape: tuple[int, int]) -> Array:
    """Label each pixel with its nearest point.

    Each point scatters its distance to the surrounding pixels, which keep the minimum, as in a
    z-buffer. That is several times faster than a k-d tree query.

    Parameters
    ----------
    points : ndarray, shape (n, 2)
        Row and column, in pixels.
    max_distance : float
        Search radius, in pixels.
    shape : (int, int)
        Height and width of the grid.

    Returns
    -------
    ndarray, shape `shape`
        int32 point indices; -1 where no point is within `max_distance`.
    """
    is_in_range = (points > -max_distance) & (points < np.add(shape, max_distance))
    point_indices = np.flatnonzero(is_in_range.all(1))
    points = points[point_indices]
    window_height, window_width = window_shape = np.minimum(int(2 * max_distance) + 1, shape)
    corners = np.ceil(points - max_distance).clip(0, shape - window_shape).astype(int)
    offset_y, offset_x = (corners - points).astype(np.float32).T[..., None]
    top_row_pixels = corners[:, :1] * shape[1] + corners[:, 1:] + np.arange(window_width)
    squared_x = (offset_x + np.arange(window_width, dtype=np.float32)) ** 2

    # The initial key has all its low bits set, which decodes as -1.
    initial_key = _encode_sort_key(np.array([max_distance**2], np.float32))[0] - 1
    min_keys = np.full(shape[0] * shape[1], initial_key)
    for row in range(window_height):
        keys = _encode_sort_key((offset_y + row) ** 2 + squared_x) | point_indices[:, None]
        np.minimum.at(min_keys, (top_row_pixels + row * shape[1]).ravel(), keys.ravel())
    return min_keys.astype(np.int32).reshape(shape)


def _encode_sort_key(squared_distances: Array) -> Array:
    """Pack non-negative float32, which sort as their bits do, into the high half of int64."""
    return squared_distances.view(np.int32).astype(np.int64) << 32


def build_barycentric_operator(
    points: Array, triangles: Array, shape: tuple[int, int]
) -> SparseOperator:
    """Build the operator of barycentric interpolation from points to pixels.

    Parameters
    ----------
    points : ndarray, shape (n, 2)
        Row and column, in pixels.
    triangles : ndarray, shape (m, 3)
        Indices into `points`.
    shape : (int, int)
        Height and width of the grid.

    Returns
    -------
    SparseOperator, shape (h * w, n)
        Pixels outside every triangle have empty rows.
    """
    from napari_pcle_sr.fibre.mesh_kernel import rasterise_triangles

    pixel_triangles = np.full(shape[0] * shape[1], -1, np.int32)
    weights = np.empty((len(pixel_triangles), 3), np.float32)
    vertices = np.ascontiguousarray(points[triangles], np.float64)
    rasterise_triangles(vertices, int(shape[0]), int(shape[1]), pixel_triangles, weights)

    is_covered = pixel_triangles >= 0
    vertex_indices = triangles.take(pixel_triangles[is_covered], axis=0)
    return FixedWidthOperator(
        is_covered, vertex_indices, weights.compress(is_covered, axis=0), len(points)
    )
