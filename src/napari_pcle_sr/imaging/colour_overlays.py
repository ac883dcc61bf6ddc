"""Coloured text and drawings over a grey video, which must stay recognisable in its grey frames.

Red or green text has about the luma of tissue: legible, yet too faint for the text detector. So it
is drawn white with a black outline, in two levels whose adjacency no image of tissue has.
"""

import numpy as np
import scipy  # loads `ndimage` on first use, which most videos never reach

from napari_pcle_sr.core.frames import Array

MIN_CHANNEL_RANGE = 40  # of 255
MAX_OVERLAY_FRACTION = 0.2  # more is a title card, whose text has its own contrast
MIN_SHARPNESS = 0.3  # step between adjacent pixels, over the peak; a transient is smoother
OUTLINE_LEVEL = 1  # the ink is as far below the maximum of the dtype
MIN_EDGE_PIXELS = 12  # fewer may be chance, in noise
MASK_SIZE_PX = (15, 25)  # around each outlined pixel, so that glyphs merge


def compute_channel_range(rgb: Array) -> Array:
    """Return `np.ptp(rgb, axis=2)`, which NumPy computes slowly along so short an axis."""
    return np.asarray(np.ptp(np.moveaxis(rgb, 2, 0).copy(), axis=0))


def outline_colour_overlay(luma: Array, rgb: Array) -> Array:
    """Return unsigned `luma`, (h, w), redrawn where the uint8 `rgb`, (h, w, 3), is coloured."""
    channel_range = compute_channel_range(rgb)
    is_ink = channel_range > MIN_CHANNEL_RANGE
    if not 0 < is_ink.mean() <= MAX_OVERLAY_FRACTION:
        return luma
    peak = scipy.ndimage.maximum_filter(channel_range, 7)
    steps = channel_range - scipy.ndimage.minimum_filter(channel_range, 3)
    is_sharp = steps > MIN_SHARPNESS * peak
    is_ink = scipy.ndimage.binary_propagation(is_sharp & is_ink, mask=is_ink)
    is_ink &= channel_range > peak // 2
    outlined = np.where(scipy.ndimage.binary_dilation(is_ink), OUTLINE_LEVEL, luma)
    outlined[is_ink] = np.iinfo(luma.dtype).max - OUTLINE_LEVEL
    return outlined


def find_outlined_overlay(frame: Array) -> Array | None:
    """Return a mask, (h, w), that covers what `outline_colour_overlay` drew, or None."""
    if frame.ndim != 2 or frame.dtype.kind != "u":
        return None
    is_ink, is_outline = frame == np.iinfo(frame.dtype).max - OUTLINE_LEVEL, frame == OUTLINE_LEVEL
    is_edge = (is_ink[:, 1:] & is_outline[:, :-1], is_ink[1:] & is_outline[:-1])
    if sum(map(np.count_nonzero, is_edge)) < MIN_EDGE_PIXELS:
        return None
    is_ink &= scipy.ndimage.binary_dilation(is_outline)
    return np.asarray(scipy.ndimage.maximum_filter(is_ink, MASK_SIZE_PX))
