"""Single-pass CPU versions of the filters in `planes`, for contiguous float32 (k, h, w)."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import compile_kernel
from napari_pcle_sr.core.simd import copy_pair

BLOCK_SAMPLES = 512  # whose weights are computed at once, in vector registers


@compile_kernel()
def blur_binomial(planes: Array, output: Array) -> None:
    """Convolve both axes with [1 2 1] / 4, replicating the border."""
    _, height, width = planes.shape
    sums = np.empty(width + 2, np.float32)
    # Indexing keeps arrays contiguous for Numba, and loops from 0 need no negative-index check.
    centres, rights = sums[1:], sums[2:]
    for index in range(len(planes)):
        for y in range(height):
            above, below = planes[index, max(y - 1, 0)], planes[index, min(y + 1, height - 1)]
            row, output_row = planes[index, y], output[index, y]
            for x in range(width):
                centres[x] = (below[x] + row[x]) + (row[x] + above[x])
            sums[0], sums[-1] = sums[1], sums[-2]
            for x in range(width):
                total = (rights[x] + centres[x]) + (centres[x] + sums[x])
                output_row[x] = total * np.float32(1 / 16)


@compile_kernel()
def dilate_3x3(planes: Array, output: Array) -> None:
    """Take the maximum of each 3 x 3 neighbourhood. NaN propagates."""
    _, height, width = planes.shape
    maxima = np.empty(width + 2, np.float32)
    centres, rights = maxima[1:], maxima[2:]
    for index in range(len(planes)):
        for y in range(height):
            above, below = planes[index, max(y - 1, 0)], planes[index, min(y + 1, height - 1)]
            row, output_row = planes[index, y], output[index, y]
            for x in range(width):
                centres[x] = np.maximum(np.maximum(above[x], row[x]), below[x])
            maxima[0], maxima[-1] = maxima[1], maxima[-2]
            for x in range(width):
                output_row[x] = np.maximum(np.maximum(maxima[x], centres[x]), rights[x])


@compile_kernel()
def downsample_by_2(planes: Array, output: Array) -> None:
    """Average 2 x 2 blocks."""
    for index in range(len(output)):
        for y in range(output.shape[1]):
            upper, lower, output_row = (
                planes[index, 2 * y],
                planes[index, 2 * y + 1],
                output[index, y],
            )
            for x in range(output.shape[2]):
                total = (upper[2 * x] + lower[2 * x]) + (upper[2 * x + 1] + lower[2 * x + 1])
                output_row[x] = total * np.float32(0.25)


@compile_kernel({"contract"})
def resize_bilinear(planes: Array, output: Array) -> None:
    """Interpolate linearly between pixel centres, along the rows first."""
    (_, height, width), (_, output_height, output_width) = planes.shape, output.shape
    columns = ((np.arange(output_width) + 0.5) * width / output_width - 0.5).clip(0, width - 1)
    lefts = columns.astype(np.uint32)
    rights = np.minimum(lefts + 1, width - 1).astype(np.uint32)
    fractions = (columns - lefts).astype(np.float32)
    rows = np.empty((height, output_width), np.float32)
    for index in range(len(output)):
        for y in range(height):
            row, resized = planes[index, y], rows[y]
            for x in range(output_width):
                resized[x] = row[lefts[x]] + fractions[x] * (row[rights[x]] - row[lefts[x]])
        for y in range(output_height):
            position = min(max((y + 0.5) * height / output_height - 0.5, 0), height - 1)
            upper, lower = rows[int(position)], rows[min(int(position) + 1, height - 1)]
            fraction, output_row = np.float32(position - int(position)), output[index, y]
            for x in range(output_width):
                output_row[x] = upper[x] + fraction * (lower[x] - upper[x])


@compile_kernel({"contract"}, inline=True)
def _locate_taps(coordinates: Array, side: int, is_clamped: bool, taps: Array) -> None:
    """Fill the rows of `taps` with the first of two adjacent pixels, and the weight of each."""
    zero, one, half = np.float32(0), np.float32(1), np.float32(0.5)
    scale, max_first = np.float32(side / 2), np.float32(side - 2)
    low, high = (zero, max_first + one) if is_clamped else (-one, np.float32(side))
    firsts, first_weights, second_weights = taps[0], taps[1], taps[2]
    for index in range(len(coordinates)):
        position = (coordinates[index] + one) * scale - half
        position = min(position if position > low else low, high)  # NaN gives `low`
        first = min(max(np.floor(position), zero), max_first)
        firsts[index] = first
        first_weights[index] = max(one - abs(position - first), zero)
        second_weights[index] = max(one - abs(position - first - one), zero)


@compile_kernel({"contract"})
def sample_bilinear(planes: Array, x: Array, y: Array, is_clamped: bool, output: Array) -> None:
    """Interpolate planes of at least 2 x 2 at normalised `x` and `y`, (n,), into (k, n).

    Outside a plane, its border is replicated if `is_clamped`, and its values are 0 otherwise.
    """
    _, height, width = planes.shape
    taps, starts = np.empty((2, 3, BLOCK_SAMPLES), np.float32), np.empty(BLOCK_SAMPLES, np.uint32)
    lefts, left_weights, right_weights = taps[0, 0], taps[0, 1], taps[0, 2]
    tops, upper_weights, lower_weights = taps[1, 0], taps[1, 1], taps[1, 2]
    # A horizontal pair of pixels is copied at once, so that the sums vectorise.
    upper_pairs = np.empty(2 * BLOCK_SAMPLES, np.float32)
    lower_pairs = np.empty(2 * BLOCK_SAMPLES, np.float32)
    for first in range(0, len(x), BLOCK_SAMPLES):
        count = min(BLOCK_SAMPLES, len(x) - first)
        _locate_taps(x[first : first + count], width, is_clamped, taps[0])
        _locate_taps(y[first : first + count], height, is_clamped, taps[1])
        for index in range(count):
            starts[index] = np.int32(tops[index]) * width + np.int32(lefts[index])
        for plane_index in range(len(planes)):
            upper, samples = planes[plane_index].reshape(-1), output[plane_index, first:]
            lower = upper[width:]
            for index in range(count):
                copy_pair(upper, starts[index], upper_pairs, 2 * index)
                copy_pair(lower, starts[index], lower_pairs, 2 * index)
            for index in range(count):
                left, right = left_weights[index], right_weights[index]
                above = left * upper_pairs[2 * index] + right * upper_pairs[2 * index + 1]
                below = left * lower_pairs[2 * index] + right * lower_pairs[2 * index + 1]
                samples[index] = upper_weights[index] * above + lower_weights[index] * below


@compile_kernel()
def unshuffle_by_4(planes: Array, output: Array) -> None:
    """Rearrange 4 x 4 blocks of (k, h, w) as the channels of (h / 4, w / 4, 16 k)."""
    channel_count = output.shape[2]
    for y in range(planes.shape[1]):
        output_row = output[y // 4].reshape(-1)
        for index in range(len(planes)):
            row, target = planes[index, y], output_row[16 * index + 4 * (y % 4) :]
            for block in range(output.shape[1]):
                for x in range(4):
                    # Unsigned indices skip Numba's negative-index check.
                    target[np.uintp(block * channel_count + x)] = row[4 * block + x]
