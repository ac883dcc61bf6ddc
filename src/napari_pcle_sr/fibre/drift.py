"""Registration of a calibration's cores to a raw frame, as a bundle moves on its camera.

Where a position is a complex number, it is row + 1j * column, in camera pixels.
"""

from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, ndimage

from napari_pcle_sr.core.frames import Array, to_grey
from napari_pcle_sr.fibre.core_sampler import NO_DRIFT, CoreSampler, Drift
from napari_pcle_sr.fibre.cores import compute_core_response, find_nearest_neighbours

QUICK_CORE_COUNT, THOROUGH_CORE_COUNT = 512, 8192  # at which an alignment is measured
MIN_CORRECTION_PITCHES = 0.02  # a smaller error changes a signal by about 0.1%
MAX_STEP_PITCHES = 0.2  # of one core, which bounds the influence of the bundle's rim
# Real bundles have a misfit under 0.05, and over 0.1 if each core lies on its neighbour.
MAX_EXACT_MISFIT_PITCHES = 0.08
MAX_MISFIT_PITCHES = 0.15  # reached where noise exceeds the cores' contrast
MAX_QUICK_STEP_PITCHES = 0.08  # a longer correction is measured at more cores
MIN_COHERENCE = 0.6  # 1 if every lit core lies on a peak, and about 0 for unrelated cores
MIN_SIGNIFICANCE = 6  # of the summed curvature, in standard deviations
MIN_CONTRAST_RATIO = 1.1  # of a distant match to a near one, which a regular lattice also has
PATCH_PITCHES = 24  # side of the patch that is searched for
SEARCH_ANGLES_DEGREES = (0, 2, -2, 4, -4)


class Alignment(NamedTuple):
    """A drift, and how well the cores that it moves lie on a frame's peaks."""

    drift: Drift
    contrast: float = 0  # the frame's mean curvature at the cores
    misfit: float = np.inf  # their distance from its peaks, in pitches; infinite with no match

    @property
    def is_matched(self) -> bool:
        return self.misfit < np.inf

    @property
    def is_exact(self) -> bool:
        return self.misfit < MAX_EXACT_MISFIT_PITCHES


