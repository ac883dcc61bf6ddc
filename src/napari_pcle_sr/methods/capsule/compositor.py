"""CPU compositing of capsule frames: bicubic colour plus luminance detail, without border halos."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import compile_kernel
from napari_pcle_sr.core.transfer import ArrayOrTensor, to_numpy
from napari_pcle_sr.imaging.bicubic import build_bicubic_matrix, cast_saturating

# The field-of-view border is a step edge that rings after compression; sharpening it causes a halo.
# The detail is therefore weighted by the distance in pixels from the border.
DETAIL_WEIGHT_BY_DISTANCE = np.array([0, 0, 0, 0.25, 0.5, 0.8, 0.9, 0.95, 1], np.float32)
CLAMP_MARGIN_PIXELS = 2  # overshoot is clamped this far outside the field of view too


class FrameCompositor:
    """Upscales frames that share a field of view, on the CPU.

    Parameters
    ----------
    fov_mask : Array
        Boolean field-of-view mask, shape (h, w).
    scale : int
        Upscaling factor.
    """

    def __init__(self, fov_mask: Array, scale: int) -> None:
        self.fov_mask, self.scale = np.asarray(fov_mask, bool), scale
        # Frames with a border may also have a thin dark line along their edges.
        self.detail_weights = DETAIL_WEIGHT_BY_DISTANCE[
            _compute_taxicab_distance(
                self.fov_mask,
                len(DETAIL_WEIGHT_BY_DISTANCE) - 1,
                pad_value=bool(self.fov_mask.all()),
            )
        ]
        self.rim_mask = (self.detail_weights < 1) & (
            _compute_taxicab_distance(~self.fov_mask, CLAMP_MARGIN_PIXELS + 1, pad_value=True)
            <= CLAMP_MARGIN_PIXELS
        )
        self.row_taps, self.column_taps = (
            _get_bicubic_taps(size, scale) for size in fov_mask.shape
        )

    def upscale_frames(self, frames: Array, details: ArrayOrTensor, gain: float) -> Array:
        """Upscale frames by bicubic interpolation, and add detail inside the field of view.

        Red, green and blue get the same detail, so chroma is unchanged.

        Parameters
        ----------
        frames : Array
            Shape (k, h, w[, c]).
        details : ArrayOrTensor
            Luminance detail, shape (k, h * scale, w * scale).
        gain : float
            Converts `details` to the units of `frames`.

        Returns
        -------
        Array
            Shape (k, h * scale, w * scale[, c]), with the dtype of `frames`.
        """
        dtype, (height, width, *channel_shape) = frames.dtype, frames.shape[1:]
        is_unsigned = dtype in (np.uint8, np.uint16)
        work_dtype = dtype if is_unsigned else np.result_type(dtype, np.float32)
        max_value = np.float32(np.iinfo(dtype).max if is_unsigned else 0)
        images = np.empty((*details.shape, *(channel_shape or [1])), work_dtype)
        for frame, detail, image in zip(frames, to_numpy(details), images, strict=True):
            frame = np.array(frame, work_dtype, order="C").reshape(height, width, -1)
            row_upscaled = np.empty((height, image[0].size), np.result_type(work_dtype, np.float32))
            _upscale_horizontally(frame, *self.column_taps, row_upscaled)
            _upscale_vertically_with_detail(
                row_upscaled, *self.row_taps, detail, self.detail_weights, gain, max_value, image
            )
            _clamp_overshoot(frame, np.flatnonzero(self.rim_mask), image)
        return (images if is_unsigned else cast_saturating(images, dtype)).reshape(
            *details.shape, *channel_shape
        )

    def fill_outside_fov(self, image: Array, frame: Array) -> Array:
        """Return `image` inside the field of view, and the upscaled `frame` outside it."""
        zero_detail = np.zeros((1, *image.shape[:2]), np.float32)
        output = self.upscale_frames(frame[None], zero_detail, 0.0)[0]
        upscaled_mask = self.fov_mask.repeat(self.scale, 0).repeat(self.scale, 1)
        np.copyto(
            np.atleast_3d(output)[..., :3],
            np.atleast_3d(image)[..., :3],
            where=upscaled_mask[..., None],
        )
        return np.asarray(output)


def _get_bicubic_taps(size: int, scale: int) -> tuple[Array, Array]:
    """Return the 4 input indices and weights of each output pixel along one axis."""
    operator = build_bicubic_matrix(size, size * scale)
    return operator.indices.astype(np.uint32).reshape(-1, 4), operator.data.reshape(-1, 4)


def _compute_taxicab_distance(mask: Array, max_distance: int, pad_value: bool) -> Array:
    """Compute the distance transform by repeated erosion; `pad_value` extends `mask`."""
    padded = np.pad(mask, 1, constant_values=pad_value)
    eroded, distance = padded[1:-1, 1:-1], np.zeros(mask.shape, np.uint8)
    for _ in range(max_distance):
        distance += eroded
        eroded &= padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return distance


# Numba kernels: NumPy's passes over the upscaled image take about as long as the network.
@compile_kernel()
def _upscale_horizontally(frame: Array, taps: Array, weights: Array, output: Array) -> None:
    """Apply the horizontal pass of separable bicubic interpolation, writing to `output`."""
    channel_count = frame.shape[2]
    for y in range(len(frame)):
        row, output_row = frame[y], output[y].reshape(-1, channel_count)
        for x in range(len(taps)):
            tap0, tap1, tap2, tap3 = taps[x, 0], taps[x, 1], taps[x, 2], taps[x, 3]
            w0, w1, w2, w3 = weights[x, 0], weights[x, 1], weights[x, 2], weights[x, 3]
            for channel in range(channel_count):
                output_row[x, channel] = (
                    w0 * row[tap0, channel]
                    + w1 * row[tap1, channel]
                    + w2 * row[tap2, channel]
                    + w3 * row[tap3, channel]
                )


@compile_kernel()
def _upscale_vertically_with_detail(
    row_upscaled: Array,
    taps: Array,
    weights: Array,
    detail: Array,
    detail_weights: Array,
    gain: float,
    max_value: np.float32,
    image: Array,
) -> None:
    """Apply the vertical bicubic pass and add the weighted detail, writing to `image`.

    Values are rounded and clipped to [0, `max_value`], unless `max_value` is 0.
    """
    height, width, channel_count = image.shape
    scale = height // len(row_upscaled)
    row, gains = np.empty_like(row_upscaled[0]), np.empty(width, row_upscaled.dtype)
    pixels = row.reshape(width, channel_count)
    for y in range(height):
        if y % scale == 0:
            for x in range(width // scale):
                gains[x * scale : (x + 1) * scale] = gain * detail_weights[y // scale, x]
        tap0, tap1, tap2, tap3 = (
            row_upscaled[taps[y, 0]],
            row_upscaled[taps[y, 1]],
            row_upscaled[taps[y, 2]],
            row_upscaled[taps[y, 3]],
        )
        w0, w1, w2, w3 = weights[y, 0], weights[y, 1], weights[y, 2], weights[y, 3]
        for i in range(len(row)):
            row[i] = w0 * tap0[i] + w1 * tap1[i] + w2 * tap2[i] + w3 * tap3[i]
        for channel in range(min(channel_count, 3)):
            for x in range(width):
                pixels[x, channel] += gains[x] * detail[y, x]
        if max_value:
            for i in range(len(row)):
                row[i] = min(max(np.rint(row[i]), np.float32(0)), max_value)
        output_row = image[y].reshape(-1)
        for i in range(len(row)):
            output_row[i] = row[i]


@compile_kernel()
def _clamp_overshoot(frame: Array, flat_indices: Array, image: Array) -> None:
    """Clamp `image` in place to the 3 x 3 range of `frame` around each of `flat_indices`."""
    height, width, channel_count = frame.shape
    scale = len(image) // height
    for flat_index in flat_indices:
        y, x = divmod(flat_index, width)
        for channel in range(channel_count):
            low = high = frame[y, x, channel]
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for column in range(max(x - 1, 0), min(x + 2, width)):
                    low, high = (
                        min(low, frame[row, column, channel]),
                        max(high, frame[row, column, channel]),
                    )
            for row in range(y * scale, (y + 1) * scale):
                for column in range(x * scale, (x + 1) * scale):
                    image[row, column, channel] = min(max(image[row, column, channel], low), high)
