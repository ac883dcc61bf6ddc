"""Filtering and resampling of tensors of shape (..., h, w), on any device.

Coordinates are (x, y), normalised from -1 to 1 across a plane. Filters replicate the border.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging import plane_kernels


def is_cpu_inference(tensor: Tensor) -> bool:
    """Return whether a compiled kernel can stand in for torch: float32 on a CPU, no gradient."""
    return (
        tensor.device.type == "cpu" and tensor.dtype == torch.float32 and not tensor.requires_grad
    )


def blur_binomial(planes: Tensor, passes: int = 1) -> Tensor:
    """Convolve both axes with [1 2 1] / 4. Each pass adds 0.5 px² of variance."""
    for _ in range(passes):
        if is_cpu_inference(planes):
            planes = _run_kernel(plane_kernels.blur_binomial, planes, planes.shape)
            continue
        sums = _pad_replicate(planes)
        sums = sums[..., 1:, :] + sums[..., :-1, :]
        sums = sums[..., 1:, :] + sums[..., :-1, :]
        sums = sums[..., 1:] + sums[..., :-1]
        planes = (sums[..., 1:] + sums[..., :-1]).mul_(1 / 16)
    return planes


def downsample_by_2(planes: Tensor) -> Tensor:
    """Average 2 x 2 blocks. The height and the width must be even."""
    if is_cpu_inference(planes):
        shape = tuple(side // 2 for side in planes.shape)
        return _run_kernel(plane_kernels.downsample_by_2, planes, shape)
    row_sums = planes[..., ::2, :] + planes[..., 1::2, :]
    return (row_sums[..., ::2] + row_sums[..., 1::2]).mul_(0.25)


def downsample_by_4(planes: Tensor) -> Tensor:
    """Average blocks of about 4 x 4 pixels, at any size; adaptive pooling on MPS cannot."""
    if planes.shape[-1] % 4 or planes.shape[-2] % 4:
        planes = resize_bilinear(planes, tuple(side + -side % 4 for side in planes.shape))
    return downsample_by_2(downsample_by_2(planes))


def dilate_3x3(planes: Tensor) -> Tensor:
    """Return the maximum of each 3 x 3 neighbourhood."""
    if is_cpu_inference(planes):
        return _run_kernel(plane_kernels.dilate_3x3, planes, planes.shape)
    padded = _pad_replicate(planes)
    maxima = padded[..., :-2, :].maximum(padded[..., 1:-1, :]).maximum(padded[..., 2:, :])
    return maxima[..., :-2].maximum(maxima[..., 1:-1]).maximum(maxima[..., 2:])


def compute_gradients(planes: Tensor) -> Tensor:
    """Return central differences along x and y, per pixel, with shape (2, ..., h, w)."""
    padded = _pad_replicate(planes)
    difference_x = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    difference_y = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return torch.stack([difference_x, difference_y]).mul_(0.5)


def resize_bilinear(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Resize the last two axes to `shape[-2:]`, without antialiasing."""
    if is_cpu_inference(planes):
        return _run_kernel(plane_kernels.resize_bilinear, planes, shape)
    batch = planes.reshape(-1, 1, *planes.shape[-2:])
    batch = functional.interpolate(batch, shape[-2:], mode="bilinear")
    return batch.reshape(*planes.shape[:-2], *shape[-2:])


def sample_bilinear(planes: Tensor, coordinates: Tensor, padding: str = "border") -> Tensor:
    """Interpolate planes at normalised coordinates.

    Parameters
    ----------
    planes : Tensor, shape (batch, c, h, w)
    coordinates : Tensor, shape (batch, 2, p, q)
    padding : {"border", "zeros", "reflection"}, default "border"
        How coordinates outside the plane are sampled.

    Returns
    -------
    Tensor, shape (batch, c, p, q)
    """
    if (
        is_cpu_inference(planes)
        and is_cpu_inference(coordinates)
        and padding in ("border", "zeros")
        and min(planes.shape[2:]) >= 2
    ):
        samples = torch.empty(*planes.shape[:2], *coordinates.shape[2:])
        batches = planes.numpy(), coordinates.numpy(), samples.flatten(2).numpy()
        for images, (x, y), output in zip(*batches, strict=True):
            plane_kernels.sample_bilinear(
                np.ascontiguousarray(images), x.ravel(), y.ravel(), padding == "border", output
            )
        return samples
    grid = coordinates.permute(0, 2, 3, 1)
    return functional.grid_sample(planes, grid, padding_mode=padding, align_corners=False)


@lru_cache(maxsize=32)
def get_pixel_coordinates(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return the normalised coordinates (2, h, w) of the pixel centres. Cached: do not modify."""
    with torch.inference_mode(False):
        y, x = ((torch.arange(side, device=device) * 2 + 1) / side - 1 for side in shape[-2:])
        return torch.stack(torch.meshgrid(x, y, indexing="xy"))


@lru_cache(maxsize=32)
def get_size_tensor(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return width and height with shape (2, 1, 1). Cached, as creating it synchronises a GPU."""
    with torch.inference_mode(False):
        size = torch.tensor([shape[-1], shape[-2]], dtype=torch.float32, device=device)
        return size.view(2, 1, 1)


def _pad_replicate(planes: Tensor) -> Tensor:
    batch = functional.pad(planes.reshape(-1, *planes.shape[-2:]), (1, 1, 1, 1), "replicate")
    return batch.reshape(*planes.shape[:-2], *batch.shape[-2:])


def _run_kernel(
    kernel: Callable[[Array, Array], None], planes: Tensor, shape: tuple[int, ...]
) -> Tensor:
    """Apply one of `plane_kernels`, giving planes of `shape[-2:]`."""
    inputs = planes.contiguous().numpy().reshape(-1, *planes.shape[-2:])
    outputs = torch.empty((*planes.shape[:-2], *shape[-2:]))
    kernel(inputs, outputs.numpy().reshape(len(inputs), *shape[-2:]))
    return outputs
