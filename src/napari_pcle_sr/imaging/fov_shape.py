"""Robust fit of a field of view's outline: a disc, straight edges, or a disc cut by edges."""

from dataclasses import dataclass, replace

import numpy as np

from napari_pcle_sr.core.frames import Array

EDGE_ANGLES = np.arange(8) * np.pi / 4  # of the outward normals; the odd ones are diagonal
EDGE_NORMALS = np.c_[np.sin(EDGE_ANGLES), np.cos(EDGE_ANGLES)]
MIN_EDGE_LENGTH = 0.12  # as a fraction of the outline's shorter side
MAX_OUTSIDE_FRACTION = 0.2  # of the outline's points, beyond an edge or the circle
RANSAC_TRIAL_COUNT = 100
MAX_RANSAC_POINTS = 300


@dataclass(frozen=True)
class FovShape:
    """The intersection of half-planes and, optionally, a disc.

    Attributes
    ----------
    edges : dict of int to float
        By index into `EDGE_NORMALS`, the offset of each straight edge along its normal.
    circle : (row, column, radius) or None
    tolerance : float
        The distance in pixels within which a point lies on the outline.
    inlier_fraction : float
        The fraction of the fitted points that lie on the outline.
    """

    edges: dict[int, float]
    circle: tuple[float, float, float] | None
    tolerance: float
    inlier_fraction: float = 0

    @property
    def is_octagon(self) -> bool:
        """Whether it has the four diagonal edges. The frame's own may form the other four."""
        return self.circle is None and self.edges.keys() >= {1, 3, 5, 7}

    def compute_signed_distance(self, rows: Array, columns: Array) -> Array:
        """Return the approximate distance to the outline in pixels, negative inside."""
        distance = np.full(np.broadcast_shapes(rows.shape, columns.shape), -np.inf)
        for index, offset in self.edges.items():
            row_weight, column_weight = EDGE_NORMALS[index]
            distance = np.maximum(distance, row_weight * rows - offset + column_weight * columns)
        if self.circle:
            row, column, radius = self.circle
            squares = (rows - row) ** 2 + (columns - column) ** 2
            distance = np.maximum(distance, np.sqrt(squares) - radius)
        return distance


def find_outline_points(mask: Array) -> Array:
    """Return the first and last pixels, (n, 2), of each row and column, off the frame's edges."""
    outlines = []
    for axis, view in enumerate((mask, mask.T)):
        lines, last = np.flatnonzero(view.any(1)), view.shape[1] - 1
        for ends in view.argmax(1)[lines], last - view[:, ::-1].argmax(1)[lines]:
            points = np.c_[lines, ends][(ends > 0) & (ends < last)]
            outlines.append(points[:, ::-1] if axis else points)
    return np.concatenate(outlines).astype(float)


def fit_fov_shape(points: Array) -> FovShape:
    """Fit straight edges by their mode, and a circle by RANSAC, and keep what explains more.

    Parameters
    ----------
    points : array, (n, 2)
        Row and column of points on the outline, with outliers.

    Returns
    -------
    FovShape
    """
    if len(points) < 16:
        return FovShape({}, None, 0)
    size = float(np.ptp(points, axis=0).min())
    tolerance = max(1.5, size / 200)
    shapes = [FovShape(_fit_edges(points, points, size, tolerance), None, tolerance)]
    if circle := _fit_circle(points, tolerance):
        distances = FovShape({}, circle, tolerance).compute_signed_distance(*points.T)
        if np.mean(distances > tolerance) < MAX_OUTSIDE_FRACTION:
            edges = _fit_edges(points[distances < -tolerance], points, size, tolerance)
            shapes.append(FovShape(edges, circle, tolerance))
    for index, shape in enumerate(shapes):
        is_inlier = np.abs(shape.compute_signed_distance(*points.T)) <= tolerance
        shapes[index] = replace(shape, inlier_fraction=float(is_inlier.mean()))
    return max(shapes, key=lambda shape: shape.inlier_fraction)


def _fit_edges(candidates: Array, points: Array, size: float, tolerance: float) -> dict[int, float]:
    """Find the most populated line of `candidates` per direction, if it bounds most `points`."""
    edges = {}
    for index, normal in enumerate(EDGE_NORMALS):
        offsets = points @ normal
        sorted_offsets = np.sort(candidates @ normal)
        sorted_offsets = sorted_offsets[
            sorted_offsets >= np.quantile(offsets, 1 - MAX_OUTSIDE_FRACTION) - tolerance
        ]
        if not sorted_offsets.size:
            continue
        stops = np.searchsorted(sorted_offsets, sorted_offsets + tolerance, "right")
        start = np.argmax(stops - np.arange(len(stops)))
        if stops[start] - start >= MIN_EDGE_LENGTH * size:
            edges[index] = float(np.median(sorted_offsets[start : stops[start]]))
    return edges


def _fit_circle(points: Array, tolerance: float) -> tuple[float, float, float] | None:
    """Fit a circle by RANSAC, refined by Kåsa's algebraic least squares."""
    points = points[:: len(points) // MAX_RANSAC_POINTS + 1]
    design, squares = np.c_[2 * points, np.ones(len(points))], (points**2).sum(1)
    triples = np.random.default_rng(0).integers(len(points), size=(RANSAC_TRIAL_COUNT, 3))
    triples = triples[np.abs(np.linalg.det(design[triples])) > 1]
    if not len(triples):
        return None
    solutions = np.linalg.solve(design[triples], squares[triples, None])[..., 0]
    for _ in range(3):
        centres = solutions[:, :2]
        radii = np.sqrt(solutions[:, 2] + (centres**2).sum(1))
        distances = np.linalg.norm(points - centres[:, None], axis=2) - radii[:, None]
        # A circle far larger than the outline would fit one straight edge.
        is_inlier = (np.abs(distances) <= tolerance) & (radii < np.ptp(points, axis=0).max())[
            :, None
        ]
        inliers = is_inlier[best := is_inlier.sum(1).argmax()]
        if inliers.mean() < 0.25:
            return None
        solutions = np.linalg.lstsq(design[inliers], squares[inliers])[0][None]
    return float(centres[best, 0]), float(centres[best, 1]), float(radii[best])
