"""The measured data as images that cover the same scene as the results."""

from typing import TYPE_CHECKING

import numpy as np

from napari_pcle_sr.core.frames import Array, Frames, LazyFrames, drop_alpha, sample_frames_evenly

if TYPE_CHECKING:
    from napari_pcle_sr.fibre.bundle import Bundle
    from napari_pcle_sr.fibre.calibration import Calibration

CONTRAST_SAMPLE_FRAMES = 16


def render_voronoi_frames(signals: Frames, bundle: Bundle) -> Frames:
    """Return lazy float32 frames, (t, h, w[, c]), with each Voronoi cell set to its signal."""
    image_shape = (*bundle.shape, *signals.shape[2:])
    labels = bundle.voronoi_labels.copy()
    unlabelled = bundle.field & (labels < 0)
    labels[unlabelled] = bundle.kd_tree.query(np.argwhere(unlabelled))[1]
    nearest_fibres = labels[bundle.field]

    def render_frame(index: int) -> Array:
        image = np.zeros(image_shape, np.float32)
        image[bundle.field] = np.nan_to_num(signals[index], posinf=0, neginf=0)[nearest_fibres]
        return image

    return LazyFrames(render_frame, (len(signals), *image_shape), np.float32)


def crop_to_bundle(frames: Frames, calibration: Calibration) -> Frames:
    """Return lazy raw frames, cropped or zero-padded to the extent of the output grid."""
    top_left = np.rint(np.asarray(calibration.origin) - calibration.step / 2 + 0.5).astype(int)
    crop_shape = [round(length * calibration.step) for length in calibration.bundle.shape]
    rows, columns = (top_left[axis] + np.arange(crop_shape[axis]) for axis in range(2))
    clipped_rows = np.clip(rows, 0, frames.shape[1] - 1)
    clipped_columns = np.clip(columns, 0, frames.shape[2] - 1)

    def crop_frame(index: int) -> Array:
        image: Array = frames[index].take(clipped_rows, 0).take(clipped_columns, 1)
        image[clipped_rows != rows] = image[:, clipped_columns != columns] = 0
        return image

    return LazyFrames(crop_frame, (len(frames), *crop_shape, *frames.shape[3:]), frames.dtype)


def estimate_contrast_limits(frames: Frames, fov_mask: Array | None = None) -> tuple[float, float]:
    """Estimate contrast limits from the 0.1 and 99.9 percentiles; the lower is at most 0.

    Frames are sampled evenly, as recordings often start and end off the tissue.

    Parameters
    ----------
    frames : Frames
        Signals, (t, n[, c]), or images, (t, h, w[, c]).
    fov_mask : array of bool, (h, w), optional
        The pixels to use. Required for images.
    """
    values = sample_frames_evenly(frames, CONTRAST_SAMPLE_FRAMES)
    values = values if fov_mask is None else drop_alpha(values)[:, fov_mask]
    return _compute_percentile_limits(values)


def estimate_channel_limits(frames: Frames, fov_mask: Array | None = None) -> Array:
    """Return `estimate_contrast_limits` for each index of the last axis, as (c, 2)."""
    values = sample_frames_evenly(frames, CONTRAST_SAMPLE_FRAMES)
    values = values if fov_mask is None else values[:, fov_mask]
    return np.array([_compute_percentile_limits(each) for each in np.moveaxis(values, -1, 0)])


def _compute_percentile_limits(values: Array) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    lower, upper = np.percentile(values, [0.1, 99.9]) if values.size else (0, 0)
    lower = min(float(lower), 0.0)
    return lower, float(upper) if upper > lower else lower + 1


def resize_nearest(image: Array, shape: tuple[int, ...]) -> Array:
    """Resize an image, (h, w[, c]), to `shape[:2]` by nearest-neighbour interpolation."""
    for axis, new_length in enumerate(shape[:2]):
        if (length := image.shape[axis]) != new_length:
            indices = ((np.arange(new_length) + 0.5) * length / new_length).astype(int)
            image = image.take(indices, axis)
    return image
