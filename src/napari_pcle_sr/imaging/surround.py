"""Models of the surround: the plain borders, banners and panels around a field of view."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_pcle_sr.core.frames import Array, Frames, sample_frames_evenly

COARSE_GRID_CELLS = 64  # across the frame; text strokes are thinner than three cells
MIN_INFORMATIVE_FRAMES = 3
FLAT_TOLERANCE = 0.015  # of the value range
MIN_REGION_FRACTION = 0.003  # of the frame's area
MAX_REGION_COUNT = 16


def get_cell_size(shape: tuple[int, ...]) -> int:
    """Return the side in pixels of a coarse grid's cells, for a frame of that shape."""
    return max(min(shape[:2]) // COARSE_GRID_CELLS, 1)


def sample_informative_frames(frames: Frames, counts: tuple[int, ...] = (5, 17)) -> Array:
    """Sample frames evenly, and drop title cards and the blank frames of a fade.

    Parameters
    ----------
    frames : Frames, (t, h, w[, c])
    counts : tuple of int, default (5, 17)
        Sample sizes. The next is tried while too few of the frames show tissue.

    Returns
    -------
    array, (k, h, w[, c])
        At least one frame, with non-finite values set to 0.
    """
    for count in counts:
        samples = sample_frames_evenly(frames, count)
        if samples.dtype.kind == "f":
            samples = np.nan_to_num(samples, copy=False, posinf=0, neginf=0)
        if len(samples) == 1 or min(samples.shape[1:3]) < 16:
            break
        ranges, tolerance = _compute_local_ranges(samples)
        textured_areas = (ranges > tolerance).mean((1, 2))
        samples = samples[textured_areas >= 0.5 * np.quantile(textured_areas, 0.8)]
        has_tissue = textured_areas.max() > 0.25
        if (has_tissue and len(samples) >= MIN_INFORMATIVE_FRAMES) or count >= len(frames):
            break
    return samples


def find_surround_regions(samples: Array) -> tuple[Array, list[Array]]:
    """Find the plain regions that could be a surround, on the coarse grid.

    Parameters
    ----------
    samples : array, (k, h, w, c)

    Returns
    -------
    is_typical : array of bool, (k,)
        Which frames show these regions in their usual colours at the border.
    regions : list of array of bool
        Largest first. Each is flat in most frames, ends in a step edge, and either touches the
        frame's border or is a rectangle.
    """
    ranges, tolerance = _compute_local_ranges(samples)
    typical_ranges = np.median(ranges, axis=0)
    # A gradient is constant along one axis.
    cells = _sample_cells(samples).astype(np.float32)
    typical_cells = np.median(cells, axis=0)
    is_gradient = typical_ranges <= 5 * tolerance
    is_gradient &= np.any(
        [
            reduce_3x3(np.abs(np.gradient(typical_cells, axis=axis)).max(2), np.maximum)
            <= tolerance
            for axis in (0, 1)
        ],
        axis=0,
    )
    labels, _ = ndimage.label((typical_ranges <= tolerance) | is_gradient)
    areas, boxes = np.bincount(labels.ravel())[1:], ndimage.find_objects(labels)
    is_step = ndimage.maximum_filter(typical_ranges, 3) > 4 * tolerance
    border_labels = {*labels[[0, -1]].flat, *labels[:, [0, -1]].flat}
    regions = []
    for index in np.argsort(-areas)[:MAX_REGION_COUNT]:
        if areas[index] < MIN_REGION_FRACTION * labels.size:
            break
        region = labels == index + 1
        perimeter = ndimage.binary_dilation(region) & ~region
        if not perimeter.any() or is_step[perimeter].mean() < 0.7:
            continue
        if index + 1 in border_labels or _is_rectangle(region[boxes[index]]):
            regions.append(region)
    # Farther in, a region may be tissue that is unlit in most frames.
    is_border = np.any([np.zeros_like(is_step), *regions], axis=0)
    is_border[1:-1, 1:-1] = False
    if not is_border.any():
        return np.ones(len(samples), bool), regions
    colours = cells[:, is_border]
    differs = np.abs(colours - np.median(colours, axis=0)).max(2) > 2 * tolerance
    outlier_fractions = differs.mean(1)
    return outlier_fractions <= outlier_fractions.min() + 0.2, regions


def iter_surround_models(image: Array, regions: list[Array], tolerance: float) -> Iterator[Array]:
    """Fit a linear gradient to each region that no earlier one explains.

    Parameters
    ----------
    image : array, (h, w, c)
    regions : list of array of bool
        From `find_surround_regions`.
    tolerance : float
        The largest difference between equal colours.

    Yields
    ------
    array, (3, c)
        Coefficients of the row, the column and 1.
    """
    cell_size, cells = get_cell_size(image.shape), _sample_cells(image[None])[0]
    models: list[Array] = []
    for region in regions:
        positions = np.argwhere(region) * cell_size + cell_size // 2
        design, colours = np.c_[positions, np.ones(len(positions))], cells[region].astype(float)
        if any(np.abs(design @ model - colours).max(1).mean() < tolerance for model in models):
            continue
        model = np.zeros((3, image.shape[2]))
        model[2] = np.median(colours, axis=0)
        if np.quantile(np.abs(colours - model[2]), 0.95) > tolerance:
            model = np.linalg.lstsq(design, colours)[0]
        models.append(model)
        yield model


def _sample_cells(samples: Array) -> Array:
    """Take the central pixel of each whole cell of frames, (k, h, w[, c])."""
    size = get_cell_size(samples.shape[1:])
    row_count, column_count = samples.shape[1] // size, samples.shape[2] // size
    return samples[:, size // 2 :: size, size // 2 :: size][:, :row_count, :column_count]


def _compute_local_ranges(samples: Array) -> tuple[Array, float]:
    """Compute each frame's value range over 3 x 3 cell centres, and the largest flat range."""
    cells = _sample_cells(samples).astype(np.float32)
    planes = np.ascontiguousarray(np.moveaxis(cells, -1, 0) if cells.ndim == 4 else cells[None])
    ranges = reduce_3x3(planes, np.maximum) - reduce_3x3(planes, np.minimum)
    low, high = np.quantile(planes[..., ::2, ::2], (0.01, 0.98))
    return ranges.max(0), FLAT_TOLERANCE * float(high - low)


def reduce_3x3(image: Array, ufunc: np.ufunc) -> Array:
    """Reduce each 3 x 3 neighbourhood of (..., h, w), several times faster than `ndimage` does."""
    padded = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(1, 1)] * 2, "edge")
    rows = ufunc(ufunc(padded[..., :-2, :], padded[..., 1:-1, :]), padded[..., 2:, :])
    return np.asarray(ufunc(ufunc(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:]))


def _is_rectangle(region: Array) -> bool:
    """Test that a region, cropped to its bounding box, fills most of the box's sides."""
    sides = region[0], region[-1], region[:, 0], region[:, -1]
    return min(region.shape) > 1 and bool(np.concatenate(sides).mean() > 0.7)
