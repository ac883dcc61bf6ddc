"""Patch feature extraction and overlap-add for the dictionary methods."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.imaging.bicubic import build_bicubic_matrix

PATCH_SIZE = 3  # low-resolution pixels per side
WINDOW_SIZE = PATCH_SIZE + 4  # side of the neighbourhood on which a patch's features depend


def extract_windows(luma: Tensor) -> Tensor:
    """Extract the window centred on each pixel, minus that pixel's value.

    Parameters
    ----------
    luma : Tensor
        Shape (h, w). Edges are padded by replication.

    Returns
    -------
    Tensor
        Shape (h * w, WINDOW_SIZE²).
    """
    padded = functional.pad(luma[None], 4 * [WINDOW_SIZE // 2], "replicate")[0]
    windows = padded.unfold(0, WINDOW_SIZE, 1).unfold(1, WINDOW_SIZE, 1)
    return windows.reshape(luma.numel(), -1) - luma.reshape(-1, 1)


def build_derivative_matrix(scale: int) -> Tensor:
    """Build the linear map from a window to the gradient features of its upscaled patch.

    The features are the first and second derivatives along both axes (Yang et al., 2010).

    Parameters
    ----------
    scale : int
        Upscaling factor.

    Returns
    -------
    Tensor
        Shape (WINDOW_SIZE², 4 * (PATCH_SIZE * scale)²).
    """
    upsample = build_bicubic_matrix(WINDOW_SIZE, WINDOW_SIZE * scale).toarray()
    first = np.gradient(upsample, axis=0)
    second = np.gradient(first, axis=0) * 2.5  # matches the magnitude of the first
    upsample, first, second = (
        matrix[2 * scale : -2 * scale] for matrix in (upsample, first, second)
    )
    pairs = (first, upsample), (upsample, first), (second, upsample), (upsample, second)
    return torch.tensor(np.concatenate([np.kron(*pair) for pair in pairs]).T).float()


def build_patch_weights(scale: int) -> Tensor:
    """Build the sine window for overlap-add, normalised so that overlapping weights sum to 1.

    Parameters
    ----------
    scale : int
        Upscaling factor.

    Returns
    -------
    Tensor
        Shape ((PATCH_SIZE * scale)²,). Largest at the centre, where prediction is most accurate.
    """
    profile = torch.sin(torch.pi * (torch.arange(PATCH_SIZE * scale) + 0.5) / (PATCH_SIZE * scale))
    profile /= profile.view(PATCH_SIZE, scale).sum(0).repeat(PATCH_SIZE)
    return torch.outer(profile, profile).flatten()


def overlap_add(patches: Tensor, shape: torch.Size, scale: int) -> Tensor:
    """Sum overlapping high-resolution patches, one centred on each low-resolution pixel.

    Parameters
    ----------
    patches : Tensor
        Windowed patches, shape (h * w, (PATCH_SIZE * scale)²).
    shape : torch.Size
        Low-resolution shape (h, w).
    scale : int
        Upscaling factor.

    Returns
    -------
    Tensor
        Shape (h * scale, w * scale).
    """
    height, width = shape
    blocks = patches.view(height, width, PATCH_SIZE, scale, PATCH_SIZE, scale)
    total = patches.new_zeros(height + PATCH_SIZE - 1, width + PATCH_SIZE - 1, scale, scale)
    for row in range(PATCH_SIZE):
        for column in range(PATCH_SIZE):
            total[row : row + height, column : column + width] += blocks[:, :, row, :, column]
    return total[1:-1, 1:-1].transpose(1, 2).reshape(height * scale, width * scale)
