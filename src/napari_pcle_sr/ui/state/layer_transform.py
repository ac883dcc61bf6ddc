"""A layer's transform from data to world coordinates, on its time and image axes."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from napari_pcle_sr.core.frames import Array


@dataclass(frozen=True, eq=False)
class LayerTransform:
    """The attributes of a napari layer with the axes (t, y, x). Default: the identity.

    napari applies `scale`, `shear`, `rotate`, `translate` and `affine`, in that order.

    Attributes
    ----------
    scale, translate : ndarray, shape (3,)
    rotate, shear : ndarray, shape (3, 3)
    affine : ndarray, shape (4, 4)
    units : tuple of str
    """

    scale: Array = field(default_factory=partial(np.ones, 3))
    translate: Array = field(default_factory=partial(np.zeros, 3))
    rotate: Array = field(default_factory=partial(np.eye, 3))
    shear: Array = field(default_factory=partial(np.eye, 3))
    affine: Array = field(default_factory=partial(np.eye, 4))
    units: tuple[str, ...] = ("pixel",) * 3

    @property
    def column_width(self) -> float:
        """The distance between neighbouring columns in world coordinates."""
        return float(np.linalg.norm(self._compute_matrix()[1:3, 2]))

    def resample(self, step: ArrayLike, origin: ArrayLike) -> LayerTransform:
        """Return the transform of the grid whose pixel i is at `origin + step * i` on this one.

        `step` and `origin` are scalars or (row, column) pairs.
        """
        steps, offset = np.ones(3), np.zeros(3)
        steps[1:], offset[1:] = step, origin
        translate = self.translate + self.rotate @ self.shear @ (self.scale * offset)
        return replace(self, scale=self.scale * steps, translate=translate)

    def map_to_world(self, points: ArrayLike) -> Array:
        """Map data coordinates, (..., 3), to world coordinates."""
        return _apply_matrix(self._compute_matrix(), points)

    def map_to_data(self, points: ArrayLike) -> Array:
        """Map world coordinates, (..., 3), to data coordinates."""
        return _apply_matrix(np.linalg.inv(self._compute_matrix()), points)

    def _compute_matrix(self) -> Array:
        matrix = np.eye(4)
        matrix[:3] = np.c_[self.rotate @ self.shear * self.scale, self.translate]
        return np.asarray(self.affine @ matrix)


def _apply_matrix(matrix: Array, points: ArrayLike) -> Array:
    return np.asarray(np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3])
