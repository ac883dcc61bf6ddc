"""Redacted RGB renderings of a comparison, for slides, reports and studies."""

from collections.abc import Callable, Mapping
from functools import partial
from math import ceil, floor, log10
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_pcle_sr.core.channels import composite_channels
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames, has_colour
from napari_pcle_sr.data.redaction import RedactedRecording, RedactionOptions, resolve_redaction
from napari_pcle_sr.data.source_frames import resize_nearest
from napari_pcle_sr.evaluation.comparison import Comparison, FrameComparison, Region

MAX_COLUMN_COUNT = 4
MIN_PANE_SIZE_PX = 320  # wide enough for a label and its scores
MAX_VIDEO_SIZE_PX = (3840, 2160)  # (width, height); the limit of presentation software


class ScaleBar(NamedTuple):
    length_um: float
    width_fraction: float  # of the image width


def format_score(name: str, value: float) -> str:
    """Format a score with the precision and unit of its metric, or as "n/a" if it is NaN."""
    if np.isnan(value):
        return "n/a"
    return {"PSNR": "{:.2f} dB", "SSIM": "{:.3f}"}.get(name, "{:#.4g}").format(value).rstrip(".")


def to_rgb(image: Array, contrast_limits: tuple[float, float]) -> Array:
    """Convert an (h, w[, c]) image to (h, w, 3) uint8, mapping `contrast_limits` to 0 and 255."""
    low, high = contrast_limits
    channels = image[..., :3] if has_colour(image.shape) else np.dstack([image] * 3)
    levels = (np.nan_to_num(channels.astype(np.float32)) - low) * (255 / (high - low))
    return np.asarray(np.rint(levels.clip(0, 255)), np.uint8)


def render_rgb(comparison: Comparison, image: Array) -> Array:
    """Render one of a comparison's images as (h, w, 3) uint8, with its contrast limits."""
    if channels := comparison.recording.channels:
        limits = comparison.recording.channel_limits
        return to_rgb(composite_channels(image, channels, limits), (0, 1))
    return to_rgb(image, comparison.contrast_limits)


def compute_scale_bar(comparison: Comparison, width_px: int | None = None) -> ScaleBar | None:
    """Choose the scale bar of a result, or of a mosaic that is `width_px` wide.

    Returns None without a pixel size.
    """
    if not comparison.pixel_size:
        return None
    return fit_scale_bar(comparison.pixel_size * (width_px or comparison.shape[1]))


def fit_scale_bar(width_um: float) -> ScaleBar:
    """Choose a 1-2-5 length of at most a sixth of an image's width."""
    max_length_um = width_um / 6  # fits in the corner outside a circular field of view
    decade = 10.0 ** floor(log10(max_length_um))
    length_um = decade * next((digit for digit in (5, 2) if digit * decade <= max_length_um), 1)
    return ScaleBar(length_um, length_um / width_um)


def count_columns(pane_count: int) -> int:
    """Return the column count that fills the minimum number of rows most evenly."""
    return ceil(pane_count / ceil(pane_count / MAX_COLUMN_COUNT))


def render_panes(comparison: Comparison, images: Mapping[str, Array]) -> dict[str, Array]:
    """Render the images of one frame at a common size and with common contrast limits.

    Parameters
    ----------
    comparison : Comparison
        From `Comparison.redact`. Provides the grid, the contrast limits and the visible mask.
    images : mapping of str to ndarray
        (h, w[, c]) images by label. Their sizes may differ.

    Returns
    -------
    dict of str to ndarray
        (H, W, 3) uint8 images by label, enlarged by an integer factor.
    """
    zoom = max(round(comparison.source_frames.shape[2] / comparison.shape[1]), 1)
    zoom = max(zoom, ceil(MIN_PANE_SIZE_PX / max(comparison.shape)))
    shape = tuple(side * zoom for side in comparison.shape)
    assert isinstance(comparison.recording, RedactedRecording)
    visible_mask = resize_nearest(comparison.recording.visible_mask, shape)[..., None]
    return {
        label: resize_nearest(render_rgb(comparison, image), shape) * visible_mask
        for label, image in images.items()
    }


