"""Masked image losses. None is adversarial or perceptual."""

import torch
from torch import Tensor

from napari_pcle_sr.networks.edsr import NORMALISATION_SIGMAS
from napari_pcle_sr.quality.ssim_formula import SSIM_RADIUS
from napari_pcle_sr.quality.ssim_torch import compute_ssim_map


def compute_ssim_l1_loss(
    images: Tensor, references: Tensor, mean: Tensor, std: Tensor, loss_mask: Tensor
) -> Tensor:
    """Compute the SSIM + L1 loss of Szczotka et al., on normalised intensities.

    The paper gives no weights for the two terms. With an SSIM weight well above 0.05,
    a network keeps noise to preserve local contrast.

    Parameters
    ----------
    images, references : (b, h, w) tensors
    mean, std : (b, 1, 1) tensors
        The statistics that normalise the network's input.
    loss_mask : (h, w) bool tensor
        Pixels that contribute to the loss.

    Returns
    -------
    scalar tensor
    """
    with torch.autocast(images.device.type, enabled=False):
        intensity_range = NORMALISATION_SIGMAS * (std + 0.01)  # std is 0 in a uniform patch
        references = (references - mean) / intensity_range + 0.5
        images = torch.where(loss_mask, (images - mean) / intensity_range + 0.5, references)
        interior = slice(SSIM_RADIUS, -SSIM_RADIUS)
        ssim = compute_ssim_map(images, references, 1)[:, interior, interior].mean()
        return 0.05 * (1 - ssim) + 0.95 * (images - references).abs().mean()


def compute_relative_mse_db(
    images: Tensor,
    references: Tensor,
    baselines: Tensor,
    loss_mask: Tensor,
    regression_weight: float = 1,
) -> Tensor:
    """Compute the MSE relative to a baseline's, which weights all noise levels equally.

    Parameters
    ----------
    images, references, baselines : (b, h, w) tensors
    loss_mask : (h, w) bool tensor
        Pixels that contribute to the loss.
    regression_weight : float, default 1
        The weight of an image that is less accurate than its baseline.

    Returns
    -------
    scalar tensor
        The batch mean, in dB. Negative where `images` are more accurate than `baselines`.
    """
    image_mse, baseline_mse = (
        ((estimates - references) * loss_mask).square().mean((1, 2))
        for estimates in (images, baselines)
    )
    # Gains beyond about 13 dB come only from denoising, and would dominate the gradient.
    mse_floor = 0.05 * baseline_mse + 1e-7
    ratios_db = 10 * torch.log10((image_mse + mse_floor) / (baseline_mse + mse_floor))
    return torch.where(ratios_db > 0, regression_weight * ratios_db, ratios_db).mean()
