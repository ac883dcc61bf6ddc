"""CNNnetSR and NWnetSR (Szczotka et al., 2020), both based on EDSR (Lim et al., 2017)."""

import torch
from torch import Tensor, nn

from napari_pcle_sr.networks.layers import ResidualBranch, create_convolution
from napari_pcle_sr.networks.nadaraya_watson import NadarayaWatson2d

# Inputs are normalised to a mean of 0.5, with this many standard deviations spanning 1.
NORMALISATION_SIGMAS = 6


class _EdsrTrunk(nn.Module):
    """EDSR after its first layer, with a convolution for the upsampler and a 1 x 1 last layer."""

    def __init__(self, channels: int, block_count: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ResidualBranch(channels) for _ in range(block_count))
        self.body_convolution = create_convolution(channels, channels)
        self.tail = nn.Sequential(create_convolution(channels, 32), create_convolution(32, 1, 1))

    def forward(self, head_features: Tensor) -> Tensor:
        features = head_features = head_features.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            features = features + block(features)
        image: Tensor = self.tail(self.body_convolution(features) + head_features)
        return image.float() / NORMALISATION_SIGMAS + 0.5


class CNNnetSR(nn.Module):
    """EDSR without upsampling, for a Cartesian or a sparse image.

    Parameters
    ----------
    channels : int
        Feature channels.
    blocks : int
        Number of residual blocks.
    empty : float
        The input value that zero padding represents.

    Attributes
    ----------
    halo : int
        Receptive field radius, in pixels.
    """

    def __init__(self, channels: int, blocks: int, empty: float) -> None:
        super().__init__()
        self.head = create_convolution(1, channels)
        self.trunk = _EdsrTrunk(channels, blocks)
        self.padding_value = empty
        self.halo = 2 * blocks + 3

    def forward(self, image: Tensor) -> Tensor:
        """Reconstruct normalised images of shape (batch, 1, h, w), keeping their shape."""
        features = self.head((image - self.padding_value) * NORMALISATION_SIGMAS)
        reconstruction: Tensor = self.trunk(features)
        return reconstruction


class NWnetSR(nn.Module):
    """EDSR whose first layers are trainable Nadaraya-Watson regressions.

    Parameters
    ----------
    channels : int
        Feature channels.
    blocks : int
        Number of residual blocks.
    layers : int
        Number of Nadaraya-Watson layers.

    Attributes
    ----------
    halo : int
        Receptive field radius, in pixels.
    """

    def __init__(self, channels: int, blocks: int, layers: int) -> None:
        super().__init__()
        hidden_layers = (NadarayaWatson2d(channels, channels) for _ in range(layers - 1))
        self.regression_layers = nn.ModuleList([NadarayaWatson2d(1, channels, 9), *hidden_layers])
        self.trunk = _EdsrTrunk(channels, blocks)
        self.halo = 2 * blocks + layers + 5

    def forward(self, planes: Tensor) -> Tensor:
        """Reconstruct (batch, 1, h, w) from a normalised sparse image and mask (batch, 2, h, w)."""
        image, mask = planes[:, :1], planes[:, 1:]
        image = (image - 0.5 * mask) * NORMALISATION_SIGMAS
        for layer in self.regression_layers:
            features, mask = layer(image, mask)
            image = features * mask
        reconstruction: Tensor = self.trunk(features)
        return reconstruction
