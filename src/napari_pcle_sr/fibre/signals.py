"""Properties of one frame of fibre signals: its valid fibres and its noise level."""

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.fibre.bundle import Bundle

MAD_TO_SIGMA = 1.4826  # for a normal distribution
LAPLACIAN_NOISE_GAIN = 1.3  # of two graph Laplacian passes, on the deviation of white noise


def select_valid_fibres(bundle: Bundle, is_valid: Array) -> Bundle | None:
    """Return the bundle of the fibres where `is_valid` (n,), or None if they are degenerate."""
    try:
        return bundle if is_valid.all() else bundle.select_fibres(is_valid)
    except InputError:
        return None


def estimate_noise(signals: Array, bundle: Bundle) -> float:
    """Estimate noise from the median absolute deviation of the squared graph Laplacian.

    Parameters
    ----------
    signals : ndarray, shape (n[, c])
        One frame. Non-finite values are ignored.
    bundle : Bundle

    Returns
    -------
    float
        The standard deviation, in the signals' units. It is an upper bound, since detail finer
        than the pitch counts as noise.
    """
    signals = np.asarray(signals, np.float32).reshape(len(bundle), -1).T
    residuals = signals - bundle.neighbour_mean(signals)
    residuals -= bundle.neighbour_mean(residuals)
    deviations = np.abs(residuals[np.isfinite(residuals)])
    if not deviations.size:
        return 0.0
    return float(MAD_TO_SIGMA * np.median(deviations) / LAPLACIAN_NOISE_GAIN)
