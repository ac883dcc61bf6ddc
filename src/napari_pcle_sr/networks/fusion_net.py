"""The networks of `fusion`: one weights each neighbouring frame, and one merges them."""

from pathlib import Path

from torch import Tensor, nn

from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.networks.layers import create_convolution
from napari_pcle_sr.weights import weights_path

TRUST_FEATURE_COUNT, TRUST_OUTPUT_COUNT = 16, 4


class TrustNet(nn.Module):
    """Maps statistics of a frame pair, (b, TRUST_FEATURE_COUNT, h, w), to logits of equal size.

    Parameters
    ----------
    channels : int
        Feature channels.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head = create_convolution(TRUST_FEATURE_COUNT, 2 * channels, 1)
        self.mixer = create_convolution(2 * channels, channels, 1)
        self.context = create_convolution(channels, channels)
        self.tail = create_convolution(channels, TRUST_OUTPUT_COUNT, 1)
        for parameter in self.tail.parameters():
            nn.init.zeros_(parameter)

    def forward(self, statistics: Tensor) -> Tensor:
        """Return float32 logits, (b, TRUST_OUTPUT_COUNT, h, w), which are 0 before training."""
        features = self.mixer(self.head(statistics.to(self.head.weight.dtype)).relu_())
        logits: Tensor = self.tail(self.context(features.relu()).relu_() + features)
        return logits.float()


class FusionNet(FilmResidualNet):
    """The merging network, which owns the trust network.

    Parameters
    ----------
    trust : int, default 0
        Channels of the `TrustNet`. Weights from release 0.1.0 have none.
    **architecture : int
        See `FilmResidualNet`.
    """

    def __init__(self, trust: int = 0, **architecture: int) -> None:
        super().__init__(**architecture)
        self.trust_net = TrustNet(trust) if trust else None


def get_live_weights_path(network: FusionNet, live_key: str) -> Path:
    """Return the weights of the `live` method `live_key` that `network` is trained to correct."""
    path = weights_path(live_key)
    return path if network.trust_net else path.parent / "version_1" / path.name
