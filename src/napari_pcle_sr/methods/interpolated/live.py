"""The inputs of the `live` network for interpolated pCLE, normalised by local statistics."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.imaging.planes import blur_binomial, downsample_by_2, resize_bilinear
from napari_pcle_sr.networks.film_residual import CELL_PIXELS, FilmResidualNet

CONDITION_COUNT = 9
EPSILON = 1e-4  # relative to the standard deviation
MIN_LOCAL_STD = 3e-3  # relative to the frame's; below it float32 cannot resolve the variance
MIN_WINDOW_WEIGHT = 1e-6  # of every pixel, so that a cell far outside the field of view has a mean


class WindowAverager:
    """Averages planes over the field of view, in a Gaussian window around each cell.

    Parameters
    ----------
    fov_mask : Tensor
        Shape (h, w); 1 inside the field of view and 0 outside.
    sigma_cells : float
        The standard deviation of the window. With 0, the frame is one cell with equal weights.
    cell_pixels : int
        The width of a cell, which must divide h and w.
    """

    def __init__(self, fov_mask: Tensor, sigma_cells: float, cell_pixels: int) -> None:
        self._fov_mask = fov_mask.float()
        self._rows, self._columns = (
            _get_window_matrix(side, sigma_cells, cell_pixels, fov_mask.device)
            for side in fov_mask.shape
        )
        self._areas = self._sum_windows(self._fov_mask).clamp(min=1e-20)

    def average_planes(self, planes: Tensor) -> Tensor:
        """Return the mean of `planes`, (k, h, w), around each cell, (k, rows, columns)."""
        return self._sum_windows(planes * self._fov_mask) / self._areas

    def expand_cells(self, values: Tensor) -> Tensor:
        """Interpolate `values`, (k, rows, columns), so that they broadcast with the planes."""
        return values if values[0].numel() == 1 else resize_bilinear(values, self._fov_mask.shape)

    def _sum_windows(self, planes: Tensor) -> Tensor:
        with torch.autocast(planes.device.type, enabled=False):
            return self._rows @ planes @ self._columns.T


def reconstruct_live(network: FilmResidualNet, images: Tensor, fov_mask: Tensor) -> Tensor:
    """Add a learned residual to each image.

    A scanner's noise grows with the signal. Statistics of the whole frame would make the network
    sharpen the noise of the bright parts into ridges, and erase the texture of the dim parts.

    Parameters
    ----------
    network : FilmResidualNet
        Predicts the residual from the image and its high-pass band.
    images : Tensor
        Images on the working grid, shape (k, h, w).
    fov_mask : Tensor
        Shape (h, w); 1 inside the field of view and 0 outside.

    Returns
    -------
    Tensor
        Shape (k, h, w).
    """
    height, width = fov_mask.shape
    standardised, _, std = standardise_images(images, fov_mask)
    if network.window_sigma:
        padding = 0, -width % CELL_PIXELS, 0, -height % CELL_PIXELS
        standardised = functional.pad(standardised, padding, "replicate")
        fov_mask = functional.pad(fov_mask, padding)
    sigma_cells = network.window_sigma / CELL_PIXELS
    averager = WindowAverager(fov_mask, sigma_cells, CELL_PIXELS)
    if network.window_sigma:
        mean, mean_square = map(averager.average_planes, (standardised, standardised.square()))
        local_std = (mean_square - mean.square()).clamp(min=MIN_LOCAL_STD**2).sqrt()
        mean, local_std = map(averager.expand_cells, (mean, local_std))
        standardised, std = ((standardised - mean) / local_std).clamp_(-1e3, 1e3), std * local_std

    low_pass = blur_binomial(standardised)
    detail = standardised - low_pass
    detail_rms = averager.average_planes(detail.square()).sqrt() + EPSILON
    detail_scale = averager.expand_cells(detail_rms)
    detail /= detail_scale
    half_averager = WindowAverager(fov_mask[::2, ::2], sigma_cells, CELL_PIXELS // 2)
    conditions = _compute_conditions(low_pass, detail, detail_rms, half_averager)
    correction, _ = network(
        torch.stack([standardised, detail], 1),
        conditions if network.window_sigma else conditions[:, 0, 0],
    )
    return images.add((correction * (4 * detail_scale * std))[:, :height, :width])


def standardise_images(images: Tensor, fov_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise each image to mean 0 and standard deviation 1 inside the field of view.

    Parameters
    ----------
    images : Tensor
        Shape (k, h, w).
    fov_mask : Tensor
        Shape (h, w); 1 inside the field of view and 0 outside.

    Returns
    -------
    standardised : Tensor
        Shape (k, h, w).
    mean,std : Tensor
        Shape (k, 1, 1).
    """
    area = fov_mask.sum().clamp(min=1)
    mean = (images * fov_mask).sum((1, 2), keepdim=True) / area
    centred = images - mean
    std = ((centred.square() * fov_mask).sum((1, 2), keepdim=True) / area).sqrt()
    # The clamp bounds the pixels outside a constant field of view.
    return (centred / std.clamp(min=1e-30)).clamp_(-1e3, 1e3), mean, std


@lru_cache(maxsize=16)
def _get_window_matrix(
    length: int, sigma_cells: float, cell_pixels: int, device: torch.device
) -> Tensor:
    """Return the weight of each pixel along an axis in each cell's window, (cells, length)."""
    with torch.inference_mode(False):
        if not sigma_cells:
            return torch.ones(1, length, device=device)
        pixels = (torch.arange(length, device=device) + 0.5) / cell_pixels
        centres = torch.arange(length // cell_pixels, device=device) + 0.5
        distances = (pixels - centres[:, None]) / sigma_cells
        return torch.exp(-distances.square() / 2).clamp(min=MIN_WINDOW_WEIGHT)


def _compute_conditions(
    low_pass: Tensor, detail: Tensor, detail_rms: Tensor, half_averager: WindowAverager
) -> Tensor:
    """Compute FiLM conditions (k, rows, columns, CONDITION_COUNT), each scaled to about ±1.

    They are band-pass statistics that separate compression noise, fibre noise and tissue.
    """
    average_planes = half_averager.average_planes
    finest_band = (detail - blur_binomial(detail))[:, ::2, ::2].abs()
    downsampled, fine_band = downsample_by_2(low_pass), detail[:, ::2, ::2].abs()
    blurred, scale = blur_binomial(downsampled), half_averager.expand_cells(detail_rms)
    middle_band = ((downsampled - blurred) / scale).abs_()
    coarse_band = ((blurred - blur_binomial(blurred, 2)) / scale).abs_()
    fine_level = average_planes(fine_band) + EPSILON
    intensity_dependence = average_planes(fine_band * downsampled) / fine_level  # of the noise
    conditions = [
        detail_rms.log() + 2.5,
        6 * fine_level.log().clamp(min=-1) + 2,
        4 * (average_planes(finest_band) + 0.01).log() + 3,
        3 * (average_planes(middle_band) + 0.01).log() - 1,
        2 * (average_planes(coarse_band) + 0.01).log(),
        3 * average_planes((fine_band + 0.05).log_()) + 2,
        2 * average_planes((coarse_band + 0.05).log_()) + 1,
        4 * intensity_dependence,
        average_planes(downsampled * downsampled * downsampled).asinh(),
    ]
    return torch.stack(conditions, dim=-1)
