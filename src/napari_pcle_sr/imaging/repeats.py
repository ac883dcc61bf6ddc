"""Detection of repeated frames, also in video whose codec alters each repeat slightly.

An identical frame is a repeat. Any other is one only on the evidence of the frames around it:
they show a cadence with as much codec noise, or a freeze with key frames. In doubt it is distinct.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.imaging.frame_change import (
    MAX_CODEC_MEAN_DIFFERENCE,
    FrameChange,
    measure_change,
)

CONTEXT_FRAMES = 18  # on each side; covers a usual key-frame interval
MAX_CADENCE_FRAMES = 8  # the most times that a scanner shows an image; more is a freeze
MAX_WALK_FRAMES = 2 * MAX_CADENCE_FRAMES
# A new image differs by this many 8-bit grey levels, and by this multiple of a repeat's difference.
MIN_NEW_IMAGE_DIFFERENCE, MIN_NEW_IMAGE_RATIO = 2, 4
MIN_WITNESS_COUNT = 2  # other repeats that must show comparable noise
MAX_PEAK_RATIO = 1.6  # of a repeat's local differences to a witness's


class RepeatDetector:
    """Finds the frames that show the same image. No result depends on the order of the calls.

    Parameters
    ----------
    frames : Frames, shape (t, h, w[, c])
    fov_mask : ndarray of bool, shape (h, w)
        The pixels that are compared.
    merge_repeats : bool, default True
        If False, every frame is distinct.
    """

    def __init__(self, frames: Frames, fov_mask: Array, merge_repeats: bool = True) -> None:
        self._frames, self._merge_repeats = frames, merge_repeats
        read_frame = lru_cache(4)(frames.__getitem__)
        self._measure_pair = measure_pair = lru_cache(1024)(
            lambda earlier, later: measure_change(read_frame(earlier), read_frame(later), fov_mask)
        )
        self._cadence = _Cadence(
            lambda index: measure_pair(index - 1, index), range(1, len(frames))
        )
        self._is_repeat = lru_cache(1024)(self._cadence.is_repeat)

    def find_first_occurrence(self, index: int) -> int:
        """Return the index of the first frame that shows the same image as frame `index`."""
        if not self._merge_repeats:
            return index
        first_index = self._walk_run(index, -1)
        if index - first_index < MAX_WALK_FRAMES:
            return first_index
        # Searching from an aligned index lets consecutive frames share the comparisons.
        boundary = self._find_freeze_boundary(first_index + -first_index % MAX_CADENCE_FRAMES, -1)
        first_index = self._walk_run(boundary, -1)
        # Changes that are each below the codec noise must not accumulate.
        return (
            first_index
            if self._measure_pair(first_index, index).has_requantisation_peaks
            else index
        )

    def find_distinct_neighbours(self, index: int, before: int, after: int) -> list[int]:
        """Find the distinct images around a frame.

        Parameters
        ----------
        index : int
            The frame.
        before, after : int
            Maximum numbers of earlier and later images.

        Returns
        -------
        list of int
            The first occurrence of each image, including that of frame `index`, in order.
        """
        indices = [self.find_first_occurrence(index)]
        while len(indices) <= before and indices[0] > 0:
            indices.insert(0, self.find_first_occurrence(indices[0] - 1))
        for _ in range(after):
            if (next_index := self._find_next_image(indices[-1])) >= len(self._frames):
                break
            indices.append(next_index)
        return indices

    def _find_next_image(self, index: int) -> int:
        """Return the index after the last repeat of frame `index`."""
        last_index = self._walk_run(index, 1) if self._merge_repeats else index
        if last_index - index == MAX_WALK_FRAMES:
            last_index = self._walk_run(self._find_freeze_boundary(last_index, 1), 1)
        return last_index + 1

    def _walk_run(self, index: int, direction: int) -> int:
        """Follow repeats backwards (`direction` -1) or forwards (1), up to `MAX_WALK_FRAMES`."""
        for _ in range(MAX_WALK_FRAMES):
            if not self._is_repeat(max(index, index + direction)):
                break
            index += direction
        return index

    def _find_freeze_boundary(self, index: int, direction: int) -> int:
        """Find the first (`direction` -1) or last (1) frame of a freeze by exponential search."""
        indices = range(index, len(self._frames) if direction > 0 else -1, direction)
        is_lossy = self._cadence.has_frozen_key_frame(index)

        def is_outside(other_index: int) -> bool:
            change = self._measure_pair(*sorted((index, other_index)))
            is_same = change.has_requantisation_peaks if is_lossy else change.is_identical
            return other_index != index and not is_same

        offset = MAX_CADENCE_FRAMES
        while offset < len(indices) and not is_outside(indices[offset]):
            offset *= 2
        return indices[bisect_left(indices[:offset], True, key=is_outside) - 1]


class StreamRepeatDetector:
    """Finds repeats from earlier frames only, so it misses the first two that a codec altered.

    Parameters
    ----------
    fov_mask : ndarray of bool, shape (h, w)
        The pixels that are compared.
    """

    def __init__(self, fov_mask: Array) -> None:
        self._fov_mask = fov_mask
        self._previous_frame: Array | None = None
        self._changes = deque[FrameChange](maxlen=CONTEXT_FRAMES + MAX_CADENCE_FRAMES)

    def is_repeat(self, frame: Array) -> bool:
        """Return whether `frame`, (h, w[, c]), repeats the frame of the previous call."""
        previous_frame, self._previous_frame = self._previous_frame, frame.copy()
        if previous_frame is None:
            return False
        self._changes.append(measure_change(previous_frame, frame, self._fov_mask))
        indices = range(len(self._changes))
        return _Cadence(self._changes.__getitem__, indices).is_repeat(indices[-1])


class _Cadence:
    """Classifies the changes between consecutive frames, which `get_change` gives for `indices`."""

    def __init__(self, get_change: Callable[[int], FrameChange], indices: range) -> None:
        self._get_change, self._indices = get_change, indices

    def is_repeat(self, index: int) -> bool:
        """Return whether the change at `index` is zero, or codec noise."""
        if index not in self._indices:
            return False
        if (change := self._get_change(index)).is_identical:
            return True
        if not change.mean <= MAX_CODEC_MEAN_DIFFERENCE:
            return False
        if (run := self._find_run(index)) and (
            self._refines_key_frame(index, run) or self._has_witnesses(index, run)
        ):
            return True
        is_noise = change.is_requantisation or (
            change.is_sparse and change.has_requantisation_peaks
        )
        return is_noise and self.has_frozen_key_frame(index)

    def _find_run(self, index: int) -> range | None:
        """Return the indices of the changes around `index` up to the new images on both sides."""
        min_difference = max(
            MIN_NEW_IMAGE_DIFFERENCE, MIN_NEW_IMAGE_RATIO * self._get_change(index).mean
        )
        bounds = []
        for step in (-1, 1):
            for bound in range(index + step, index + step * MAX_CADENCE_FRAMES, step):
                if bound not in self._indices or self._get_change(bound).mean >= min_difference:
                    bounds.append(bound)
                    break
        run = range(bounds[0] + 1, bounds[-1]) if len(bounds) == 2 else None
        return run if run and len(run) < MAX_CADENCE_FRAMES else None

    def _refines_key_frame(self, index: int, run: range) -> bool:
        """Return whether the change at `index` is small, and follows a repeated key frame."""
        return self._get_change(index).has_requantisation_peaks and any(
            self._get_change(key_index).is_requantisation and self.is_repeat(key_index)
            for key_index in range(run.start, index)
        )

    def _has_witnesses(self, index: int, run: range) -> bool:
        """Return whether repeats in other runs account for the change at `index`."""
        change, witness_count = self._get_change(index), 0
        for other_index in self._iter_context(index):
            other = self._get_change(other_index)
            if other_index in run or not other.is_sparse:
                continue
            if other_run := self._find_run(other_index):
                # Stronger noise has higher peaks, whereas a small feature adds little to the mean.
                ratio = MAX_PEAK_RATIO * np.clip(change.mean / (other.mean or np.inf), 1, 4) ** 0.5
                has_equal_noise = change.is_sparse and all(
                    change.peaks <= ratio * np.array(other.peaks)
                )
                is_key_frame = change.is_requantisation and len(other_run) == len(run)
                witness_count += bool(has_equal_noise or is_key_frame)
                if witness_count == MIN_WITNESS_COUNT:
                    return True
        return False

    def has_frozen_key_frame(self, index: int) -> bool:
        """Return whether a codec requantises a frozen image near `index`."""
        return any(
            self._get_change(other_index).is_requantisation and self._is_isolated(other_index)
            for other_index in (index, *self._iter_context(index))
            if other_index in self._indices
        )

    def _is_isolated(self, index: int) -> bool:
        """Return whether the frames on one side of `index` stay almost constant for a cadence."""
        max_difference = self._get_change(index).mean / MIN_NEW_IMAGE_RATIO
        return any(
            all(
                other_index in self._indices and self._get_change(other_index).mean < max_difference
                for other_index in range(index + 3 * step, index + 9 * step, step)
            )
            for step in (-1, 1)
        )

    def _iter_context(self, index: int) -> Iterator[int]:
        """Yield the other indices within `CONTEXT_FRAMES`, nearest first."""
        for distance in range(1, CONTEXT_FRAMES + 1):
            yield from filter(self._indices.__contains__, (index - distance, index + distance))
