"""Selection of views: frames in which the tissue lies at a position that it has not had before.

Anything static adds an even function to the cross-correlation of two frames. The odd part
therefore shows motion however strong the pattern is, and shows none for cells that only flash.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.fixed_pattern.coarse_grid import CoarseGrid

MAX_VIEW_COUNT = 64  # older views are forgotten
BAND_SIGMA_CELLS = 1.5  # the blur that separates the registered band from coarser ones
MIN_SHIFT_CELLS = 1.4
MIN_TRAVEL_CELLS = 3  # less may be jitter
MAX_SHIFT_FRACTION = 0.35  # of the grid
MIN_PEAK_Z_SCORE = 5.5
MIN_NEAR_PEAK_Z_SCORE, MAX_NEAR_SHIFT_CELLS = 3, 5
VIEWS_PER_POSITION = 4  # so that a pause does not dominate the mean
SEGMENT_SPACING_CELLS = 10_000  # separates runs of frames that could not be registered
MIN_MOTION_SCORE = 0.1
MIN_MOTION_UNIFORMITY = 0.4  # median over top score; below it, cells flow through a field at rest
CHI_SQUARED_MEDIAN = 0.455


@dataclass(frozen=True, eq=False)
class View:
    """One frame's log intensities."""

    values: Array  # (c, n) at the points
    planes: Array  # (c, h, w) on the grid
    grid: CoarseGrid

    @cached_property
    def band(self) -> Array:
        """The finest band of `planes`, (c, h, w)."""
        return self.planes - self.grid.blur_planes(self.planes, BAND_SIGMA_CELLS)

    @cached_property
    def features(self) -> Array:
        """The band's channel mean, (h, w), compressed so that no single object dominates."""
        band = self.band.mean(0) * self.grid.mask
        scale = 1.5 * np.abs(band).sum() / np.count_nonzero(self.grid.mask)
        return np.asarray(np.tanh(band / np.float32(scale + 1e-6)))

    @cached_property
    def spectrum(self) -> Array:
        """The Fourier transform of `features`."""
        return np.asarray(fft.rfft2(self.features, _get_fft_shape(self.grid)))


