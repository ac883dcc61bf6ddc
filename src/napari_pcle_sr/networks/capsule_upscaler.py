"""The capsule `live` network: low-resolution convolutions followed by a pixel shuffle."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from napari_pcle_sr.core.transfer import to_device_float
from napari_pcle_sr.imaging.compression import BLOCK_SIZE, CompressionEstimate
from napari_pcle_sr.networks.layers import create_convolution

SCALES = (2, 3, 4)
INPUT_PLANE_COUNT = 6
GREY_LEVELS_PER_UNIT = 16  # normalisation of the network's input and output


class CapsuleUpscaler(nn.Module):
    """A shared convolutional body with one sub-pixel convolution (Shi et al., 2016) per scale.

    Its image inputs are finite differences and it has no bias terms, so its residual is zero for
    a constant, uncompressed frame.

    Parameters
    ----------
    channels : int
        Feature channels.
    layers : int
        Number of convolutions in the body.

    Attributes
    ----------
    halo : int
        Receptive field radius, in input pixels.
    """

    def __init__(self, channels: int, layers: int) -> None:
        super().__init__()
        self.halo = layers + 2
        self.head = create_convolution(INPUT_PLANE_COUNT, channels, bias=False)
        self.body = nn.ModuleList(
            create_convolution(channels, channels, bias=False) for _ in range(layers)
        )
        self.tails = nn.ModuleDict(
            {str(scale): create_convolution(channels, scale**2, bias=False) for scale in SCALES}
        )
        if self.head.weight.is_meta:  # weights will be loaded; meta arithmetic costs seconds
            return
        # Near-identity initialisation trains as well as skip connections do, and runs faster.
        for weight in self.body.parameters():
            weight.data += 0.8 * nn.init.dirac_(torch.empty_like(weight))
        for weight in self.tails.parameters():
            weight.data *= 0.1

    def forward(self, planes: Tensor, scale: int) -> Tensor:
        """Predict the residual over bicubic upscaling.

        Parameters
        ----------
        planes : Tensor, shape (batch, 6, h, w)
            The output of `build_input_planes`.
        scale : int
            One of `SCALES`.

        Returns
        -------
        Tensor, shape (batch, scale * h, scale * w)
            The luminance residual, in grey levels.
        """
        features = planes.to(self.head.weight.dtype)
        for layer in (self.head, *self.body):
            features = layer(features, slope=0.05)
        features = self.tails[str(scale)](features)
        batch_size, _, height, width = features.shape
        subpixels = features.permute(0, 2, 3, 1).reshape(batch_size, height, width, scale, scale)
        residual: Tensor = subpixels.transpose(2, 3).reshape(
            batch_size, scale * height, scale * width
        )
        return residual.float().mul_(GREY_LEVELS_PER_UNIT)


def build_input_planes(luma: Tensor, compressions: Sequence[CompressionEstimate]) -> Tensor:
    """Build the input of `CapsuleUpscaler`.

    Parameters
    ----------
    luma : Tensor, shape (batch, h, w)
        Luminance, in 8-bit grey levels.
    compressions : sequence of CompressionEstimate
        One per frame.

    Returns
    -------
    Tensor, shape (batch, 6, h, w)
        Vertical and horizontal differences, quantisation level, compression strength, and the
        row and column position within the codec's blocks.
    """
    gradient_y = luma.diff(dim=1, append=luma[:, -1:])
    gradient_x = luma.diff(dim=2, append=luma[:, :, -1:])
    codec_parameters = np.array([(codec.strength, *codec.origin) for codec in compressions])
    strength, top, left = to_device_float(codec_parameters, luma.device).T[..., None, None]

    def encode_block_position(size: int, origin: Tensor) -> Tensor:
        offset: Tensor = (torch.arange(size, device=luma.device) - origin) % BLOCK_SIZE
        return (offset / (BLOCK_SIZE - 1) * 2 - 1).mul(strength)

    quantisation_level = 4 * (gradient_y.abs() + gradient_x.abs()).clamp_(max=1)
    block_row = encode_block_position(luma.shape[1], top).mT
    block_column = encode_block_position(luma.shape[2], left)
    planes = torch.broadcast_tensors(
        gradient_y, gradient_x, quantisation_level, strength, block_row, block_column
    )
    return torch.stack(planes, dim=-1).div_(GREY_LEVELS_PER_UNIT).permute(0, 3, 1, 2)
