"""The fibre pitch of interpolated pCLE, whose fibre positions are unknown."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from napari_pcle_sr.core.frames import Array, Frames, sample_frames_evenly, to_grey

DEFAULT_PITCH_PX = 2.9
PROBE_DIAMETER_PITCHES = 182  # a clinical probe of 30,000 fibres
MIN_PITCH_PX = 1.6  # a scanner would not sample its fibres more coarsely
DIAMETER_RANGE_PITCHES = (40, 220)
SAMPLE_FRAME_COUNT = 4
CROP_RANGE_PX = (80, 256)
BINS_PER_CYCLE = 64
MIN_KNEE_SLOPE_CHANGE = 2.8  # in decades of power per cycle per pitch
KNEE_CYCLES_PER_PITCH = 1.1
# Without noise, a clinical probe has a second knee at these multiples of its pitch.
SECOND_KNEE_RANGE_PITCHES = (1.7, 2.25)
MAX_SECOND_KNEE_SLOPE_CHANGE = 3.5
MAX_COMPRESSED_KNEE_PX = 3.9


class PitchEstimate(NamedTuple):
    """A pitch in pixels, and how it was obtained, as a phrase."""

    pixels: float
    origin: str


def estimate_pitch(frames: Frames, fov_mask: Array) -> PitchEstimate:
    """Estimate the distance between neighbouring fibres.

    Interpolation passes almost nothing above one cycle per pitch, so the power spectrum has a knee
    there. Strong compression erases the knee; the field is then taken to be a clinical probe's.

    Parameters
    ----------
    frames : Frames, (t, h, w[, c])
    fov_mask : array of bool, (h, w)
    """
    diameter = int(max(fov_mask.any(0).sum(), fov_mask.any(1).sum()))
    pitch = diameter / PROBE_DIAMETER_PITCHES
    slope_change = knee_pitch = 0.0
    if (spectrum := _compute_radial_spectrum(frames, fov_mask)) is not None:
        pitches = np.geomspace(MIN_PITCH_PX, 9, 56)
        min_count, max_count = DIAMETER_RANGE_PITCHES
        pitches = pitches[(pitches * min_count <= diameter) & (diameter <= pitches * max_count)]
        slope_changes = [_compute_slope_change(spectrum, pitch) for pitch in pitches]
        slope_change, knee_pitch = max(zip(slope_changes, pitches, strict=True), default=(0, 0))
        low, high = SECOND_KNEE_RANGE_PITCHES
        is_ambiguous = low <= knee_pitch / pitch <= high
        threshold = MAX_SECOND_KNEE_SLOPE_CHANGE if is_ambiguous else MIN_KNEE_SLOPE_CHANGE
        if slope_change >= threshold:
            return PitchEstimate(float(knee_pitch), "as measured")
    is_cropped = np.count_nonzero(fov_mask) > 0.9 * fov_mask.any(0).sum() * fov_mask.any(1).sum()
    # Compression moves the knee of a fine pitch to about 3 px, so only a coarser one is evidence.
    has_fewer_fibres = is_cropped or (slope_change > 1 and knee_pitch > MAX_COMPRESSED_KNEE_PX)
    if pitch < (DEFAULT_PITCH_PX if has_fewer_fibres else MIN_PITCH_PX):
        return PitchEstimate(DEFAULT_PITCH_PX, "assumed")
    return PitchEstimate(pitch, "from the field's width")


def _compute_radial_spectrum(frames: Frames, fov_mask: Array) -> Array | None:
    """Return the log power in each frequency bin of a central square, or None if too small."""
    distances = ndimage.distance_transform_cdt(np.pad(fov_mask[::4, ::4], 1))
    radius = min(4 * (int(distances.max()) - 1), CROP_RANGE_PX[1] // 2)
    if 2 * radius < CROP_RANGE_PX[0]:
        return None
    row, column = 4 * (np.argwhere(distances == distances.max())[0] - 1)
    crop = np.s_[row - radius : row + radius, column - radius : column + radius]
    images = np.stack([to_grey(f[crop]) for f in sample_frames_evenly(frames, SAMPLE_FRAME_COUNT)])
    images = np.nan_to_num(images.astype(float), posinf=0, neginf=0)
    images -= ndimage.uniform_filter(images, 25, axes=(1, 2))
    window = np.hanning(2 * radius) ** 0.75
    power = np.square(np.abs(fft.rfft2(images * np.outer(window, window)))).mean(0)
    y, x = np.abs(fft.fftfreq(2 * radius))[:, None], fft.rfftfreq(2 * radius)
    frequencies = np.hypot(y, x)
    is_oblique = np.minimum(y, x) >= frequencies / 4  # a codec's blocks lie along the axes
    bins = np.rint(BINS_PER_CYCLE * frequencies[is_oblique]).astype(int)
    means = np.bincount(bins, power[is_oblique]) / np.bincount(bins).clip(1)
    return np.asarray(np.log10(means + 1e-12 * means.max() + 1e-300))


def _compute_slope_change(spectrum: Array, pitch: float) -> float:
    """Subtract the spectrum's slope below the knee that `pitch` would have from that above it."""
    knee = BINS_PER_CYCLE * KNEE_CYCLES_PER_PITCH / pitch
    upper_limit = min(1.4, (len(spectrum) - 3) / knee)
    if upper_limit < 1.15:
        return 0
    slopes = [
        np.polyfit(ratios, np.interp(ratios * knee, range(len(spectrum)), spectrum), 1)[0]
        for ratios in (np.linspace(0.6, 1, 8), np.linspace(1, upper_limit, 8))
    ]
    return float(slopes[1] - slopes[0])
