"""Reuse of the memory of feature maps on a CPU.

The C allocator returns large blocks to the system, so that each frame would fault them in again.
"""

import weakref
from collections import deque
from contextlib import suppress
from math import prod

import torch
from torch import Tensor

MAX_FREE_BUFFERS, MAX_BUFFER_VALUES = 3, 2**23  # so under 100 MiB are kept
_free_buffers = deque[Tensor](maxlen=MAX_FREE_BUFFERS)


def allocate_buffer(shape: tuple[int, ...]) -> Tensor:
    """Return an uninitialised float32 tensor, whose memory is reused once no view of it is left."""
    if (size := prod(shape)) > MAX_BUFFER_VALUES:
        return torch.empty(shape)
    buffer = torch.empty(0)
    with suppress(IndexError):
        buffer = _free_buffers.pop()
    if len(buffer) < size:
        buffer = torch.empty(size)
    array = buffer.numpy()[:size]  # the storage of the returned tensor keeps this alive
    weakref.finalize(array, _free_buffers.append, buffer)
    return torch.from_numpy(array).view(shape)
