"""Affine registration of frames, by phase correlation and inverse compositional Lucas-Kanade.

A transform is a (3, 3) matrix on (row, column, 1), in the frames' pixels.

References
----------
Baker and Matthews, "Lucas-Kanade 20 years on: a unifying framework", IJCV 56(3), 2004.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from scipy.linalg import lapack

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.mosaicking.kernels import accumulate_normal_equations, blur_separable

FINE_LEVEL_PIXELS = 128  # across the field of view
MIN_CORRELATION = 0.42  # aligned frames below this are treated as different tissue
MIN_OVERLAP_FRACTION = 0.2
MAX_ITERATIONS = 6  # per level
CONVERGED_STEP_PIXELS = 0.1  # of a level, at a corner; the step is still applied
STRAIN_WEIGHT = 2e-3  # of the prior towards a rotation, relative to the data
SMOOTHING_TAPS = np.array([1, 2, 1], np.float32) / 4
ILLUMINATION_SIGMA_PIXELS = 4  # of a level
ILLUMINATION_TAPS = np.exp(
    -0.5 * (np.arange(-8, 9, dtype=np.float32) / ILLUMINATION_SIGMA_PIXELS) ** 2
)
# The squared stretch and shear, as a quadratic form of a transform's first two rows.
_STRAIN_TERMS = np.array([[1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0.7, 0, 0.7, 0, 0]])
_IDENTITY, _RIDGE = np.eye(3), 1e-6 * np.eye(6)
_STRAIN_FORM = _STRAIN_TERMS.T @ _STRAIN_TERMS


class FrameFeatures(NamedTuple):
    """Band-pass filtered copies of a frame with unit power, and the coarse one's spectrum."""

    fine: Array
    coarse: Array
    spectrum: Array


class Registration(NamedTuple):
    """A transform from one frame to another, and their correlation under it."""

    transform: Array
    correlation: float

    @property
    def is_matched(self) -> bool:
        return self.correlation >= MIN_CORRELATION


class _PyramidLevel:
    """One resolution, at which the field of view covers the fraction `coverage` of each pixel."""

    def __init__(self, coverage: Array, factor: int) -> None:
        self._is_inside = is_inside = (coverage > 0.99).astype(np.float32)
        self._smoothing_gain, self._illumination_gain = (
            is_inside / blur_separable(is_inside, taps).clip(1e-6)
            for taps in (SMOOTHING_TAPS, ILLUMINATION_TAPS)
        )
        interior = ndimage.binary_erosion(is_inside, np.ones((3, 3))).astype(np.float32)
        self.mask = interior * blur_separable(interior, SMOOTHING_TAPS) ** 2
        self._area = max(float(self.mask.sum()), 1e-6)
        offset = (factor - 1) / 2
        self._to_frame = np.array([[factor, 0, offset], [0, factor, offset], [0, 0, 1]])
        self._from_frame = np.linalg.inv(self._to_frame)
        height, width = coverage.shape
        self._corners = np.array([[0, 0, height, height], [0, width, 0, width], [1, 1, 1, 1]])

    def compute_detail(self, image: Array) -> Array:
        """Smooth an image, and subtract the illumination, which does not move with the tissue."""
        image = image * self._is_inside
        detail = blur_separable(image, SMOOTHING_TAPS) * self._smoothing_gain
        illumination = blur_separable(image, ILLUMINATION_TAPS) * self._illumination_gain
        detail -= illumination
        rms = np.sqrt((detail * detail * self.mask).sum() / self._area)
        is_flat = not rms > 1e-5 * np.abs(illumination).max()  # only rounding error is left
        return np.asarray(detail * np.float32(0 if is_flat else 1 / rms))

    def refine_transform(self, moving: Array, fixed: Array, transform: Array) -> Registration:
        """Run Gauss-Newton steps from `transform`, with a weak prior towards a rotation."""
        transform = self._from_frame @ transform @ self._to_frame
        variance, update = 1.0, np.eye(3)
        for _ in range(MAX_ITERATIONS):
            normal_matrix, right_hand_side, (area, squared_error, power) = (
                accumulate_normal_equations(moving, fixed, self.mask, transform, 4 * variance)
            )
            data_weight = normal_matrix[2, 2] + normal_matrix[5, 5]
            if area < MIN_OVERLAP_FRACTION * self._area or not data_weight > 0:
                return Registration(np.eye(3), 0)
            variance = squared_error / area + 1e-4
            strain = (transform[:2, :2].T @ transform[:2, :2] - _IDENTITY[:2, :2]) / 2
            prior = STRAIN_WEIGHT * data_weight * area / 12 * _STRAIN_FORM
            right_hand_side += prior[:, [0, 1, 3, 4]] @ strain.ravel()
            normal_matrix += prior + data_weight * _RIDGE
            step = lapack.dposv(normal_matrix, right_hand_side)[1].reshape(2, 3)
            update[:2] = _IDENTITY[:2] - step
            transform = transform @ update
            if np.abs(step @ self._corners).max() < CONVERGED_STEP_PIXELS:
                break
        # Penalise strain, because a large deformation can align unrelated images.
        correlation = 1 - squared_error / power - 4 / np.sqrt(area) - np.abs(strain).sum()
        return Registration(self._to_frame @ transform @ self._from_frame, float(correlation))


