"""The word "Enhanced", burnt into video that could otherwise pass for a scanner's own."""

from collections.abc import Iterable, Iterator
from math import ceil

import numpy as np

from napari_pcle_sr.core.frames import Array

MARK_TEXT = "Enhanced"
FONT_SIZE_FRACTION = 1 / 28  # of the shorter side: the word fits outside a circular field of view
MIN_FONT_SIZE_PX = 7


def add_enhanced_mark(images: Iterable[Array], shape: tuple[int, ...]) -> Iterator[Array]:
    """Yield copies of uint8 images of `shape`, (h, w), with the mark in the top left corner."""
    from PIL import Image, ImageDraw, ImageFont

    font_size = max(round(FONT_SIZE_FRACTION * min(shape)), MIN_FONT_SIZE_PX)
    font, margin = ImageFont.load_default(font_size), font_size // 3
    canvas = Image.new("L", (ceil(font.getlength(MARK_TEXT)) + 2 * margin, font_size + 2 * margin))
    ImageDraw.Draw(canvas).text((margin, canvas.height / 2), MARK_TEXT, 255, font, "lm")
    mark = np.asarray(canvas)[: shape[0], : shape[1]]
    for image in map(np.array, images):
        image[: mark.shape[0], : mark.shape[1]] = mark if image.ndim == 2 else mark[..., None]
        yield image
