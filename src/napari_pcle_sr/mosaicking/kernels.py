"""The compiled loops of mosaicking. Transforms are (3, 3) matrices on (row, column, 1)."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import FAST_MATH, compile_kernel

MIN_RELATIVE_WEIGHT = np.float32(1e-3)  # of a pixel's largest so far


@compile_kernel(FAST_MATH)
def blur_separable(image: Array, taps: Array) -> Array:
    """Correlate a float32 image (h, w) with an odd number of `taps` on both axes, zero-padded."""
    (height, width), radius = image.shape, len(taps) // 2
    blurred = np.zeros((height, width), np.float32)
    padded_row = np.empty(width + 2 * radius, np.float32)
    for y in range(height):
        padded_row[:] = 0
        row_sums, output_row = padded_row[radius:], blurred[y]
        for source_y in range(max(y - radius, 0), min(y + radius + 1, height)):
            tap, source_row = taps[source_y - y + radius], image[source_y]
            for x in range(width):
                row_sums[x] += tap * source_row[x]
        for offset in range(len(taps)):
            tap, source_row = taps[offset], padded_row[offset:]
            for x in range(width):
                output_row[x] += tap * source_row[x]
    return blurred


@compile_kernel(FAST_MATH)
def accumulate_normal_equations(
    moving: Array, fixed: Array, mask: Array, transform: Array, outlier_variance: float
) -> tuple[Array, Array, Array]:
    """Linearise the affine registration of two images, with Cauchy weights.

    Parameters
    ----------
    moving, fixed, mask : ndarray of float32, (h, w)
        The images, and the weight of each pixel of both, which must be 0 on the outer pixels.
    transform : ndarray, (3, 3)
        From `moving` to `fixed`.
    outlier_variance : float
        The squared error that halves a pixel's weight.

    Returns
    -------
    normal_matrix, right_hand_side : ndarray, (6, 6) and (6,)
        For the first two rows of an affine update of `moving`'s coordinates.
    sums : ndarray, (3,)
        The overlap's area, its squared error, and the power of both images in it.
    """
    height, width = moving.shape
    normal_matrix, right_hand_side, sums = np.zeros((6, 6)), np.zeros(6), np.zeros(3)
    warped, overlap = np.empty(width, np.float32), np.empty(width, np.float32)
    matrix, zero, one = transform.astype(np.float32), np.float32(0), np.float32(1)
    indices, fractions = np.empty(width, np.uint32), np.empty((2, width), np.float32)
    flat_fixed, flat_mask = fixed.reshape(-1), mask.reshape(-1)
    inverse_variance, half = np.float32(1 / outlier_variance), np.float32(0.5)
    for y in range(1, height - 1):
        _locate_row(matrix, y, height, width, indices, fractions)
        for x in range(width):
            warped[x] = overlap[x] = zero
            if mask[y, x] > 0:
                nearest = width * (fractions[0, x] > half) + (fractions[1, x] > half)
                overlap[x] = mask[y, x] * flat_mask[np.uint32(indices[x] + nearest)]
                warped[x] = _interpolate_bilinear(flat_fixed, width, indices, fractions, x)

        # Sum each product of the gradient along the row, times 1, x and x².
        vv0 = vv1 = vv2 = vu0 = vu1 = vu2 = uu0 = uu1 = uu2 = ev0 = ev1 = eu0 = eu1 = zero
        area = squared_error = power = zero
        above, row, below = moving[y - 1, 1:], moving[y], moving[y + 1, 1:]
        for index in range(width - 2):
            column, value, weight = np.float32(index + 1), row[index + 1], overlap[index + 1]
            error = warped[index + 1] - value
            area += weight
            squared_error += weight * error * error
            power += weight * (value * value + warped[index + 1] * warped[index + 1])
            weight /= one + error * error * inverse_variance
            dv, du = half * (below[index] - above[index]), half * (row[index + 2] - row[index])
            vv, vu, uu = weight * dv * dv, weight * dv * du, weight * du * du
            vv0, vv1, vv2 = vv0 + vv, vv1 + vv * column, vv2 + vv * column * column
            vu0, vu1, vu2 = vu0 + vu, vu1 + vu * column, vu2 + vu * column * column
            uu0, uu1, uu2 = uu0 + uu, uu1 + uu * column, uu2 + uu * column * column
            ev, eu = weight * error * dv, weight * error * du
            ev0, ev1, eu0, eu1 = ev0 + ev, ev1 + ev * column, eu0 + eu, eu1 + eu * column
        sums[0], sums[1], sums[2] = sums[0] + area, sums[1] + squared_error, sums[2] + power
        _add_row_moments(normal_matrix[:3, :3], y, vv0, vv1, vv2)
        _add_row_moments(normal_matrix[:3, 3:], y, vu0, vu1, vu2)
        _add_row_moments(normal_matrix[3:, :3], y, vu0, vu1, vu2)
        _add_row_moments(normal_matrix[3:, 3:], y, uu0, uu1, uu2)
        for index, term in enumerate(
            (ev0 * np.float32(y), ev1, ev0, eu0 * np.float32(y), eu1, eu0)
        ):
            right_hand_side[index] += term
    return normal_matrix, right_hand_side, sums


@compile_kernel(FAST_MATH)
def blend_into_tile(
    planes: Array,
    blend_weights: Array,
    transform: Array,
    frame_index: int,
    sums: Array,
    seen_by: Array,
) -> None:
    """Warp a frame bilinearly, and add it to a tile's weighted sums.

    Parameters
    ----------
    planes : ndarray of float32, (c, h, w)
    blend_weights : ndarray of float32, (h, w)
        Must be 0 on the frame's outer pixels and beside any pixel outside the field of view.
    transform : ndarray, (3, 3)
        From the tile to the frame.
    frame_index : int
    sums : ndarray of float32, (c + 2, p, q)
        Updated: the weighted sum of each plane, the sum of the weights, and their maximum.
    seen_by : ndarray of int32, (p, q)
        Set to `frame_index` where this frame has the maximum weight.
    """
    (plane_count, height, width), (tile_height, tile_width) = planes.shape, seen_by.shape
    matrix, half = transform.astype(np.float32), np.float32(0.5)
    indices, fractions = np.empty(tile_width, np.uint32), np.empty((2, tile_width), np.float32)
    weights, flat_weights = np.empty(tile_width, np.float32), blend_weights.reshape(-1)
    for y in range(tile_height):
        _locate_row(matrix, y, height, width, indices, fractions)
        weight_sums, max_weights, total = sums[plane_count, y], sums[plane_count + 1, y], half * 0
        for x in range(tile_width):
            nearest = width * (fractions[0, x] > half) + (fractions[1, x] > half)
            weights[x] = flat_weights[np.uint32(indices[x] + nearest)]
        for x in range(tile_width):
            # Skipping a weight that could not show saves its interpolation.
            weights[x] *= weights[x] > MIN_RELATIVE_WEIGHT * max_weights[x]
            total += weights[x]
        if total == 0:
            continue
        for plane in range(plane_count):
            values, row_sums = planes[plane].reshape(-1), sums[plane, y]
            for x in range(tile_width):
                if weights[x]:
                    row_sums[x] += weights[x] * _interpolate_bilinear(
                        values, width, indices, fractions, x
                    )
        frame_indices = seen_by[y]
        for x in range(tile_width):
            weight_sums[x] += weights[x]
            frame_indices[x] = frame_index if weights[x] > max_weights[x] else frame_indices[x]
            max_weights[x] = max(weights[x], max_weights[x])


@compile_kernel(FAST_MATH, inline=True)
def _locate_row(
    matrix: Array, y: int, height: int, width: int, indices: Array, fractions: Array
) -> None:
    """Map row `y` into an image: flat pixel indices, and fractions (2, w). Both are 0 outside."""
    start_v = matrix[0, 0] * np.float32(y) + matrix[0, 2]
    start_u = matrix[1, 0] * np.float32(y) + matrix[1, 2]
    step_v, step_u, zero = matrix[0, 1], matrix[1, 1], np.float32(0)
    max_v, max_u = np.float32(height - 1), np.float32(width - 1)
    for x in range(len(indices)):
        column = np.float32(np.int32(x))
        v, u = start_v + step_v * column, start_u + step_u * column
        is_inside = (v >= zero) & (v < max_v) & (u >= zero) & (u < max_u)
        v, u = v if is_inside else zero, u if is_inside else zero
        top, left = np.int32(v), np.int32(u)
        indices[x] = np.int32(top * np.int32(width)) + left
        fractions[0, x], fractions[1, x] = v - np.float32(top), u - np.float32(left)


@compile_kernel(FAST_MATH, inline=True)
def _interpolate_bilinear(
    values: Array, width: int, indices: Array, fractions: Array, x: int
) -> np.float32:
    """Interpolate a flat image bilinearly at entry `x` of the result of `_locate_row`."""
    # Unsigned indices skip Numba's negative-index check.
    top, one, v, u = np.uintp(indices[x]), np.uintp(1), fractions[0, x], fractions[1, x]
    bottom = top + np.uintp(width)
    upper = values[top] + u * (values[top + one] - values[top])
    lower = values[bottom] + u * (values[bottom + one] - values[bottom])
    return np.float32(upper + v * (lower - upper))


@compile_kernel(FAST_MATH)
def _add_row_moments(
    block: Array, y: int, moment_0: np.float32, moment_1: np.float32, moment_2: np.float32
) -> None:
    """Add the sum over a row of a weight times the outer product of (y, x, 1) with itself."""
    terms = (
        (y * y * moment_0, y * moment_1, y * moment_0),
        (y * moment_1, 1.0 * moment_2, 1.0 * moment_1),
        (y * moment_0, 1.0 * moment_1, 1.0 * moment_0),
    )
    for row in range(3):
        for column in range(3):
            block[row, column] += terms[row][column]
