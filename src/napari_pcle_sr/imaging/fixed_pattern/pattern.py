"""A probe's fixed pattern, and its removal from a frame."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.fixed_pattern.coarse_grid import CoarseGrid

MIN_GAIN = 0.25  # dividing by less would show noise, so such points are interpolated


class FixedPattern:
    """The relative gain of each fibre or pixel.

    Parameters
    ----------
    gains : array, (c, n)
        At the points of `grid`.
    grid : CoarseGrid
    fov_mask : array of bool, (h, w), optional
        The pixels that are the points. None for fibre signals.

    Attributes
    ----------
    gains : array of float32, (n, c) or (h, w, c)
        1 outside the field of view.
    """

    def __init__(self, gains: Array, grid: CoarseGrid, fov_mask: Array | None) -> None:
        self._grid = grid
        self._point_mask = np.ones(gains.shape[1], bool) if fov_mask is None else fov_mask
        self.gains = np.ones((*self._point_mask.shape, len(gains)), np.float32)
        self.gains[self._point_mask] = gains.T
        self._inverse_gains = 1 / np.maximum(self.gains, MIN_GAIN)

        self._point_indices = np.flatnonzero(self._point_mask)
        is_dead = gains < MIN_GAIN
        dead_points = np.flatnonzero(is_dead.any(0))
        self._dead_indices = self._point_indices[dead_points]
        self._is_dead = is_dead[:, dead_points].T
        self._dead_interpolation = grid.interpolation[dead_points]
        self._live_weights = (~is_dead).astype(np.float32)
        self._live_density = grid.average_points(self._live_weights)

    def correct_frame(self, frame: Array) -> Array:
        """Return `frame`, (n[, c]) or (h, w[, c]), without the pattern, as float32."""
        corrected = np.multiply(
            frame.reshape(self.gains.shape), self._inverse_gains, dtype=np.float32, order="C"
        )
        if len(self._dead_indices):
            self._inpaint_dead_points(corrected.reshape(-1, corrected.shape[-1]))
        return corrected.reshape(frame.shape)

    def _inpaint_dead_points(self, samples: Array) -> None:
        """Replace dead points in `samples`, (m, c), by normalised convolution of the others."""
        grid, values = self._grid, samples[self._point_indices].T
        weights, density = self._live_weights, self._live_density
        if not (is_finite := np.isfinite(values)).all():
            values, weights = np.where(is_finite, values, 0), weights * is_finite
            density = grid.average_points(weights)
        moments = np.stack([grid.average_points(values * weights), density])
        if (self._dead_interpolation @ density.min(0).ravel()).min() < 0.2:
            moments += 0.1 * grid.blur_planes(moments, 3)  # a dead area is wider than a cell
        sums, counts = (
            self._dead_interpolation @ moment.reshape(len(values), -1).T for moment in moments
        )
        measured = samples[self._dead_indices]
        is_replaced = self._is_dead & (counts > 0) & np.isfinite(measured)
        samples[self._dead_indices] = np.divide(sums, counts, out=measured, where=is_replaced)
