"""`live` for fibre signals: a FiLM-conditioned residual CNN that runs at video rate on a CPU."""

import torch
from torch import Tensor

from napari_pcle_sr.core.frames import LazyFrames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.colour_axes import estimate_colour_axes, mix_channels
from napari_pcle_sr.methods.fibre.halos import suppress_halos
from napari_pcle_sr.methods.fibre.single_frame import create_single_frame_reconstructor
from napari_pcle_sr.methods.fibre.working_grid import (
    WorkingGrid,
    create_grid_solver,
    standardise_signals,
)
from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.networks.loading import load_network
from napari_pcle_sr.weights import load_weights

CONDITION_COUNT = 10
EPSILON = 1e-4  # relative to a frame's standard deviation


def create_live_reconstructor(recording: Recording, options: Options) -> Reconstructor:
    """Create the `live` reconstructor for fibre signals or raw frames.

    Parameters
    ----------
    recording : Recording
        Input recording.
    options : Options
        Device and weights file.

    Returns
    -------
    Reconstructor
        Maps frame indices to reconstructed frames.
    """
    network = load_network(FilmResidualNet, "signals-live", options)
    # Weights that were trained as in release 0.1.0 keep their output.
    is_living = load_weights("signals-live", options.weights).is_living

    def reconstruct(signals: Tensor, grid: WorkingGrid) -> Tensor:
        images = reconstruct_signals(network, signals, grid, recording.noise or 0)
        return suppress_halos(images, grid.interpolate_signals(signals)) if is_living else images

    solver, signals = create_grid_solver(reconstruct, options.device), recording.corrected_signals
    if (axes := estimate_colour_axes(recording)) is None:
        return create_single_frame_reconstructor(recording, solver, signals)
    projected = LazyFrames(lambda index: signals[index] @ axes.T, signals.shape, "float32")
    reconstruct_projected = create_single_frame_reconstructor(recording, solver, projected)
    return lambda indices: mix_channels(reconstruct_projected(indices), axes.T, axis=-1)


def reconstruct_signals(
    network: FilmResidualNet, signals: Tensor, grid: WorkingGrid, noise: Tensor | float
) -> Tensor:
    """Reconstruct by Delaunay interpolation, a learned residual and a data-consistency step.

    Parameters
    ----------
    network : FilmResidualNet
        Predicts the residual and the weight of the data-consistency step.
    signals : Tensor
        Finite fibre signals, shape (k, n).
    grid : WorkingGrid
        Geometry of the fibres.
    noise : Tensor | float
        Noise standard deviation in the units of `signals`: a scalar or shape (k, 1); 0 if unknown.

    Returns
    -------
    Tensor
        Images on the working grid, shape (k, h, w).
    """
    signals, mean, std = standardise_signals(signals)
    interpolated = grid.interpolate_signals(signals)
    # Resampling the interpolated image at the fibres reveals the detail lost to blur.
    residual = signals - grid.sample_signals(interpolated)
    residual_rms = residual.square().mean(1, keepdim=True).sqrt() + EPSILON
    planes = torch.stack([interpolated, grid.interpolate_signals(residual / residual_rms)], dim=1)
    relative_noise = noise / std.clamp(min=1e-30)
    correction, data_weight = network(
        planes, _compute_conditions(signals, grid, residual_rms, relative_noise)
    )

    image = torch.addcmul(interpolated, correction, 2 * residual_rms[..., None])
    image = image + grid.interpolate_signals(data_weight * (signals - grid.sample_signals(image)))
    return torch.addcmul(mean[..., None], image, std[..., None])


def _compute_conditions(
    signals: Tensor, grid: WorkingGrid, residual_rms: Tensor, noise: Tensor
) -> Tensor:
    """Compute FiLM conditions (k, CONDITION_COUNT) from standardised signals.

    They are band-pass statistics that separate noise from detail, each scaled to about ±1.
    """
    low_pass = grid.bundle.neighbour_mean(signals)
    coarse_band = low_pass - grid.bundle.neighbour_mean(low_pass)
    fine_band = ((signals - low_pass - coarse_band) / residual_rms).abs_()
    coarse_band = (coarse_band / residual_rms).abs_()
    fine_level = fine_band.mean(1) + EPSILON
    is_noise_known, residual_rms = noise[:, 0] > 0, residual_rms[:, 0]
    conditions = [
        residual_rms.log() + 2,
        4 * (fine_level.log() - 1).clamp(min=-1),
        2 * (coarse_band.mean(1) + 0.01).log(),
        4 * (fine_band.square().mean(1).sqrt() / fine_level).clamp(min=1).log() - 1,
        3 * (fine_band + 0.05).log_().mean(1) - 2,
        2 * (coarse_band + 0.05).log_().mean(1) + 1,
        4 * (fine_band * signals).mean(1) / fine_level,  # dependence of noise on intensity
        (signals * signals * signals).mean(1).asinh(),
        is_noise_known.float(),
        is_noise_known * (noise[:, 0] / residual_rms).clamp(0.05, 10).log(),
    ]
    return torch.stack(conditions, dim=1)
