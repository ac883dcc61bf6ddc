"""Per-pixel robustness weights, which reject neighbours that disagree with the target frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from napari_pcle_sr.imaging.planes import (
    blur_binomial,
    compute_gradients,
    dilate_3x3,
    downsample_by_2,
    downsample_by_4,
    get_pixel_coordinates,
    get_size_tensor,
    resize_bilinear,
    sample_bilinear,
)
from napari_pcle_sr.methods.fusion.sample_points import SamplePoints

EDGE_VARIANCE_TOLERANCE = 0.12  # fraction of local variance due to aliasing and misalignment
FLOW_ERROR_PIXELS = 0.3  # prior error of a neighbour's flow
ROUGHNESS_TO_SIGMA = 1.8  # noise standard deviation / mean absolute high-pass response
# Differences that halve a weight at three spatial scales, in noise standard deviations.
PIXEL_THRESHOLD, PATCH_THRESHOLD, REGION_THRESHOLD = 3.7, 2.0, 2.0


def compute_comparison_features(images: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the low-resolution features by which frames are registered and compared.

    Parameters
    ----------
    images : Tensor
        Images on the working grid, shape (..., h, w).

    Returns
    -------
    half_resolution : Tensor
        Smoothed images, shape (..., h / 2, w / 2).
    coarse_features : Tensor
        Local mean, local standard deviation, and x and y gradients, shape (..., 4, h / 4, w / 4).
    """
    half_resolution = blur_binomial(downsample_by_2(images))
    quarter_resolution = downsample_by_2(half_resolution)
    local_std = blur_binomial(
        (quarter_resolution - blur_binomial(quarter_resolution)).square_()
    ).sqrt_()
    return half_resolution, torch.stack(
        [quarter_resolution, local_std, *downsample_by_2(compute_gradients(half_resolution)) / 2],
        dim=-3,
    )


class NeighbourComparison(NamedTuple):
    """Each frame of a window compared with the target, in that frame's own geometry.

    Maps have shape (b, k, h / 4, w / 4) unless stated.
    """

    coordinates: Tensor  # (b, k, 2, h / 4, w / 4): normalised x and y in the target
    shift: Tensor  # (b, k, 2, 1, 1): the correction of `coordinates`, in pixels
    coverage: Tensor  # 1 where the target's field of view contains the pixel
    overlap: Tensor  # 1 where the interiors of both fields of view do
    offset: Tensor  # the smooth part of the intensity difference
    difference: Tensor  # the rest of it
    noise: Tensor  # the standard deviation of `difference` that is due to noise
    variance: Tensor  # its tolerated variance, which is larger at edges
    target_std: Tensor  # the target's local standard deviation
    misfit: Tensor  # 1 halves the weight

    def to_maps(self) -> Tensor:
        """Return (b, k, 4, h / 4, w / 4): x and y in the target, weight from 0 to 1, and offset."""
        size = get_size_tensor(self.offset.shape[-2:], self.offset.device)
        weight = _compute_weight(self.coverage, self.misfit)
        weight[:, 0] = 1
        coordinates = self.coordinates + self.shift / (2 * size)
        return torch.cat([coordinates, weight[:, :, None], self.offset[:, :, None]], dim=2)


