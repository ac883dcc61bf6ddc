"""Sampling of a camera frame at fibre cores that may have moved."""

from typing import NamedTuple

import numpy as np

from napari_pcle_sr.core.frames import Array

WEIGHT_DEGREE = 7  # of the polynomials that give the weights, to 1e-5 of the largest
WINDOW_RADIUS_PITCHES, WINDOW_SIGMA_PITCHES = 0.25, 0.22
MAX_OVERHANG_PITCHES = 0.1  # of a core's centre past the edge of the frame


class Drift(NamedTuple):
    """The similarity transform from z = row + 1j * column to `factor * z + offset`, in pixels."""

    factor: complex = 1 + 0j
    offset: complex = 0j

    def move_positions(self, positions: Array) -> Array:
        """Transform rows and columns, (n, 2)."""
        points = np.ascontiguousarray(positions, np.float64).view(np.complex128)
        return np.asarray((self.factor * points + self.offset).view(np.float64))


NO_DRIFT = Drift()


class CoreSampler:
    """Takes the Gaussian-weighted mean of a window at each core of a bundle with that `pitch`."""

    def __init__(self, pitch: float) -> None:
        radius = max(round(WINDOW_RADIUS_PITCHES * pitch), 1)
        fractions = np.cos(np.linspace(0, np.pi, 32)) / 2
        distances = np.arange(-radius, radius + 1) - fractions[:, None]
        weights = np.exp(-0.5 * (distances / (WINDOW_SIGMA_PITCHES * pitch)) ** 2)
        coefficients = np.polyfit(fractions, weights / weights.sum(1, keepdims=True), WEIGHT_DEGREE)
        self._polynomials = tuple(map(tuple, coefficients.T.astype(np.float32)))
        self._margin = MAX_OVERHANG_PITCHES * pitch

    def sample_image(self, image: Array, positions: Array, drift: Drift = NO_DRIFT) -> Array:
        """Sample an image, (h, w[, c]), at `positions`, (n, 2), after moving them by `drift`.

        Returns
        -------
        ndarray of float32, (n[, c])
            NaN where a position is outside the image.
        """
        from napari_pcle_sr.fibre.core_kernels import average_windows

        dtype = image.dtype if image.dtype in (np.uint8, np.uint16) else np.float32
        pixels = np.ascontiguousarray(image, dtype).reshape(*image.shape[:2], -1)
        means = np.empty((pixels.shape[2], len(positions)), np.float32)
        average_windows(
            pixels,
            np.ascontiguousarray(positions, np.float64),
            complex(drift.factor),
            complex(drift.offset),
            self._margin,
            self._polynomials,
            means,
        )
        return means.T if image.ndim == 3 else means[0]
