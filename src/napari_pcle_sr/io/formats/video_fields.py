"""Detect and remove interlacing.

The flags alone do not decide: recorders flag progressive video as interlaced, and transcoders
drop the flag or swap the field order. So consecutive frames are compared as well.
"""

from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, pairwise
from typing import Literal

import av
import numpy as np
from av.filter import Graph
from av.video import VideoFrame

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.formats.video_packets import IndexedFrame

# "auto" is flagged video whose samples show no field order; the others are top or bottom first.
FieldOrder = Literal["auto", "tff", "bff"]
CROP_SIDE_PX = 256
MIN_SIDE_PX = 16
MIN_PROGRESSIVE_RATIO = 1.3  # combing across two frames, over combing within one
MIN_FIELD_ORDER_RATIO = 1.05  # combing in the wrong field order, over that in the right one
MIN_UNCOMBED_FIELD_ORDER_RATIO = 1.2  # the same, if the flag is the only other evidence
MIN_COMB_RATIO = 1.5  # see `_compute_comb_ratio`; white noise gives 1, and tissue less


def detect_field_order(runs: Iterable[Sequence[VideoFrame]]) -> FieldOrder | None:
    """Return the field order that `runs` of consecutive frames show, or None if progressive."""
    votes: Counter[str] = Counter()
    is_flagged = False
    for run in runs:
        if any(min(frame.width, frame.height) < MIN_SIDE_PX for frame in run):
            return None
        is_flagged |= any(frame.interlaced_frame for frame in run)
        for first, second in pairwise(map(_crop_luma, run)):
            if first.shape == second.shape:
                votes[_classify_pair(first, second, is_flagged)] += 1
    field_order: FieldOrder = "tff" if votes["tff"] >= votes["bff"] else "bff"
    other_count = votes["progressive"] + min(votes["tff"], votes["bff"])
    if votes[field_order] > other_count + 1:
        return field_order
    return "auto" if is_flagged and votes["progressive"] <= votes[field_order] else None


def deinterlace_frames(
    frames: Iterator[IndexedFrame], field_order: FieldOrder
) -> Generator[IndexedFrame]:
    """Rebuild each frame at the time of its first field, with FFmpeg's `bwdif` filter.

    The filter reads the previous frame, so the first output is omitted unless it is frame 0.
    It also blurs a still scene, so with "auto" a frame is unchanged unless its fields differ.
    """
    if (first := next(frames, None)) is None:
        return
    graph, time_base = Graph(), Fraction(1, 25)
    scope = "interlaced" if field_order == "auto" else "all"
    graph.link_nodes(
        graph.add_buffer(template=first[1], time_base=time_base),
        graph.add("bwdif", f"mode=send_frame:parity={field_order}:deint={scope}"),
        graph.add("buffersink"),
    ).configure()
    pending_frames: deque[tuple[int, VideoFrame | None]] = deque()
    recent_lumas: deque[Array] = deque(maxlen=3)  # of the output frame and its two neighbours
    for index, frame in chain([first], frames, [(-1, None)]):  # None flushes the filter
        pending_frames.append((index, frame))
        if field_order == "auto" and frame is not None:
            recent_lumas.append(_crop_luma(frame))
        elif len(recent_lumas) == 3:  # the last frame has one neighbour
            recent_lumas.popleft()
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                output, (output_index, original) = graph.vpull(), pending_frames.popleft()
                if field_order == "auto" and not _shows_field_motion(recent_lumas):
                    output = original or output
                if output_index == 0 or output_index != first[0]:
                    yield output_index, output


def _crop_luma(frame: VideoFrame) -> Array:
    """Return the central luma as float32, starting on an even row and with an even height."""
    luma = np.asarray(frame.to_ndarray(format="gray", threads=1))
    top, left = (max(side - CROP_SIDE_PX, 0) // 4 * 2 for side in luma.shape)
    crop = luma[top : top + CROP_SIDE_PX, left : left + CROP_SIDE_PX]
    return crop[: len(crop) // 2 * 2].astype(np.float32)


def _shows_field_motion(lumas: Sequence[Array]) -> bool:
    """Test consecutive flagged frames for a field order, or for combing along the columns only."""
    return any(
        first.shape == second.shape and _classify_pair(first, second, True) in ("tff", "bff")
        for first, second in pairwise(lumas)
    ) or any(
        _compute_comb_ratio(luma) > MIN_COMB_RATIO * _compute_comb_ratio(luma.T) for luma in lumas
    )


def _classify_pair(first: Array, second: Array, is_flagged: bool) -> str:
    """Classify consecutive frames by how well each top field weaves with each bottom field."""

    def measure_combing(top: Array, bottom: Array) -> float:
        return float(np.abs(top[:-2:2] + top[2::2] - 2 * bottom[1:-1:2]).mean())

    within = (measure_combing(first, first) + measure_combing(second, second)) / 2
    across = {"tff": measure_combing(second, first), "bff": measure_combing(first, second)}
    low, high = sorted(across.values())
    # The difference cancels fixed stripes. A Bayer mosaic alternates along both axes.
    change = second - first
    is_combed = _compute_comb_ratio(change) > MIN_COMB_RATIO > _compute_comb_ratio(change.T)
    # Adjacent fields of interlaced video are equally far apart within a frame and across two.
    if is_combed:
        has_order = high > MIN_FIELD_ORDER_RATIO * low
    else:
        has_order = high > MIN_UNCOMBED_FIELD_ORDER_RATIO * low and high * within > low**2
    if not has_order:
        return "progressive" if low > MIN_PROGRESSIVE_RATIO * within else "undetermined"
    return min(across, key=across.__getitem__) if is_flagged or is_combed else "undetermined"


def _compute_comb_ratio(image: Array) -> float:
    """Divide the vertical second difference across fields by that within one field."""
    across, within = (np.abs(np.diff(rows, 2, axis=0)).mean() for rows in (image, image[::2]))
    return float(across / (within + 0.1))
