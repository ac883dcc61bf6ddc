"""`cart` and `live` for interpolated pCLE, which process each frame independently."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array, Frames, stack_frames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.transfer import ArrayOrTensor
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.colour_axes import estimate_colour_axes, mix_channels
from napari_pcle_sr.methods.deduplication import deduplicate_repeats
from napari_pcle_sr.methods.interpolated.fov_resampler import FovResampler, get_blend_weight
from napari_pcle_sr.methods.interpolated.live import reconstruct_live, standardise_images
from napari_pcle_sr.networks.edsr import NORMALISATION_SIGMAS, CNNnetSR
from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.networks.loading import load_network
from napari_pcle_sr.networks.tiling import run_tiled


def create_cart_reconstructor(recording: Recording, options: Options) -> Reconstructor:
    """Create the `cart` reconstructor (CNNnetSR) for interpolated pCLE.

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

    References
    ----------
    Szczotka et al., "Learning from irregularly sampled data for endomicroscopy super-resolution: a
    comparative study of sparse and dense approaches".
    """
    network = load_network(CNNnetSR, "pcle-cart", options, reduce=False)
    return _create_single_frame_reconstructor(
        "pcle-cart", recording, options, partial(reconstruct_cart, network), recording.frames
    )


def create_live_reconstructor(recording: Recording, options: Options) -> Reconstructor:
    """Create the `live` reconstructor (a FiLM-conditioned residual CNN) for interpolated pCLE.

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
    network = load_network(FilmResidualNet, "pcle-live", options)
    return _create_single_frame_reconstructor(
        "pcle-live",
        recording,
        options,
        partial(reconstruct_live, network),
        recording.corrected_signals,
        estimate_colour_axes(recording),
    )


def reconstruct_cart(network: CNNnetSR, images: Tensor, fov_mask: Tensor) -> Tensor:
    """Normalise the images, run CNNnetSR, and convert back to the input's units.

    Parameters
    ----------
    network : CNNnetSR
        Predicts the whole image.
    images : Tensor
        Images on the working grid, shape (k, h, w).
    fov_mask : Tensor
        Shape (h, w); 1 inside the field of view and 0 outside.

    Returns
    -------
    Tensor
        Shape (k, h, w).
    """
    images, mean, std = standardise_images(images, fov_mask)
    images = run_tiled(network, images[:, None] / NORMALISATION_SIGMAS + 0.5, network.halo)[:, 0]
    return (images - 0.5) * (NORMALISATION_SIGMAS * std) + mean


def get_fov_resampler(recording: Recording, options: Options) -> FovResampler:
    """Return the cached `FovResampler` for the recording's field of view and pitch."""
    fov_mask, pitch_px = recording.field, recording.effective_pitch.pixels
    return _get_cached_resampler(
        fov_mask.tobytes(), fov_mask.shape, pitch_px, options.device or "cpu"
    )


def deduplicate_frames(
    recording: Recording, resampler: FovResampler, reconstruct: Reconstructor
) -> Reconstructor:
    """Wrap `reconstruct` to skip repeated frames; see `deduplicate_repeats`."""
    frames = recording.frames
    return deduplicate_repeats(
        reconstruct,
        recording.repeats,
        lambda index, image: resampler.fill_outside_fov(image, frames[index]),
    )


def _create_single_frame_reconstructor(
    key: str,
    recording: Recording,
    options: Options,
    reconstruct_images: Callable[[Tensor, Tensor], Tensor],
    frames: Frames,
    colour_axes: Array | None = None,
) -> Reconstructor:
    """Create a reconstructor that applies `reconstruct_images` per channel or per colour axis."""
    resampler = get_fov_resampler(recording, options)
    blend_weight = get_blend_weight(key, options.weights)
    inverse_axes = None if colour_axes is None else colour_axes.T

    @torch.inference_mode()
    def reconstruct_frames(indices: Sequence[int]) -> ArrayOrTensor:
        planes = resampler.upload_planes(stack_frames(frames, indices))
        images = mix_channels(resampler.to_working_grid(planes), colour_axes)
        images = reconstruct_images(images.flatten(0, 1), resampler.fov_mask).view_as(images)
        return resampler.to_output_grid(mix_channels(images, inverse_axes), planes, blend_weight)

    return deduplicate_frames(recording, resampler, reconstruct_frames)


@lru_cache(maxsize=2)
def _get_cached_resampler(
    mask_bytes: bytes, shape: tuple[int, ...], pitch_px: float, device: str
) -> FovResampler:
    return FovResampler(np.frombuffer(mask_bytes, bool).reshape(shape), pitch_px, device)
