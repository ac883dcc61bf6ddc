"""Selections of frames. Indices start at 0, as on napari's slider."""

import operator
import re
from collections.abc import Iterable
from itertools import groupby

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.data.recording import Recording


def select_frames_evenly(frame_count: int, max_count: int) -> list[int]:
    """Return the middle index of each of at most `max_count` equal intervals of the frames."""
    count = min(max_count, frame_count)
    return [(2 * interval + 1) * frame_count // (2 * count) for interval in range(count)]


def parse_frames(text: str, frame_count: int) -> list[int]:
    """Parse a list such as "3, 10-12" into sorted, unique indices below `frame_count`."""
    indices: set[int] = set()
    for token in re.findall(r"[^,;\s]+", re.sub(r"\s*[-\N{EN DASH}]\s*", "-", text)):
        if not re.fullmatch(r"\d{1,9}(-\d{1,9})?", token):
            raise InputError(f"'{token[:20]}' is not a frame; list them like this: 3, 10-12.")
        bounds = validate_frame_indices(map(int, token.split("-")), frame_count)
        indices.update(range(bounds[0], bounds[-1] + 1))
    return validate_frame_indices(indices, frame_count)


def parse_frame_range(text: str, frame_count: int) -> range:
    """Parse one contiguous range such as "10-80". Blank text selects every frame."""
    if not text.strip():
        return range(frame_count)
    indices = parse_frames(text, frame_count)
    if len(frame_range := range(indices[0], indices[-1] + 1)) > len(indices):
        raise InputError("The frames must be one unbroken run, like this: 10-80.")
    return frame_range


def validate_frame_range(frame_range: range | None, frame_count: int) -> range:
    """Return `frame_range`, or every frame for None; raise `InputError` unless it is a run."""
    if frame_range is None:
        return range(frame_count)
    if not 0 <= frame_range.start < frame_range.stop <= frame_count or frame_range.step != 1:
        raise InputError(
            f"frame_range must be non-empty, with step 1, from 0 to {frame_count - 1},"
            f" got {frame_range}."
        )
    return frame_range


def format_frames(indices: Iterable[int]) -> str:
    """Format indices as the text that `parse_frames` reads."""
    groups = groupby(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0])
    ranges = ([index for _, index in group] for _, group in groups)
    return ", ".join(f"{each[0]}-{each[-1]}" if each[1:] else f"{each[0]}" for each in ranges)


def validate_frame_indices(indices: Iterable[int], frame_count: int) -> list[int]:
    """Return the indices sorted and unique; raise an `InputError` if empty or out of range."""
    if not (sorted_indices := sorted(set(map(operator.index, indices)))):
        raise InputError("No frame is chosen.")
    for bound in (sorted_indices[0], sorted_indices[-1]):
        if not 0 <= bound < frame_count:
            raise InputError(f"There is no frame {bound}; they run from 0 to {frame_count - 1}.")
    return sorted_indices


def drop_repeated_frames(recording: Recording, indices: Iterable[int]) -> list[int]:
    """Return `indices` without those whose image equals that of an earlier one."""
    if not recording.modality.merges_repeats:
        return list(dict.fromkeys(indices))
    index_by_image: dict[int, int] = {}
    for index in indices:
        index_by_image.setdefault(recording.repeats.find_first_occurrence(index), index)
    return list(index_by_image.values())
