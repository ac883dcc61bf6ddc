"""Lazy frames with a cache of those most recently read."""

from collections import OrderedDict
from collections.abc import Callable
from math import prod
from threading import Lock

from numpy.typing import DTypeLike

from napari_pcle_sr.core.frames import Array, LazyFrames

CACHE_BYTES = 64 * 2**20
MIN_CACHED_FRAMES = 4
MAX_CACHED_FRAMES = 256


class CachedFrames(LazyFrames):
    """`LazyFrames` with a first-in, first-out cache.

    `read_frame` is called by one thread at a time. Frames are shared, so they are read-only.

    Attributes
    ----------
    capacity : int
        Number of frames that the cache holds.
    """

    def __init__(
        self, read_frame: Callable[[int], Array], shape: tuple[int, ...], dtype: DTypeLike
    ) -> None:
        super().__init__(read_frame, shape, dtype)
        frame_bytes = prod(shape[1:]) * self.dtype.itemsize
        self.capacity = min(max(CACHE_BYTES // frame_bytes, MIN_CACHED_FRAMES), MAX_CACHED_FRAMES)
        self._cache: OrderedDict[int, Array] = OrderedDict()
        self._read_lock = Lock()

    def __getitem__(self, index: int, /) -> Array:
        index = range(len(self))[index]
        if (frame := self._cache.get(index)) is None:  # a cache hit never waits for the lock
            with self._read_lock:
                if (frame := self._cache.get(index)) is None:
                    self._store_frame(index, frame := self._read_frame(index))
        return frame

    def _store_frame(self, index: int, frame: Array) -> None:
        frame.flags.writeable = False
        self._cache[index] = frame
        if len(self._cache) > self.capacity:
            self._cache.popitem(last=False)
