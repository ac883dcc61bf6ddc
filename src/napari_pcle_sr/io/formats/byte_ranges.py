"""A read-only file object over scattered parts of a file."""

import io
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any


class ByteRangeReader(io.RawIOBase):
    """The `byte_ranges` of the file at `path`, concatenated into one seekable stream."""

    def __init__(self, path: Path, byte_ranges: Sequence[range]) -> None:
        self._byte_ranges, self._position = byte_ranges, 0
        self._starts = list(accumulate(map(len, byte_ranges), initial=0))
        self._path = path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(offset + (0, self._position, self._starts[-1])[whence], 0)
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        index = bisect_right(self._starts, self._position) - 1
        if index == len(self._byte_ranges):
            return 0
        remainder = self._byte_ranges[index][self._position - self._starts[index] :]
        with self._path.open("rb", buffering=0) as file:
            file.seek(remainder.start)
            byte_count = file.readinto(memoryview(buffer)[: len(remainder)])
        self._position += byte_count
        return byte_count
