"""Lazy frames as layer data: the true frames for scripts, and one frame for the canvas."""

from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.ui.workarounds.slicing import (
    call_before_insertion,
    crop_slices,
    redirect_slicing,
)

if TYPE_CHECKING:
    from napari.components import ViewerModel
    from napari.layers import Image

MAX_READ_BYTES = 2**31
READ_ONLY_ARRAY_METHODS = frozenset({
    "all", "any", "argmax", "argmin", "astype", "clip", "copy", "cumsum", "flatten", "max", "mean",
    "min", "nonzero", "prod", "ravel", "reshape", "round", "squeeze", "std", "sum", "swapaxes",
    "take", "tobytes", "tolist", "transpose", "var",
})  # fmt: skip


class LazyArray(NDArrayOperatorsMixin):
    """A read-only array that computes only the frames that are indexed.

    Operators, NumPy functions and methods such as `mean` read every frame and return NumPy
    arrays. A read of more than `MAX_READ_BYTES` raises `InputError`.

    Parameters
    ----------
    frames : Frames, shape (t, h, w[, c])
    comparison : Comparison, optional
        The comparison that the frames belong to.
    label : str, default ""
        The frames' label in `comparison`; empty for a derived map.
    """

    def __init__(
        self, frames: Frames, comparison: Comparison | None = None, label: str = ""
    ) -> None:
        self.frames = frames
        self.comparison, self.label = comparison, label
        self.shape, self.dtype = frames.shape, frames.dtype
        self.ndim, self.size = len(self.shape), prod(self.shape)
        self.itemsize = np.dtype(self.dtype).itemsize
        self.nbytes = self.size * self.itemsize

    @property
    def T(self) -> Array:
        return self[:].T

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        time_key, *image_key = key if isinstance(key, tuple) and key else (key,)
        if isinstance(time_key, slice):
            return np.asarray(self._read_frames(range(len(self))[time_key])[:, *image_key])
        if isinstance(time_key, int | np.integer):
            return np.asarray(self.frames[range(len(self))[time_key]][*image_key,])
        return np.asarray(self[:][key])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(output, LazyArray) for output in kwargs.get("out", ())):
            raise TypeError("This layer's data is read-only; copy it with numpy.array(layer.data).")
        arrays = (value[:] if isinstance(value, LazyArray) else value for value in inputs)
        return getattr(ufunc, method)(*arrays, **kwargs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in READ_ONLY_ARRAY_METHODS:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return lambda *args, **kwargs: getattr(self[:], name)(*args, **kwargs)

    def __deepcopy__(self, memo: object) -> LazyArray:
        """Share the frames with a duplicated layer."""
        return LazyArray(self.frames, self.comparison, self.label)

    def _read_frames(self, indices: range) -> Array:
        frame_dtype = np.dtype((self.dtype, self.shape[1:]))
        if (byte_count := len(indices) * frame_dtype.itemsize) > MAX_READ_BYTES:
            raise InputError(
                f"{len(indices):,} frames need {byte_count / 2**30:.1f} GiB, above the limit of "
                f"{MAX_READ_BYTES / 2**30:g} GiB per read. Index fewer frames, or export them."
            )
        return np.fromiter((self.frames[index] for index in indices), frame_dtype, len(indices))


class DisplayedFrame(NamedTuple):
    """What the canvas shows at any frame index of a layer whose data is `array`."""

    array: LazyArray
    image: Array
    first_column: int = 0  # the columns before it are not drawn


# A layer that is absent, such as a duplicate, reads its frame from its data.
displayed_frames: WeakKeyDictionary[Image, DisplayedFrame] = WeakKeyDictionary()


class _SingleFrameView:
    """What napari slices on the GUI thread. A slice of several frames is one blank pixel."""

    def __init__(self, array: LazyArray, displayed: DisplayedFrame | None) -> None:
        self._array, self._displayed = array, displayed

    def __getitem__(self, key: tuple[int | slice, ...]) -> Array:
        array, (time_key, *image_key) = self._array, key
        indices = range(len(array))[time_key]
        if isinstance(indices, range) and len(indices) != 1:  # the 3-D view, or rolled axes
            origin_key = [slice(None) if isinstance(part, slice) else 0 for part in image_key]
            return np.zeros((1, 1, 1, *array.shape[3:]), array.dtype)[:, *origin_key]
        if not self._displayed or self._displayed.array is not array:
            return array[key]
        image = np.asarray(self._displayed.image[*image_key,])
        return image if isinstance(indices, int) else image[None]


def limit_layer_slicing(layer: Image) -> None:
    """Make the canvas show the layer's entry in `displayed_frames`, or read one frame."""

    def get_display_data(data: Any) -> Any:
        is_lazy = isinstance(data, LazyArray)
        return _SingleFrameView(data, displayed_frames.get(layer)) if is_lazy else data

    def get_first_column() -> int:
        displayed = displayed_frames.get(layer)
        return displayed.first_column if displayed and displayed.array is layer.data else 0

    redirect_slicing(layer, get_display_data)
    crop_slices(layer, get_first_column)


def limit_viewer_slicing(viewer: ViewerModel) -> None:
    """Apply `limit_layer_slicing` to every layer with a `LazyArray` that is added from now on.

    This covers the layers that napari constructs: those of our reader, and duplicates.
    """
    call_before_insertion(viewer.layers, _limit_if_lazy)


def _limit_if_lazy(layer: Any) -> None:
    if isinstance(layer.data, LazyArray):
        limit_layer_slicing(layer)
