"""Process-wide memory tuning. Each function is a no-op until `enable_process_tuning` is called.

A plugin must not change the garbage collector or the allocator of its host's process.
"""

import ctypes
import gc
import sys
from threading import Event

import numpy as np

from napari_pcle_sr.core.process import tune_allocator

_enabled = Event()


def enable_process_tuning() -> None:
    """Declare that this package owns the process, and tune the allocator."""
    _enabled.set()
    tune_allocator()


def freeze_gc() -> None:
    """Exclude all current objects from garbage collection, which shortens its pauses."""
    if _enabled.is_set():
        gc.freeze()


def unfreeze_gc() -> None:
    """Undo `freeze_gc`."""
    if _enabled.is_set():
        gc.unfreeze()


def trim_heap() -> None:
    """Return free memory to the system. glibc keeps each thread's arena at its peak size."""
    if not _enabled.is_set() or sys.platform != "linux":
        return
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        # malloc_trim skips the top chunk of a worker's arena. Only free() releases it, once large.
        blocks = [np.empty(2**20, np.uint8) for _ in range(64)]
        while blocks:
            del blocks[0]  # in address order, so that they coalesce into the top chunk at once
        malloc_trim(0)
