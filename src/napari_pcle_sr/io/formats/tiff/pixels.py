"""Apply a TIFF page's photometric interpretation and orientation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import LUMA_WEIGHTS, Array

FrameConverter = Callable[[Array], Array]
TAG_ORIENTATION, TAG_INK_SET = 274, 332
TAG_YCBCR_COEFFICIENTS, TAG_REFERENCE_BLACK_WHITE = 529, 532
JPEG_COMPRESSIONS = (6, 7, 33007, 34892)  # tifffile decodes their YCbCr to RGB
# By value of the tag: whether to transpose, and then the steps along the rows and the columns.
ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def create_colour_converter(page: Any) -> FrameConverter:
    """Return the map from the samples of `page`, (h, w[, s]), to grey or RGB(A)."""
    from tifffile import PHOTOMETRIC

    # To ImageJ, a palette or an inverted scale is only a lookup table for display.
    is_lookup_table = page.parent.is_imagej
    max_level, is_unsigned = 2 ** int(np.max(page.bitspersample)) - 1, page.dtype.kind in "ub"
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE if is_unsigned and not is_lookup_table:
            return lambda samples: samples ^ page.dtype.type(max_level)
        case PHOTOMETRIC.PALETTE if page.colormap is not None and not is_lookup_table:
            palette = np.asarray(page.colormap.T >> 8, np.uint8)
            return lambda samples: palette.take(np.atleast_3d(samples)[..., 0], 0, mode="clip")
        case PHOTOMETRIC.SEPARATED if (
            is_unsigned and page.samplesperpixel >= 4 and page.tags.valueof(TAG_INK_SET, 1) == 1
        ):
            return partial(_convert_cmyk, max_level=max_level)
        case PHOTOMETRIC.YCBCR if page.compression in JPEG_COMPRESSIONS and page.planarconfig == 1:
            return np.asarray
        case PHOTOMETRIC.YCBCR if page.dtype == np.uint8 and not page.is_subsampled:
            coefficients = _read_rationals(page, TAG_YCBCR_COEFFICIENTS, LUMA_WEIGHTS)
            levels = _read_rationals(page, TAG_REFERENCE_BLACK_WHITE, (0, 255, 128, 255, 128, 255))
            return partial(_convert_ycbcr, coefficients=coefficients, levels=levels)
        case 0 | 1 | 2 | 3 | PHOTOMETRIC.MASK | PHOTOMETRIC.CFA | PHOTOMETRIC.LINEAR_RAW:
            return np.asarray
    name = getattr(page.photometric, "name", "unknown")
    raise InputError(f"This variant of the colour space {name} is not supported; save it as RGB.")


def apply_orientation(image: Array, orientation: int) -> Array:
    """Return `image`, (h, w[, c]), with row 0 at the top and column 0 on the left."""
    is_transposed, row_step, column_step = ORIENTATIONS.get(orientation, (False, 1, 1))
    return (image.swapaxes(0, 1) if is_transposed else image)[::row_step, ::column_step]


def _read_rationals(page: Any, tag: int, default: Any) -> Array:
    """Read a tag of fractions, which tifffile gives as alternate numerators and denominators."""
    if (value := page.tags.valueof(tag)) is None:
        return np.asarray(default, np.float32)
    numerators, denominators = np.asarray(value, np.float32).reshape(len(default), 2).T
    return np.asarray(numerators / denominators)


def _convert_cmyk(samples: Array, max_level: int) -> Array:
    """Multiply the transmittances of the inks, without a colour profile."""
    transmittances = 1 - samples[..., :4] / np.float32(max_level)
    rgb = transmittances[..., :3] * transmittances[..., 3:] * max_level
    return np.asarray(np.rint(rgb), samples.dtype)


def _convert_ycbcr(samples: Array, coefficients: Array, levels: Array) -> Array:
    """Convert to RGB as in sections 20 and 21 of the TIFF 6.0 specification."""
    black, white = levels.reshape(3, 2).T
    scaled = (samples[..., :3] - black) * (np.array([255, 127, 127]) / (white - black))
    luma, blue_difference, red_difference = np.moveaxis(scaled, -1, 0)
    red_weight, green_weight, blue_weight = coefficients
    red = luma + red_difference * (2 - 2 * red_weight)
    blue = luma + blue_difference * (2 - 2 * blue_weight)
    green = (luma - red_weight * red - blue_weight * blue) / green_weight
    return np.asarray(np.rint(np.dstack([red, green, blue]).clip(0, 255)), np.uint8)
