"""Process-wide settings. Only our own command and launcher apply them, never the library."""

import numpy as np

# Just under glibc's 32 MiB cap on the dynamic mmap threshold.
THRESHOLD_BLOCK_BYTES = 31 * 2**20


def tune_allocator() -> None:
    """Make glibc keep freed memory, so that each network layer does not fault its pages in again.

    Freeing a memory-mapped block raises M_MMAP_THRESHOLD to its size and M_TRIM_THRESHOLD to
    twice that (see mallopt(3)). Other allocators are unaffected.
    """
    np.empty(THRESHOLD_BLOCK_BYTES, np.uint8)
