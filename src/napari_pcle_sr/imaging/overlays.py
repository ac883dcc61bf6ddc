"""Text that is drawn over a recording: fixed in all frames, or present in only some."""

import numpy as np
from scipy import ndimage

from napari_pcle_sr.core.frames import Array, Frames, drop_alpha, sample_frames_evenly, to_grey
from napari_pcle_sr.imaging.colour_overlays import find_outlined_overlay
from napari_pcle_sr.imaging.surround import reduce_3x3, sample_informative_frames
from napari_pcle_sr.imaging.text import (
    ISOLATED_EVIDENCE,
    MAX_GLYPH_PIXELS,
    STILL_EVIDENCE,
    Box,
    Evidence,
    detect_text,
    downsample_plane,
    find_edge_rows,
)

SAMPLED_FRAME_COUNTS = (13, 25)
# Stricter than for a still, as every frame of a recording is tested.
FRAME_EVIDENCE = (Evidence(0.25, 5, 8, 4), Evidence(0.4, 4, 6, 6))
CAPTION_STEP, CAPTION_STEP_COUNT = 0.2, 8  # a row with these edges may hold text
# For text that changes in place, such as a clock: its position must also recur in other frames.
RECURRING_EVIDENCE = (Evidence(0.2, 2, 3, 3),)
MIN_RECURRING_FRACTION = 0.3  # of the sampled frames
MAX_LINE_HEIGHT_RATIO = 1.25  # to a fixed line that it overlaps; a taller one includes tissue
MIN_WHITE_LEVEL = 0.6  # of the full scale; anti-aliased strokes do not reach 1
MIN_CARD_FLAT_FRACTION = 0.7
MAX_CARD_NOISE = 0.003  # under one 8-bit level: even a dark frame of tissue has more
CONTEXT_PIXELS = 2 * MAX_GLYPH_PIXELS  # searched around the field of view, for lines that cross it


