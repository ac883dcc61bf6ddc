"""PSNR and SSIM against a reference. An image on a GPU is scored there."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.transfer import ArrayOrTensor, is_on_gpu, to_device, to_device_float
from napari_pcle_sr.quality.ssim_formula import SSIM_RADIUS, SSIM_WINDOW, compute_local_ssim

TILE_ROWS = 64  # small enough to stay in the CPU cache


def psnr(
    image: ArrayLike | ArrayOrTensor,
    reference: ArrayLike,
    data_range: float = 1,
    mask: ArrayLike | None = None,
) -> float:
    """Compute the peak signal-to-noise ratio.

    Parameters
    ----------
    image : array or tensor, (h, w[, c])
    reference : array, (h, w[, c])
    data_range : float, default 1
        The peak value, in the images' units.
    mask : array of bool, (h, w), optional
        The pixels to score. Default: all.

    Returns
    -------
    float
        In dB; infinity for equal images.
    """
    actual, expected, selection = _validate_inputs(image, reference, data_range, mask)
    if is_on_gpu(actual):
        errors = actual - expected
    else:
        errors = np.subtract(actual, expected, dtype=np.result_type(actual, expected, np.float32))
    errors = (errors if selection is None else errors[selection]) / float(data_range)
    mean_squared_error = float((errors**2).mean())
    return float(-10 * np.log10(mean_squared_error)) if mean_squared_error else np.inf


def ssim(
    image: ArrayLike | ArrayOrTensor,
    reference: ArrayLike,
    data_range: float = 1,
    mask: ArrayLike | None = None,
) -> float:
    """Compute the structural similarity: Gaussian window of 1.5 px, population covariance.

    Parameters
    ----------
    image : array or tensor, (h, w[, c])
    reference : array, (h, w[, c])
    data_range : float, default 1
        The peak value, in the images' units.
    mask : array of bool, (h, w), optional
        The pixels to score. Default: all but a border of 5 px.

    Returns
    -------
    float
        The mean of the local SSIM over the pixels and channels; at most 1.

    References
    ----------
    Wang, Bovik, Sheikh and Simoncelli, "Image quality assessment: from error visibility to
    structural similarity", IEEE Transactions on Image Processing, 2004.
    """
    actual, expected, selection = _validate_inputs(image, reference, data_range, mask)
    if selection is None:
        if min(actual.shape[:2]) <= 2 * SSIM_RADIUS:
            raise InputError(
                f"SSIM needs a height and width above {2 * SSIM_RADIUS} px, got {expected.shape}."
            )
        selection = np.s_[SSIM_RADIUS:-SSIM_RADIUS, SSIM_RADIUS:-SSIM_RADIUS]
    compute_map: Callable[..., Any] = _compute_ssim_map_on_cpu
    if is_on_gpu(actual):
        from napari_pcle_sr.quality.ssim_torch import compute_ssim_map as compute_map
    if actual.ndim == 2:
        actual, expected = actual[..., None], expected[..., None]
    return fmean(
        float(compute_map(actual[..., c], expected[..., c], float(data_range))[selection].mean())
        for c in range(actual.shape[2])
    )


def _compute_ssim_map_on_cpu(image: Array, reference: Array, data_range: float) -> Array:
    """Compute the local SSIM of one channel with symmetric padding, in tiles of rows."""
    from napari_pcle_sr.quality.ssim_kernel import compute_window_moments

    ssim_map = np.empty(image.shape, np.float32)
    image, reference = (
        np.pad(np.ascontiguousarray(plane, np.float32), SSIM_RADIUS, "symmetric")
        for plane in (image, reference)
    )
    offset = np.float32(np.nan_to_num(2 * reference[len(reference) // 2].mean()))
    for top in range(0, len(ssim_map), TILE_ROWS):
        rows = np.s_[top : top + TILE_ROWS + 2 * SSIM_RADIUS]
        moments = compute_window_moments(image[rows], reference[rows], offset, tuple(SSIM_WINDOW))
        ssim_map[top : top + TILE_ROWS] = compute_local_ssim(moments, offset, data_range)
    return ssim_map


def _validate_inputs(
    image: ArrayLike | ArrayOrTensor,
    reference: ArrayLike,
    data_range: float,
    mask: ArrayLike | None,
) -> tuple[Any, Any, Any]:
    """Return the image, reference and mask as arrays, or as tensors on the image's GPU."""
    actual, expected = image if is_on_gpu(image) else np.asarray(image), np.asarray(reference)
    shape = tuple(actual.shape)
    if shape != expected.shape:
        raise InputError(f"reference.shape {expected.shape} must equal image.shape {shape}.")
    is_stack = len(shape) == 3 and shape[2] > max(min(shape[:2]), 4)
    if len(shape) not in (2, 3) or is_stack or not expected.size:
        raise InputError(f"image must be one image of shape (h, w[, c]), got {shape}.")
    if not data_range > 0:
        raise InputError(f"data_range must be > 0, got {data_range}.")
    selection = None if mask is None else np.asarray(mask, bool)
    if selection is not None and selection.shape != shape[:2]:
        raise InputError(
            f"mask.shape {selection.shape} must equal the image's height and width {shape[:2]}."
        )
    if selection is not None and not selection.any():
        raise InputError("mask must select at least one pixel.")
    if is_on_gpu(actual):
        device_mask = None if selection is None else to_device(selection, actual.device)
        return actual.float(), to_device_float(expected, actual.device), device_mask
    return actual, expected, selection