class ViewTracker:
    """Follows the tissue's position over the frames that it is given.

    Attributes
    ----------
    positions : deque of array, (2,)
        The position of each recent view, in cells.
    """

    def __init__(self, grid: CoarseGrid) -> None:
        self._grid = grid
        self.positions = deque[Array](maxlen=MAX_VIEW_COUNT)
        self._anchor: View  # the first frame at `_position`
        self._previous: View | None = None
        self._position = self._origin = np.zeros(2)
        self._has_travelled = False  # by `MIN_TRAVEL_CELLS` from the segment's origin
        self._pending: list[tuple[View, Array]] = []  # views and their positions, until then
        self._remaining_view_count = 0  # at this position
        self._noise_distance = 0.0  # between the last two frames, which bounds their noise
        self._motion_moments = np.zeros((2, *grid.shape), np.float32)

    def select_views(self, view: View) -> list[View]:
        """Register `view`, and return the frames that count as views from now on."""
        previous, self._previous = self._previous, view
        if previous is None:
            self._start_segment(view)
            return []
        if (shift := self._register_view(view, previous)) is None:
            return []
        if shift.any():
            self._position = self._position + shift
            visited = np.array([*self.positions, *(position for _, position in self._pending)])
            is_new = np.hypot(*(visited - self._position).T).min() > 1
            self._remaining_view_count = VIEWS_PER_POSITION if is_new else 0
            if is_new:
                self._accumulate_motion(self._anchor, view, shift)
            self._anchor = view
        if not self._remaining_view_count:
            return []
        self._remaining_view_count -= 1
        self._pending.append((view, self._position))
        self._has_travelled |= bool(np.hypot(*(self._position - self._origin)) >= MIN_TRAVEL_CELLS)
        if not self._has_travelled:
            return []
        pending, self._pending = self._pending, []
        self.positions.extend(position for _, position in pending)
        return [pending_view for pending_view, _ in pending]

    def count_independent_views(self, correlation_length_cells: float) -> float:
        """Return the effective number of views, for tissue with a Gaussian autocorrelation."""
        squared_distances = np.square(self._compute_offsets()).sum(1)
        correlations = np.exp(-squared_distances / (2 * correlation_length_cells**2))
        return float(len(self.positions) / correlations.sum() * len(self.positions))

    def compute_moved_weights(self) -> Array:
        """Return weights (h, w) from 1, where the tissue followed the shifts, down to 0."""
        matches, changes = self._grid.blur_planes(self._motion_moments, 1)
        scores = self._grid.blur_planes((matches / (changes + 1e-6)).clip(-1, 1), 4)
        typical_score, top_score = np.quantile(scores[self._grid.mask], [0.5, 0.9]).tolist()
        if typical_score < max(MIN_MOTION_SCORE, MIN_MOTION_UNIFORMITY * top_score):
            return np.zeros_like(scores)
        return np.asarray((5 * scores / typical_score - 1).clip(0, 1))

    def average_along_path(self, planes: Array) -> Array:
        """Average (c, h, w) over the cells of the field of view that the same tissue passed."""
        offsets, shape = self._compute_offsets(), np.array(self._grid.shape)
        is_near = (np.abs(offsets) < shape).all(1)
        kernel = np.zeros(2 * shape, np.float32)
        np.add.at(kernel, tuple(offsets[is_near].astype(int).T), 1)
        inputs = np.concatenate([planes * self._grid.mask, self._grid.mask[None]], dtype=np.float32)
        sums = fft.irfft2(fft.rfft2(inputs, kernel.shape) * fft.rfft2(kernel), kernel.shape)
        sums = sums[:, : shape[0], : shape[1]]
        return np.asarray(sums[:-1] / np.maximum(sums[-1] + np.count_nonzero(~is_near), 1))

    def _compute_offsets(self) -> Array:
        positions = np.array(self.positions)
        return np.asarray((positions[:, None] - positions).reshape(-1, 2))

    def _start_segment(self, anchor: View) -> None:
        self._position = self._origin = self._position + SEGMENT_SPACING_CELLS
        self._anchor, self._pending, self._has_travelled = anchor, [(anchor, self._origin)], False
        self._remaining_view_count = VIEWS_PER_POSITION - 1

    def _register_view(self, view: View, previous: View) -> Array | None:
        """Estimate the shift from the anchor, which moves to `previous` if the scene changed."""
        anchor, self._noise_distance = self._anchor, _compute_distance(view, previous)
        if (shift := self._estimate_shift(anchor, view)) is not None or previous is anchor:
            return shift
        step = self._estimate_shift(previous, view)
        if step is not None and not step.any():  # slow motion: the anchor cannot be far
            shift = self._estimate_shift(anchor, view, is_near=True)
        distance_ratio = 2 if step is None else 0.7
        if shift is None and (
            _compute_distance(view, anchor) > distance_ratio * self._noise_distance
        ):
            self._start_segment(previous)
            return step
        return shift

    def _estimate_shift(self, first: View, second: View, is_near: bool = False) -> Array | None:
        """Find the peak of the odd cross-correlation: zeros if too near, None if insignificant."""
        shape = _get_fft_shape(self._grid)
        correlation = fft.irfft2(second.spectrum * first.spectrum.conj(), shape)
        radii = [max(int(MAX_SHIFT_FRACTION * side), 1) for side in self._grid.shape]
        correlation = np.roll(correlation, radii, (0, 1))[: 2 * radii[0] + 1, : 2 * radii[1] + 1]
        odd_part = correlation - correlation[::-1, ::-1]
        row, column = np.unravel_index(odd_part.argmax(), odd_part.shape)
        shift = np.subtract((row, column), radii)
        is_expected = is_near and np.hypot(*shift) <= MAX_NEAR_SHIFT_CELLS
        min_z_score = MIN_NEAR_PEAK_Z_SCORE if is_expected else MIN_PEAK_Z_SCORE
        if not odd_part[row, column] > min_z_score * 1.25 * np.abs(odd_part).mean():
            return None
        # After a sub-cell shift the odd part peaks on the slope of the central peak.
        is_on_slope = correlation[tuple((row, column) - np.sign(shift))] > correlation[row, column]
        # A strong pattern raises that slope. But the change grows as the square of a small shift,
        # and the odd part linearly, so the change is the greater only after a real one.
        if is_on_slope or is_near:
            change = _compute_distance(first, second) - 2 * self._noise_distance
            return np.asarray(shift * (np.hypot(*shift) >= 2 and change > odd_part[row, column]))
        return np.asarray(shift * (np.hypot(*shift) >= MIN_SHIFT_CELLS))

    def _accumulate_motion(self, first: View, second: View, shift: Array) -> None:
        """Add each cell's term of the odd correlation at `shift`, and its squared change."""
        planes = np.stack([first.features, second.features, self._grid.mask], dtype=np.float32)
        change = (planes[1] - planes[0]) ** 2 / 2 + 0.05 * (planes[0] ** 2 + planes[1] ** 2)
        self._motion_moments *= 1 - 1 / MAX_VIEW_COUNT
        for sign in (1, -1):
            shifted = _shift_planes(planes, sign * shift)
            self._motion_moments[0] += sign * (planes[1] * shifted[0] - planes[0] * shifted[1])
            self._motion_moments[1] += change * shifted[2]


def _get_fft_shape(grid: CoarseGrid) -> tuple[int, ...]:
    return tuple(fft.next_fast_len(max(side, 3), real=True) for side in grid.shape)


def _compute_distance(first: View, second: View) -> float:
    """Estimate the sum of squared differences by its median term, which local flashes spare."""
    squares = np.square(first.features - second.features)[first.grid.mask]
    return float(np.median(squares[::3])) * len(squares) / CHI_SQUARED_MEDIAN


def _shift_planes(planes: Array, shift: Array) -> Array:
    """Translate (k, h, w) by whole cells, filling with zeros."""
    shifted, (rows, columns), (height, width) = np.zeros_like(planes), shift, planes.shape[1:]
    shifted[:, max(rows, 0) : height + rows, max(columns, 0) : width + columns] = planes[
        :, max(-rows, 0) : height - rows, max(-columns, 0) : width - columns
    ]
    return shifted
