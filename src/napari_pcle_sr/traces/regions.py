"""Regions of interest, from label images and from napari's shapes."""

import csv
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.draw import polygon

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.reading import prefix_errors, translate_read_errors
from napari_pcle_sr.io.sequences import open_frames

RegionsInput = str | Path | Array | Sequence[ArrayLike]
ELLIPSE_VERTEX_COUNT = 64


class Regions(NamedTuple):
    """The number of each region, and the flat indices of its pixels. Regions may overlap."""

    numbers: Array
    pixel_indices: list[Array]


def load_regions(source: RegionsInput, shape: tuple[int, ...]) -> Regions:
    """Rasterise `source` on a grid of `shape`. See `extract_traces` for its forms."""
    if isinstance(source, str | Path):
        with prefix_errors((path := Path(source)).name):
            if path.suffix.lower() == ".csv":
                return load_regions(_read_napari_shapes(path), shape)
            frames = open_frames(path)
            if len(frames) > 1:
                raise InputError(f"regions must be one label image, got {len(frames):,} frames.")
            return load_regions(frames[0], shape)
    if isinstance(source, np.ndarray):
        regions = _split_labels(source, shape)
    else:
        pixel_indices = [_rasterise_polygon(vertices, shape) for vertices in source]
        regions = Regions(np.arange(len(pixel_indices)) + 1, pixel_indices)
    if not regions.pixel_indices:
        raise InputError("regions is empty: it has no shape and no non-zero label.")
    return regions


def convert_shape_to_polygon(shape_type: str, vertices: Array) -> Array:
    """Return the outline, (k, 2), of a napari shape, whose ellipse is given by a bounding box."""
    if shape_type in ("polygon", "rectangle"):
        return vertices
    if shape_type != "ellipse" or len(vertices) != 4:
        raise InputError("Each shape must enclose an area: a polygon, a rectangle or an ellipse.")
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTEX_COUNT, endpoint=False)
    semi_axes = (vertices[[1, 3]] - vertices[0]) / 2
    return np.asarray(vertices.mean(0) + np.c_[np.cos(angles), np.sin(angles)] @ semi_axes)


def _split_labels(labels: Array, shape: tuple[int, ...]) -> Regions:
    if labels.shape != shape:
        raise InputError(f"regions.shape {labels.shape} must equal the results' shape {shape}.")
    if not (np.isfinite(labels) & (labels == np.round(labels.astype(float)))).all():
        raise InputError("regions must hold integer labels, with 0 as the background.")
    indices = ndimage.value_indices(labels.ravel().astype(np.int64), ignore_value=0)
    return Regions(np.array(list(indices)), [each[0] for each in indices.values()])


def _rasterise_polygon(vertices: ArrayLike, shape: tuple[int, ...]) -> Array:
    points = np.asarray(vertices, float)
    if points.shape[1:] != (2,) or len(points) < 3 or not np.isfinite(points).all():
        raise InputError(f"A polygon must be (k >= 3, 2) rows and columns, got {points.shape}.")
    return np.asarray(np.ravel_multi_index(polygon(points[:, 0], points[:, 1], shape), shape))


def _read_napari_shapes(path: Path) -> list[Array]:
    """Read the CSV file that napari saves from a Shapes layer."""
    errors = (KeyError, ValueError, TypeError, csv.Error)
    with (
        translate_read_errors(path, "a table of napari shapes", errors),
        path.open(encoding="utf-8-sig", newline="") as file,
    ):
        reader = csv.DictReader(file)
        *_, row_key, column_key = (key for key in reader.fieldnames or () if "axis-" in key)
        return [
            convert_shape_to_polygon(
                shape_type, np.array([(row[row_key], row[column_key]) for row in rows], float)
            )
            for (_, shape_type), rows in groupby(
                reader, lambda row: (row["index"], row["shape-type"])
            )
        ]
