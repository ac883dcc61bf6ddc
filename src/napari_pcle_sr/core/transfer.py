"""Transfers between host and device. Arrays that stay on the CPU never import torch."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np

from napari_pcle_sr.core.frames import Array

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as Device

type ArrayOrTensor = Array | Tensor


def is_on_gpu(values: object) -> TypeGuard[Tensor]:
    """Return whether `values` is a tensor on a device other than the CPU."""
    return getattr(getattr(values, "device", None), "type", "cpu") != "cpu"


def to_device(array: Array, device: str | Device | None) -> Tensor:
    """Upload an array. On CUDA the copy overlaps with kernels that are already queued.

    Parameters
    ----------
    array : ndarray
    device : str, torch.device or None
        None is the CPU.

    Returns
    -------
    Tensor
        May share memory with `array`, so it must not be modified.
    """
    import torch

    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    device = torch.device(device or "cpu")
    if device.type != "cuda":
        return tensor.to(device)
    compute_stream = torch.cuda.current_stream(device)
    copy_stream = _get_copy_stream(device, "upload")
    with torch.cuda.stream(copy_stream):
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    compute_stream.wait_stream(copy_stream)
    tensor.record_stream(compute_stream)
    return tensor


def to_device_float(array: Array, device: str | Device | None) -> Tensor:
    """Upload an array as float32. uint8 is converted on the device, to transfer fewer bytes."""
    return to_device(array if array.dtype == np.uint8 else array.astype(np.float32), device).float()


def to_numpy(values: ArrayOrTensor) -> Array:
    """Return `values` as a NumPy array, downloading it if necessary."""
    return values if isinstance(values, np.ndarray) else values.contiguous().cpu().numpy()


def start_download(values: ArrayOrTensor) -> Callable[[], Array]:
    """Start a copy to the host. On CUDA it overlaps with kernels that are queued later.

    Returns
    -------
    callable
        Blocks until the copy is complete, and returns the array.
    """
    if not is_on_gpu(values) or values.device.type != "cuda":
        return partial(to_numpy, values)
    import torch

    source, copy_stream = values.contiguous(), _get_copy_stream(values.device, "download")
    destination = torch.empty(source.shape, dtype=source.dtype, pin_memory=True)
    copy_stream.wait_stream(torch.cuda.current_stream(source.device))
    with torch.cuda.stream(copy_stream):
        destination.copy_(source, non_blocking=True)
    completion_event = copy_stream.record_event()

    def wait_for_download(source: Tensor) -> Array:  # keeps `source` alive during the copy
        completion_event.synchronize()
        return destination.numpy()

    return partial(wait_for_download, source)


def concatenate_batches(batches: Sequence[ArrayOrTensor]) -> ArrayOrTensor:
    """Concatenate along the first axis, on the GPU if any batch is there."""
    if (gpu_batch := next(filter(is_on_gpu, batches), None)) is None:
        return np.concatenate([to_numpy(batch) for batch in batches])
    import torch

    device = gpu_batch.device
    return torch.cat(
        [to_device(batch, device) if isinstance(batch, np.ndarray) else batch for batch in batches]
    )


def move_channels_last[Images: ArrayOrTensor](images: Images) -> Images:
    """Return a (batch, h, w, c) view of (batch, c, h, w) images."""
    return cast(Images, images.swapaxes(1, 2).swapaxes(2, 3))


@cache
def _get_copy_stream(device: Device, direction: str) -> Any:
    """Return the one CUDA stream of this device and transfer direction."""
    import torch

    return torch.cuda.Stream(device)
