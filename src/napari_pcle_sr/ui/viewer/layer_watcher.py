"""Notification when another plugin changes a layer's data."""

import zlib
from collections.abc import Callable

import numpy as np
from napari.layers import Image


class LayerWatcher:
    """Calls `callback` when `layer.data` is assigned, or is modified in place and refreshed.

    napari announces a refresh, a move of the slider and a change of visibility by the same event,
    so a checksum of the last frame tells them apart. Lazy data is never read.
    """

    def __init__(self, layer: Image, callback: Callable[[], object]) -> None:
        self.layer, self._callback = layer, callback
        self._data, self._checksum = layer.data, self._compute_checksum()
        self._is_refresh_reported = False
        layer.events.data.connect(self._on_assigned)
        layer.events.set_data.connect(self.check_for_change)

    def close(self) -> None:
        """Stop watching."""
        self.layer.events.data.disconnect(self._on_assigned)
        self.layer.events.set_data.disconnect(self.check_for_change)

    def _on_assigned(self) -> None:
        is_reported = self._is_refresh_reported and self.layer.data is self._data
        self._is_refresh_reported = False
        if not is_reported or self._compute_checksum() != self._checksum:
            self._report_change()

    def check_for_change(self) -> None:
        """Call `callback` if the data was modified in place."""
        if self.layer.data is self._data and self._compute_checksum() != self._checksum:
            self._is_refresh_reported = True  # assigning the same array refreshes first
            self._report_change()

    def _report_change(self) -> None:
        self._data, self._checksum = self.layer.data, self._compute_checksum()
        self._callback()

    def _compute_checksum(self) -> int | None:
        if not isinstance(data := self.layer.data, np.ndarray):
            return None
        return zlib.crc32(np.ascontiguousarray(data[(-1,) * (self.layer.ndim - 2)]))
