"""Detection of burnt-in text: thin, sharp strokes of one colour that form a horizontal line."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from napari_pcle_sr.core.frames import Array

Box = tuple[int, int, int, int]  # top, left, bottom, right, as slice bounds

MAX_STROKE_PIXELS = 8  # thicker strokes are found in a downsampled image
DOWNSAMPLING_FACTOR = 3
MIN_GLYPH_PIXELS, MAX_GLYPH_PIXELS = 5, 60  # height
MIN_DOWNSAMPLED_GLYPH_PIXELS = 11  # smaller text is found before downsampling
MAX_GLYPH_COUNT = 1500  # those of highest contrast are kept
MIN_GLYPH_CONTRAST = 0.05  # contrasts are fractions of the full scale
MIN_SHARPNESS = 0.4  # the largest step between adjacent pixels, over the stroke's contrast
MIN_STROKES_PER_GLYPH = 1.15  # a row of spots, or a bar target, has 1
MIN_SHAPED_FRACTION = 0.25  # of the glyphs in a line with fewer strokes, such as 11/11/1971
EDGE_WINDOW_PIXELS = 96


class Evidence(NamedTuple):
    """What a line of glyphs must show to count as text."""

    contrast: float
    glyph_count: int
    stroke_count: int
    salience: float  # its contrast over the 90th percentile of the top-hat transform


# A line that meets any item of a tuple is text. In one image, tissue can resemble a few glyphs.
STILL_EVIDENCE = (Evidence(0.15, 5, 8, 2.5), Evidence(0.3, 3, 5, 4))
# For strokes that stay fixed while the tissue moves, or that lie on a plain background.
ISOLATED_EVIDENCE = (Evidence(0.08, 3, 5, 3), Evidence(0.2, 2, 3, 5))


class _Glyphs(NamedTuple):
    boxes: Array  # (n, 4)
    levels: Array  # the peak value
    contrasts: Array
    stroke_counts: Array  # the mean number of strokes that a row crosses
    saliences: Array
    is_shaped: Array  # thin, and much wider than its stroke: L, 7 or /, but no bar or spot


def detect_text(
    image: Array, evidence: Sequence[Evidence] = STILL_EVIDENCE, signs: Sequence[int] = (1, -1)
) -> list[Box]:
    """Find lines of light or dark text by a top-hat transform and glyph grouping.

    Parameters
    ----------
    image : array, (h, w, c)
        float32, with a full scale of 1. Each channel is searched by itself.
    evidence : sequence of Evidence, optional
    signs : sequence of int, default (1, -1)
        1 searches for light text and -1 for dark text.

    Returns
    -------
    list of (top, left, bottom, right)
        The tight bounds of each line. They may overlap.
    """
    boxes: list[Box] = []
    min_step = MIN_SHARPNESS * min(item.contrast for item in evidence)
    for plane in np.moveaxis(image, 2, 0):
        factor = 1
        while min(plane.shape) >= 2 * MIN_GLYPH_PIXELS and factor <= DOWNSAMPLING_FACTOR**2:
            rows = np.flatnonzero(find_edge_rows(plane, min_step, 6))
            min_height = MIN_GLYPH_PIXELS if factor == 1 else MIN_DOWNSAMPLED_GLYPH_PIXELS
            inset = np.array([1, 1, -1, -1]) * (factor - 1)  # the outer cells are partly ink
            if rows.size >= MIN_GLYPH_PIXELS - 2:
                first_row = max(rows[0] - MAX_GLYPH_PIXELS // 2, 0)
                strip = plane[first_row : rows[-1] + MAX_GLYPH_PIXELS // 2]
                for sign in signs:
                    for box in _find_lines(sign * strip, min_height, evidence):
                        top, left, bottom, right = (box + (first_row, 0) * 2) * factor + inset
                        boxes.append((int(top), int(left), int(bottom), int(right)))
            plane, factor = downsample_plane(plane), factor * DOWNSAMPLING_FACTOR
    return list(dict.fromkeys(boxes))


def find_edge_rows(plane: Array, min_step: float, min_count: int) -> Array:
    """Return which rows of `plane` have `min_count` steps above `min_step` close together."""
    rows, columns = np.nonzero(np.abs(np.diff(plane, axis=1)) > min_step)
    span = min_count - 1
    is_dense = (rows[span:] == rows[:-span]) & (
        columns[span:] - columns[:-span] < EDGE_WINDOW_PIXELS
    )
    return np.asarray(np.bincount(rows[span:][is_dense], minlength=len(plane)) > 0)


def downsample_plane(plane: Array) -> Array:
    """Average blocks of `DOWNSAMPLING_FACTOR` pixels squared, and drop the remainder."""
    factor = DOWNSAMPLING_FACTOR
    height, width = (length - length % factor for length in plane.shape)
    rows = sum(plane[offset:height:factor, :width] for offset in range(factor))
    sums = sum(np.asarray(rows)[:, offset::factor] for offset in range(factor))
    return np.asarray(sums / factor**2)


def _find_glyphs(plane: Array, min_height: int) -> _Glyphs:
    """Segment bright strokes at half their height, and keep the glyph-like components."""
    top_hat = ndimage.white_tophat(plane, MAX_STROKE_PIXELS + 1)
    peak = ndimage.maximum_filter(top_hat, 7)
    is_ink = (top_hat > 0.45 * peak) & (peak > MIN_GLYPH_CONTRAST)
    labels, count = ndimage.label(is_ink, np.ones((3, 3)))
    rows, columns = np.nonzero(is_ink)
    indices = labels[rows, columns] - 1

    def compute_maxima(values: Array) -> Array:
        maxima = np.full(count, values.min(initial=0), values.dtype)
        np.maximum.at(maxima, indices, values)
        return maxima

    boxes = np.c_[
        -compute_maxima(-rows),
        -compute_maxima(-columns),
        compute_maxima(rows) + 1,
        compute_maxima(columns) + 1,
    ]
    heights, widths = (boxes[:, 2:] - boxes[:, :2]).T
    values, contrasts = plane[rows, columns], compute_maxima(top_hat[rows, columns])
    previous_columns = (columns - 1).clip(0)
    next_columns = (columns + 1).clip(max=plane.shape[1] - 1)
    steps = values - np.minimum(plane[rows, previous_columns], plane[rows, next_columns])
    is_run_start = ~is_ink[rows, previous_columns] | (columns == 0)
    run_counts = np.bincount(indices, is_run_start, count)
    mean_run_lengths = np.bincount(indices, minlength=count) / run_counts
    mean_steps = np.bincount(indices, steps * is_run_start, count) / run_counts
    is_glyph = (
        (heights >= min_height)
        & (heights <= MAX_GLYPH_PIXELS)
        & (widths <= 12 * heights)
        & (mean_run_lengths <= 0.7 * heights)
        & (compute_maxima(steps) >= MIN_SHARPNESS * contrasts)
        & (mean_steps >= 0.6 * MIN_SHARPNESS * contrasts)
    )
    selection = np.flatnonzero(is_glyph)
    selection = selection[np.argsort(-contrasts[selection])[:MAX_GLYPH_COUNT]]
    clutter = max(np.quantile(top_hat[::2, ::2], 0.9), 1e-3)
    features = boxes, compute_maxima(values), contrasts, run_counts / heights, contrasts / clutter
    is_shaped = (widths >= 2 * mean_run_lengths) & (mean_run_lengths <= 0.3 * heights)
    return _Glyphs(*(feature[selection] for feature in (*features, is_shaped)))


def _find_lines(plane: Array, min_height: int, evidence: Sequence[Evidence]) -> Iterator[Array]:
    """Find words of aligned glyphs of one colour, and yield the bounds of the lines near them."""
    glyphs = _find_glyphs(plane, min_height)
    if len(glyphs.boxes) < 2:
        return
    tops, lefts, bottoms, rights = glyphs.boxes.T.astype(np.float32)
    heights = bottoms - tops
    min_heights = np.minimum.outer(heights, heights)
    max_heights = np.maximum.outer(heights, heights)
    gaps = np.maximum.outer(lefts, lefts) - np.minimum.outer(rights, rights)
    overlaps = np.minimum.outer(bottoms, bottoms) - np.maximum.outer(tops, tops)
    min_contrasts = np.minimum.outer(glyphs.contrasts, glyphs.contrasts)
    level_differences = np.abs(np.subtract.outer(glyphs.levels, glyphs.levels)) / min_contrasts
    is_on_line = (overlaps > 0.55 * min_heights) & (max_heights < 2 * min_heights)
    is_in_word = (
        is_on_line
        & (gaps < 1.5 * max_heights)
        & (gaps > -0.3 * min_heights)
        & (level_differences < 0.35)
    )
    _, words = connected_components(is_in_word, directed=False)
    for word in np.flatnonzero(np.bincount(words) > 1):
        members = _select_aligned_glyphs(glyphs, np.flatnonzero(words == word))
        if not _has_evidence(glyphs, members, evidence):
            continue
        height, level = np.median(heights[members]), np.median(glyphs.levels[members])
        contrast = np.median(glyphs.contrasts[members])
        rows = np.s_[
            max(int(tops[members].min() - height / 2), 0) : int(bottoms[members].max() + height / 2)
        ]
        background = np.median(plane[rows, int(lefts[members].min()) : int(rights[members].max())])
        if level - background < 0.4 * contrast:
            continue  # the gaps between glyphs of the opposite sign
        # Glyphs of the same colour and size continue the line, or form the lines beside it.
        is_similar = (np.abs(glyphs.levels - level) < 0.35 * contrast) & (heights < 2.5 * height)
        is_similar &= (glyphs.contrasts > max(0.4 * contrast, 0.15)) & (heights > 0.5 * height)
        is_similar[members] = True
        indices = np.flatnonzero(is_similar)
        pairs = np.ix_(indices, indices)
        is_beside = is_on_line[pairs] & (gaps[pairs] < 4 * height)
        is_stacked = (overlaps[pairs] > -1.5 * height) & (gaps[pairs] < height)
        _, lines = connected_components(is_beside, directed=False)
        is_seed = np.isin(lines, lines[np.isin(indices, members)])
        for line in np.unique(lines[is_seed | is_stacked[is_seed].any(0)]):
            line_members = indices[lines == line]
            is_as_clear = np.median(glyphs.contrasts[line_members]) > 0.6 * contrast
            if line in lines[is_seed] or (is_as_clear and len(line_members) > 1):
                boxes = glyphs.boxes[line_members]
                yield np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)]


def _select_aligned_glyphs(glyphs: _Glyphs, indices: Array) -> Array:
    """Keep the glyphs on the most common baseline, and descenders that start level with them."""
    tops, _, bottoms, _ = glyphs.boxes[indices].T
    tolerance = np.median(bottoms - tops) // 16
    is_level = np.abs(np.subtract.outer(bottoms, bottoms)) <= tolerance
    is_aligned = is_level[is_level.sum(1).argmax()]
    is_aligned |= np.isin(tops, tops[is_aligned]) & (bottoms > bottoms[is_aligned].max())
    return np.asarray(indices[is_aligned] if is_aligned.mean() > 0.5 else indices[:0])


def _has_evidence(glyphs: _Glyphs, members: Array, evidence: Sequence[Evidence]) -> bool:
    if len(members) < 2:
        return False
    measured = Evidence(
        np.median(glyphs.contrasts[members]),
        len(members),
        glyphs.stroke_counts[members].sum(),
        np.median(glyphs.saliences[members]),
    )
    has_few_strokes = measured.stroke_count < MIN_STROKES_PER_GLYPH * measured.glyph_count
    if has_few_strokes and glyphs.is_shaped[members].mean() < MIN_SHAPED_FRACTION:
        return False
    return any(np.greater_equal(measured, required).all() for required in evidence)
