"""Layers that the architectures share."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pcle_sr.core.buffers import allocate_buffer
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.planes import is_cpu_inference


class FusedConvolution(nn.Conv2d):
    """A convolution with the pointwise operations that follow it.

    After `enable_winograd`, inference on a CPU does all of them in one pass.
    """

    _winograd_weights: Array | None = None

    def enable_winograd(self) -> None:
        """Transform the weights, which must not change afterwards, if the algorithm applies."""
        if self.kernel_size == (3, 3) and is_cpu_inference(self.weight):
            from napari_pcle_sr.networks.winograd import transform_weights

            self._winograd_weights = transform_weights(self.weight)

    def forward(
        self,
        features: Tensor,
        film: tuple[Tensor, Tensor] | None = None,
        slope: float = 1,
        residual: Tensor | None = None,
    ) -> Tensor:
        """Return `residual + leaky_relu(shift + (1 + scale) * convolution)`.

        Parameters
        ----------
        features : Tensor, shape (batch, in, h, w)
        film : (Tensor, Tensor), optional
            The shift and the scale; see `modulate_features`.
        slope : float, default 1
            Of the activation below 0: 0 is a ReLU, and 1 is none.
        residual : Tensor, shape (batch, out, h, w), optional
            May be overwritten, and must not share memory with `features`.
        """
        if (weights := self._winograd_weights) is None or features.requires_grad:
            features = super().forward(features)
        elif film is None or film[0].ndim == 2:
            return self._convolve_winograd(weights, features, film, slope, residual)
        else:
            features = self._convolve_winograd(weights, features, None, 1, None)
        if film is not None:
            features = modulate_features(features, *film)
        if slope != 1:
            features = functional.leaky_relu_(features, slope) if slope else features.relu_()
        return features if residual is None else features.add_(residual)

    def _convolve_winograd(
        self,
        weights: Array,
        features: Tensor,
        film: tuple[Tensor, Tensor] | None,
        slope: float,
        residual: Tensor | None,
    ) -> Tensor:
        from napari_pcle_sr.networks.winograd import convolve_image

        images = features.permute(0, 2, 3, 1).contiguous().numpy()
        if residual is None:
            outputs = allocate_buffer((*images.shape[:3], self.out_channels))
        else:
            outputs = residual.permute(0, 2, 3, 1).contiguous()
        affines = np.zeros((len(images), 2, self.out_channels), np.float32)
        affines[:, 0] = 1 if film is None else 1 + film[1].numpy()
        affines[:, 1] = 0 if film is None else film[0].numpy()
        if self.bias is not None:
            affines[:, 1] += affines[:, 0] * self.bias.numpy()
        for image, affine, output in zip(images, affines, outputs.numpy(), strict=True):
            convolve_image(image, weights, affine, slope, output, residual is not None)
        return outputs.permute(0, 3, 1, 2)


class ResidualBranch(nn.Sequential):
    """An EDSR block (Lim et al., 2017) without its skip connection."""

    def __init__(self, channels: int) -> None:
        first, second = (create_convolution(channels, channels) for _ in range(2))
        super().__init__(first, nn.ReLU(), second)  # the indices are part of the weights format

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        """Return the branch plus `residual`, which may be overwritten."""
        output: Tensor = self[2](self[0](features, slope=0), residual=residual)
        return output


def create_convolution(
    in_channels: int, out_channels: int, kernel_size: int = 3, bias: bool = True
) -> FusedConvolution:
    """Create a zero-padded convolution that preserves height and width."""
    return FusedConvolution(
        in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=bias
    )


def modulate_features(features: Tensor, shift: Tensor | None, scale: Tensor) -> Tensor:
    """Return `shift + (1 + scale) * features`, in place unless a gradient is needed.

    Parameters
    ----------
    features : Tensor, shape (batch, c, h, w)
        Channels-last.
    shift, scale : Tensor, shape (batch, c) or (batch, c, rows, columns)
        For the whole image, or for each cell of a grid that divides it.
    """
    rows, columns = scale.shape[2:] or (1, 1)
    cells = features.movedim(1, 3).unflatten(2, (columns, -1)).unflatten(1, (rows, -1))
    # Repeat along a long row: a CPU is slow to broadcast over so few channels.
    repeat_count = cells.shape[4] if features.is_cpu and columns == 1 else 1

    def expand_values(values: Tensor) -> Tensor:
        values = values.to(features.dtype).movedim(1, -1)
        values = values.reshape(len(values), rows, 1, columns, 1, -1)
        return values.expand(-1, -1, 1, -1, repeat_count, -1).contiguous()

    gain, output = expand_values(1 + scale), None if features.requires_grad else cells
    if shift is None:
        cells = torch.mul(cells, gain, out=output)
    else:
        cells = torch.addcmul(expand_values(shift), cells, gain, out=output)
    return cells.flatten(3, 4).flatten(1, 2).movedim(3, 1)
