"""Inference in bounded memory, on overlapping full-width tiles (strips)."""

from collections.abc import Callable

import torch
from torch import Tensor

from napari_pcle_sr.core.progress import report_progress

STRIP_PIXELS = 2**19  # target size of one strip of one image, excluding its halo


def run_tiled(network: Callable[..., Tensor], planes: Tensor, halo: int, *maps: Tensor) -> Tensor:
    """Compute `network(planes, *maps)` strip by strip.

    Parameters
    ----------
    network : callable
        A fully convolutional function, which may upscale by an integer factor.
    planes : Tensor, shape (..., h, w)
    halo : int
        The network's receptive field radius, in rows. If it is a multiple of 8 or 16, every
        strip starts at a multiple of that.
    *maps : Tensor, shape (..., h / n, any)
        Further inputs at a lower resolution, where n divides both `halo` and 16.

    Returns
    -------
    Tensor
        The strips' outputs without their halos, concatenated along the rows.
    """
    height, width = planes.shape[-2:]
    strip_height = max(STRIP_PIXELS // width // 16 * 16, 8 * halo)
    if height <= strip_height:
        return network(planes, *maps)
    outputs = []
    for top in range(0, height, strip_height):
        report_progress("Reconstructing", top, height)
        halo_top = max(top - halo, 0)
        strip, *map_strips = (
            _crop_rows(tensor, halo_top, top + strip_height + halo, height)
            for tensor in (planes, *maps)
        )
        output = network(strip, *map_strips)
        scale = output.shape[-2] // strip.shape[-2]
        first_row = scale * (top - halo_top)
        outputs.append(output[..., first_row : first_row + scale * strip_height, :])
    return torch.cat(outputs, dim=-2)


def _crop_rows(tensor: Tensor, start: int, stop: int, height: int) -> Tensor:
    """Crop the rows of `tensor` that lie from `start` to `stop` in an image of `height` rows."""
    row_count = tensor.shape[-2]
    return tensor[..., start * row_count // height : stop * row_count // height, :]
