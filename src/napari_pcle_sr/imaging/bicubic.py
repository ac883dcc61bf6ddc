"""Bicubic resampling (Keys, 1981): the capsule forward model of the self-test and of training."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array


@lru_cache(32)
def build_bicubic_matrix(size: int, new_size: int) -> csr_array:
    """Build the (new_size, size) matrix that resizes one axis, antialiased as in Pillow."""
    stride = size / new_size
    kernel_scale = max(stride, 1)
    centres = (np.arange(new_size)[:, None] + 0.5) * stride - 0.5
    tap_count = int(np.ceil(4 * kernel_scale))
    columns = np.ceil(centres - 2 * kernel_scale).astype(int) + np.arange(tap_count)
    x = np.abs(columns - centres) / kernel_scale
    weights = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2)
    weights *= (x < 2) & (columns >= 0) & (columns < size)
    weights /= weights.sum(1, keepdims=True)
    row_offsets = np.arange(new_size + 1) * tap_count
    entries = (weights.ravel().astype(np.float32), columns.clip(0, size - 1).ravel(), row_offsets)
    return csr_array(entries, (new_size, size))


def resize_bicubic(image: Array, height: int, width: int) -> Array:
    """Resize `image` (h, w[, c]) to (height, width[, c]), without rounding or clipping."""
    for size in (width, height):
        image = image.swapaxes(0, 1)
        resized = build_bicubic_matrix(len(image), size) @ image.reshape(len(image), -1)
        image = resized.reshape(size, *image.shape[1:])
    return image


def cast_saturating(image: Array, dtype: np.dtype[np.generic]) -> Array:
    """Cast a float image to `dtype`, rounding and clipping if that is an integer type."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype.str)
        image = image.round().clip(limits.min, limits.max)
    return image.astype(dtype, copy=False)


def downsample_frame(frame: Array, scale: int) -> Array:
    """Crop a frame to a multiple of `scale`, and downsample it bicubically.

    Parameters
    ----------
    frame : ndarray, shape (h, w[, c])
    scale : int
        Downsampling factor.

    Returns
    -------
    ndarray, shape (h // scale, w // scale[, c])
        With the dtype of `frame`.
    """
    height, width = (side // scale for side in frame.shape[:2])
    if not height or not width:
        raise InputError(f"A frame of shape {frame.shape} is too small to downsample by {scale}.")
    cropped = frame[: height * scale, : width * scale].astype(np.result_type(frame, np.float32))
    return cast_saturating(resize_bicubic(cropped, height, width), frame.dtype)