def compare_neighbours(
    half_resolution: Tensor, coarse_features: Tensor, flows: Tensor, points: SamplePoints
) -> NeighbourComparison:
    """Compare each pixel of each frame with the warped target frame.

    Parameters
    ----------
    half_resolution : Tensor
        The smoothed target frame, shape (b, h / 2, w / 2).
    coarse_features : Tensor
        Features of every frame, shape (b, k, 4, h / 4, w / 4).
    flows : Tensor
        Flow from each frame to the target, shape (b, k, 2, p, q).
    points : SamplePoints
        Provides the field-of-view masks.

    Returns
    -------
    NeighbourComparison
    """
    batch_size, frame_count, _, height, width = coarse_features.shape
    coordinates = resize_bilinear(flows, coarse_features.shape) + get_pixel_coordinates(
        coarse_features.shape, coarse_features.device
    )
    flat_coordinates = coordinates.flatten(0, 1)

    def warp_target(planes: Tensor, padding: str = "border") -> Tensor:
        repeated = planes[:, None, None].expand(batch_size, frame_count, 1, -1, -1).flatten(0, 1)
        return sample_bilinear(repeated, flat_coordinates, padding).reshape(
            batch_size, frame_count, height, width
        )

    overlap = warp_target(points.interior_mask[None], "zeros").mul_(points.interior_mask)
    area = average_cells(overlap).add_(1e-3)
    difference = (coarse_features[:, :, 0] - warp_target(half_resolution)).mul_(overlap)
    smoothed = blur_binomial(difference)
    noise = _estimate_noise_std(average_cells((difference - smoothed).abs_()) / area, area)
    global_offset = difference.sum((2, 3), keepdim=True) / overlap.sum((2, 3), keepdim=True).clamp(
        min=1
    )
    noise = resize_bilinear(noise, coarse_features.shape)
    local_offset = torch.addcmul(difference, global_offset, overlap, value=-1).clamp_(
        -3 * noise, 3 * noise
    )
    offset = resize_bilinear(
        average_cells(local_offset) / area + global_offset, coarse_features.shape
    )
    difference.addcmul_(offset, overlap, value=-1)
    smoothed.addcmul_(offset, overlap, value=-1)

    # Tolerate a larger difference at an edge only if both frames contain the edge.
    target_std = warp_target(coarse_features[:, 0, 1])
    local_std = torch.minimum(coarse_features[:, :, 1], target_std)
    variance = local_std.square_().mul_(EDGE_VARIANCE_TOLERANCE).addcmul_(noise, noise)
    squared_error = difference.square().div_(variance)
    misfit = torch.maximum(
        squared_error / PIXEL_THRESHOLD**2,
        smoothed.square_().div_(variance).div_(PATCH_THRESHOLD**2),
    )
    region_misfit = (
        average_cells(squared_error.clamp_(max=25)) / (area * REGION_THRESHOLD**2)
    ).square_()
    misfit = dilate_3x3(misfit).add_(resize_bilinear(region_misfit, coarse_features.shape))
    # Border pixels cannot be compared; the dilation gives them their neighbours' misfit.
    coverage = warp_target(points.coarse_fov_mask[None], "zeros")
    precision = _compute_weight(coverage, misfit) * overlap / variance
    shift = _estimate_residual_shift(difference, coarse_features[:, :, 2:], precision)
    return NeighbourComparison(
        coordinates,
        shift[..., None, None],
        coverage,
        overlap,
        offset,
        difference,
        noise,
        variance,
        target_std,
        misfit,
    )


def _compute_weight(coverage: Tensor, misfit: Tensor) -> Tensor:
    return coverage / misfit.square().square_().add_(1)


def _estimate_residual_shift(difference: Tensor, gradient: Tensor, precision: Tensor) -> Tensor:
    """Estimate each neighbour's remaining shift (b, k, 2), in pixels, by one Lucas-Kanade step.

    The fixed fibre pattern biases small frame-to-frame flows towards zero, and chaining accumulates
    the bias. A distant neighbour, compared directly, has no aligned pattern.
    """
    weighted = gradient * precision[:, :, None]
    x, y = (weighted * difference[:, :, None]).sum((3, 4)).unbind(2)
    xx, yy = (weighted * gradient).sum((3, 4)).add_(2 / FLOW_ERROR_PIXELS**2).unbind(2)
    xy = (weighted[:, :, 0] * gradient[:, :, 1]).sum((2, 3))
    shift = torch.stack([x / xx - xy / xx * y / yy, y / yy - xy / yy * x / xx], dim=2)
    return (shift / (1 - xy / xx * xy / yy).clamp(min=0.1)[..., None]).nan_to_num_(0).clamp_(-2, 2)


def _estimate_noise_std(roughness: Tensor, area: Tensor) -> Tensor:
    """Estimate the noise standard deviation of each neighbour's difference image, per cell.

    Noise has high-frequency energy (`roughness`), whereas tissue changes do not. Misalignment has
    it too, so estimates are capped relative to the cell's minimum and the global median.
    """
    roughness = torch.where(area > 0.1, roughness, torch.nan)
    neighbour_roughness = roughness[:, 1:]
    median = neighbour_roughness.flatten(1).nanmedian(1).values[:, None, None, None]
    # The lower bound ignores duplicated frames, whose zero difference is no noise estimate.
    minimum = (
        neighbour_roughness.nan_to_num(torch.inf).clamp(min=0.3 * median).amin(1, keepdim=True)
    )
    limit = torch.minimum(1.6 * minimum, 3 * median)
    return (ROUGHNESS_TO_SIGMA * torch.fmin(roughness, limit)).nan_to_num(0, 0).add_(1e-4)


def average_cells(planes: Tensor) -> Tensor:
    """Average over about 40 working-grid pixels, at 1/16 of that grid's resolution."""
    return blur_binomial(downsample_by_4(planes), 2)
