"""The Original and Enhanced images of a review, on screen and for slides."""

import numpy as np
from PIL import Image, ImageDraw

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.evaluation.comparison import SOURCE, Comparison
from napari_pcle_sr.findings import (
    DRAWING_COLOUR,
    Finding,
    ImageExtent,
    create_mosaic_finding,
    get_frame_extent,
    get_mosaic_extent,
    stitch_finding_mosaic,
)
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.pictures import (
    compose_montage,
    compute_scale_bar,
    load_unit_font,
    render_panes,
    render_rgb,
)

ORIGINAL, ENHANCED = "Original", "Enhanced"


def get_original_label(comparison: Comparison) -> str:
    """Return the label of the image that a device would show: the source, or the baseline."""
    methods = list_methods(comparison.recording.kind)
    return next((method.name for method in methods if method.is_baseline), SOURCE)


def get_captions(comparison: Comparison) -> dict[str, str]:
    """Return the captions of the original and of the last method's image, by label."""
    return {get_original_label(comparison): ORIGINAL, comparison.methods[-1]: ENHANCED}


def render_display_image(comparison: Comparison, image: Array) -> Array:
    """Render an image as contiguous uint8: (h, w) if it is grey, and otherwise (h, w, 3)."""
    low, high = comparison.contrast_limits
    is_8_bit = image.dtype == np.uint8 and (low, high) == (0, 255)
    if is_8_bit and image.shape[2:] in ((), (3,)) and not comparison.recording.channels:
        return np.ascontiguousarray(image)
    rgb = render_rgb(comparison, image)
    return np.ascontiguousarray(rgb[..., 0] if image.ndim == 2 else rgb)


def lift_shadows(image: Array, amount: float) -> Array:
    """Apply a gamma from 1 to 1/3 to a uint8 image, as `amount` goes from 0 to 1."""
    if not amount:
        return image
    table = np.rint(255 * np.linspace(0, 1, 256) ** (1 / (1 + 2 * amount))).astype(np.uint8)
    return np.frombuffer(image.tobytes().translate(table.tobytes()), np.uint8).reshape(image.shape)


def render_finding(comparison: Comparison, finding: Finding) -> Array:
    """Render a finding with its drawings and a scale bar, as (H, W, 3) uint8.

    Parameters
    ----------
    comparison : Comparison
        From `Comparison.redact`. Its last method gives the enhanced image, or the mosaic.
    finding : Finding
    """
    if finding.mosaic_last_frame is None:
        images = {
            caption: comparison.get_frames(label)[finding.frame]
            for label, caption in get_captions(comparison).items()
        }
        panes, extent = render_panes(comparison, images), get_frame_extent(comparison)
        scale_bar = compute_scale_bar(comparison)
    else:
        mosaic = stitch_finding_mosaic(comparison, finding)
        caption = create_mosaic_finding(mosaic).format_position(None)
        is_enhanced = comparison.methods[-1] != get_original_label(comparison)
        panes = {caption + ", enhanced" * is_enhanced: render_rgb(comparison, mosaic.image)}
        extent = get_mosaic_extent(comparison, mosaic)
        scale_bar = compute_scale_bar(comparison, mosaic.image.shape[1])
    pixel_size = comparison.recording.pixel_size
    return compose_montage(
        {
            caption: _draw_finding(pane, finding, extent, pixel_size)
            for caption, pane in panes.items()
        },
        scale_bar,
    )


def _draw_finding(
    pane: Array, finding: Finding, extent: ImageExtent, pixel_size: float | None
) -> Image.Image:
    image = Image.fromarray(pane)
    canvas, zoom, side = ImageDraw.Draw(image), image.width / extent.width, max(image.size)
    line_width = max(side // 300, 2)
    for drawing in finding.drawings:
        for colour, width in (("black", line_width + 2), (DRAWING_COLOUR, line_width)):
            for polyline in drawing.compute_polylines(extent):
                points = ((polyline - extent[:2]) * zoom - 0.5)[:, ::-1]
                canvas.line(points.ravel().tolist(), colour, width, "curve")
        if drawing.shape == "line":
            row, column = np.subtract(drawing.get_label_position(extent), extent[:2]) * zoom
            text, font = drawing.format_length(pixel_size), load_unit_font(max(side // 33, 11))
            canvas.text(
                (column, row), text, DRAWING_COLOUR, font, "mm", stroke_width=2, stroke_fill="black"
            )
    return image
