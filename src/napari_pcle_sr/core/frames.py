"""Lazy sequences of frames. Time is the first axis and channels the last."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
MIN_OPAQUE_FRACTION = 0.5


class Frames(Protocol):
    """A sequence of frames that any thread can index. A NumPy array satisfies this protocol."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Array: ...


class LazyFrames:
    """Frames that are read or computed on access.

    Parameters
    ----------
    read_frame : callable
        Returns the frame at a non-negative index.
    shape : tuple of int
        The frame count, followed by the shape of one frame.
    dtype : dtype
        The frames' data type.
    """

    def __init__(
        self, read_frame: Callable[[int], Array], shape: tuple[int, ...], dtype: DTypeLike
    ) -> None:
        self._read_frame, self.shape, self.dtype = read_frame, shape, np.dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int, /) -> Array:
        return self._read_frame(range(len(self))[index])

    def snap_sample_index(self, index: int) -> int:
        """Return an index near `index` that is quick to read, for when any nearby frame will do."""
        return index


def stack_frames(frames: Frames, indices: Iterable[int]) -> Array:
    """Return the frames at `indices` as one array."""
    return np.array([frames[index] for index in indices])


def sample_frames_evenly(frames: Frames, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced frames as one array."""
    indices = np.linspace(0, len(frames) - 1, min(max_count, len(frames)), dtype=int)
    if isinstance(frames, LazyFrames):
        return stack_frames(frames, map(frames.snap_sample_index, indices.tolist()))
    return stack_frames(frames, indices)


def has_colour(shape: tuple[int, ...], spatial_ndim: int = 2) -> bool:
    """Return whether an RGB or RGBA axis follows the spatial axes (2 for images, 1 for signals)."""
    return len(shape) > spatial_ndim and shape[-1] in (3, 4)


def has_channels(shape: tuple[int, ...]) -> bool:
    """Infer whether an array of shape ([t,] h, w[, c]) ends in a channel axis."""
    return len(shape) > 3 or (len(shape) == 3 and shape[-1] in (2, 3, 4))


def drop_alpha(image: Array) -> Array:
    """Drop the last of four channels, (..., h, w, 4), if most of it has the opaque value."""
    if image.ndim < 3 or image.shape[-1] != 4:
        return image
    opaque = (np.iinfo(image.dtype).max,) if image.dtype.kind == "u" else (1, 255)
    is_alpha = np.isin(image[..., ::4, ::4, 3], opaque).mean() > MIN_OPAQUE_FRACTION
    return image[..., :3] if is_alpha else image


def to_grey(image: Array) -> Array:
    """Reduce one image, (h, w[, c]), to float32 (h, w): the luminance of RGB, else the mean."""
    if image.ndim == 2:
        return np.asarray(image, np.float32)
    channel_count = (image := drop_alpha(image)).shape[-1]
    mean_weights = np.full(channel_count, 1 / channel_count, np.float32)
    return np.asarray(image @ (LUMA_WEIGHTS if channel_count == 3 else mean_weights), np.float32)