class CoreRegistrar:
    """Finds the drift of known cores in camera frames, (h, w[, c]). Thread-safe.

    Parameters
    ----------
    positions : ndarray, (n, 2)
        Row and column of each core, in camera pixels.
    gains : ndarray, (n[, c])
        Their flat-field correction factors.
    pitch : float
    camera_shape : (int, int)

    Attributes
    ----------
    sampler : CoreSampler
    """

    def __init__(
        self, positions: Array, gains: Array, pitch: float, camera_shape: tuple[int, int]
    ) -> None:
        self._positions, self._gains, self._pitch = positions, gains, pitch
        self.sampler, self._spacing = CoreSampler(pitch), max(round(pitch / 4), 1)
        self._patch_side = round(PATCH_PITCHES * pitch)
        self._fft_shape = tuple(
            fft.next_fast_len(side + self._patch_side, real=True) for side in camera_shape
        )
        points = positions[:, 0] + 1j * positions[:, 1]
        self._centre, self._variance = complex(points.mean()), float(points.var())
        self._quick_stencils = self._create_stencils(positions, QUICK_CORE_COUNT)
        self._thorough_stencils = self._create_stencils(positions, THOROUGH_CORE_COUNT)

    def refine_drift(self, frame: Array, start: Drift) -> Alignment:
        """Move the cores to the nearest peaks. `start` is kept unless it is significantly off."""
        alignment = self._fit_peaks(frame, start, self._quick_stencils, max_iterations=1)
        step = self.measure_step(start, alignment.drift)
        if not alignment.is_exact or step > MAX_QUICK_STEP_PITCHES:
            alignment = self._fit_peaks(frame, start, self._thorough_stencils)
        is_negligible = self.measure_step(NO_DRIFT, alignment.drift) < MIN_CORRECTION_PITCHES
        return alignment._replace(drift=NO_DRIFT) if is_negligible else alignment

    def measure_step(self, first: Drift, second: Drift) -> float:
        """Return the RMS distance between the cores under two drifts, in pitches."""
        factor, offset = second.factor - first.factor, second.offset - first.offset
        squared_distance = (
            abs(factor * self._centre + offset) ** 2 + abs(factor) ** 2 * self._variance
        )
        return float(squared_distance**0.5 / self._pitch)

    def search_drift(self, frame: Array, best: Alignment) -> Alignment:
        """Improve on a refinement: find any shift, at rotations up to 4 degrees, in about 0.1 s."""
        start = best.drift
        for degrees in () if best.is_exact else SEARCH_ANGLES_DEGREES:
            found = self._match_patch(frame, *self._extract_patch(frame, start), degrees)
            # Noise keeps a match from being exact, but two searches then agree on it.
            is_confirmed = abs(found.contrast - best.contrast) < 0.01 * best.contrast
            best = found if found.contrast > MIN_CONTRAST_RATIO * best.contrast else best
            if best.is_exact or is_confirmed:
                break
        if best.is_matched and self.is_lattice_regular:
            return self._match_gains(frame, best)
        return best

    def _create_stencils(self, positions: Array, max_count: int) -> Array:
        """Return (m, 5, 2) positions: of up to `max_count` cores, and four around each."""
        if len(positions) > max_count:  # a golden-ratio sequence avoids aliasing with the rows
            fractions = np.arange(max_count) * (np.sqrt(5) - 1) / 2 % 1
            positions = positions[np.sort((fractions * len(positions)).astype(int))]
        offsets = self._spacing * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
        return np.ascontiguousarray(positions[:, None] + offsets)

    def _sample_grey(self, frame: Array, positions: Array, drift: Drift) -> Array:
        means = self.sampler.sample_image(frame, positions.reshape(-1, 2), drift)
        return (means.mean(1) if means.ndim == 2 else means).reshape(positions.shape[:-1])

    def _measure_stencils(self, frame: Array, drift: Drift, stencils: Array) -> tuple[Array, Any]:
        """Return each core's curvature, and the result of `sum_newton_terms`."""
        from napari_pcle_sr.fibre.core_kernels import sum_newton_terms

        means, curvatures = self._sample_grey(frame, stencils, drift), np.empty(len(stencils))
        max_step = MAX_STEP_PITCHES * self._pitch
        return curvatures, sum_newton_terms(
            means, stencils[:, 0], self._spacing, max_step, curvatures
        )

    def _fit_peaks(
        self, frame: Array, drift: Drift, stencils: Array, max_iterations: int = 10
    ) -> Alignment:
        """Fit a similarity transform to the cores' Newton steps, weighted by their curvature."""
        min_correction = MIN_CORRECTION_PITCHES * self._pitch
        for iteration in range(max_iterations):
            sums, position_sum, gradient_sum, moment_sum = self._measure_stencils(
                frame, drift, stencils
            )[1]
            contrast, weight, power, signed_power, radius_sum, misfit_sum, gradient_power = (
                sums.tolist()
            )
            if not power > 0:
                return Alignment(drift)
            centre, shift = position_sum / weight, gradient_sum / weight
            variance = radius_sum / weight - abs(centre) ** 2 + self._pitch**2
            slope = (moment_sum / weight - shift * centre.conjugate()) / variance
            step_length = sqrt(abs(shift) ** 2 + abs(slope) ** 2 * variance)
            standard_error = sqrt(2 * gradient_power) / weight
            if iteration == 0 and step_length < max(min_correction, 2.5 * standard_error):
                break
            drift = Drift(drift.factor + slope, drift.offset + shift - slope * centre)
            if step_length < min_correction / 3:
                break
        if (
            contrast < min(MIN_SIGNIFICANCE, sqrt(len(stencils)) / 2) * sqrt(power)
            or signed_power < MIN_COHERENCE * power
            or (misfit := misfit_sum / signed_power / self._pitch) > MAX_MISFIT_PITCHES
        ):
            return Alignment(drift)
        return Alignment(drift, contrast / len(stencils), misfit)

    def _extract_patch(self, frame: Array, drift: Drift) -> tuple[Array, Array]:
        """Return the core response of the patch with the strongest cores, and its corner."""
        side, stencils = self._patch_side, self._thorough_stencils
        # Square roots keep a few sharp edges from outweighing many cores.
        strength = np.sqrt(np.abs(self._measure_stencils(frame, drift, stencils)[0]))
        edges = [np.arange(0, length + side, side / 2) for length in frame.shape[:2]]
        cells = np.histogramdd(drift.move_positions(stencils[:, 0]), edges, weights=strength)[0]
        sums = cells[1:, 1:] + cells[:-1, 1:] + cells[1:, :-1] + cells[:-1, :-1]
        corner = np.multiply(np.unravel_index(sums.argmax(), sums.shape), side / 2).astype(int)
        top, left = corner = corner.clip(0, np.subtract(frame.shape[:2], side).clip(0))
        patch = to_grey(frame[top : top + side, left : left + side])
        response = compute_core_response(np.nan_to_num(patch, posinf=0, neginf=0), self._pitch)
        return np.sign(response) * np.sqrt(np.abs(response)), corner

    def _match_patch(self, frame: Array, response: Array, corner: Array, degrees: int) -> Alignment:
        """Find a rotated patch among the cores, and extend the fit outwards from it."""
        response = ndimage.rotate(response, -degrees, reshape=False, order=1)
        # A regular lattice matches everywhere, so the patch stays where it is.
        peak = (
            corner if self.is_lattice_regular else self._find_shift(self._core_spectrum, response)
        )
        half_size = (np.array(response.shape) - 1) / 2
        factor = complex(np.exp(1j * np.radians(degrees)))
        drift = Drift(factor, complex(*corner + half_size) - factor * complex(*peak + half_size))
        distances = np.linalg.norm(self._positions - (peak + half_size), axis=1)
        radius = self._patch_side / 2
        while radius < distances.max() / 2:
            stencils = self._create_stencils(
                self._positions[distances < radius], 2 * QUICK_CORE_COUNT
            )
            drift, radius = self._fit_peaks(frame, drift, stencils).drift, 2 * radius
        return self._fit_peaks(frame, drift, self._thorough_stencils)

    def _match_gains(self, frame: Array, alignment: Alignment) -> Alignment:
        """Tell apart the shifts by whole cores of a regular lattice, by the cores' gains."""
        drift = alignment.drift
        levels = np.nan_to_num(self._sample_grey(frame, self._positions, drift))
        impulses = self._render_impulses(self._compare_with_neighbours(levels))
        shift = complex(*self._find_shift(self._gain_spectrum, impulses))
        if abs(shift) < self._pitch / 2:
            return alignment
        drift = drift._replace(offset=drift.offset - drift.factor * shift)
        shifted = self._fit_peaks(frame, drift, self._thorough_stencils)
        return shifted if shifted.contrast > alignment.contrast else alignment

    def _find_shift(self, spectrum: Array, image: Array) -> Array:
        """Return the shift of `image` that maximises its cross-correlation with `spectrum`."""
        shape = self._fft_shape
        correlation = fft.irfft2(spectrum * fft.rfft2(image, shape).conj(), shape)
        peak = np.array(np.unravel_index(correlation.argmax(), shape))
        max_negative = np.floor_divide(shape, 2) if image.shape == shape else self._patch_side
        return np.asarray((peak + max_negative) % shape - max_negative)

    def _compare_with_neighbours(self, levels: Array) -> Array:
        """Return 1 for each core that is brighter than its neighbours' mean, and else -1."""
        return np.asarray(np.sign(levels - levels[self._neighbours].mean(1)))

    def _render_impulses(self, weights: Array | float) -> Array:
        impulses = np.zeros(self._fft_shape, np.float32)
        pixels = self._positions.round().astype(int) % self._fft_shape
        impulses[*pixels.T] = weights
        return impulses

    @cached_property
    def _neighbours(self) -> Array:
        return find_nearest_neighbours(self._positions, 7)[1][:, 1:]

    @cached_property
    def is_lattice_regular(self) -> bool:
        """Whether the cores' neighbours lie in the same six directions across the bundle."""
        cores = self._quick_stencils[:, 0]
        neighbours = find_nearest_neighbours(self._positions, 7, cores)[1]
        steps = (self._positions[neighbours[:, 1:]] - cores[:, None]) @ [1, 1j]
        return bool(abs(np.exp(6j * np.angle(steps)).mean()) > 0.5)

    @cached_property
    def _core_spectrum(self) -> Array:
        return np.asarray(fft.rfft2(self._render_impulses(1)))

    @cached_property
    def _gain_spectrum(self) -> Array:
        gains = self._gains.reshape(len(self._gains), -1).mean(1)
        impulses = self._render_impulses(-self._compare_with_neighbours(gains))
        return np.asarray(fft.rfft2(ndimage.gaussian_filter(impulses, 0.15 * self._pitch)))
