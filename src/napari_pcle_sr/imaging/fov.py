"""Detection of the field of view: the region of a frame that shows tissue."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from napari_pcle_sr.core.frames import Array, Frames, to_grey
from napari_pcle_sr.imaging.fov_shape import find_outline_points, fit_fov_shape
from napari_pcle_sr.imaging.surround import (
    find_surround_regions,
    get_cell_size,
    iter_surround_models,
    reduce_3x3,
    sample_informative_frames,
)

MIN_CONTRAST = 0.025  # between tissue and its surround, as a fraction of the value range
MIN_SHAPE_INLIER_FRACTION = 0.6
MIN_DISTINCT_FRAMES = 3  # two can differ by a mere change of lighting
MIN_CHANGE_RATIO = 0.12  # a pixel is static below this fraction of the tissue's typical change


def detect_fov(frames: Frames) -> Array:
    """Detect the field of view from its contrast with the surround, its motion and its shape.

    The field of view must be convex and span most of the frame. Unless the surround is black,
    it must be a disc, an octagon, a rectangle, or a disc that is cut by their edges.

    Parameters
    ----------
    frames : Frames, shape (t, h, w[, c])

    Returns
    -------
    ndarray of bool, shape (h, w)
        The mask, excluding banners, panels and text beside it. All True if there is no surround.
    """
    fov_mask = np.ones(frames.shape[1:3], bool)
    if min(fov_mask.shape) < 16:
        return fov_mask
    samples = sample_informative_frames(frames)
    samples = samples if samples.ndim == 4 else samples[..., None]
    is_typical, regions = find_surround_regions(samples)
    samples = samples if is_typical.all() else samples[is_typical]
    # The maximum over time keeps a dark lumen in one frame from shrinking the mask.
    maximum, minimum = samples.max(0), samples.min(0)
    if (contrast_mask := _segment_by_contrast(maximum, minimum, regions)) is not None:
        fov_mask = contrast_mask
    if len({sample[::8, ::8].tobytes() for sample in samples}) >= MIN_DISTINCT_FRAMES:
        change = to_grey(np.subtract(maximum, minimum, dtype=np.float32))
        if (change_mask := _segment_by_change(change, fov_mask)) is not None:
            fov_mask = change_mask
    return fov_mask


def _segment_by_contrast(maximum: Array, minimum: Array, regions: list[Array]) -> Array | None:
    """Segment the pixels whose extremes over time, (h, w, c), differ from every surround."""
    image = to_grey(maximum)
    coarse = image[_get_coarse_grid(image.shape)]
    threshold = MIN_CONTRAST * float(np.ptp(np.quantile(coarse, (0.01, 0.98))))
    black_level = _estimate_black_level(coarse)
    black_mask = (
        None if black_level is None else _segment_fov(image - black_level, threshold, False)
    )
    if black_mask is not None:
        shape = fit_fov_shape(find_outline_points(black_mask))
        if shape.inlier_fraction > 0.98 and (shape.circle or shape.is_octagon):
            # A plain region within such an outline is tissue.
            cells = black_mask[_get_coarse_grid(image.shape)]
            regions = [region for region in regions if cells[region.nonzero()].mean() < 0.8]
    contrast = np.full_like(image, np.inf) if black_level is None else image - black_level
    rows, columns = (np.arange(length, dtype=np.float32) for length in image.shape)
    has_coloured_surround = False
    for model in iter_surround_models(maximum, regions, threshold / 2):
        is_plain = not model[:2].any()
        if is_plain and black_level is not None and model[2].max() <= black_level + threshold:
            continue
        distance, has_coloured_surround = np.zeros_like(image), True
        for channel, (row_slope, column_slope, level) in enumerate(model.T.astype(np.float32)):
            surround = (row_slope * rows + level)[:, None] + column_slope * columns
            np.maximum(distance, maximum[..., channel] - surround, out=distance)
            np.maximum(distance, surround - minimum[..., channel], out=distance)
        contrast = np.minimum(contrast, distance)
    if has_coloured_surround:
        if (mask := _segment_fov(contrast, threshold, True)) is not None:
            return mask
        # Closing fills the contours along which tissue has the surround's colour.
        if (mask := _segment_fov(ndimage.grey_closing(contrast, 7), threshold, True)) is not None:
            return mask
    if black_level is None or black_mask is not None:
        return black_mask
    return _segment_fov(image - black_level, threshold / 5, True)  # mostly dark tissue


def _segment_by_change(change: Array, outer_mask: Array) -> Array | None:
    """Segment what changes over time, if a static part of `outer_mask` lies beyond a step edge."""
    coarse_grid = _get_coarse_grid(change.shape)
    coarse, coarse_outer_mask = change[coarse_grid], outer_mask[coarse_grid]
    threshold = MIN_CHANGE_RATIO * float(np.quantile(coarse[coarse_outer_mask], 0.85))
    if np.mean(coarse[coarse_outer_mask] <= threshold) < 0.015:
        return None
    if (mask := _segment_fov(change * outer_mask, threshold, True)) is None:
        return None
    coarse_mask = mask[coarse_grid]
    inner_ring = coarse_mask & ~_erode_3x3(coarse_mask)
    static = coarse[coarse_outer_mask & ~coarse_mask]
    if static.size < 0.015 * coarse_outer_mask.sum():
        return None
    # Vignetting also lowers the change, but gradually.
    is_step = np.quantile(static, 0.6) < 0.15 * np.median(coarse[inner_ring])
    return mask & outer_mask if is_step else None


def _segment_fov(contrast: Array, threshold: float, requires_shape: bool) -> Array | None:
    """Threshold `contrast`, erode thin structures and fill the hull; None if implausible."""
    stride, coarse_grid = get_cell_size(contrast.shape), _get_coarse_grid(contrast.shape)
    height, width = contrast.shape
    coarse_foreground = contrast[coarse_grid] > threshold
    labels, label_count = ndimage.label(_erode_3x3(coarse_foreground))
    if not label_count:
        return None
    # Components far smaller than the largest are logos and blocks of text.
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    coarse_mask = (areas > areas.max() / 8)[labels]
    search_mask = ndimage.maximum_filter(coarse_mask, 5).repeat(stride, 0).repeat(stride, 1)
    search_mask = np.pad(search_mask, (0, stride), "edge")[:height, :width]
    # Codec ringing is far weaker than the adjacent image. Erosion removes what passes the
    # threshold, and the dilated hull restores the eroded pixel.
    local_maximum = reduce_3x3(reduce_3x3(contrast, np.maximum), np.maximum)
    foreground = contrast > np.maximum(threshold, 0.4 * local_maximum)
    labels, label_count = ndimage.label(_erode_3x3(foreground & search_mask))
    # Text next to the field of view forms separate components.
    areas = np.bincount(labels[coarse_grid][coarse_mask], minlength=label_count + 1)
    areas[0] = 0
    eroded_mask = (areas > areas.max() / 50).take(labels)
    fov_mask = _fill_convex_hull(eroded_mask)
    shape = fit_fov_shape(points := find_outline_points(reduce_3x3(eroded_mask, np.logical_or)))
    if shape.inlier_fraction >= MIN_SHAPE_INLIER_FRACTION:
        distance = shape.compute_signed_distance(np.arange(height)[:, None], np.arange(width))
        # Cut off what touches the field of view, such as a logo.
        if (shape.compute_signed_distance(*points.T) > 2 * shape.tolerance).any():
            fov_mask = _fill_convex_hull(eroded_mask & (distance < 0))
        if shape.circle or shape.is_octagon:  # restore a rim that is as dark as the surround
            bounding_box = fov_mask.any(1)[:, None] & fov_mask.any(0)
            fov_mask |= bounding_box & (distance < -shape.tolerance)
    elif requires_shape:
        return None
    return fov_mask if _is_plausible_fov(fov_mask[coarse_grid], coarse_foreground) else None


def _get_coarse_grid(shape: tuple[int, ...]) -> tuple[slice, slice]:
    stride = get_cell_size(shape)
    return np.s_[stride // 2 :: stride, stride // 2 :: stride]


def _estimate_black_level(image: Array) -> float | None:
    """Estimate the border's intensity; None if any corner is not black."""
    corner_size = min(image.shape) // 16
    edges = (np.s_[:corner_size], np.s_[-corner_size:])
    corners = np.sort([image[rows, columns].ravel() for rows in edges for columns in edges])
    level = corners[:, corner_size**2 // 4].max()  # lower quartile: text may cover most of a corner
    low, high = np.quantile(image, (0.01, 0.98))
    is_black = level <= low + MIN_CONTRAST * (high - low) and level < high / 3
    return float(level) if is_black else None


def _erode_3x3(mask: Array) -> Array:
    return reduce_3x3(mask, np.logical_and)


def _fill_convex_hull(mask: Array) -> Array:
    """Rasterise the convex hull of `mask`, dilated by one pixel."""
    height, width = mask.shape
    rows = np.flatnonzero(mask.any(1))
    if not rows.size:
        return mask
    left, right = mask.argmax(1)[rows] - 1, width - mask[:, ::-1].argmax(1)[rows]
    endpoints = [np.c_[rows + shift, side] for shift in (-1, 1) for side in (left, right)]
    a, b, c = ConvexHull(np.concatenate(endpoints)).equations.T
    # Each half-plane, a * row + b * column + c <= 0, bounds every row's columns on one side.
    slack = 1e-6 - c - a * np.arange(height)[:, None]
    bounds = slack / np.where(b == 0, 1e-12, b)
    min_columns, max_columns = bounds[:, b < 0].max(1), bounds[:, b >= 0].min(1)
    columns = np.arange(width)
    return np.asarray((columns >= min_columns[:, None]) & (columns <= max_columns[:, None]))


def _is_plausible_fov(fov_mask: Array, foreground: Array) -> bool:
    """Distinguish a field of view from a bright object on a dark background."""
    if fov_mask.all() or fov_mask.sum() < 0.3 * min(fov_mask.shape) ** 2:
        return False
    bounding_box = fov_mask[np.ix_(fov_mask.any(1), fov_mask.any(0))]
    min_fill_ratio = 0.7 if max(bounding_box.shape) < 1.5 * min(bounding_box.shape) else 0.9
    boundary = fov_mask & ~_erode_3x3(_erode_3x3(fov_mask))
    return bool(
        bounding_box.mean() > min_fill_ratio
        and foreground[fov_mask].mean() > 0.7
        and foreground[boundary].mean() > 0.6
        and foreground[~fov_mask].mean() < 0.3
    )
