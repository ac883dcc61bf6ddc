"""Merging of a window of aligned frames into a correction of the single-frame reconstruction."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.imaging.planes import (
    blur_binomial,
    downsample_by_2,
    downsample_by_4,
    get_size_tensor,
    resize_bilinear,
    sample_bilinear,
)
from napari_pcle_sr.methods.fusion.robustness import compare_neighbours
from napari_pcle_sr.methods.fusion.sample_points import SamplePoints
from napari_pcle_sr.methods.fusion.trust import compute_trust_maps
from napari_pcle_sr.networks.fusion_net import FusionNet

INPUT_COUNTS = {"planes": 6, "conditions": 10}
VERSION_1_INPUT_COUNTS = {"planes": 4, "conditions": 8}  # the first of the same inputs
EPSILON = 1e-4  # relative to a frame's standard deviation


class FrameWindow(NamedTuple):
    """A batch of b windows of k frames each. Frame 0 is the target, which is reconstructed.

    Attributes
    ----------
    values : Tensor
        Samples, shape (b, k, n); NaN where missing.
    half_resolution : Tensor
        The smoothed target frame, shape (b, h / 2, w / 2).
    coarse_features : Tensor
        Shape (b, k, 4, h / 4, w / 4); see `compute_comparison_features`.
    flows : Tensor
        Flow from each frame to the target, shape (b, k, 2, p, q).
    """

    values: Tensor
    half_resolution: Tensor
    coarse_features: Tensor
    flows: Tensor


def merge_window(
    network: FusionNet, single_frame: Tensor, window: FrameWindow, points: SamplePoints
) -> tuple[Tensor, Tensor]:
    """Correct a single-frame reconstruction with the samples of its neighbouring frames.

    Each sample's residual against the reconstruction is weighted by its trust and splatted at its
    motion-compensated position. Normalised convolution turns the residuals into images, from which
    the network predicts the correction.

    Parameters
    ----------
    network : FusionNet
        Takes the planes and FiLM conditions of `INPUT_COUNTS`, or those of
        `VERSION_1_INPUT_COUNTS` if it has no trust network.
    single_frame : Tensor
        The target frame's single-frame reconstruction, shape (b, h, w).
    window : FrameWindow
        The target frame and its neighbours.
    points : SamplePoints
        Positions of the samples.

    Returns
    -------
    fused : Tensor
        Shape (b, h, w). Equals `single_frame` where no neighbour contributes.
    support : Tensor
        Effective number of contributing frames, shape (b, h / 4, w / 4).
    """
    batch_size, frame_count, _ = window.values.shape
    interior_values = single_frame[:, ::4, ::4].flatten(1)[:, points.interior_indices]
    std, mean = (
        statistic[..., None]
        for statistic in torch.std_mean(interior_values, 1, correction=0, keepdim=True)
    )
    # The target may be constant, or black beside neighbours that are not.
    window_peak = window.coarse_features[:, :, 0, ::4, ::4].abs().amax((1, 2, 3))[:, None, None]
    safe_std = std.maximum(1e-6 * mean.abs().maximum(window_peak)).clamp(min=1e-30)

    blurred = blur_binomial(single_frame / safe_std, points.footprint)[:, None]
    target_coordinates = points.coordinates.expand(batch_size, -1, -1, -1)
    target_residual = (
        window.values[:, :1] / safe_std - sample_bilinear(blurred, target_coordinates)[:, 0]
    )
    target_rms = target_residual.square().nanmean((1, 2)).nan_to_num(0).sqrt() + EPSILON

    coarse_features = window.coarse_features / safe_std[..., None, None]
    comparison = compare_neighbours(
        window.half_resolution / safe_std, coarse_features, window.flows, points
    )
    maps = (
        compute_trust_maps(network.trust_net, comparison, coarse_features, target_rms)
        if network.trust_net
        else comparison.to_maps()
    )
    sampled_maps = sample_bilinear(
        maps.flatten(0, 1), points.coordinates.expand(batch_size * frame_count, -1, -1, -1)
    )
    coordinates = sampled_maps[:, :2]
    weight, offset = (sampled_maps[:, row].reshape(batch_size, frame_count, -1) for row in (2, 3))

    stacked_coordinates = coordinates.reshape(batch_size, frame_count, 2, -1).transpose(1, 2)
    predicted = sample_bilinear(blurred, stacked_coordinates)[:, 0]
    is_valid = (window.values == window.values).float()
    weight = weight * is_valid
    residual = (window.values.nan_to_num(0) / safe_std - offset).sub_(predicted) * is_valid
    weighted_residual = weight * residual

    # A fibre's gain error is the component common to its residuals. For a stationary probe the
    # tissue is common to them too, so the network receives that component separately, with a
    # measure of the motion, and decides how much to remove.
    weighted_prediction = weight * predicted
    covariance = (weighted_residual * predicted).sum(1, True)
    gain_errors = covariance / ((weighted_prediction * predicted).sum(1, True) + 0.01)
    pixel_indices = points.to_pixel_indices(coordinates.detach()).reshape(batch_size, -1).long()
    squared_residual = weighted_residual * residual
    splatted = torch.stack(
        [
            _splat_terms(terms, pixel_indices, single_frame.shape)
            for terms in (weighted_residual, weighted_prediction * gain_errors, weight)
        ]
    )
    smoothed = blur_binomial(splatted)
    density = smoothed[2] + 0.1
    residual_images = smoothed[:2] / density

    total_weight = weight.sum((1, 2)) + EPSILON
    energy = squared_residual.sum((1, 2))
    residual_rms = (energy / total_weight).sqrt() + EPSILON
    residual_variance = residual_rms.square()
    fixed_pattern_energy = (gain_errors * covariance).sum((1, 2))
    shared_energy = (splatted[0].square() / (splatted[2] + EPSILON)).sum((1, 2))
    redundant_weight = (total_weight - splatted[2].clamp(max=1).sum((1, 2))).clamp(min=0)
    target_weight = weight[:, 0].sum(1) + EPSILON
    residual_image_energy = (
        (residual_images.square() * smoothed[2]).sum((2, 3)) / total_weight / residual_variance
    )
    variance_ratio = ((energy - shared_energy) / residual_variance + 1) / (redundant_weight + 1)
    target_energy = weighted_residual[:, 0].square().sum(1)
    conditions = [
        residual_rms.log() + 1,
        (total_weight / target_weight).log() - 1.5,
        _count_distinct_positions(window.flows, weight.mean(2), points).log() - 1,
        4 * fixed_pattern_energy / total_weight / residual_variance - 2,
        variance_ratio.clamp(0.02, 2).log() + 0.5,
        (target_energy / target_weight / residual_variance + 0.02).log() + 0.5,
        *((residual_image_energy + 0.01).log() + 1.5),
    ]
    residual_rms = residual_rms[:, None, None]
    planes = [
        (single_frame - mean) / safe_std,
        *(residual_images * (2 / residual_rms)),
        splatted[2].detach().sqrt().sub_(0.7),
    ]
    if network.trust_net:
        # The target's own residuals and the local variance show where the frames disagree.
        target_image = blur_binomial(
            _splat_terms(
                weighted_residual[:, 0], pixel_indices[:, : len(points)], single_frame.shape
            )
        )
        local_energy, local_weight = (
            blur_binomial(downsample_by_2(plane))
            for plane in (
                _splat_terms(squared_residual, pixel_indices, single_frame.shape),
                splatted[2],
            )
        )
        local_variance = local_energy / (local_weight + 0.01) / residual_rms.square()
        planes += [
            target_image * (4 / target_rms[:, None, None]),
            resize_bilinear((local_variance + 0.1).log(), single_frame.shape),
        ]
        neighbour_image = (smoothed[0] - target_image) / density
        correlation = functional.cosine_similarity(
            target_image.flatten(1), neighbour_image.flatten(1)
        )
        conditions += [target_rms.log() + 1.5, 4 * correlation - 1]
    correction, _ = network(torch.stack(planes, 1), torch.stack(conditions, 1))

    support = _compute_support(splatted[2], weight[:, 0], pixel_indices[:, : len(points)])
    blend_weight = resize_bilinear((2 * support - 2).clamp(0, 1), single_frame.shape)
    return torch.addcmul(single_frame, correction * blend_weight, residual_rms * std), support


def _splat_terms(terms: Tensor, pixel_indices: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Sum `terms` (b, ...) into images of `shape` (b, h, w), at flat `pixel_indices`."""
    sums = terms.new_zeros(shape[0], shape[1] * shape[2])
    return sums.scatter_add_(1, pixel_indices, terms.flatten(1)).view(shape)


def _count_distinct_positions(flows: Tensor, weights: Tensor, points: SamplePoints) -> Tensor:
    """Estimate the effective number of distinct tissue positions per sample point, shape (b,)."""
    size = get_size_tensor(points.shape, flows.device)[..., 0] / 2
    step = max(flows.shape[-1] // 4, 1)
    displacements = flows[..., step // 2 :: step, step // 2 :: step].flatten(3) * size
    squared_distances = (displacements[:, None] - displacements[:, :, None]).square().sum(3)
    overlap = (
        torch.exp(-squared_distances / 4).mean(3) * weights[:, None] * weights[..., None]
    ).sum((1, 2))
    return (weights.sum(1).square() + EPSILON) / (overlap + EPSILON)


def _compute_support(weights: Tensor, target_weights: Tensor, pixel_indices: Tensor) -> Tensor:
    """Divide the local sample density of all frames by that of the target frame."""
    total_density, target_density = (
        blur_binomial(downsample_by_4(density), 2)
        for density in (weights, _splat_terms(target_weights, pixel_indices, weights.shape))
    )
    return total_density / target_density.clamp(min=0.01)
