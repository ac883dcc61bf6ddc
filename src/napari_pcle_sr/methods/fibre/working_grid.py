"""The working grid: a bundle rescaled to the fibre pitch on which the networks were trained."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.transfer import to_device
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.operator import FixedWidthOperator, SparseOperator
from napari_pcle_sr.methods.fibre.single_frame import SignalSolver
from napari_pcle_sr.networks.film_residual import UNSHUFFLE_FACTOR

WORKING_PITCH = 2.9
WORKING_PITCH_RANGE = (2.6, 3.25)  # pitches in pixels that need no resampling


class WorkingGrid:
    """A bundle's geometry on the working grid, padded to a multiple of `UNSHUFFLE_FACTOR`.

    Parameters
    ----------
    bundle : Bundle
        Geometry on the output grid.
    keep_pitch : bool
        If true, pad without rescaling. By default false.
    """

    def __init__(self, bundle: Bundle, keep_pitch: bool = False) -> None:
        self.output_bundle = bundle
        zoom = (
            1
            if keep_pitch or WORKING_PITCH_RANGE[0] <= bundle.pitch <= WORKING_PITCH_RANGE[1]
            else WORKING_PITCH / bundle.pitch
        )
        self.unpadded_shape = height, width = tuple(
            max(round(zoom * side), 1) for side in bundle.shape
        )
        self.shape = height + -height % UNSHUFFLE_FACTOR, width + -width % UNSHUFFLE_FACTOR
        is_unchanged = self.shape == bundle.shape == self.unpadded_shape
        self.bundle = (
            bundle
            if is_unchanged
            else bundle.scale_grid(np.divide(self.unpadded_shape, bundle.shape), self.shape)
        )
        self._fov_mask = torch.from_numpy(bundle.field.astype(np.float32))
        self._interpolation = _build_extrapolating_operator(self.bundle)

    def interpolate_signals(self, signals: Tensor) -> Tensor:
        """Interpolate signals (k, n) to images (k, h, w), extrapolating just past the hull."""
        return self._interpolation(signals).reshape(-1, *self.shape)

    def sample_signals(self, images: Tensor) -> Tensor:
        """Apply the fibre sampling operator to images (k, h, w), giving signals (k, n)."""
        return self.bundle.sampling(images.flatten(1))

    def to_output_grid(self, images: Tensor) -> Tensor:
        """Resample images (k, h, w) to the output grid, with 0 outside the field of view."""
        images = images[:, : self.unpadded_shape[0], : self.unpadded_shape[1]]
        if self.unpadded_shape != self.output_bundle.shape:
            shape = self.output_bundle.shape
            images = functional.interpolate(
                images[:, None], shape, mode="bicubic", antialias=shape < self.unpadded_shape
            )
            images = images[:, 0]
        self._fov_mask = fov_mask = self._fov_mask.to(images.device)
        return images * fov_mask


def create_grid_solver(
    reconstruct: Callable[[Tensor, WorkingGrid], Tensor], device: str | None
) -> SignalSolver:
    """Adapt a function on the working grid to a solver on the output grid.

    Parameters
    ----------
    reconstruct : Callable[[Tensor, WorkingGrid], Tensor]
        Maps signals (k, n) and their grid to images on that grid.
    device : str | None
        Device on which it runs.

    Returns
    -------
    SignalSolver
        Runs in inference mode, and caches the grid on the bundle.
    """

    @torch.inference_mode()
    def solve_signals(signals: Array, bundle: Bundle) -> Tensor:
        grid = bundle.get_cached(WorkingGrid)
        return grid.to_output_grid(reconstruct(to_device(signals, device), grid))

    return solve_signals


def standardise_signals(signals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise each row to mean 0 and standard deviation 1; a constant row becomes 0.

    Parameters
    ----------
    values : Tensor
        Fibre signals, shape (k, n).

    Returns
    -------
    standardised : Tensor
        Shape (k, n).
    mean,std : Tensor
        Shape (k, 1).
    """
    std, mean = (statistic.float() for statistic in torch.std_mean(signals, 1, keepdim=True))
    return (signals - mean) / std.clamp(min=1e-30), mean, std


def _build_extrapolating_operator(bundle: Bundle) -> SparseOperator:
    """Extend Delaunay interpolation by nearest-fibre values up to 3 pitches outside the hull."""
    outside_pixels = np.argwhere(~bundle.field)
    _, nearest = bundle.kd_tree.query(outside_pixels, distance_upper_bound=3 * bundle.pitch)
    is_near = nearest < len(bundle)
    pixels, matrix = np.flatnonzero(~bundle.field)[is_near], bundle.interpolation.matrix
    columns, weights = (
        np.zeros((bundle.field.size, 3), np.int32),
        np.zeros((bundle.field.size, 3), np.float32),
    )
    is_covered = bundle.field.flatten()
    columns[is_covered], weights[is_covered] = (
        matrix.indices.reshape(-1, 3),
        matrix.data.reshape(-1, 3),
    )
    columns[pixels], weights[pixels, 0], is_covered[pixels] = nearest[is_near, None], 1, True
    return FixedWidthOperator(is_covered, columns[is_covered], weights[is_covered], len(bundle))
