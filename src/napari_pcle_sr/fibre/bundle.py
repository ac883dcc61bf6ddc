"""Fibre positions on an output grid, and the geometry derived from them."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import Delaunay, KDTree, QhullError

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import check_fibre_count, check_pixel_count
from napari_pcle_sr.fibre.mesh import (
    build_barycentric_operator,
    compute_edge_lengths,
    compute_voronoi_labels,
)
from napari_pcle_sr.fibre.operator import SparseOperator

MAX_EDGE_PITCHES = 6  # a triangle with a longer edge is outside the field of view
MAX_RELATIVE_RADIUS = 1.4  # over the radius that holds 95% of the fibres; a square's corner: 1.2
DEFAULT_PITCH_PIXELS = 2.9  # for positions that come without a grid


class Bundle:
    """The fibre positions of a probe on an output grid. Derived geometry is computed once.

    Parameters
    ----------
    positions : array_like, shape (n, 2)
        Row and column of each fibre, in output pixels.
    shape : (int, int), optional
        Height and width of the grid. Default: from the origin to the furthest fibre that is
        not a stray; see `measure_extent`.

    Raises
    ------
    InputError
        If the positions are fewer than 3, non-finite, collinear or all outside the grid.
    """

    def __init__(self, positions: ArrayLike, shape: tuple[int, int] | None = None) -> None:
        self.positions = _validate_positions(positions)
        if shape is None:
            shape = tuple(np.ceil(measure_extent(self.positions)[1]).clip(0).astype(int) + 1)
        if len(shape) != 2 or min(shape) < 1:
            raise InputError(f"shape must be a positive (height, width), got {shape}.")
        self.shape = (int(shape[0]), int(shape[1]))
        check_pixel_count(*self.shape)
        if not ((self.positions > -1) & (self.positions < self.shape)).all(1).any():
            raise InputError(f"No fibre lies on the grid of {shape[1]} x {shape[0]} pixels.")
        self._cache: dict[object, Any] = {}

    @classmethod
    def fit(cls, positions: ArrayLike, size: int | None = None) -> tuple[Bundle, float]:
        """Scale and centre positions on a square grid.

        Parameters
        ----------
        positions : array_like, shape (n, 2)
            Row and column of each fibre, in any unit.
        size : int, optional
            Side of the grid, in pixels. Default: a multiple of 16 that gives a pitch near 2.9 px.

        Returns
        -------
        bundle : Bundle
        units_per_pixel : float
            The size of an output pixel, in the unit of `positions`.
        """
        points = _validate_positions(positions)
        lower, upper = measure_extent(points)
        if size is None:
            diameter = DEFAULT_PITCH_PIXELS * np.sqrt(len(points) * 2 * np.sqrt(3) / np.pi)
            size = max(16 * round(diameter / 16), 64)
        if size < 8:
            raise InputError(f"size must be >= 8 pixels, got {size}.")
        units_per_pixel = float((upper - lower).max() / (size - 3))
        grid_positions = (points - (lower + upper) / 2) / units_per_pixel + (size - 1) / 2
        return cls(grid_positions, (size, size)), units_per_pixel

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"Bundle({len(self):,} fibres, shape={self.shape})"

    def check_signals(self, shape: tuple[int, ...]) -> None:
        """Raise `InputError` unless `shape`, of one frame, is (n,) or (n, c)."""
        if not shape or shape[0] != len(self):
            signal_count = shape[0] if shape else 1
            raise InputError(
                f"There are {signal_count:,} signals per frame for {len(self):,} fibres."
            )
        if len(shape) > 2 or 0 in shape:
            raise InputError(f"A frame of signals must have shape (n[, c]), got {shape}.")

    def get_cached[T](self, build: Callable[[Bundle], T]) -> T:
        """Return `build(self)`, memoised on this bundle."""
        if build not in self._cache:
            self._cache[build] = build(self)
        value: T = self._cache[build]
        return value

    def select_fibres(self, fibre_mask: Array) -> Bundle:
        """Return the bundle of the fibres where the boolean `fibre_mask` (n,) is True."""
        return _build_subset(self, fibre_mask.tobytes())

    def scale_grid(self, factors: Array, shape: tuple[int, int]) -> Bundle:
        """Return the same fibres on a grid of `shape`, scaled by row and column `factors`."""
        scaled = Bundle((self.positions + 0.5) * factors - 0.5, shape)
        scaled._triangulation = self._triangulation
        return scaled

    @cached_property
    def kd_tree(self) -> KDTree:
        """A k-d tree of the positions."""
        return KDTree(self.positions, balanced_tree=False)

    @cached_property
    def _triangulation(self) -> Array:
        try:
            # SciPy's defaults, and Q5, which skips a final pass that only measures the precision.
            return np.asarray(Delaunay(self.positions, qhull_options="Qbb Qc Qz Q12 Q5").simplices)
        except QhullError as error:
            raise InputError("The fibre positions cannot be triangulated.") from error

    @cached_property
    def pitch(self) -> float:
        """The median distance between neighbouring fibres, in pixels."""
        return float(np.median(compute_edge_lengths(self.positions, self._triangulation)))

    @cached_property
    def triangles(self) -> Array:
        """Delaunay triangles as (m, 3) fibre indices, excluding those that span a gap."""
        max_lengths = compute_edge_lengths(self.positions, self._triangulation).max(1)
        return np.asarray(self._triangulation[max_lengths < MAX_EDGE_PITCHES * self.pitch])

    @cached_property
    def interpolation(self) -> SparseOperator:
        """The operator from fibres to pixels: barycentric interpolation over each triangle."""
        return build_barycentric_operator(self.positions, self.triangles, self.shape)

    @cached_property
    def field(self) -> Array:
        """The field-of-view mask (h, w): the pixels that the triangles cover."""
        return np.asarray(np.diff(self.interpolation.matrix.indptr) > 0).reshape(self.shape)

    @cached_property
    def voronoi_labels(self) -> Array:
        """The index (h, w) of each pixel's nearest fibre, or -1 if none is within one pitch."""
        return compute_voronoi_labels(self.positions, self.pitch, self.shape)

    @cached_property
    def sampling(self) -> SparseOperator:
        """The operator from pixels to fibres: the mean over each Voronoi cell."""
        labels = self.voronoi_labels.ravel()
        pixel_indices = np.flatnonzero(labels >= 0)
        # A fibre whose cell contains no pixel centre samples its nearest pixel.
        empty_cells = np.flatnonzero(np.bincount(labels[pixel_indices], minlength=len(self)) == 0)
        fibre_indices = np.concatenate([labels[pixel_indices], empty_cells])
        pixel_indices = np.concatenate([pixel_indices, self.pixel_indices[empty_cells]])
        return SparseOperator.from_weighted_means(
            fibre_indices, pixel_indices, np.ones(len(pixel_indices)), (len(self), len(labels))
        )

    @cached_property
    def neighbour_mean(self) -> SparseOperator:
        """The operator from fibres to fibres: the mean over each one's Delaunay neighbours."""
        rows = np.tile(self.triangles, 2).ravel()
        columns = self.triangles[:, [1, 2, 0, 2, 0, 1]].ravel()
        return SparseOperator.from_weighted_means(
            rows, columns, np.ones(len(rows)), (len(self), len(self))
        )

    @cached_property
    def placement(self) -> SparseOperator:
        """The operator from fibres to a sparse image: each signal at its nearest pixel."""
        shape = self.field.size, len(self)
        return SparseOperator.from_weighted_means(
            self.pixel_indices, np.arange(len(self)), np.ones(len(self)), shape
        )

    @cached_property
    def pixel_indices(self) -> Array:
        """The flat index (n,) of the pixel nearest to each fibre."""
        rows, columns = self.positions.round().astype(int).T
        return np.asarray(np.ravel_multi_index((rows, columns), self.shape, mode="clip"))


