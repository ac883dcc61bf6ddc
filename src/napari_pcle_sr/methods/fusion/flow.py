"""Coarse-to-fine B-spline registration of frame pairs.

A flow has shape (2, p, q). Adding it to a position (x, y) in one frame gives the position of the
same tissue in another; coordinates are normalised to [-1, 1]. The cubic B-spline model covers
translation, rotation, scan skew and smooth deformation.
"""

from dataclasses import dataclass
from functools import lru_cache
from threading import Lock

import torch
from scipy import fft
from torch import Tensor

from napari_pcle_sr.imaging.planes import (
    blur_binomial,
    compute_gradients,
    dilate_3x3,
    downsample_by_2,
    downsample_by_4,
    get_pixel_coordinates,
    get_size_tensor,
    is_cpu_inference,
    resize_bilinear,
    sample_bilinear,
)

FLOW_GRID_SIZE = 32  # flow vectors per side
SPLINE_INTERVAL_COUNT = 8  # B-spline intervals per side
MIN_PYRAMID_PIXELS = 24  # shorter side of the coarsest pyramid level
MIN_SEARCH_PIXELS = 48  # shorter side of the level used for the initial translation
BENDING_WEIGHT = 0.008  # at the finest level, relative to the data weight per control point
MIN_CORRELATION = 0.42  # aligned frames below this are treated as different tissue
MIN_JOINT_CORRELATION = 0.35  # unless each of the three finest levels reaches this
_LINALG_LOCK = Lock()  # torch's lazy loading of its CUDA solvers is not thread-safe


@dataclass(frozen=True)
class BidirectionalFlow:
    """The flow from a first frame to a second (`forward`), and its inverse (`backward`)."""

    forward: Tensor
    backward: Tensor


class FlowEstimator:
    """Registers frames that share a field of view.

    Parameters
    ----------
    fov_mask : Tensor
        Float field-of-view mask at half the resolution of the working grid.
    """

    def __init__(self, fov_mask: Tensor) -> None:
        self._fov_pyramid = _build_gaussian_pyramid(fov_mask)
        self._weight_pyramid = [
            blur_binomial(1 - dilate_3x3((fov_mask < 0.9).float())) ** 2
            for fov_mask in self._fov_pyramid
        ]

    def build_feature_pyramid(self, half_resolution: Tensor) -> list[Tensor]:
        """Build a Gaussian pyramid of high-pass filtered, contrast-normalised images.

        Parameters
        ----------
        half_resolution : Tensor
            Smoothed frames with the resolution of the mask, shape (k, h, w).

        Returns
        -------
        list[Tensor]
            Levels, finest first, each (k, 3, h, w): the image and its x and y gradients.
        """
        centred = half_resolution - _sum_pixels(
            half_resolution * self._weight_pyramid[0]
        ) / self._weight_pyramid[0].sum().clamp(min=1e-6)
        images, levels = _build_gaussian_pyramid(centred * self._fov_pyramid[0]), []
        for image, fov_mask, mask in zip(
            images, self._fov_pyramid, self._weight_pyramid, strict=True
        ):
            # Subtract the illumination, which does not move with the tissue.
            low_pass = blur_binomial(downsample_by_4(torch.cat([image, fov_mask[None]])))
            illumination = resize_bilinear(low_pass[:-1] / (low_pass[-1] + 1e-3), image.shape)
            detail = image / fov_mask.clamp(min=0.3) - illumination
            detail /= (_sum_pixels((detail * mask).square()) / mask.numel()).sqrt().clamp(min=1e-20)
            levels.append(torch.stack([detail, *compute_gradients(detail)], dim=1))
        return levels

    def estimate_flows(
        self, first: list[Tensor], second: list[Tensor], initial_flows: Tensor | None = None
    ) -> list[BidirectionalFlow | None]:
        """Estimate the flow of each frame pair by coarse-to-fine Gauss-Newton refinement.

        Parameters
        ----------
        first, second : list[Tensor]
            Feature pyramids of each pair's first and second frame.
        initial_flows : Tensor | None
            Shape (k, 2, FLOW_GRID_SIZE, FLOW_GRID_SIZE). By default, the translations found by
            cross-correlation.

        Returns
        -------
        list[BidirectionalFlow | None]
            None for a pair that does not correlate after alignment; see `MIN_CORRELATION`.
        """
        if initial_flows is None:
            level = max(
                [
                    0,
                    *(
                        i
                        for i, weights in enumerate(self._weight_pyramid)
                        if min(weights.shape) >= MIN_SEARCH_PIXELS
                    ),
                ]
            )
            mask = self._weight_pyramid[level]
            initial_flows = _estimate_translation(
                first[level][:, 0] * mask, second[level][:, 0] * mask
            )
        fit_matrix = _get_spline_fit_matrix(initial_flows.device)
        control_points, correlations = (
            fit_matrix @ initial_flows.expand(-1, 2, FLOW_GRID_SIZE, FLOW_GRID_SIZE) @ fit_matrix.T,
            [],
        )
        for level in reversed(range(len(first))):
            control_points, correlation = _refine_gauss_newton(
                first[level], second[level], self._weight_pyramid[level], control_points, level
            )
            correlations.append(correlation)
        forward = _evaluate_spline(control_points, (FLOW_GRID_SIZE, FLOW_GRID_SIZE))
        # Skip the finest level: it is the noisiest, and smooth tissue correlates only at coarse
        # levels. Penalise strain, because a large deformation can align unrelated images.
        strain = _compute_mean_strain(forward, self._weight_pyramid[-1])
        coarse_score = torch.stack(correlations[-3:-1] or correlations).amax(0) - 2 * strain
        # Fast motion skews a scanned frame strongly, but no deformation aligns unrelated images at
        # every level.
        joint_score = torch.stack(correlations[-3:]).amin(0) - 0.25 * strain
        flows = map(BidirectionalFlow, forward, invert_flows(forward), strict=True)
        is_matched = coarse_score >= MIN_CORRELATION
        if len(correlations) >= 3:
            is_matched |= joint_score >= MIN_JOINT_CORRELATION
        return [
            flow if matched else None
            for flow, matched in zip(flows, is_matched.flatten().tolist(), strict=True)
        ]


