"""The residual network of the fibre `live` and `fusion` methods, conditioned by FiLM."""

from itertools import batched

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pcle_sr.core.buffers import allocate_buffer
from napari_pcle_sr.imaging.plane_kernels import unshuffle_by_4
from napari_pcle_sr.imaging.planes import is_cpu_inference
from napari_pcle_sr.networks.layers import ResidualBranch, create_convolution, modulate_features
from napari_pcle_sr.networks.tiling import run_tiled

UNSHUFFLE_FACTOR = 4  # the network runs at this fraction of the input resolution
CELL_PIXELS = 16  # the spacing of local conditions
FILM_HIDDEN_FEATURES = 64


class _DownsampledBranch(nn.Module):
    """Two residual blocks at half resolution: twice the receptive field at a quarter the cost."""

    def __init__(self, channels: int, branch_channels: int) -> None:
        super().__init__()
        self.downsample = nn.Conv2d(channels, branch_channels, 2, stride=2)
        self.upsample = create_convolution(branch_channels, 4 * channels, 1)
        self.blocks = nn.ModuleList(ResidualBranch(branch_channels) for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        padding = (0, width % 2, 0, height % 2)
        branch = self.downsample(functional.pad(features, padding) if any(padding) else features)
        for block in self.blocks:
            branch = block(branch, residual=branch)
        if features.requires_grad or any(padding):
            return features + _pixel_shuffle(self.upsample(branch), 2)[..., :height, :width]
        # Add in place through a view, which needs no shuffled copy.
        subpixels = self.upsample(branch).unflatten(1, (2, 2, -1)).permute(0, 3, 4, 1, 5, 2)
        features.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).add_(subpixels)
        return features


class FilmResidualNet(nn.Module):
    """Predicts the residual of an initial estimate, working at a quarter of its resolution.

    Statistics of the frame scale and shift the features of each block (feature-wise linear
    modulation; Perez et al., 2018), so one small network serves all noise levels.

    Parameters
    ----------
    planes : int
        Number of input planes.
    conditions : int
        Length of the conditioning vector.
    channels : int
        Feature channels.
    blocks : int
        Number of residual blocks.
    wide : int, default 0
        Channels of a branch at an eighth of the resolution; 0 omits it.
    window_sigma : int, default 0
        The Gaussian window, as its standard deviation in pixels, of the statistics that the
        network is trained with. 0 stands for the whole frame.

    Attributes
    ----------
    halo : int
        Receptive field radius, in input pixels.
    """

    def __init__(
        self,
        planes: int,
        conditions: int,
        channels: int,
        blocks: int,
        wide: int = 0,
        window_sigma: int = 0,
    ) -> None:
        super().__init__()
        # Checkpoints key optimiser state by parameter index, so this order is part of the format.
        self.downsampled_branch = _DownsampledBranch(channels, wide) if wide else nn.Identity()
        self.head = create_convolution(planes * UNSHUFFLE_FACTOR**2, channels)
        self.first_convolutions, self.second_convolutions = (
            nn.ModuleList(create_convolution(channels, channels) for _ in range(blocks))
            for _ in range(2)
        )
        self.tail = create_convolution(channels, UNSHUFFLE_FACTOR**2)
        # A shift and a scale for the head and each block, the tail's scale, and the data weight.
        self.film_split_sizes = [channels] * (2 * blocks + 3) + [1]
        film_output = nn.Linear(FILM_HIDDEN_FEATURES, sum(self.film_split_sizes))
        self.film_generator = nn.Sequential(
            nn.Linear(conditions, FILM_HIDDEN_FEATURES),
            nn.SiLU(),
            nn.Linear(FILM_HIDDEN_FEATURES, FILM_HIDDEN_FEATURES),
            nn.SiLU(),
            film_output,
        )
        for parameter in (*self.tail.parameters(), *film_output.parameters()):
            nn.init.zeros_(parameter)
        self.halo = UNSHUFFLE_FACTOR * (2 * blocks + 2 + (10 if wide else 0))
        self.halo += -self.halo % CELL_PIXELS if window_sigma else 0
        self.window_sigma = window_sigma

    def forward(self, planes: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the residual and the data-consistency weight.

        Parameters
        ----------
        planes : Tensor, shape (batch, planes, h, w)
            `h` and `w` must be multiples of `UNSHUFFLE_FACTOR`, or of `CELL_PIXELS` with a window.
        conditions : Tensor, shape (batch, conditions)
            Statistics of each frame or, with a window, of each cell: (batch, rows, columns, ...).

        Returns
        -------
        residual : Tensor, shape (batch, h, w)
        data_weight : Tensor, shape (batch, 1[, rows, columns])
            Step size, from 0 to 2, of a data-consistency update.
        """
        with torch.autocast(planes.device.type, enabled=False):
            film_output = self.film_generator(conditions).movedim(-1, 1)
        *film_parameters, data_weight_logit = film_output.split(self.film_split_sizes, dim=1)
        if self.window_sigma:
            residual = run_tiled(self._predict_residual, planes, self.halo, *film_parameters)
        else:
            residual = run_tiled(
                lambda tile: self._predict_residual(tile, *film_parameters), planes, self.halo
            )
        return residual[:, 0], 2 * torch.sigmoid(data_weight_logit - 2)

    def _predict_residual(self, planes: Tensor, *film_parameters: Tensor) -> Tensor:
        *block_films, (tail_scale,) = batched(film_parameters, 2, strict=False)
        features = self.head(_pixel_unshuffle(planes.to(self.head.weight.dtype)), block_films[0])
        for first, second, film in zip(
            self.first_convolutions, self.second_convolutions, block_films[1:], strict=True
        ):
            if first is self.first_convolutions[-1]:
                features = self.downsampled_branch(features)
            features = second(first(features, film, slope=0), residual=features)
        subpixels = self.tail(modulate_features(features, None, tail_scale))
        return _pixel_shuffle(subpixels, UNSHUFFLE_FACTOR).float()


def _pixel_unshuffle(planes: Tensor) -> Tensor:
    """Pixel-unshuffle directly into channels-last order, several times faster than torch does."""
    batch_size, plane_count, height, width = planes.shape
    row_count, column_count = height // UNSHUFFLE_FACTOR, width // UNSHUFFLE_FACTOR
    if is_cpu_inference(planes):
        features = allocate_buffer((batch_size, row_count, column_count, 16 * plane_count))
        for image, output in zip(planes.contiguous().numpy(), features.numpy(), strict=True):
            unshuffle_by_4(image, output)
        return features.permute(0, 3, 1, 2)
    words = planes.contiguous().view(torch.int64)  # each row of a block is copied as 8-byte words
    words = words.reshape(batch_size, plane_count, row_count, UNSHUFFLE_FACTOR, column_count, -1)
    words = words.permute(0, 2, 4, 1, 3, 5).reshape(batch_size, row_count, column_count, -1)
    return words.contiguous().view(planes.dtype).permute(0, 3, 1, 2)


def _pixel_shuffle(features: Tensor, factor: int) -> Tensor:
    """Pixel-shuffle while keeping channels-last order."""
    batch_size, _, height, width = features.shape
    pixels: Tensor = features.unflatten(1, (factor, factor, -1)).permute(0, 4, 1, 5, 2, 3)
    return pixels.reshape(batch_size, factor * height, factor * width, -1).permute(0, 3, 1, 2)
