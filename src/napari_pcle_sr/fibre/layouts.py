"""Synthetic fibre layouts: polycrystalline hexagonal packing with dead cores and a rough edge."""

import numpy as np
from scipy.spatial import KDTree

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import check_fibre_count
from napari_pcle_sr.fibre.bundle import Bundle

CELL_AREA = np.sqrt(3) / 2  # of one fibre, in square pitches
MIN_LAYOUT_FIBRES = 20
DEAD_CORE_PROBABILITY = 0.001


def generate_layout(fibres: int = 28_000, size: int = 512, seed: int = 0) -> Bundle:
    """Generate a circular bundle that fills a square grid.

    Parameters
    ----------
    fibres : int, default 28000
        Approximate number of fibres.
    size : int, default 512
        Side of the grid, in pixels.
    seed : int, default 0
        Random seed.

    Returns
    -------
    Bundle
    """
    check_fibre_count(fibres)
    if fibres < MIN_LAYOUT_FIBRES:
        raise InputError(f"fibres must be >= {MIN_LAYOUT_FIBRES}, got {fibres}.")
    rng = np.random.default_rng(seed)
    radius = np.sqrt(fibres * CELL_AREA / np.pi)
    points = generate_hexagonal_packing(rng, 2 * radius + 2) - radius - 1
    is_inside = np.linalg.norm(points, axis=1) < radius + rng.uniform(-0.4, 0.4, len(points))
    is_dead = rng.random(len(points)) <= DEAD_CORE_PROBABILITY
    return Bundle.fit(points[is_inside & ~is_dead], size)[0]


def generate_hexagonal_packing(
    rng: np.random.Generator, side: float, grain_size: float = 7, jitter: float = 0.05
) -> Array:
    """Fill a square with randomly oriented hexagonal grains. All lengths are in pitches.

    Parameters
    ----------
    rng : numpy.random.Generator
    side : float
        Side of the square.
    grain_size : float, default 7
        Typical diameter of a grain.
    jitter : float, default 0.05
        Standard deviation of each core's displacement.

    Returns
    -------
    ndarray, shape (n, 2)
        Core positions, from 0 to `side`.
    """
    grain_count = max(round((side / grain_size) ** 2), 1)
    grain_centres = rng.uniform(-2, side + 2, (grain_count, 2))
    radius = int(1.6 * grain_size) + 2
    i, j = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    lattice = i + j * np.exp(1j * np.pi / 3)
    rotated = lattice[abs(lattice) < radius] * np.exp(1j * rng.uniform(0, np.pi, (grain_count, 1)))
    points = grain_centres[:, None] + np.stack([rotated.real, rotated.imag], -1)
    is_in_grain = KDTree(grain_centres).query(points)[1] == np.arange(grain_count)[:, None]
    points = points[is_in_grain & ((points > -2) & (points < side + 2)).all(-1)]

    # Relax the overlaps at grain boundaries by pairwise repulsion.
    for _ in range(4):
        first, second = KDTree(points).query_pairs(1.0, output_type="ndarray").T
        for _ in range(4):
            separation = points[first] - points[second]
            distance = np.linalg.norm(separation, axis=1, keepdims=True) + 1e-9
            displacement = 0.3 * separation / distance * (1 - distance).clip(0)
            np.add.at(points, first, displacement)
            np.add.at(points, second, -displacement)
    points += rng.normal(0, jitter, points.shape)
    return np.asarray(points[((points >= 0) & (points <= side)).all(1)])
