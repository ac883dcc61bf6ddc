"""SSIM on tensors, for scores on a GPU and for training."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.quality.ssim_formula import SSIM_RADIUS, SSIM_WINDOW, compute_local_ssim


def compute_ssim_map(image: Tensor, reference: Tensor, data_range: float) -> Tensor:
    """Return the local SSIM of images, (..., h, w), with symmetric padding."""
    offset = (2 * reference.mean()).nan_to_num()
    total, difference = image + reference - offset, image - reference
    vertical, horizontal = (_build_filter_matrix(size, image.device) for size in image.shape[-2:])
    planes = torch.stack([total, difference, total * total, difference * difference])
    ssim_map: Tensor = compute_local_ssim(vertical @ planes @ horizontal.T, offset, data_range)
    return ssim_map


@lru_cache(maxsize=4)
def _build_filter_matrix(size: int, device: torch.device) -> Tensor:
    """Build the window along one axis as a banded matrix; a convolution would round to TF32."""
    matrix = np.zeros((size, size), np.float32)
    padded_indices = np.pad(range(size), SSIM_RADIUS, "symmetric")
    for tap, weight in enumerate(SSIM_WINDOW):
        matrix[range(size), padded_indices[tap:][:size]] += weight
    with torch.inference_mode(False):
        return torch.tensor(matrix, device=device)