def measure_extent(points: Array) -> tuple[Array, Array]:
    """Return the lower and upper corner of positions (n, 2), ignoring strays far from the rest."""
    distances = np.hypot(*(points - np.median(points, axis=0)).T)
    is_stray = distances > MAX_RELATIVE_RADIUS * np.quantile(distances, 0.95, method="higher")
    return points[~is_stray].min(0), points[~is_stray].max(0)


@lru_cache(maxsize=4)
def _build_subset(bundle: Bundle, mask_bytes: bytes) -> Bundle:
    return Bundle(bundle.positions[np.frombuffer(mask_bytes, bool)], bundle.shape)


def _validate_positions(positions: ArrayLike) -> Array:
    """Return a read-only float64 copy of positions that can be triangulated."""
    shape = np.shape(positions)
    if len(shape) != 2 or shape[1] != 2:
        raise InputError(f"Fibre positions must have shape (n, 2), got {shape}.")
    check_fibre_count(shape[0])
    points = np.array(positions, np.float64)
    if len(points) < 3:
        raise InputError(f"A bundle needs at least 3 fibre positions, got {len(points)}.")
    if not np.isfinite(points).all():
        raise InputError("Fibre positions must be finite, got NaN or infinity.")
    minor_variance, major_variance = np.linalg.eigvalsh(np.cov(points.T))
    if minor_variance <= 1e-10 * major_variance:
        raise InputError("The fibre positions lie on one line.")
    points.flags.writeable = False
    return points
