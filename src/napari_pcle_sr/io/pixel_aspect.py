"""Make non-square pixels square, which every method and measurement assumes."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import check_pixel_count


def compute_square_pixel_shape(height: int, width: int, pixel_aspect: float) -> tuple[int, int]:
    """Return the shape with square pixels. One axis is enlarged, so no detail is lost.

    `pixel_aspect` is the width of a stored pixel over its height.
    """
    shape = round(height / min(pixel_aspect, 1)), round(width * max(pixel_aspect, 1))
    check_pixel_count(*shape)
    return shape


def resample_image(image: Array, shape: tuple[int, int]) -> Array:
    """Resample an integer (h, w[, c]) image to `shape` with a Lanczos kernel, keeping its dtype."""
    if image.shape[:2] == shape:
        return image
    from PIL import Image

    planes = [
        np.asarray(Image.fromarray(plane).resize(shape[::-1], Image.Resampling.LANCZOS))
        for plane in np.moveaxis(np.atleast_3d(image), -1, 0).astype(np.float32, order="C")
    ]
    resampled = np.dstack(planes).round().clip(image.min(), image.max())
    return resampled.reshape(*shape, *image.shape[2:]).astype(image.dtype)


def describe_resampling(stored_shape: tuple[int, int], shape: tuple[int, int]) -> tuple[str, ...]:
    """Return the note on resampling frames to `shape`, or no note if the shapes are equal."""
    before, after = (f"{width} x {height}" for height, width in (stored_shape, shape))
    note = f"The stored pixels are not square; the frames are resampled from {before} to {after}."
    return (note,) if before != after else ()
