"""Synthetic shapes and text, which supply the sharp edges that photographs lack."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from napari_pcle_sr.core.frames import Array

SUPERSAMPLING_FACTOR = 3  # for anti-aliasing
TEXT_CHARACTERS = list(string.ascii_letters + string.digits + "   ")


def render_random_shapes(rng: np.random.Generator, size: int = 256) -> Array:
    """Render overlapping ellipses, polygons, rectangles, arcs, stripes and text.

    Parameters
    ----------
    rng : numpy.random.Generator
    size : int, default 256
        Width of the image, in pixels.

    Returns
    -------
    (size, size) float32 array
        Grey levels in [0, 1].
    """
    canvas_size = size * SUPERSAMPLING_FACTOR
    canvas = Image.new("L", (canvas_size, canvas_size), int(rng.integers(256)))
    painter = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(15, 60)):
        grey_level, centre = int(rng.integers(256)), rng.uniform(0, canvas_size, 2)
        radius = canvas_size * np.exp(rng.uniform(np.log(0.02), np.log(0.4)))
        vertices = centre + rng.uniform(-radius, radius, (rng.integers(3, 6), 2))
        bounds = [*vertices.min(0), *vertices.max(0)]
        line_width = int(SUPERSAMPLING_FACTOR * np.exp(rng.uniform(0, 2.3)))
        match rng.integers(7):
            case 0:
                painter.ellipse(bounds, grey_level)
            case 1:
                painter.polygon(vertices.ravel().tolist(), grey_level)
            case 2:
                painter.rectangle(bounds, grey_level)
            case 3:
                start_angle, end_angle = rng.uniform(0, 360), rng.uniform(0, 360)
                painter.arc(bounds, start_angle, end_angle, grey_level, line_width)
            case 4:
                endpoints = vertices[:2]
                normal = (endpoints[1] - endpoints[0])[::-1] * (1, -1)
                period = line_width + SUPERSAMPLING_FACTOR * rng.uniform(3, 10)
                normal *= period / np.linalg.norm(normal)
                for index in range(rng.integers(1, 8)):
                    stripe = (endpoints + index * normal).ravel().tolist()
                    painter.line(stripe, grey_level, line_width)
            case _:
                font = ImageFont.load_default(SUPERSAMPLING_FACTOR * rng.uniform(10, 48))
                text = "".join(rng.choice(TEXT_CHARACTERS, rng.integers(3, 14)))
                stroke_width = int(rng.integers(SUPERSAMPLING_FACTOR + 1))
                origin = tuple(centre - canvas_size / 8)
                painter.text(origin, text, grey_level, font, stroke_width=stroke_width)
    if rng.random() < 0.4:
        canvas = canvas.filter(ImageFilter.GaussianBlur(SUPERSAMPLING_FACTOR * rng.uniform(0.2, 1)))
    return np.asarray(canvas.resize((size, size), Image.Resampling.BICUBIC), np.float32) / 255