def compose_flows(first: Tensor, second: Tensor) -> Tensor:
    """Compose two batches of flows.

    Parameters
    ----------
    first, second : Tensor
        Flows from frame A to B and from B to C, shape (k, 2, p, q).

    Returns
    -------
    Tensor
        Flows from A to C, with the shape of `first`.
    """
    return first + sample_bilinear(
        second, first + get_pixel_coordinates(first.shape[2:], first.device)
    )


def invert_flows(flows: Tensor) -> Tensor:
    """Invert flows (k, 2, p, q) by fixed-point iteration."""
    inverse = -flows
    for _ in range(4):
        inverse = inverse - compose_flows(inverse, flows)
    return inverse


def _sum_pixels(planes: Tensor) -> Tensor:
    return planes.sum((-2, -1), keepdim=True)


def _build_gaussian_pyramid(images: Tensor) -> list[Tensor]:
    """Halve the resolution repeatedly, down to `MIN_PYRAMID_PIXELS`; the finest level is first."""
    levels = [images]
    while min(shape := images.shape[-2:]) >= 2 * MIN_PYRAMID_PIXELS:
        even_shape = tuple(side + side % 2 for side in shape)
        images = downsample_by_2(
            images if even_shape == shape else resize_bilinear(images, even_shape)
        )
        levels.append(images := blur_binomial(images))
    return levels


