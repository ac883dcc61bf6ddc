"""Incremental estimation of the fixed pattern from the mean log intensity over many views.

Tissue averages out of that mean, and the pattern does not. Fibre-sized gain errors are taken by
Wiener shrinkage, given the tissue that remains. Dirt and dead fibres are significant dark outliers,
which are taken whole. Variation wider than dirt, such as vignetting, is left in the image.
"""

from collections import deque
from typing import Self

import numpy as np
from scipy import ndimage

from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.imaging.fixed_pattern.coarse_grid import CoarseGrid
from napari_pcle_sr.imaging.fixed_pattern.pattern import FixedPattern
from napari_pcle_sr.imaging.fixed_pattern.view_tracker import (
    BAND_SIGMA_CELLS,
    CHI_SQUARED_MEDIAN,
    MAX_VIEW_COUNT,
    View,
    ViewTracker,
)

MIN_VIEW_COUNT = 8
MIN_INDEPENDENT_VIEWS_FOR_DIRT = 2.5  # a straight path of about 20 pitches
CELL_SIZE_PITCHES = 1.4
MIN_CELL_SIZE_PX, MAX_GRID_CELLS = 3, 128
LOG_OFFSET = 0.1  # relative to a frame's mean; bounds the logarithm of dark noise
BACKGROUND_SIGMA_CELLS = 6
# The tissue's correlation length in the point band, the finest grid band and the band of dirt.
POINT_CORRELATION_CELLS, BAND_CORRELATION_CELLS, DIRT_CORRELATION_CELLS = 0.7, 1.2, 3
MIN_OUTLIER_Z_SCORE = 4
MAX_PATH_DEPTH_RATIO = 0.45  # the darkness along the path of the tissue, over that of the dirt
# A long recording is sampled in runs, whose offsets suit both fast and slow motion.
RUN_COUNT, RUN_OFFSETS = 20, (0, 2, 4, 8)
SOLVE_INTERVAL_VIEWS = 8
SETTLED_FRAME_STRIDE = 4  # a stream with `MAX_VIEW_COUNT` views examines one frame in this many


