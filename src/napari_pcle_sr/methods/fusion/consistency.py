"""Limits on what neighbouring frames may change, whatever the networks predict."""

import torch
from torch import Tensor

from napari_pcle_sr.imaging.planes import (
    blur_binomial,
    downsample_by_2,
    get_pixel_coordinates,
    get_size_tensor,
    resize_bilinear,
    sample_bilinear,
)
from napari_pcle_sr.methods.fusion.flow import invert_flows
from napari_pcle_sr.methods.fusion.merge import FrameWindow
from napari_pcle_sr.methods.fusion.robustness import average_cells

# Mean displacements of the neighbours between which the probe goes from at rest to moving.
REST_RANGE_PIXELS = (2.0, 3.5)
# Variances over time, relative to the surroundings, between which a cell goes from quiet to active.
ACTIVITY_RANGE = (2.6, 3.4)
OUTLIER_SHARE_RANGE = (0.6, 0.8)  # of that variance, due to one frame
CHANGE_WEIGHT = 0.06  # of the squared relative change in the target frame, added to that variance
SUPPORT_RANGE_FRAMES, MEAN_SUPPORT_RANGE_FRAMES = (1.5, 3.5), (2.5, 4.0)


def shrink_correction(fused: Tensor, single_frame: Tensor, support: Tensor) -> Tensor:
    """Move a fused image partly back to `single_frame`, where few frames support it.

    There the correction rests on the network's prior more than on data. Half of a correction keeps
    three quarters of its gain if it is right, and costs at most a quarter if it is noise.

    Parameters
    ----------
    fused, single_frame : Tensor
        The output and the input of `merge_window`, shape (b, h, w).
    support : Tensor
        Effective number of contributing frames, shape (b, h / 4, w / 4).

    Returns
    -------
    Tensor
        Shape (b, h, w).
    """
    in_view = support > 0.5
    mean_support = (support * in_view).sum((1, 2), True) / in_view.sum((1, 2), True).clamp(min=1)
    # The network is conditioned on statistics of the whole frame, which need support too.
    frame_weight = 0.75 + 0.25 * _apply_ramp(mean_support, *MEAN_SUPPORT_RANGE_FRAMES)
    weight = frame_weight * (0.5 + 0.5 * _apply_ramp(support, *SUPPORT_RANGE_FRAMES))
    return single_frame.lerp(fused, resize_bilinear(weight, fused.shape))


def preserve_brightness(
    fused: Tensor, single_frame: Tensor, window: FrameWindow, interior_mask: Tensor
) -> Tensor:
    """Remove from a fused image what changes the brightness of cells.

    At rest, the neighbours' coarse content can only be a temporal average, which flattens
    transients, so all of it is removed. In motion it also cancels the fibres' fixed errors, so it
    is removed only where the brightness varies over time by more than the noise.

    Parameters
    ----------
    fused, single_frame : Tensor
        The output and the input of `merge_window`, shape (b, h, w).
    window : FrameWindow
    interior_mask : Tensor
        The eroded field of view, shape (h / 4, w / 4).

    Returns
    -------
    Tensor
        Shape (b, h, w). Detail finer than about two fibres is that of `fused`.
    """
    blurred = blur_binomial(downsample_by_2(fused - single_frame))
    cell_change = blur_binomial(blurred, 2)
    low_pass = blurred + 0.75 * (blurred - cell_change)  # unsharp masking flattens the pass band

    # The variance finds a transient in all frames around it, and the change one in a single frame.
    variance = _divide_by_surroundings(_compute_temporal_variance(window, interior_mask))
    change = _divide_by_surroundings(downsample_by_2(blur_binomial(cell_change, 2)).abs())
    is_active = _apply_ramp(variance + CHANGE_WEIGHT * change.square(), *ACTIVITY_RANGE)

    flows_px = window.flows[:, 1:] * (get_size_tensor(fused.shape[1:], fused.device) / 2)
    displacement_px = torch.hypot(*flows_px.unbind(2)).mean((1, 2, 3))[:, None, None]
    removed_fraction = is_active.maximum(1 - _apply_ramp(displacement_px, *REST_RANGE_PIXELS))
    removed = low_pass * resize_bilinear(removed_fraction, low_pass.shape)
    return fused - resize_bilinear(removed, fused.shape)


def _compute_temporal_variance(window: FrameWindow, interior_mask: Tensor) -> Tensor:
    """Compute the variance (b, h / 4, w / 4) of a cell's brightness over the aligned frames."""
    means = window.coarse_features[:, :, 0].flatten(0, 1)
    coordinates = resize_bilinear(invert_flows(window.flows.flatten(0, 1)), means.shape)
    coordinates += get_pixel_coordinates(interior_mask.shape, means.device)
    planes = torch.stack([means, interior_mask.expand_as(means)], 1)
    aligned, overlap = (
        sample_bilinear(planes, coordinates).unflatten(0, window.flows.shape[:2]).unbind(2)
    )
    overlap = overlap * interior_mask
    count = overlap.sum(1, keepdim=True) + 1e-3
    deviation = (aligned - (aligned * overlap).sum(1, keepdim=True) / count) * overlap
    energies = blur_binomial(deviation).square_()
    total, largest = energies.sum(1), energies.amax(1)
    # The trust weights already reject one frame that alone differs, such as with a passing cell.
    is_outlier = _apply_ramp(largest / total.clamp(min=1e-30), *OUTLIER_SHARE_RANGE)
    return total.mul_(1 - is_outlier).div_((count[:, 0] - 1).clamp(min=1))


def _divide_by_surroundings(magnitude: Tensor) -> Tensor:
    """Divide non-negative planes by their winsorised local mean, which estimates the noise."""
    local_mean = resize_bilinear(average_cells(magnitude), magnitude.shape)
    clipped_mean = blur_binomial(average_cells(magnitude.minimum(2 * local_mean)), 2)
    return magnitude / resize_bilinear(clipped_mean, magnitude.shape).clamp(min=1e-30)


def _apply_ramp(values: Tensor, low: float, high: float) -> Tensor:
    """Map `low` to 0 and `high` to 1, linearly and with clamping."""
    return ((values - low) / (high - low)).clamp(0, 1)