def _estimate_translation(first: Tensor, second: Tensor) -> Tensor:
    """Estimate integer-pixel translations (k, 2, 1, 1) by half-whitened phase correlation."""
    height, width = (side * 3 // 2 for side in first.shape[1:])
    first_spectrum, second_spectrum = (
        _compute_spectra(images, (height, width)) for images in (first, second)
    )
    cross_spectrum = second_spectrum * first_spectrum.conj()
    correlation = torch.fft.irfft2(
        cross_spectrum / (cross_spectrum.abs().sqrt() + 1e-9), (height, width)
    )
    peak_index = blur_binomial(torch.fft.fftshift(correlation, (1, 2))).flatten(1).argmax(1)
    shift_pixels = torch.stack(
        [peak_index % width - width // 2, peak_index // width - height // 2], dim=1
    )
    return 2 * shift_pixels[..., None, None] / get_size_tensor(first.shape[1:], first.device)


def _compute_spectra(images: Tensor, shape: tuple[int, int]) -> Tensor:
    """Apply `rfft2`. On several CPU threads, torch takes 2 ms to plan each padded transform."""
    if is_cpu_inference(images):
        return torch.from_numpy(fft.rfft2(images.numpy(), shape))
    spectra: Tensor = torch.fft.rfft2(images, shape)
    return spectra


def _refine_gauss_newton(
    first: Tensor, second: Tensor, mask: Tensor, control_points: Tensor, level: int
) -> tuple[Tensor, Tensor]:
    """Refine the control points by Gauss-Newton steps with Cauchy weights and a bending penalty.

    Also return each pair's correlation after alignment, minus its chance level.
    """
    shape, device = mask.shape, mask.device
    (row_basis, row_products), (column_basis, column_products) = (
        _get_spline_basis(side, device) for side in shape
    )
    basis_count = SPLINE_INTERVAL_COUNT + 3
    # Keep the deformation's length scale, in fibres, constant for small fields of view.
    bending_weight = BENDING_WEIGHT * 2**level * max(256 / (max(shape) * 2**level), 1) ** 4
    detail, gradient = first[:, 0], first[:, 1:] * (get_size_tensor(shape, device) / 2)
    target = torch.stack([second[:, 0], mask.expand_as(detail)], dim=1)
    for _ in range(1 if max(shape) > 100 else 2 if max(shape) > 50 else 4):
        coordinates = _evaluate_spline(control_points, shape) + get_pixel_coordinates(shape, device)
        warped, warped_mask = sample_bilinear(target, coordinates, "zeros").unbind(1)
        overlap, error = warped_mask * mask, detail - warped
        squared_error, area = overlap * error.square(), _sum_pixels(overlap)
        variance = _sum_pixels(squared_error) / area.clamp(min=1e-6) + 1e-4
        weighted_gradient = gradient * (overlap / (1 + squared_error / (4 * variance)))[:, None]

        # Each entry of the normal matrix is a sum over pixels, separable into rows and columns.
        terms = torch.cat(
            [weighted_gradient[:, :1] * gradient, weighted_gradient[:, 1:] * gradient[:, 1:]], dim=1
        )
        blocks = (row_products.T @ terms @ column_products).unflatten(3, (basis_count, basis_count))
        blocks = blocks.unflatten(2, (basis_count, basis_count)).transpose(3, 4)
        xx, xy, yy = blocks.reshape(-1, 3, basis_count**2, basis_count**2).unbind(1)
        normal_matrix = torch.cat([torch.cat([xx, xy], 2), torch.cat([xy, yy], 2)], 1)
        right_hand_side = (
            row_basis.T @ (weighted_gradient * error[:, None]) @ column_basis
        ).flatten(1)[..., None]
        diagonal = normal_matrix.diagonal(0, 1, 2)
        data_weight = diagonal.sum(1, keepdim=True) / basis_count**2 + 1e-6
        bending = _get_bending_matrix(device) * (data_weight[..., None] * min(bending_weight, 10))
        diagonal += 1e-5 * data_weight
        step = _solve_cholesky(
            normal_matrix.add_(bending),
            right_hand_side - bending @ control_points.flatten(1)[..., None],
        )
        control_points = control_points + step.nan_to_num(0, 0, 0).reshape(control_points.shape)

    power = _sum_pixels(overlap * (detail.square() + warped.square()))
    has_overlap, chance_correlation = area > 0.2 * mask.sum(), 4 * area.rsqrt()
    return control_points, (
        has_overlap * (1 - _sum_pixels(squared_error) / power - chance_correlation)
    ).nan_to_num(0)


def _solve_cholesky(matrices: Tensor, right_hand_sides: Tensor) -> Tensor:
    """Solve positive definite systems without the GPU synchronisation of `cholesky_solve`."""
    with _LINALG_LOCK:
        lower, _ = torch.linalg.cholesky_ex(matrices)
    intermediate = torch.linalg.solve_triangular(lower, right_hand_sides, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(lower.mT, intermediate, upper=True)
    return solution


def _compute_mean_strain(flows: Tensor, mask: Tensor) -> Tensor:
    """Compute each flow's mean stretch plus shear inside `mask`; both are 0 for a rotation."""
    size = get_size_tensor(mask.shape, flows.device)
    x_derivative, y_derivative = (
        compute_gradients(flows * size) * (FLOW_GRID_SIZE / 2 / size)[:, None, None]
    )
    x_derivative[:, 0] += 1
    y_derivative[:, 1] += 1
    stretches = (x_derivative.square().sum(1).sqrt() - 1).abs() + (
        y_derivative.square().sum(1).sqrt() - 1
    ).abs()
    weights = resize_bilinear(mask, flows.shape)
    return (
        _sum_pixels((stretches + (x_derivative * y_derivative).sum(1).abs()) * weights)
        / weights.sum()
        / 2
    )


def _evaluate_spline(control_points: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Evaluate the tensor-product B-spline on a grid of the given `shape`."""
    return (
        _get_spline_basis(shape[0], control_points.device)[0]
        @ control_points
        @ _get_spline_basis(shape[1], control_points.device)[0].T
    )


@lru_cache(maxsize=32)
def _get_spline_basis(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the cubic B-spline basis at `size` pixels, and its pairwise products."""
    positions = (torch.arange(size) + 0.5) / size * SPLINE_INTERVAL_COUNT
    distances = (positions[:, None] - torch.arange(-1, SPLINE_INTERVAL_COUNT + 2)).abs()
    basis = ((2 - distances).clamp(min=0) ** 3 - 4 * (1 - distances).clamp(min=0) ** 3).to(
        device
    ) / 6
    return basis, (basis[:, :, None] * basis[:, None]).flatten(1)


@lru_cache(maxsize=4)
def _get_spline_fit_matrix(device: torch.device) -> Tensor:
    """Return the least-squares map from flow vectors to control points along one axis."""
    return _get_spline_basis(FLOW_GRID_SIZE, torch.device("cpu"))[0].pinverse().to(device)


@lru_cache(maxsize=4)
def _get_bending_matrix(device: torch.device) -> Tensor:
    """Return the quadratic form of the thin-plate bending energy, which is 0 for affine motion."""
    identity = torch.eye(SPLINE_INTERVAL_COUNT + 3)
    first_difference, second_difference = identity.diff(dim=0), identity.diff(2, dim=0)
    operators = [
        torch.kron(second_difference, identity),
        torch.kron(identity, second_difference),
        2**0.5 * torch.kron(first_difference, first_difference),
    ]
    energy = torch.cat(operators).T @ torch.cat(operators)
    return torch.kron(torch.eye(2), energy).to(device)