class FixedPatternEstimator:
    """Accumulates frames in bounded memory. Create one with `for_fibres` or `for_images`."""

    def __init__(self, grid: CoarseGrid, fov_mask: Array | None) -> None:
        self._grid, self._fov_mask, self._tracker = grid, fov_mask, ViewTracker(grid)
        self._view_count = self._solved_view_count = self._frame_count = 0
        self._means: list[Array] = []  # see `_accumulate_view`
        self._dirt_bands = deque[Array](maxlen=MAX_VIEW_COUNT)
        self._pattern: FixedPattern | None = None

    @classmethod
    def for_fibres(cls, positions: Array, pitch_px: float) -> Self:
        """Create an estimator for signals, (n[, c]), of the fibres at `positions`, (n, 2)."""
        min_cell_size = np.ptp(positions, axis=0).max() / (2 * MAX_GRID_CELLS)
        return cls(CoarseGrid(positions, max(CELL_SIZE_PITCHES * pitch_px, min_cell_size)), None)

    @classmethod
    def for_images(cls, fov_mask: Array) -> Self:
        """Create an estimator for images, (h, w[, c]), with a non-empty `fov_mask`, (h, w)."""
        positions = np.argwhere(fov_mask)
        cell_size = max(np.ptp(positions, axis=0).max() / (MAX_GRID_CELLS - 2), MIN_CELL_SIZE_PX)
        return cls(CoarseGrid(positions, cell_size), fov_mask)

    def correct_frame(self, frame: Array) -> Array:
        """Add the next frame of a stream, and return it as float32 without the pattern so far."""
        self._frame_count += 1
        if self._view_count < MAX_VIEW_COUNT or self._frame_count % SETTLED_FRAME_STRIDE == 0:
            self.add_frame(frame)
        if self._view_count >= self._solved_view_count + SOLVE_INTERVAL_VIEWS:
            self._pattern, self._solved_view_count = self.estimate_pattern(), self._view_count
        pattern = self._pattern
        return pattern.correct_frame(frame) if pattern else np.asarray(frame, np.float32)

    def add_recording(self, frames: Frames) -> None:
        """Add at most 80 of `frames`, spread over all of them."""
        indices = list(range(len(frames)))
        if len(frames) > RUN_COUNT * len(RUN_OFFSETS):
            starts = np.linspace(0, len(frames) - 1 - RUN_OFFSETS[-1], RUN_COUNT, dtype=int)
            indices = np.unique(starts[:, None] + RUN_OFFSETS).tolist()
        for count, index in enumerate(indices):
            report_progress("Estimating the fixed pattern", count, len(indices))
            self.add_frame(frames[index])

    def add_frame(self, frame: Array) -> None:
        """Add a frame. It counts only if the tissue has measurably moved to a new position."""
        samples = frame if self._fov_mask is None else frame[self._fov_mask]
        values = np.array(samples.reshape(len(samples), -1).T, np.float32, order="C")
        if not (is_finite := np.isfinite(values)).all():
            values = self._fill_missing_values(values, is_finite)
        means = values.mean(1, keepdims=True)
        # A gain applies to intensities, which signals centred on zero are not.
        if not means.sum() > -values.clip(max=0).mean(1).sum() * 4:
            return
        values = np.log(values.clip(0) / np.where(means > 0, means, np.inf) + LOG_OFFSET)
        view = View(values, self._grid.average_points(values), self._grid)
        for new_view in self._tracker.select_views(view):
            self._accumulate_view(new_view)

    def estimate_pattern(self) -> FixedPattern | None:
        """Return the pattern of the frames so far, or None if the tissue has moved too little."""
        grid, tracker = self._grid, self._tracker
        if self._view_count < MIN_VIEW_COUNT:
            return None
        if not (weights := tracker.compute_moved_weights()).any():
            return None
        _, detail, detail_square, band, band_square = self._means
        errors = self._estimate_errors(
            grid.average_points(detail_square - detail**2), POINT_CORRELATION_CELLS
        )
        errors = grid.sample_planes(errors)
        log_gains, z_scores = self._estimate_point_gains(errors)
        outlier_density = grid.average_points(np.abs(z_scores) > MIN_OUTLIER_Z_SCORE)
        if (
            tracker.count_independent_views(DIRT_CORRELATION_CELLS)
            >= MIN_INDEPENDENT_VIEWS_FOR_DIRT
        ):
            band_errors = self._estimate_errors(band_square - band**2, BAND_CORRELATION_CELLS)
            dirt, is_dirt = self._estimate_dirt()
            dirt_weights = (1.5 * grid.blur_planes(_dilate_planes(is_dirt), 1)).clip(max=1)
            band_errors = np.maximum(band_errors, self._measure_band_errors())
            log_gains += grid.sample_planes(_shrink_band(band, band_errors, grid.mask))
            total = detail + grid.sample_planes(dirt)
            log_gains += grid.sample_planes(dirt_weights) * (total - log_gains)
            outlier_density = np.maximum(outlier_density, is_dirt)
            is_tissue = self._find_transient_dirt(is_dirt) | self._find_sliding_tissue(
                dirt, is_dirt
            )
            weights = weights * self._compute_exclusion_weights(is_tissue)

        # A line of tissue that slides along itself is as constant as a scratch.
        path_density = tracker.average_along_path(outlier_density)
        is_ambiguous = (outlier_density > 0.25) & (path_density > 0.15 + 0.45 * outlier_density)
        log_gains *= grid.sample_planes(weights * self._compute_exclusion_weights(is_ambiguous))
        return FixedPattern(1 + (1 + LOG_OFFSET) * np.expm1(log_gains), grid, self._fov_mask)

    def _estimate_point_gains(self, errors: Array) -> tuple[Array, Array]:
        """Return each point's log gain against its neighbours, and its z-score, both (c, n)."""
        grid, (planes, detail, *_) = self._grid, self._means
        values, all_points = detail + grid.sample_planes(planes), np.ones(errors.shape[1], bool)
        deviations = np.sqrt(np.maximum(errors, _estimate_spatial_variance(detail, all_points)))
        for _ in range(2):  # a dim fibre must not darken its own neighbourhood
            z_scores = (detail / deviations).min(0, keepdims=True)  # it is dim in every channel
            dark_weights = ((1 - MIN_OUTLIER_Z_SCORE - z_scores) / 2).clip(0, 1)
            weights = 1.01 - dark_weights
            local_means = grid.average_points(values * weights) / (
                grid.average_points(weights) + 1e-20
            )
            detail = values - grid.sample_planes(local_means)
        shrunk = _shrink_band(detail, errors, all_points)
        return shrunk + dark_weights * (detail - shrunk), detail / deviations

    def _estimate_dirt(self) -> tuple[Array, Array]:
        """Return the mean's deviation from its background, and its dark outliers, (c, h, w)."""
        grid, planes = self._grid, self._means[0]
        background_weights = np.ones_like(planes)
        errors = self._estimate_errors(np.var(self._dirt_bands, 0), DIRT_CORRELATION_CELLS)
        for _ in range(3):  # dirt must not darken its own background
            dirt = planes - grid.fit_background(planes, BACKGROUND_SIGMA_CELLS, background_weights)
            deviations = np.sqrt(np.maximum(errors, _estimate_spatial_variance(dirt, grid.mask)))
            z_scores = grid.mask * dirt / deviations
            is_dirt = z_scores < -MIN_OUTLIER_Z_SCORE
            for _ in range(2):  # hysteresis, which adds the rim
                is_dirt = (_dilate_planes(is_dirt) > 0) & (z_scores < -MIN_OUTLIER_Z_SCORE / 2)
            background_weights = 1.001 - _dilate_planes(is_dirt)
        return dirt, is_dirt

    def _compute_exclusion_weights(self, is_excluded: Array) -> Array:
        """Return smooth weights, (c, h, w), that are 0 on and around `is_excluded`."""
        coverage = self._grid.blur_planes(_dilate_planes(is_excluded), 1.5)
        return np.asarray(1 - (2 * coverage).clip(max=1))

    def _fill_missing_values(self, values: Array, is_finite: Array) -> Array:
        """Replace non-finite `values`, (c, n), by the local mean."""
        grid, values = self._grid, np.where(is_finite, values, 0)
        moments = np.stack([grid.average_points(values), grid.average_points(is_finite)])
        sums, counts = map(grid.sample_planes, grid.blur_planes(moments, 1))
        return np.where(is_finite, values, sums / (counts + 1e-6))

    def _accumulate_view(self, view: View) -> None:
        """Update the running means, which forget exponentially after `MAX_VIEW_COUNT` views."""
        detail = view.values - self._grid.sample_planes(view.planes)
        terms = view.planes, detail, detail**2, view.band, view.band**2
        self._view_count += 1
        self._means = self._means or [np.zeros_like(term) for term in terms]
        for mean, term in zip(self._means, terms, strict=True):
            mean += (term - mean) / min(self._view_count, MAX_VIEW_COUNT)
        self._dirt_bands.append(
            view.planes - self._grid.blur_planes(view.planes, BACKGROUND_SIGMA_CELLS)
        )

    def _estimate_errors(self, variances: Array, correlation_length_cells: float) -> Array:
        """Convert variances over the views, (c, h, w), to those of the tissue left in the mean."""
        view_count = self._tracker.count_independent_views(correlation_length_cells)
        pooled_variances = self._grid.blur_planes(variances.clip(0), 2)
        return np.asarray(pooled_variances / max(view_count - 1, 0.01) + 1e-8)

    def _measure_band_errors(self) -> Array:
        """Return the variance of the tissue in the mean band, from the two halves of the views.

        Living tissue changes shape, so frames that cannot be registered may still share structure.
        """
        first, second = (half.mean(0) for half in np.array_split(np.array(self._dirt_bands), 2))
        difference = (first - second) / 2
        difference -= self._grid.blur_planes(difference, BAND_SIGMA_CELLS)
        return self._grid.blur_planes(difference**2, BACKGROUND_SIGMA_CELLS)

    def _find_transient_dirt(self, is_dirt: Array) -> Array:
        """Mark the components of `is_dirt`, (c, h, w), that part of the views lacks."""
        bands = np.array(self._dirt_bands)
        parts = [part.mean(0) for part in np.array_split(bands, max(len(bands) // 12, 2))]
        labels, count = _label_planes(is_dirt)
        template = bands.mean(0).clip(max=0)
        amplitudes = np.array(
            [np.bincount(labels.ravel(), (part * template).ravel(), count + 1) for part in parts]
        )
        return np.asarray(is_dirt & (amplitudes.min(0) < 0.25 * amplitudes.mean(0))[labels])

    def _find_sliding_tissue(self, dirt: Array, is_dirt: Array) -> Array:
        """Mark the components of `is_dirt`, (c, h, w), whose tissue is dark elsewhere too."""
        labels, count = _label_planes(is_dirt)
        depths, path_depths = (
            np.bincount(labels.ravel(), -planes.ravel(), count + 1)
            for planes in (dirt, self._tracker.average_along_path(dirt))
        )
        return np.asarray(is_dirt & (path_depths > MAX_PATH_DEPTH_RATIO * depths)[labels])


def _label_planes(masks: Array) -> tuple[Array, int]:
    """Label the 8-connected components within each plane of (c, h, w), and count them."""
    labels, count = ndimage.label(masks, np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)]))
    return labels, count


def _dilate_planes(masks: Array) -> Array:
    return np.asarray(ndimage.maximum_filter(masks, 3, axes=(1, 2)), np.float32)


def _estimate_spatial_variance(means: Array, selection: Array) -> Array:
    """Estimate each channel's variance from its median absolute value, broadcastable to `means`."""
    deviations = 1.4826 * np.median(np.abs(means[:, selection]), axis=1)
    return np.asarray(deviations.reshape(-1, *[1] * (means.ndim - 1)) ** 2)


def _shrink_band(means: Array, errors: Array, selection: Array) -> Array:
    """Apply the Wiener gain. The pattern's variance is a median, which dirt does not inflate."""
    excess = (means**2 / CHI_SQUARED_MEDIAN - errors)[:, selection]
    variance = np.median(excess, axis=1).clip(0).reshape(-1, *[1] * (means.ndim - 1))
    return np.asarray(means * variance / (variance + errors))
