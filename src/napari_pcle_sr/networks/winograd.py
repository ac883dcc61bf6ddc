"""3 x 3 convolution on a CPU by Winograd's F(4 x 4, 3 x 3), with a quarter of the multiplications.

Each tile of 6 x 6 input pixels is transformed, multiplied by the transformed weights at each of its
36 positions, and transformed back to 4 x 4 output pixels. Results differ from a direct convolution
by rounding error only, about 1e-5 of the features' magnitude.

References
----------
Lavin and Gray, "Fast algorithms for convolutional neural networks", CVPR 2016.
"""

from threading import Lock
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import compile_kernel
from napari_pcle_sr.core.simd import (
    LANE_COUNT,
    broadcast_scalar,
    load_vector,
    store_vector,
    take_maximum,
)

CHUNK_TILES = 24  # transformed at once, to fit the L2 cache; a multiple of the 6 multiplied at once
WEIGHT_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_PARALLEL_LOCK = Lock()  # Numba's fallback thread pool aborts on concurrent use


def transform_weights(weights: Tensor) -> Array:
    """Convert weights (out, in, 3, 3) to (ceil(out / 16), 36, in, 16), padding with zeros."""
    transformed = WEIGHT_TRANSFORM @ weights.detach().double().numpy() @ WEIGHT_TRANSFORM.T
    transformed = np.pad(transformed, [(0, -len(weights) % LANE_COUNT), (0, 0), (0, 0), (0, 0)])
    blocks = transformed.reshape(-1, LANE_COUNT, weights.shape[1], 36).transpose(0, 3, 2, 1)
    # torch aligns its memory to a cache line, so that no vector straddles two.
    return torch.tensor(blocks, dtype=torch.float32).contiguous().numpy()


def convolve_image(
    image: Array, weights: Array, affine: Array, slope: float, output: Array, accumulate: bool
) -> None:
    """Compute `leaky_relu(scale * convolution + shift)` on as many threads as torch uses.

    Parameters
    ----------
    image : ndarray of float32, (h, w, in)
        Contiguous. It is padded with zeros.
    weights : ndarray
        From `transform_weights`.
    affine : ndarray of float32, (2, out)
        The scale and the shift of each output channel.
    slope : float
        Of the activation below 0, from 0 to 1.
    output : ndarray of float32, (h, w, out)
        Contiguous, and distinct from `image`.
    accumulate : bool
        Add the result to `output`, in place of overwriting it.
    """
    if image.shape != (*output.shape[:2], weights.shape[2]) or affine.shape[1] != output.shape[2]:
        raise ValueError(f"image.shape {image.shape} does not match the weights or the output.")
    padded_affine = np.zeros((2, len(weights) * LANE_COUNT), np.float32)
    padded_affine[:, : affine.shape[1]] = affine
    arguments = image, weights, padded_affine, float(slope), output, accumulate
    if (thread_count := torch.get_num_threads()) == 1:
        _convolve_tiles(*arguments, 0, 1)
        return
    with _PARALLEL_LOCK:
        max_count = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        numba.set_num_threads(min(thread_count, max_count))
        # On Linux both share one OpenMP pool, whose size Numba resets when it first starts.
        if torch.get_num_threads() != thread_count:
            torch.set_num_threads(thread_count)
        _convolve_in_parallel(*arguments, numba.get_num_threads())


@compile_kernel(parallel=True)
def _convolve_in_parallel(
    image: Array,
    weights: Array,
    affine: Array,
    slope: float,
    output: Array,
    accumulate: bool,
    part_count: int,
) -> None:
    for part in numba.prange(part_count):
        index: Any = np.intp(part)  # prange gives an unsigned index
        _convolve_tiles(image, weights, affine, slope, output, accumulate, index, part_count)


