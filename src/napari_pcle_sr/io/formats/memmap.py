"""Read memory-mapped arrays frame by frame."""

from math import prod
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.io.reading import FormatError, translate_read_errors


def stream_memmap(array: Array) -> Frames:
    """Replace a read-only memory map by file reads, as mapped pages count as resident memory.

    Any other array is returned unchanged.
    """
    if not isinstance(array, np.memmap) or array.mode != "r" or not array.flags.c_contiguous:
        return array
    base = array
    while isinstance(base.base, np.memmap):  # a slice inherits the `offset` of its base
        base = base.base
    offset = base.offset + array.ctypes.data - base.ctypes.data
    path, shape, dtype = Path(str(array.filename)), array.shape, array.dtype
    frame_bytes = prod(shape[1:]) * dtype.itemsize

    def read_frame(index: int) -> Array:
        return read_raw_frame(path, dtype, shape[1:], offset + index * frame_bytes)

    return LazyFrames(read_frame, shape, dtype.newbyteorder("="))


def read_raw_frame(path: Path, dtype: np.dtype, shape: tuple[int, ...], offset: int) -> Array:
    """Read an uncompressed array of `shape` at byte `offset`, in native byte order."""
    with translate_read_errors(path, "as it was when opened", ()):
        values = np.fromfile(path, dtype, prod(shape), offset=offset)
        if values.size != prod(shape):
            raise FormatError("the file was truncated after it was opened")
    return values.reshape(shape).astype(dtype.newbyteorder("="), copy=False)
