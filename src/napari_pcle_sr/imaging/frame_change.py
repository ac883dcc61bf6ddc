"""Statistics of the difference between two frames, which tell codec noise from new content."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from napari_pcle_sr.core.frames import LUMA_WEIGHTS, Array, drop_alpha
from napari_pcle_sr.imaging.full_scale import estimate_full_scale

# All differences are in 8-bit grey levels.
MAX_CODEC_MEAN_DIFFERENCE = 3
BOX_SIZES_PX = (1, 3, 8)
# The largest peaks of requantisation in each box: a constant, plus a multiple of the mean.
REQUANTISATION_PEAKS, REQUANTISATION_SLOPES = np.array([20, 4, 2.2]), np.array([25, 4, 2])
MAX_NOISE_SMOOTHNESS = 0.45
MAX_SPARSE_FRACTION = 0.45  # a codec leaves most pixels of a repeat as they were
RGB_TO_YCBCR = np.array([LUMA_WEIGHTS, [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)


@dataclass(frozen=True)
class FrameChange:
    """The difference between two frames. The defaults describe one too large for codec noise."""

    mean: float  # absolute
    peaks: tuple[float, ...] = (np.inf,) * len(BOX_SIZES_PX)  # after each box filter
    changed_fraction: float = 1  # of the pixels that are not clipped
    smoothness: float = 1  # the RMS after the largest box filter, over that before

    @property
    def is_identical(self) -> bool:
        return self.peaks[0] == 0

    @property
    def is_sparse(self) -> bool:
        return self.changed_fraction <= MAX_SPARSE_FRACTION

    @property
    def has_requantisation_peaks(self) -> bool:
        """Whether no local change exceeds what a key frame of the same image would cause."""
        limits = REQUANTISATION_PEAKS + REQUANTISATION_SLOPES * self.mean
        return self.mean <= MAX_CODEC_MEAN_DIFFERENCE and bool((self.peaks <= limits).all())

    @property
    def is_requantisation(self) -> bool:
        """Whether the change is widespread fine noise, as a key frame of the same image gives."""
        is_noise = self.changed_fraction > 0.1 and self.smoothness < MAX_NOISE_SMOOTHNESS
        return is_noise and self.has_requantisation_peaks


def measure_change(earlier: Array, later: Array, fov_mask: Array) -> FrameChange:
    """Compare two frames, (h, w[, c]), inside `fov_mask`, (h, w)."""
    earlier = np.atleast_3d(drop_alpha(earlier))
    later = np.atleast_3d(later)[..., : earlier.shape[2]]
    if np.array_equal(earlier, later):
        return FrameChange(0, (0,) * len(BOX_SIZES_PX), 0, 0)
    stride = max(min(fov_mask.shape) // 96, 1) | 1  # odd, to sample every phase of a codec block
    before, after = (
        frame[::stride, ::stride][fov_mask[::stride, ::stride]] for frame in (earlier, later)
    )
    if not before.size:
        return FrameChange(np.inf)
    grey_level = estimate_full_scale(before[None]) / 255
    mean = float(np.abs(np.subtract(after, before, dtype=np.float32)).mean()) / grey_level
    if not mean <= MAX_CODEC_MEAN_DIFFERENCE:  # negated, to catch NaN too
        return FrameChange(mean)

    difference = np.subtract(later, earlier, dtype=np.result_type(earlier, np.float32))
    if difference.shape[-1] == 3:
        difference = difference @ RGB_TO_YCBCR.T
    planes = np.where(fov_mask, np.moveaxis(difference, -1, 0), 0) / grey_level
    filtered = [np.abs(uniform_filter(planes, size, axes=(1, 2))) for size in BOX_SIZES_PX]
    # Clipped pixels show no noise, so they are no evidence of a repeat.
    is_changed = after != before
    is_informative = is_changed | ((before > before.min()) & (before < before.max()))
    return FrameChange(
        mean,
        tuple(float(plane.max()) for plane in filtered),
        int(is_changed.sum()) / max(int(is_informative.sum()), 1),
        float(np.linalg.norm(filtered[-1]) / (np.linalg.norm(filtered[0]) + 1e-30)),
    )
