"""A least-recently-used cache that computes its missing values in batches."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from threading import Lock


class BatchLRUCache[K, V]:
    """A thread-safe LRU cache whose capacity follows the largest request.

    Parameters
    ----------
    extra_capacity : int
        Number of entries kept beyond the size of the largest request so far.
    """

    def __init__(self, extra_capacity: int) -> None:
        self._extra_capacity = extra_capacity
        self._max_request_size = 0
        self._entries = OrderedDict[K, V]()
        self._lock = Lock()

    def get(self, keys: Sequence[K], compute_values: Callable[[list[K]], Sequence[V]]) -> list[V]:
        """Return the values of `keys`, calling `compute_values` once with all cache misses."""
        with self._lock:
            values = {key: self._entries[key] for key in keys if key in self._entries}
        if missing_keys := [key for key in dict.fromkeys(keys) if key not in values]:
            values.update(zip(missing_keys, compute_values(missing_keys), strict=True))
        with self._lock:
            for key, value in values.items():
                self._entries[key] = value
                self._entries.move_to_end(key)
            self._max_request_size = max(self._max_request_size, len(values))
            while len(self._entries) > self._max_request_size + self._extra_capacity:
                self._entries.popitem(last=False)
        return [values[key] for key in keys]
