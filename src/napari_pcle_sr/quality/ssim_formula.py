"""The window and the formula of SSIM (Wang et al., 2004), shared by the CPU and GPU code."""

from typing import Any

import numpy as np

SSIM_RADIUS = 5  # pixels
SSIM_SIGMA_PX = 1.5
_WINDOW_OFFSETS = np.arange(-SSIM_RADIUS, SSIM_RADIUS + 1)
SSIM_WINDOW = np.exp(-0.5 * (_WINDOW_OFFSETS / SSIM_SIGMA_PX) ** 2).astype(np.float32)
SSIM_WINDOW /= SSIM_WINDOW.sum()
STABILITY_CONSTANTS = 0.01**2, 0.03**2  # K1² and K2²


def compute_local_ssim(moments: Any, offset: Any, data_range: float) -> Any:
    """Compute local SSIM from the moments of two images' sum and difference.

    That takes four filters, where the moments of the images themselves would take five.

    Parameters
    ----------
    moments : array or tensor, (4, ..., h, w)
        The windowed means of s, d, s² and d², where s is the sum minus `offset` and d the
        difference.
    offset : scalar
        Should be near the sum, or the variances suffer catastrophic cancellation in float32.
    data_range : float
        The peak value.

    Returns
    -------
    array or tensor, (..., h, w)
    """
    sum_mean, difference_mean, sum_second_moment, difference_second_moment = moments
    c1, c2 = (2 * constant * data_range**2 for constant in STABILITY_CONSTANTS)
    difference_power = difference_mean * difference_mean
    difference_variance = difference_second_moment - difference_power
    sum_variance = sum_second_moment - sum_mean * sum_mean + c2
    sum_power = (sum_mean + offset) ** 2 + c1
    numerator = (sum_power - difference_power) * (sum_variance - difference_variance)
    return numerator / ((sum_power + difference_power) * (sum_variance + difference_variance))