class AffineRegistrar:
    """Registers frames that share a field of view.

    Parameters
    ----------
    fov_mask : ndarray of bool, (h, w)

    Attributes
    ----------
    fov_width : float
        The square root of the field of view's area, in pixels.
    centre : ndarray, (3,)
        Its centroid, as (row, column, 1).
    """

    def __init__(self, fov_mask: Array) -> None:
        self.fov_mask, self.fov_width = fov_mask, float(np.sqrt(fov_mask.sum()))
        self.centre = np.array([*ndimage.center_of_mass(fov_mask), 1])
        self._factor = max(round(self.fov_width / FINE_LEVEL_PIXELS), 1 + (self.fov_width > 64))
        coverage = _average_blocks(fov_mask.astype(np.float32), self._factor)
        self._fine = _PyramidLevel(coverage, self._factor)
        self._coarse = _PyramidLevel(_average_blocks(coverage, 2), 2 * self._factor)
        self._fft_shape = tuple(
            fft.next_fast_len(max(side * 3 // 2, 1), real=True) for side in self._coarse.mask.shape
        )

    def compute_features(self, image: Array) -> FrameFeatures:
        """Compute the features of a float32 image, (h, w[, c]), from the mean of its channels."""
        image = _average_blocks(image, self._factor)
        image = image.mean(2) if image.ndim == 3 else image
        if not np.isfinite(image.sum()):
            image = np.nan_to_num(image, posinf=0, neginf=0)
        coarse = self._coarse.compute_detail(_average_blocks(image, 2))
        spectrum = fft.rfft2(coarse * self._coarse.mask, self._fft_shape)
        return FrameFeatures(self._fine.compute_detail(image), coarse, spectrum)

    def register_coarsely(
        self, moving: FrameFeatures, fixed: FrameFeatures, transform: Array | None = None
    ) -> Registration:
        """Register at the coarse level, from `transform` or else from the best translation."""
        transform = self._estimate_translation(moving, fixed) if transform is None else transform
        return self._coarse.refine_transform(moving.coarse, fixed.coarse, transform)

    def register_finely(
        self, moving: FrameFeatures, fixed: FrameFeatures, transform: Array
    ) -> Registration:
        """Refine a `transform` that is accurate to about a hundredth of the field of view."""
        return self._fine.refine_transform(moving.fine, fixed.fine, transform)

    def measure_distance(self, first: Array, second: Array) -> float:
        """Return how far apart two transforms put the centre, in field-of-view widths."""
        return float(np.linalg.norm((first - second) @ self.centre)) / self.fov_width

    def _estimate_translation(self, moving: FrameFeatures, fixed: FrameFeatures) -> Array:
        """Estimate a whole-pixel translation by half-whitened phase correlation."""
        cross_spectrum = fixed.spectrum * moving.spectrum.conj()
        cross_spectrum *= 1 / (np.sqrt(np.abs(cross_spectrum)) + np.float32(1e-9))
        correlation = fft.fftshift(fft.irfft2(cross_spectrum, self._fft_shape))
        peak = np.unravel_index(
            blur_separable(correlation, SMOOTHING_TAPS).argmax(), self._fft_shape
        )
        transform = np.eye(3)
        transform[:2, 2] = 2 * self._factor * (peak - np.floor_divide(self._fft_shape, 2))
        return transform


def _average_blocks(image: Array, factor: int) -> Array:
    """Downsample the first two axes by a box filter, dropping incomplete blocks."""
    height, width = image.shape[0] // factor * factor, image.shape[1] // factor * factor
    rows = image[:height:factor, :width].copy()
    for offset in range(1, factor):
        rows += image[offset:height:factor, :width]
    blocks = rows[:, ::factor].copy()
    for offset in range(1, factor):
        blocks += rows[:, offset::factor]
    return blocks * np.float32(factor**-2)
