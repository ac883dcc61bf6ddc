"""The trainable Nadaraya-Watson layer of Szczotka et al. (2020), equations 1 and 2."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class NadarayaWatson2d(nn.Module):
    """Kernel regression over sparse images, with learned, signed kernels.

    Each output channel's kernel is normalised to a unit absolute sum over all input channels.

    Parameters
    ----------
    inputs, outputs : int
        Numbers of input and output channels.
    kernel_size : int, default 3
        Side of the kernel, in pixels.
    """

    def __init__(self, inputs: int, outputs: int, kernel_size: int = 3) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs, kernel_size, kernel_size))
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.trunc_normal_(self.weight, mean=0.2, std=0.05, a=0.1, b=0.3)

    def forward(self, image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Regress a sparse image.

        Parameters
        ----------
        image : Tensor, shape (batch, inputs, h, w)
            Zero where there is no sample.
        mask : Tensor, shape (batch, inputs, h, w)
            The weight of each sample.

        Returns
        -------
        regression : Tensor, shape (batch, outputs, h, w)
            Equal to the bias where the kernel covers no sample.
        propagated_mask : Tensor, shape (batch, outputs, h, w)
        """
        kernel = self.weight / self.weight.abs().sum((1, 2, 3), keepdim=True)
        weighted_sum = functional.conv2d(image, kernel, padding="same")
        propagated_mask = functional.conv2d(mask, kernel.abs(), padding="same")
        bias = self.bias[:, None, None].to(weighted_sum.dtype)
        return weighted_sum / propagated_mask.clamp(min=1e-8) + bias, propagated_mask