@compile_kernel()
def _convolve_tiles(
    image: Array,
    weights: Array,
    affine: Array,
    slope: float,
    output: Array,
    accumulate: bool,
    part: int,
    part_count: int,
) -> None:
    """Compute one of `part_count` equal runs of tiles."""
    height, width, channel_count = image.shape
    tiles_per_row = (width + 3) // 4
    tile_count = tiles_per_row * ((height + 3) // 4)
    tile_stride = (channel_count + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT
    # The extra vector keeps the 36 positions in different cache sets.
    input_stride, product_stride = (
        CHUNK_TILES * tile_stride + LANE_COUNT,
        (CHUNK_TILES + 1) * LANE_COUNT,
    )
    inputs, products = _allocate_aligned(36 * input_stride), _allocate_aligned(36 * product_stride)
    patch, rows = _allocate_aligned(36 * LANE_COUNT), _allocate_aligned(36 * LANE_COUNT)
    stop = tile_count * (part + 1) // part_count
    for first in range(tile_count * part // part_count, stop, CHUNK_TILES):
        count = min(CHUNK_TILES, stop - first)
        for tile in range(count):
            top, left = 4 * ((first + tile) // tiles_per_row), 4 * ((first + tile) % tiles_per_row)
            for channel in range(0, channel_count, LANE_COUNT):
                _transform_input_rows(image, top - 1, left - 1, channel, patch, rows)
                for x in range(6):
                    index = x * input_stride + tile * tile_stride + channel
                    _transform_input(
                        rows, x * LANE_COUNT, 6 * LANE_COUNT, inputs, index, 6 * input_stride
                    )
        for block in range(len(weights)):
            for position in range(36):
                for tile in range(0, count, 6):
                    _multiply_six_tiles(
                        inputs,
                        position * input_stride + tile * tile_stride,
                        tile_stride,
                        weights,
                        (36 * block + position) * channel_count * LANE_COUNT,
                        products,
                        position * product_stride + tile * LANE_COUNT,
                    )
            for tile in range(count):
                for x in range(6):
                    index = x * product_stride + tile * LANE_COUNT
                    _transform_output(products, index, 6 * product_stride, rows, x, 6)
                for y in range(4):
                    _transform_output(rows, 6 * y * LANE_COUNT, LANE_COUNT, patch, 4 * y, 1)
                top, left = (
                    4 * ((first + tile) // tiles_per_row),
                    4 * ((first + tile) % tiles_per_row),
                )
                _store_tile(patch, affine, slope, output, top, left, block * LANE_COUNT, accumulate)


@compile_kernel(inline=True)
def _allocate_aligned(size: int) -> Array:
    """Allocate zeros that start on a cache line."""
    buffer = np.zeros(size + LANE_COUNT, np.float32)
    return buffer[(LANE_COUNT - np.intp(buffer.ctypes.data) // 4 % LANE_COUNT) :]


@compile_kernel(inline=True)
def _transform_input_rows(
    image: Array, top: int, left: int, channel: int, patch: Array, rows: Array
) -> None:
    """Transform each row of a 6 x 6 tile, for 16 channels. A partial tile is copied first."""
    height, width, channel_count = image.shape
    lane_count = min(LANE_COUNT, channel_count - channel)
    start = (top * width + left) * channel_count + channel
    # Lanes past the last channel read the next pixel, and are never multiplied.
    is_readable = start + 5 * (width + 1) * channel_count + LANE_COUNT <= image.size
    if 0 <= top <= height - 6 and 0 <= left <= width - 6 and is_readable:
        for y in range(6):
            index = start + y * width * channel_count
            _transform_input(image, index, channel_count, rows, 6 * y * LANE_COUNT, LANE_COUNT)
        return
    for y in range(6):
        for x in range(6):
            index = (6 * y + x) * LANE_COUNT
            store_vector(patch, index, broadcast_scalar(0))
            if 0 <= top + y < height and 0 <= left + x < width:
                for lane in range(lane_count):
                    patch[index + lane] = image[top + y, left + x, channel + lane]
        _transform_input(
            patch, 6 * y * LANE_COUNT, LANE_COUNT, rows, 6 * y * LANE_COUNT, LANE_COUNT
        )


@compile_kernel(inline=True)
def _transform_input(
    source: Array, start: int, step: int, target: Array, index: int, target_step: int
) -> None:
    """Apply the matrix B transposed to six vectors."""
    two, four = broadcast_scalar(2), broadcast_scalar(4)
    d1, d2 = load_vector(source, start + step), load_vector(source, start + 2 * step)
    d3, d4 = load_vector(source, start + 3 * step), load_vector(source, start + 4 * step)
    even, odd = d4 - four * d2, d3 - four * d1
    store_vector(target, index + target_step, even + odd)
    store_vector(target, index + 2 * target_step, even - odd)
    even, odd = d4 - d2, d3 - d1
    store_vector(target, index + 3 * target_step, even + two * odd)
    store_vector(target, index + 4 * target_step, even - two * odd)
    store_vector(target, index, even + four * (load_vector(source, start) - d2))
    store_vector(
        target, index + 5 * target_step, load_vector(source, start + 5 * step) - d3 - four * odd
    )


@compile_kernel(inline=True)
def _multiply_six_tiles(
    inputs: Array, start: int, step: int, weights: Array, offset: int, products: Array, index: int
) -> None:
    """Multiply a (6, in) matrix by an (in, 16) one, with the sums in registers."""
    s0 = s1 = s2 = s3 = s4 = s5 = broadcast_scalar(0)
    for channel in range(weights.shape[2]):
        weight = load_vector(weights, offset + channel * LANE_COUNT)
        # Unsigned indices skip Numba's negative-index check.
        s0 = s0 + weight * broadcast_scalar(inputs[np.uintp(start + channel)])
        s1 = s1 + weight * broadcast_scalar(inputs[np.uintp(start + channel + step)])
        s2 = s2 + weight * broadcast_scalar(inputs[np.uintp(start + channel + 2 * step)])
        s3 = s3 + weight * broadcast_scalar(inputs[np.uintp(start + channel + 3 * step)])
        s4 = s4 + weight * broadcast_scalar(inputs[np.uintp(start + channel + 4 * step)])
        s5 = s5 + weight * broadcast_scalar(inputs[np.uintp(start + channel + 5 * step)])
    store_vector(products, index, s0)
    store_vector(products, index + LANE_COUNT, s1)
    store_vector(products, index + 2 * LANE_COUNT, s2)
    store_vector(products, index + 3 * LANE_COUNT, s3)
    store_vector(products, index + 4 * LANE_COUNT, s4)
    store_vector(products, index + 5 * LANE_COUNT, s5)


@compile_kernel(inline=True)
def _transform_output(
    source: Array, start: int, step: int, target: Array, slot: int, slot_step: int
) -> None:
    """Apply the matrix A transposed to six vectors. A slot is one vector of `target`."""
    m1, m2 = load_vector(source, start + step), load_vector(source, start + 2 * step)
    m3, m4 = load_vector(source, start + 3 * step), load_vector(source, start + 4 * step)
    even, odd, outer_even, outer_odd = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    index, target_step = slot * LANE_COUNT, slot_step * LANE_COUNT
    last = load_vector(source, start + 5 * step)
    store_vector(target, index, load_vector(source, start) + even + outer_even)
    store_vector(target, index + target_step, odd + broadcast_scalar(2) * outer_odd)
    store_vector(target, index + 2 * target_step, even + broadcast_scalar(4) * outer_even)
    store_vector(target, index + 3 * target_step, odd + broadcast_scalar(8) * outer_odd + last)


@compile_kernel(inline=True)
def _store_tile(
    patch: Array,
    affine: Array,
    slope: float,
    output: Array,
    top: int,
    left: int,
    channel: int,
    accumulate: bool,
) -> None:
    """Scale, shift and activate 16 channels of a 4 x 4 tile, and write those that exist."""
    height, width, channel_count = output.shape
    scale, shift = load_vector(affine, channel), load_vector(affine, affine.shape[1] + channel)
    for y in range(min(4, height - top)):
        for x in range(min(4, width - left)):
            slot = (4 * y + x) * LANE_COUNT
            value = load_vector(patch, slot) * scale + shift
            value = take_maximum(value * broadcast_scalar(slope), value)
            if channel + LANE_COUNT <= channel_count:
                index = ((top + y) * width + left + x) * channel_count + channel
                store_vector(
                    output, index, load_vector(output, index) + value if accumulate else value
                )
                continue
            store_vector(patch, slot, value)
            for lane in range(channel_count - channel):
                previous = output[top + y, left + x, channel + lane] if accumulate else 0
                output[top + y, left + x, channel + lane] = previous + patch[slot + lane]
