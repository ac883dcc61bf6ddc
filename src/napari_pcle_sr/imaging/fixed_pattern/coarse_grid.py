"""A coarse raster over fibres or pixels, on which both are filtered and registered."""

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array

from napari_pcle_sr.core.frames import Array

SLOPE_RIDGE = 0.02  # in units of sigma squared; flattens a fit to collinear cells


class CoarseGrid:
    """Bilinear transfers between values at points, (c, n), and planes, (c, h, w).

    Parameters
    ----------
    positions : array, (n, 2)
        Row and column of each point, in pixels.
    cell_size_px : float

    Attributes
    ----------
    mask : array of bool, (h, w)
        The cells that contain points.
    """

    def __init__(self, positions: Array, cell_size_px: float) -> None:
        fractions, corners = np.modf(np.float32((positions - positions.min(0)) / cell_size_px))
        rows, columns = corners.astype(np.int32).T
        height, width = self.shape = int(rows.max()) + 2, int(columns.max()) + 2
        y, x = fractions.T
        weights = np.stack([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x], 1)
        cells = (rows * width + columns)[:, None] + np.array([0, 1, width, width + 1], np.int32)
        self.interpolation = csr_array(
            (weights.ravel(), cells.ravel(), np.arange(0, cells.size + 1, 4, dtype=np.int32)),
            (len(positions), height * width),
        )
        self._splatting = self.interpolation.T
        self._density = (self._splatting @ np.ones(len(positions), np.float32)).reshape(self.shape)
        self.mask = self._density > 0
        self._weights = (self._density / np.median(self._density[self.mask])).clip(max=1)
        self._blurred_weights: dict[float, Array] = {}

    def average_points(self, values: Array) -> Array:
        """Return the mean of `values`, (c, n), around each cell, (c, h, w)."""
        sums = np.stack([self._splatting @ row for row in values]).reshape(-1, *self.shape)
        return np.asarray(sums / np.maximum(self._density, 1e-20))

    def sample_planes(self, planes: Array) -> Array:
        """Interpolate `planes`, (c, h, w), at the points, giving (c, n)."""
        return np.stack([self.interpolation @ plane.ravel() for plane in planes])

    def fit_background(self, planes: Array, sigma: float, weights: Array) -> Array:
        """Smooth (c, h, w) by weighted local linear regression, with a Gaussian of `sigma` cells.

        A local mean is biased where a slope meets the border or a region of zero `weights`.
        """
        row_kernels, column_kernels = (_create_moment_kernels(side, sigma) for side in self.shape)
        weights = np.multiply(weights, self._weights, dtype=np.float32)

        def sum_moments(values: Array, *orders: tuple[int, int]) -> list[Array]:
            return [row_kernels[row] @ values @ column_kernels[column].T for row, column in orders]

        first_orders = (0, 0), (1, 0), (0, 1)
        total, *sums = sum_moments(weights, *first_orders, (2, 0), (1, 1), (0, 2))
        sums += sum_moments(np.multiply(weights, planes, dtype=np.float32), *first_orders)
        y, x, yy, xy, xx, mean, y_value, x_value = np.array(sums) / (total + 1e-20)
        yy, xy, xx = yy - y * y + SLOPE_RIDGE, xy - x * y, xx - x * x + SLOPE_RIDGE
        y_value, x_value = y_value - y * mean, x_value - x * mean
        bias = y * (xx * y_value - xy * x_value) + x * (yy * x_value - xy * y_value)
        return np.asarray(mean - bias / (xx * yy - xy * xy))

    def blur_planes(self, planes: Array, sigma: float) -> Array:
        """Blur (..., h, w) by Gaussian normalised convolution, with `sigma` in cells."""

        def apply_gaussian(values: Array) -> Array:
            return np.asarray(
                ndimage.gaussian_filter(values, sigma, mode="constant", truncate=3, axes=(-2, -1))
            )

        if sigma not in self._blurred_weights:
            self._blurred_weights[sigma] = apply_gaussian(self._weights) + 1e-20
        return np.asarray(apply_gaussian(planes * self._weights) / self._blurred_weights[sigma])


def _create_moment_kernels(length: int, sigma: float) -> Array:
    """Return matrices (3, length, length): a Gaussian times powers 0 to 2 of the offset."""
    offsets = (np.arange(length) - np.arange(length)[:, None]) / sigma
    gaussian = np.exp(-(offsets**2) / 2) * (np.abs(offsets) <= 3)
    return np.stack([gaussian, gaussian * offsets, gaussian * offsets**2], dtype=np.float32)
