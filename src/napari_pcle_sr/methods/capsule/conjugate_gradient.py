"""Regularised back-projection by conjugate gradients: the last step of the dictionary methods."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.imaging.bicubic import build_bicubic_matrix

NEIGHBOUR_OFFSETS = [
    (row, column) for row in range(3) for column in range(3) if (row, column) != (1, 1)
]


class AutoregressivePrior:
    """Penalises the error of predicting each high-resolution pixel from its 8 neighbours.

    Parameters
    ----------
    coefficients : Tensor
        One model per low-resolution pixel, shape (h, w, 8), ordered as `NEIGHBOUR_OFFSETS`.
    scale : int
        Upscaling factor.
    weight : float
        Weight of the squared prediction errors.

    References
    ----------
    Wang, Cai and Zou, "Single image super-resolution via adaptive dictionary pair learning for
    wireless capsule endoscopy image".
    """

    def __init__(self, coefficients: Tensor, scale: int, weight: float) -> None:
        self._coefficients = coefficients.permute(2, 0, 1).repeat_interleave(scale, 2)[:, :, None]
        self._block_shape, self._weight = (len(coefficients), scale, -1), weight

    def compute_gradient(self, image: Tensor) -> Tensor:
        """Return the gradient of half the weighted squared errors, excluding edge pixels."""

        def get_neighbour_views(padded: Tensor) -> list[Tensor]:
            height, width = image.shape
            return [
                padded[row : row + height, column : column + width].view(self._block_shape)
                for row, column in NEIGHBOUR_OFFSETS
            ]

        error = image.clone()
        blocks = error.view(self._block_shape)
        for coefficient, neighbour in zip(
            self._coefficients, get_neighbour_views(_pad_with_zeros(image)), strict=True
        ):
            blocks.addcmul_(coefficient, neighbour, value=-1)
        for edge in (error[0], error[-1], error[:, 0], error[:, -1]):
            edge.zero_()
        padded_gradient = _pad_with_zeros(error)
        for coefficient, neighbour in zip(
            self._coefficients, get_neighbour_views(padded_gradient), strict=True
        ):
            neighbour.addcmul_(coefficient, blocks, value=-1)
        return self._weight * padded_gradient[1:-1, 1:-1]


def _pad_with_zeros(image: Tensor) -> Tensor:
    return functional.pad(image, (1, 1, 1, 1))


def solve_conjugate_gradient(
    luma: Tensor,
    detail: Tensor,
    data_weight: float = 30,
    prior: AutoregressivePrior | None = None,
    iteration_count: int = 3,
) -> Tensor:
    """Make a high-resolution estimate consistent with its low-resolution frame.

    Linear conjugate gradients minimise ``data_weight scale² |SX - luma|² + |X - X₀|² + prior(X)``,
    where S is bicubic downsampling and X₀ is the bicubic upscaling of `luma` plus `detail`.

    Parameters
    ----------
    luma : Tensor
        Low-resolution luminance, shape (h, w).
    detail : Tensor
        Initial detail, shape (h * scale, w * scale).
    data_weight : float
        Weight of the data-fidelity term, by default 30.
    prior : AutoregressivePrior | None
        Optional regulariser.
    iteration_count : int
        Number of iterations, by default 3.

    Returns
    -------
    Tensor
        X minus the bicubic upscaling of `luma`, with the shape of `detail`.
    """
    size_pairs = list(zip(luma.shape, detail.shape, strict=True))
    upsample_rows, upsample_columns = (
        _get_resize_matrix(*sizes, luma.dtype, luma.device) for sizes in size_pairs
    )
    luma = luma - luma.mean()  # centring reduces rounding error
    initial_image = upsample_rows @ luma @ upsample_columns.T + detail
    downsample_rows, downsample_columns = (
        _get_resize_matrix(*sizes[::-1], luma.dtype, luma.device) for sizes in size_pairs
    )
    data_weight *= detail.numel() / luma.numel()

    def compute_gradient(image: Tensor, target: Tensor | float) -> Tensor:
        gradient = (
            downsample_rows.T
            @ (data_weight * (downsample_rows @ image @ downsample_columns.T - target))
            @ downsample_columns
        )
        return gradient.add_(prior.compute_gradient(image)) if prior else gradient

    detail, residual = detail.clone(), -compute_gradient(initial_image, luma)
    direction, squared_norm = residual.clone(), _compute_inner_product(residual, residual)
    for iteration in range(iteration_count):
        report_progress("Refining", iteration, iteration_count)
        hessian_product = compute_gradient(direction, 0).add_(direction)
        step_size = squared_norm / _compute_inner_product(direction, hessian_product)
        detail.addcmul_(direction, step_size)
        residual.addcmul_(hessian_product, -step_size)
        squared_norm, previous_squared_norm = (
            _compute_inner_product(residual, residual),
            squared_norm,
        )
        direction.mul_(squared_norm / previous_squared_norm).add_(residual)
    return detail


@lru_cache(maxsize=8)
def _get_resize_matrix(
    size: int, new_size: int, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return the dense bicubic resampling matrix, shape (new_size, size)."""
    return torch.tensor(build_bicubic_matrix(size, new_size).toarray(), dtype=dtype, device=device)


def _compute_inner_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.dot(a.flatten(), b.flatten()) + 1e-20  # the result is used as a divisor
