"""Learned per-pixel trust in each neighbouring frame, with dense refinement of its flow."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.imaging.planes import (
    blur_binomial,
    dilate_3x3,
    downsample_by_2,
    get_size_tensor,
    resize_bilinear,
)
from napari_pcle_sr.methods.fusion.robustness import NeighbourComparison, average_cells
from napari_pcle_sr.networks.fusion_net import TrustNet

CELL_SAMPLE_COUNT = 100  # independent differences in a window of `average_cells`
LOCAL_FLOW_ERROR_PIXELS = 0.7  # prior error of the flow in such a window
MAX_STEP_PIXELS = 2
MIN_VARIANCE = 1e-5  # relative to a frame's variance


def compute_trust_maps(
    network: TrustNet, comparison: NeighbourComparison, coarse_features: Tensor, noise_std: Tensor
) -> Tensor:
    """Refine the robustness weights, flows and intensity offsets of a window.

    The network sees only ratios of local statistics, so it applies to any tissue and any units.
    For each pixel of each neighbour it scales the misfit, caps the weight, and decides how much to
    apply of a Lucas-Kanade step and of the local intensity difference.

    Parameters
    ----------
    network : TrustNet
    comparison : NeighbourComparison
    coarse_features : Tensor
        Features of every frame, shape (b, k, 4, h / 4, w / 4).
    noise_std : Tensor
        RMS residual of the target's samples against its single-frame reconstruction, shape (b,).

    Returns
    -------
    Tensor
        As `NeighbourComparison.to_maps`.
    """
    neighbours = NeighbourComparison(*(maps[:, 1:] for maps in comparison))
    gradient, shape = coarse_features[:, 1:, 2:], coarse_features.shape[-2:]
    difference = (
        neighbours.difference - _predict_difference(neighbours.shift, gradient) * neighbours.overlap
    )
    step, significance = _estimate_dense_step(difference, gradient, neighbours)
    difference = difference - _predict_difference(step, gradient) * neighbours.overlap
    smoothed = blur_binomial(difference)

    features = _compute_features(
        neighbours, difference, smoothed, significance, coarse_features[:, 1:, 1], noise_std
    )
    logits = network(features).unflatten(0, difference.shape[:2]).clamp(-12, 12)
    gates = torch.cat([logits[:, :, :1].exp(), (logits[:, :, 1:] - 1).sigmoid()], 2)
    misfit_scale, distrust, step_gate, offset_gate = resize_bilinear(gates, shape).split(1, 2)

    misfit = neighbours.misfit[:, :, None].clamp(max=100).square().square() * misfit_scale
    # Where two fields of view share only their rims, nothing has been compared.
    coverage = neighbours.coverage.minimum(dilate_3x3(dilate_3x3(neighbours.overlap)))
    weight = coverage[:, :, None] * (1 - distrust.square()) / (1 + misfit)
    shift = torch.addcmul(neighbours.shift, step, step_gate)
    coordinates = neighbours.coordinates + shift / (2 * get_size_tensor(shape, shift.device))
    offset = torch.addcmul(
        neighbours.offset[:, :, None], smoothed[:, :, None], offset_gate.square()
    )
    target = NeighbourComparison(*(maps[:, :1] for maps in comparison))
    return torch.cat([target.to_maps(), torch.cat([coordinates, weight, offset], 2)], 1)


def _predict_difference(shift: Tensor, gradient: Tensor) -> Tensor:
    """Return the intensity change (b, k, h, w) that `shift` causes, to first order."""
    return torch.addcmul(shift[:, :, 0] * gradient[:, :, 0], shift[:, :, 1], gradient[:, :, 1])


def _estimate_dense_step(
    difference: Tensor, gradient: Tensor, neighbours: NeighbourComparison
) -> tuple[Tensor, Tensor]:
    """Take one regularised Lucas-Kanade step in each window of `average_cells`.

    Return the step (b, k, 2, h, w) in pixels, and its chi-squared statistic per window.
    """
    precision = (
        CELL_SAMPLE_COUNT * neighbours.overlap / (neighbours.variance * (1 + neighbours.misfit))
    )
    gradient_x, gradient_y = gradient.unbind(2)
    weighted_x, weighted_y = gradient_x * precision, gradient_y * precision
    xx, xy, yy, x, y = (
        average_cells(first * second)
        for first, second in (
            (weighted_x, gradient_x),
            (weighted_x, gradient_y),
            (weighted_y, gradient_y),
            (weighted_x, difference),
            (weighted_y, difference),
        )
    )
    ridge = 0.01 * (xx + yy) + LOCAL_FLOW_ERROR_PIXELS**-2
    xx, yy = xx + ridge, yy + ridge
    step = torch.stack([x - xy / yy * y, y - xy / xx * x], 2) / torch.stack(
        [xx - xy / yy * xy, yy - xy / xx * xy], 2
    )
    step = step.nan_to_num(0).clamp(-MAX_STEP_PIXELS, MAX_STEP_PIXELS)
    significance = (step[:, :, 0] * x + step[:, :, 1] * y).clamp(min=0)
    return resize_bilinear(step, difference.shape), significance


def _compute_features(
    neighbours: NeighbourComparison,
    difference: Tensor,
    smoothed: Tensor,
    significance: Tensor,
    local_std: Tensor,
    noise_std: Tensor,
) -> Tensor:
    """Compute the network's input (b * k, TRUST_FEATURE_COUNT, h / 8, w / 8), each about ±1."""
    overlap, energy = _pool_blocks(neighbours.overlap), _pool_blocks(difference.square())
    area = blur_binomial(overlap, 2) + 1e-3
    total_area = overlap.sum((2, 3), keepdim=True) + 1e-3
    # These are logarithms of standard deviations, so their differences are ratios.
    local_error = _to_log_std(energy / (overlap + 1e-3))
    regional_error = _to_log_std(blur_binomial(energy, 2) / area)
    global_error = _to_log_std(energy.sum((2, 3), keepdim=True) / total_area)
    # A neighbour that is out of view has no difference, and must not count as the best match.
    best_error = global_error.masked_fill(total_area < 4, 0).amin(1, keepdim=True)
    noise = _to_log_std(noise_std.square())[:, None, None, None]
    roughness, target_texture, texture = (
        _to_log_std(_pool_blocks(std).square())
        for std in (neighbours.noise, neighbours.target_std, local_std)
    )
    z_score = _pool_blocks(smoothed).abs() / _pool_blocks(neighbours.variance).sqrt()
    local_offset = _pool_blocks(neighbours.offset - neighbours.offset.mean((2, 3), keepdim=True))
    features = [
        local_error - regional_error,
        2 * (z_score + (z_score.square() + 1).sqrt()).log() - 1,  # torch's asinh is not vectorised
        2 * (regional_error - roughness),
        2 * (regional_error - global_error),
        2 * (global_error - best_error).clamp(-1, 2) - 0.5,
        best_error - noise,
        roughness - noise,
        noise + 1.5,
        target_texture - regional_error,
        2 * (texture - target_texture),
        (_pool_blocks(neighbours.misfit) + 0.05).log() / 2,
        resize_bilinear(significance.log1p() - 1, overlap.shape),
        2 * significance.log1p().mean((2, 3), keepdim=True) - 2,
        2 * area - 1,
        2 * (local_offset.abs() / noise.exp()).log1p() - 0.5,
        torch.full_like(noise, difference.shape[1]).log() - 1.5,
    ]
    stacked = torch.stack(torch.broadcast_tensors(*features), 2).flatten(0, 1).clamp_(-5, 5)
    return stacked.contiguous(memory_format=torch.channels_last)


def _pool_blocks(planes: Tensor) -> Tensor:
    """Average 2 x 2 blocks of planes (b, k, h, w), replicating the last row or column if odd."""
    padding = 0, planes.shape[3] % 2, 0, planes.shape[2] % 2
    return downsample_by_2(functional.pad(planes, padding, "replicate") if any(padding) else planes)


def _to_log_std(variance: Tensor) -> Tensor:
    return (variance + MIN_VARIANCE).log() / 2