def detect_fixed_text(frames: Frames, fov_mask: Array) -> tuple[Box, ...]:
    """Detect text that overlaps the field of view throughout a recording, or in a still.

    Light text is sought in a low quantile over time, and dark text in a high one. These flatten
    moving tissue and keep fixed strokes, so less evidence is required if the tissue moves.
    Text that changes in place, such as a clock, is sought in each sampled frame.

    Parameters
    ----------
    frames : Frames, (t, h, w[, c])
    fov_mask : array of bool, (h, w)

    Returns
    -------
    tuple of (top, left, bottom, right)
        With a margin for accents and codec ringing.
    """
    top, left, bottom, right = _expand_bounds(fov_mask, CONTEXT_PIXELS)
    samples = sample_informative_frames(frames, SAMPLED_FRAME_COUNTS)[:, top:bottom, left:right]
    ranked = np.sort(samples, axis=0, kind="stable")
    cropped_mask = fov_mask[top:bottom, left:right]
    is_moving = _is_moving(samples, ranked[len(ranked) // 2], cropped_mask)
    evidence, rank = ISOLATED_EVIDENCE if is_moving else STILL_EVIDENCE, len(ranked) // 6
    lines = detect_text(_normalise_image(ranked[rank]), evidence, [1])
    lines += detect_text(_normalise_image(ranked[-1 - rank]), evidence, [-1])
    lines += _detect_changing_text(samples, cropped_mask, lines, is_moving)
    boxes = (np.add(line, (top, left) * 2) for line in lines)
    return tuple(_pad_box(box) for box in boxes if fov_mask[_get_slices(box)].any())


def detect_saturated_text(frames: Frames) -> tuple[Box, ...]:
    """Detect white text on raw bundle frames, where the cores would hide any other.

    Parameters
    ----------
    frames : Frames, (t, h, w[, c])

    Returns
    -------
    tuple of (top, left, bottom, right)
        In camera pixels, with a margin.
    """
    image = to_grey(_normalise_image(sample_frames_evenly(frames, 3).min(0)))
    ink = ((image - MIN_WHITE_LEVEL) / (1 - MIN_WHITE_LEVEL)).clip(0, 1)
    lines = detect_text(ink[..., None], FRAME_EVIDENCE, [1])
    return tuple(_pad_box(np.array(line)) for line in lines)


def redact_frame_text(frame: Array, visible_mask: Array) -> None:
    """Set the text in one frame, (h, w[, c]), to 0 in place; all of the frame if it is a card.

    This finds what `detect_fixed_text` cannot: title cards and captions.
    `frame` must be 0 outside `visible_mask`, (h, w).
    """
    overlay_mask = find_outlined_overlay(frame)
    _redact_captions(frame, visible_mask)
    if overlay_mask is not None:
        frame[overlay_mask] = 0


def _redact_captions(frame: Array, visible_mask: Array) -> None:
    """Zero the lines of text. Most frames of tissue fail the first test, for dense, steep edges."""
    has_edges = _find_caption_rows(sample := _normalise_image(frame[::3]))
    if not has_edges.any() or not visible_mask[::3].any():
        return
    grey = to_grey(sample)[visible_mask[::3]]
    is_ink = np.abs(grey - np.median(grey[::7])) > MAX_CARD_NOISE
    is_flat = 1 - is_ink.mean() > MIN_CARD_FLAT_FRACTION
    top, bottom = _get_strip_bounds(has_edges)
    evidence = ISOLATED_EVIDENCE if is_flat else FRAME_EVIDENCE
    lines = detect_text(_normalise_image(frame)[top:bottom], evidence)
    for line in lines:
        frame[_get_slices(_pad_box(np.add(line, (top, 0) * 2)))] = 0
    # On a card, most of what differs from the background is text, and the rest may be too.
    if lines and is_flat and np.mean(to_grey(frame[::3])[visible_mask[::3]][is_ink] == 0) > 0.5:
        frame[:] = 0


def _detect_changing_text(
    samples: Array, fov_mask: Array, fixed_lines: list[Box], is_moving: bool
) -> list[Box]:
    """Detect lines in each sample, and merge those that recur or continue one of `fixed_lines`."""
    is_near_fov = ndimage.maximum_filter(fov_mask, MAX_GLYPH_PIXELS)[::3, :, None]
    edge_fractions = np.mean(
        [_find_caption_rows(_normalise_image(each[::3]) * is_near_fov) for each in samples], 0
    )
    if len(samples) < 2 or not (has_edges := edge_fractions >= MIN_RECURRING_FRACTION).any():
        return []
    top, bottom = _get_strip_bounds(has_edges)
    masks, fixed_heights = np.zeros(samples.shape[:3], bool), np.zeros(samples.shape[1:3], int)
    for line in fixed_lines:
        heights = fixed_heights[_get_slices(line)]
        np.maximum(heights, line[2] - line[0], out=heights)
    for sample, mask in zip(samples, masks, strict=True):
        for line in detect_text(_normalise_image(sample)[top:bottom], RECURRING_EVIDENCE):
            fixed_height = fixed_heights[top:bottom][_get_slices(line)].max()
            if not fixed_height or line[2] - line[0] <= MAX_LINE_HEIGHT_RATIO * fixed_height:
                mask[top:bottom][_get_slices(line)] = True
    # Tissue at rest recurs too, so then only a fixed line is evidence.
    is_seed = is_moving & (masks.sum(0) >= max(MIN_RECURRING_FRACTION * len(samples), 2))
    is_seed |= fixed_heights > 0
    is_seed_row = ndimage.binary_dilation(is_seed.any(1), iterations=2)
    labels, _ = ndimage.label(masks.any(0) & is_seed_row[:, None])
    return [
        (rows.start, columns.start, rows.stop, columns.stop)
        for rows, columns in ndimage.find_objects(labels)
        if is_seed[rows, columns].any()
    ]


def _find_caption_rows(image: Array) -> Array:
    """Return which rows of a normalised image, (h, w, c), have dense, steep edges."""
    planes = np.moveaxis(image, 2, 0)
    rows = [find_edge_rows(plane, CAPTION_STEP, CAPTION_STEP_COUNT) for plane in planes]
    return np.asarray(np.any(rows, axis=0))


def _get_strip_bounds(has_edges: Array) -> tuple[int, int]:
    """Return the rows to search for text, given `has_edges` for every third row."""
    rows = 3 * np.flatnonzero(has_edges)
    return max(rows[0] - MAX_GLYPH_PIXELS // 2, 0), rows[-1] + MAX_GLYPH_PIXELS // 2


def _normalise_image(image: Array) -> Array:
    """Convert (h, w[, c]) to float32 (h, w, c), divided by 255 if 8-bit and else by its range."""
    planes = np.atleast_3d(drop_alpha(image)).astype(np.float32)
    if image.dtype == np.uint8:
        return np.asarray(planes / 255)
    planes = np.nan_to_num(planes, copy=False, posinf=0, neginf=0)
    return np.asarray(planes / (np.ptp(planes) or 1))


def _is_moving(samples: Array, median: Array, fov_mask: Array) -> bool:
    """Test whether most of the tissue's structure is absent from the temporal median."""
    interior = reduce_3x3(downsample_plane(fov_mask.astype(np.float32)) > 0.99, np.logical_and)
    if len(samples) < 3 or not interior.any():
        return False

    def measure_structure(image: Array) -> float:
        plane = downsample_plane(image)
        return float(
            np.median((reduce_3x3(plane, np.maximum) - reduce_3x3(plane, np.minimum))[interior])
        )

    reference = to_grey(median)
    residuals = [measure_structure(to_grey(sample) - reference) for sample in samples[::3]]
    return bool(np.median(residuals) > measure_structure(reference))


def _expand_bounds(mask: Array, margin: int) -> Box:
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    top, left = max(rows[0] - margin, 0), max(columns[0] - margin, 0)
    return top, left, rows[-1] + 1 + margin, columns[-1] + 1 + margin


def _pad_box(box: Array) -> Box:
    """Add a margin of a glyph's width at the sides, and of an accent's height above and below."""
    top, left, bottom, right = box.tolist()
    rows, columns = (bottom - top) // 5 + 3, bottom - top + 3
    return max(top - rows, 0), max(left - columns, 0), bottom + rows, right + columns


def _get_slices(box: Array | Box) -> tuple[slice, slice]:
    top, left, bottom, right = box
    return np.s_[top:bottom, left:right]
