"""The loops that sample and register cores. A separate module, as Numba is slow to import."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import FAST_MATH, compile_kernel

BLOCK_CORES = 256  # whose windows are located at once, in vector registers


@compile_kernel(FAST_MATH, inline=True)
def _average_byte_windows(
    values: Array, width: int, starts: Array, weights: Array, taps: tuple[object, ...], means: Array
) -> None:
    """Apply a block's windows to grey bytes, loading 4 pixels at once so that the sums vectorise.

    Each window, widened to a multiple of 4 pixels, must lie inside the image.
    """
    words = np.empty(BLOCK_CORES, np.uint32)
    means[:] = 0
    for tap_y in range(len(taps)):
        row_weights = weights[2 * tap_y * BLOCK_CORES :]
        for first_tap in range(0, len(taps), 4):
            row = values[tap_y * width + first_tap :]
            for core in range(len(means)):
                start, word = np.uint64(starts[core]), np.uint64(0)
                for byte in range(4):  # LLVM combines these into one load
                    word |= np.uint64(row[start + np.uint64(byte)]) << np.uint64(8 * byte)
                words[core] = word
            column_weights = weights[(2 * first_tap + 1) * BLOCK_CORES :]
            for core in range(len(means)):
                row_mean = np.float32(0)
                for byte in range(min(4, len(taps) - first_tap)):
                    value = np.float32(np.int32(words[core] >> 8 * byte & 255))
                    row_mean += column_weights[2 * byte * BLOCK_CORES + core] * value
                means[core] += row_weights[core] * row_mean


@compile_kernel(FAST_MATH)
def average_windows(
    image: Array,
    positions: Array,
    factor: complex,
    offset: complex,
    margin: float,
    polynomials: tuple[tuple[np.float32, ...], ...],
    means: Array,
) -> None:
    """Apply a separable window at `factor * position + offset`, replicating the image's border.

    Parameters
    ----------
    image : ndarray, (h, w, c)
    positions : ndarray, (n, 2)
    factor, offset : complex
    margin : float
        A position further than this outside the image gives NaN.
    polynomials : tuple of k tuples
        Each tap's weight, as a polynomial in the sub-pixel position from -0.5 to 0.5, highest
        power first. Numba treats the lengths of tuples as compile-time constants.
    means : ndarray, (c, n)
        Receives the result.
    """
    (height, width, channel_count), tap_count = image.shape, len(polynomials)
    values, coordinates = image.reshape(-1), positions.reshape(-1)
    is_grey_bytes, word_width = image.itemsize == channel_count == 1, -(-tap_count // 4) * 4
    flat_starts = np.empty(BLOCK_CORES, np.int32)
    # These hold a block's rows, and then its columns.
    starts, fractions = np.empty(2 * BLOCK_CORES, np.int32), np.zeros(2 * BLOCK_CORES, np.float32)
    weights = np.empty(tap_count * 2 * BLOCK_CORES, np.float32)
    for first in range(0, len(positions), BLOCK_CORES):
        count, block = min(BLOCK_CORES, len(positions) - first), coordinates[2 * first :]
        for core in range(count):
            y = factor.real * block[2 * core] - factor.imag * block[2 * core + 1] + offset.real
            x = factor.imag * block[2 * core] + factor.real * block[2 * core + 1] + offset.imag
            row, column = np.floor(y + 0.5), np.floor(x + 0.5)
            starts[core] = np.int32(row - tap_count // 2)
            starts[BLOCK_CORES + core] = np.int32(column - tap_count // 2)
            fractions[core], fractions[BLOCK_CORES + core] = y - row, x - column
        for tap in range(tap_count):
            tap_weights, coefficients = weights[tap * 2 * BLOCK_CORES :], polynomials[tap]
            for index in range(BLOCK_CORES + count):
                weight = np.float32(0)
                for coefficient in coefficients:
                    weight = weight * fractions[index] + coefficient
                tap_weights[index] = weight
        if is_grey_bytes:
            max_top, max_left = np.int32(height - tap_count), np.int32(width - word_width)
            is_inside = True
            for core in range(count):
                top, left = starts[core], starts[BLOCK_CORES + core]
                is_inside &= (top >= 0) & (top <= max_top) & (left >= 0) & (left <= max_left)
                flat_starts[core] = top * width + left
            if is_inside:
                output = means[0, first : first + count]
                _average_byte_windows(values, width, flat_starts, weights, polynomials, output)
                continue
        for channel in range(channel_count):
            output, channel_values = means[channel, first:], values[channel:]
            for core in range(count):
                top, left, mean = starts[core], starts[BLOCK_CORES + core], np.float32(0)
                if 0 <= top <= height - tap_count and 0 <= left <= width - tap_count:
                    for tap_y in range(tap_count):
                        row_mean, start = np.float32(0), (top + tap_y) * width + left
                        for tap_x in range(tap_count):
                            # Unsigned indices skip Numba's negative-index check.
                            value = channel_values[np.uint64((start + tap_x) * channel_count)]
                            weight = weights[np.uint64((2 * tap_x + 1) * BLOCK_CORES + core)]
                            row_mean += weight * np.float32(value)
                        mean += weights[np.uint64(2 * tap_y * BLOCK_CORES + core)] * row_mean
                elif (
                    -margin < top + fractions[core] + tap_count / 2 < height + margin
                    and -margin
                    < left + fractions[BLOCK_CORES + core] + tap_count / 2
                    < width + margin
                ):
                    for tap in range(tap_count**2):
                        tap_y, tap_x = divmod(tap, tap_count)
                        value = image[
                            min(max(top + tap_y, 0), height - 1),
                            min(max(left + tap_x, 0), width - 1),
                            channel,
                        ]
                        weight = weights[2 * tap_y * BLOCK_CORES + core] * np.float32(value)
                        mean += weights[(2 * tap_x + 1) * BLOCK_CORES + core] * weight
                else:
                    mean = np.float32(np.nan)
                output[core] = mean


@compile_kernel()
def sum_newton_terms(
    stencil_means: Array, cores: Array, spacing: int, max_step: float, curvatures: Array
) -> tuple[Array, complex, complex, complex]:
    """Sum the terms of a weighted least-squares fit to each core's Newton step towards a peak.

    Parameters
    ----------
    stencil_means : ndarray, (n, 5)
        The frame at each core, then `spacing` pixels above, below, left and right of it.
    cores : ndarray, (n, 2)
        Their positions, z = row + 1j * column.
    spacing : int
    max_step : float
        The limit on one core's step, in pixels.
    curvatures : ndarray, (n,)
        Receives h, the negated Laplacian; 0 where a value is not finite.

    Returns
    -------
    sums : ndarray, (7,)
        Of h, |h|, h², h |h|, |h| |z|², the unclipped |g| |h|, and |g|², for gradients g.
    position_sum, gradient_sum, moment_sum : complex
        Of |h| z, g, and g times the conjugate of z.
    """
    sums, position_sum, gradient_sum, moment_sum = np.zeros(7), 0j, 0j, 0j
    for core in range(len(cores)):
        centre, above, below = (
            stencil_means[core, 0],
            stencil_means[core, 1],
            stencil_means[core, 2],
        )
        left, right = stencil_means[core, 3], stencil_means[core, 4]
        curvature = 4.0 * centre - above - below - left - right
        curvatures[core] = curvature if np.isfinite(curvature) else 0
        if curvatures[core] == 0:
            continue
        weight, position = abs(curvature), complex(cores[core, 0], cores[core, 1])
        gradient = complex(below - above, right - left) * spacing
        magnitude = np.sqrt(gradient.real**2 + gradient.imag**2)
        clipped = min(magnitude, max_step * weight)
        gradient *= clipped / (magnitude + 1e-300)
        squared_radius = position.real**2 + position.imag**2
        terms = curvature, weight, weight**2, curvature * weight, weight * squared_radius
        for index, term in enumerate((*terms, magnitude * weight, clipped**2)):
            sums[index] += term
        position_sum += weight * position
        gradient_sum += gradient
        moment_sum += gradient * position.conjugate()
    return sums, position_sum, gradient_sum, moment_sum


@compile_kernel()
def convolve_separable(padded: Array, weights: Array, output: Array) -> None:
    """Apply symmetric `weights` along both axes of an image that is padded by their radius."""
    column_sums, row_sums = np.empty(padded.shape[1]), np.empty(output.shape[1])
    for y in range(len(output)):
        column_sums[:], row_sums[:] = 0, 0
        for tap in range(len(weights)):
            row, weight = padded[y + tap], weights[tap]
            for x in range(len(column_sums)):
                column_sums[x] += weight * row[x]
        for tap in range(len(weights)):
            shifted, weight = column_sums[tap:], weights[tap]
            for x in range(len(row_sums)):
                row_sums[x] += weight * shifted[x]
        for x in range(len(row_sums)):
            output[y, x] = row_sums[x]
