"""The Numba kernel of SSIM. It has its own module because Numba is slow to import."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import compile_kernel


@compile_kernel(fastmath={"contract"})
def compute_window_moments(
    image: Array, reference: Array, offset: np.float32, window: tuple[np.float32, ...]
) -> Array:
    """Return the `moments` of `compute_local_ssim`, by separable correlation without padding.

    `window` is a tuple so that its length is a compile-time constant.
    """
    tap_count, (height, width) = len(window), image.shape
    output_width = width - tap_count + 1
    rows = np.empty((4, width), np.float32)
    filtered_rows = np.empty((4, height, output_width), np.float32)
    for y in range(height):
        for x in range(width):
            total = image[y, x] + reference[y, x] - offset
            difference = image[y, x] - reference[y, x]
            rows[0, x], rows[1, x] = total, difference
            rows[2, x], rows[3, x] = total**2, difference**2
        for plane in range(4):
            _correlate_strided(rows[plane], 1, window, filtered_rows[plane, y])
    moments = np.empty((4, height - tap_count + 1, output_width), np.float32)
    for plane in range(4):
        _correlate_strided(
            filtered_rows[plane].ravel(), output_width, window, moments[plane].ravel()
        )
    return moments


@compile_kernel(fastmath={"contract"})
def _correlate_strided(
    values: Array, stride: int, window: tuple[np.float32, ...], output: Array
) -> None:
    """Correlate flat `values` with `window`, whose taps are `stride` elements apart."""
    for index in range(len(output)):
        mean = np.float32(0)
        for tap in range(len(window)):
            mean += window[tap] * values[np.uint64(index + tap * stride)]
        output[index] = mean
