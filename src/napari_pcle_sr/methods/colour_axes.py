"""Joint reconstruction of RGB, along the principal axes of a recording's colours.

The channels share their structure but not their noise. Along the first axis the structure adds up,
and the others hold little but noise, which the networks then remove in place of sharpening it.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_pcle_sr.core.frames import Array, sample_frames_evenly
from napari_pcle_sr.core.transfer import ArrayOrTensor, to_device
from napari_pcle_sr.data.recording import Recording

SAMPLE_FRAME_COUNT = 4
# Three dyes may be stored as RGB. Their detail is not correlated this well, so they stay apart.
MIN_CHANNEL_CORRELATION = 0.6


def estimate_colour_axes(recording: Recording) -> Array | None:
    """Estimate the principal colour axes of a pCLE recording's band-passed frames.

    Returns
    -------
    array, (3, 3), or None
        Orthonormal rows, by decreasing variance. None unless the channels are correlated RGB.
    """
    if not recording.is_rgb or recording.signals.shape[-1] != 3:
        return None
    frames = sample_frames_evenly(recording.corrected_signals, SAMPLE_FRAME_COUNT)
    channels = np.moveaxis(frames.astype(np.float32), -1, 0)
    if recording.modality.has_fibres:
        smooth = recording.bundle.neighbour_mean
        low_pass = smooth(channels.reshape(-1, channels.shape[-1]))
        band = low_pass - smooth(smooth(low_pass))
    else:
        fine, coarse = (ndimage.gaussian_filter(channels, s, axes=(2, 3)) for s in (2, 4))
        band = (fine - coarse)[..., ndimage.minimum_filter(recording.field, 17)]
    band = band.reshape(3, -1).astype(float)
    band = band[:, np.isfinite(band).all(0)]
    covariance = band @ band.T
    deviations = np.sqrt(covariance.diagonal())
    if not (covariance > MIN_CHANNEL_CORRELATION * np.outer(deviations, deviations)).all():
        return None
    axes = np.linalg.eigh(covariance).eigenvectors.T[::-1]
    return np.asarray(axes * np.where(axes.sum(1, keepdims=True) < 0, -1, 1), np.float32)


def mix_channels(values: ArrayOrTensor, matrix: Array | None, axis: int = 1) -> Tensor:
    """Multiply the channels along `axis` of `values` by `matrix`, (c, c); None is the identity."""
    tensor = torch.as_tensor(values)
    if matrix is None:
        return tensor
    mixed = tensor.movedim(axis, -1) @ to_device(matrix.T, tensor.device)
    return mixed.movedim(-1, axis).contiguous()