def side_by_side(
    comparison: Comparison,
    frame: int | FrameComparison = 0,
    *,
    region: Region | None = None,
    keep_outside: bool = False,
    redaction: RedactionOptions | None = None,
    marks_enhanced: bool = False,
) -> Array:
    """Render a montage of one frame's source, results and reference, with labels and scores.

    Parameters
    ----------
    comparison : Comparison
        The recording and the methods.
    frame : int or FrameComparison, default 0
        A frame index, or a compared frame, whose images are computed again with redaction.
    region : (top, left, bottom, right), optional
        The region to score and outline, in result pixels. Default: the field of view.
    keep_outside : bool, default False
        Whether to keep the pixels outside the field of view, including burnt-in text.
    redaction : RedactionOptions, optional
        More boxes to redact.
    marks_enhanced : bool, default False
        Whether to add "(enhanced)" to the label of every method but the baseline.

    Returns
    -------
    ndarray
        (H, W, 3) uint8. It contains no file name.
    """
    redaction = resolve_redaction(redaction, keep_outside)
    comparison = comparison.redact(redaction)
    if isinstance(frame, FrameComparison):
        images = {label: comparison.get_frames(label)[frame.index] for label in frame.images}
    else:
        frame = comparison.compare_frame(frame, comparison.methods, region)
        images = frame.images
    panes = {}
    for label, pane in render_panes(comparison, images).items():
        outcome = frame.outcomes.get(label)
        if marks_enhanced and outcome and not comparison.get_result(label).method.is_baseline:
            label += " (enhanced)"
        scores = outcome.scores if outcome else {}
        score_texts = (f"{name} {format_score(name, value)}" for name, value in scores.items())
        panes["   ".join([label, *score_texts])] = image = Image.fromarray(pane)
        if region:
            box = np.clip(region, 0, comparison.shape * 2) * image.width // comparison.shape[1]
            ImageDraw.Draw(image).rectangle(box[[1, 0, 3, 2]].tolist(), outline="yellow")
    # A scanner has its own scale bar in that corner.
    return compose_montage(panes, None if redaction.keep_outside else compute_scale_bar(comparison))


def compose_montage(panes: Mapping[str, Image.Image], scale_bar: ScaleBar | None) -> Array:
    """Arrange images of one size under their captions, as (H, W, 3) uint8."""
    width, height = next(iter(panes.values())).size
    column_count = count_columns(len(panes))
    row_count, font_size = ceil(len(panes) / column_count), max(width // 26, 11)
    font = ImageFont.load_default(font_size)
    margin, caption_height = font_size // 2, 2 * font_size
    cell_width, cell_height = width + margin, height + caption_height

    montage_size = column_count * cell_width + margin, row_count * cell_height + margin
    montage = Image.new("RGB", montage_size)
    canvas = ImageDraw.Draw(montage)
    for index, (caption, pane) in enumerate(panes.items()):
        row, column = divmod(index, column_count)
        left, top = margin + column * cell_width, row * cell_height
        canvas.text((left, top + font_size), caption, "white", font, "lm")
        montage.paste(pane, (left, top + caption_height))
        if scale_bar:
            right, bottom = left + width - margin, top + cell_height - margin
            _draw_scale_bar(canvas, scale_bar, width, right, bottom, font_size)
    return np.asarray(montage)


def load_unit_font(size_px: int) -> ImageFont.FreeTypeFont:
    """Load a font with a µ glyph, which Pillow's default lacks."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size_px)


def _draw_scale_bar(
    canvas: ImageDraw.ImageDraw,
    scale_bar: ScaleBar,
    pane_width: int,
    right: int,
    bottom: int,
    font_size: int,
) -> None:
    left = right - round(scale_bar.width_fraction * pane_width) + 1
    canvas.rectangle((left, bottom - font_size // 5, right, bottom), "white")
    text = f"{scale_bar.length_um:g} µm"
    canvas.text((right, bottom - font_size // 2), text, "white", load_unit_font(font_size), "rs")


def side_by_side_clip(
    comparison: Comparison,
    *,
    region: Region | None = None,
    keep_outside: bool = False,
    redaction: RedactionOptions | None = None,
) -> Frames:
    """Render `side_by_side` lazily for every frame, with the enhanced images marked.

    Returns
    -------
    Frames
        (t, H, W, 3) uint8, downscaled if necessary to fit `MAX_VIDEO_SIZE_PX`.
    """
    redaction = resolve_redaction(redaction, keep_outside)
    comparison = comparison.redact(redaction)

    render_frame = partial(
        side_by_side, comparison, region=region, redaction=redaction, marks_enhanced=True
    )
    return create_video_frames(render_frame, len(comparison))


def create_video_frames(render_montage: Callable[[int], Array], frame_count: int) -> Frames:
    """Return lazy montages, downscaled if necessary to fit `MAX_VIDEO_SIZE_PX`."""

    def render_frame(index: int) -> Array:
        montage = Image.fromarray(render_montage(index))
        montage.thumbnail(MAX_VIDEO_SIZE_PX, Image.Resampling.LANCZOS)
        return np.asarray(montage)

    return LazyFrames(render_frame, (frame_count, *render_frame(0).shape), np.uint8)
