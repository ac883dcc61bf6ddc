"""The appearance of fluorescence in vivo: dark ground, saturation, puncta, grain and dirt."""

from functools import lru_cache

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from napari_pcle_sr.core.frames import Array

GRAIN_SIGMA_PX = 0.8
SPOT_RADIUS_SIGMAS = 3


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a sample of the log-uniform distribution on [low, high)."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def create_spline_basis(length: int, spacing_px: float) -> Array:
    """Return the (length, m) matrix that interpolates m nodes about `spacing_px` apart."""
    return _create_cached_basis(length, max(round(length / spacing_px), 2) + 1)


@lru_cache(maxsize=32)
def _create_cached_basis(length: int, node_count: int) -> Array:
    spline = make_interp_spline(np.linspace(0, length - 1, node_count), np.eye(node_count), 2)
    return np.asarray(spline(np.arange(length)), np.float32)


def generate_smooth_field(
    rng: np.random.Generator, shape: tuple[int, ...], spacing_px: float
) -> Array:
    """Return a smooth (h, w) float32 random field of about unit variance."""
    rows, columns = (create_spline_basis(length, spacing_px) for length in shape)
    nodes = rng.standard_normal((rows.shape[1], columns.shape[1]), np.float32)
    return np.asarray(rows @ nodes @ columns.T)


def apply_fluorescence(
    rng: np.random.Generator,
    scene: Array,
    *,
    level: float = 0.25,
    contrast: float = 0.35,
    unevenness: float = 0.6,
    spacing_px: float = 80,
) -> Array:
    """Give an image the log-normal intensities of fluorescence: mostly dark, and saturating.

    Parameters
    ----------
    rng : numpy.random.Generator
    scene : array, (h, w)
    level : float, default 0.25
        The median intensity.
    contrast : float, default 0.35
        The standard deviation of the log intensity that is due to the scene's structure.
    unevenness : float, default 0.6
        The standard deviation of the log intensity that is due to uneven dye uptake.
    spacing_px : float, default 80
        The length scale of the uptake.

    Returns
    -------
    array of float32, (h, w)
        In [0, 1].
    """
    structure = (scene - scene.mean()) / (scene.std() + 1e-3)
    uptake, focus = (generate_smooth_field(rng, scene.shape, spacing_px) for _ in range(2))
    exponent = unevenness * uptake + contrast * np.exp(0.5 * focus) * structure
    return np.asarray(np.minimum(level * np.exp(exponent.clip(-8, 8)), 1), np.float32)


def add_spots(
    image: Array, centres: Array, sigmas_px: Array, peaks: Array, exponent: float = 1
) -> None:
    """Add super-Gaussian spots to an (h, w) image in place.

    Parameters
    ----------
    image : array, (h, w)
    centres : array, (m, 2)
        Row and column in pixels. They may lie outside the image.
    sigmas_px, peaks : arrays, (m,)
    exponent : float, default 1
        1 gives Gaussian spots, and larger values give discs of radius 1.4 `sigmas_px`.
    """
    radii = SPOT_RADIUS_SIGMAS * sigmas_px[:, None]
    starts, stops = (
        (centres + offset).clip(0, image.shape).astype(int) for offset in (-radii, radii + 1)
    )
    for index in np.flatnonzero((stops > starts).all(1) & (peaks != 0)):
        (top, left), (bottom, right), (row, column) = starts[index], stops[index], centres[index]
        squared_distances = (np.arange(top, bottom) - row)[:, None] ** 2 + (
            np.arange(left, right) - column
        ) ** 2
        profile = np.exp(-((squared_distances / (2 * sigmas_px[index] ** 2)) ** exponent))
        image[top:bottom, left:right] += peaks[index] * profile


def add_puncta(
    rng: np.random.Generator, scene: Array, contrast: float, density: float = 1e-3
) -> Array:
    """Return `scene` with Gaussian spots, `density` per pixel, whose peaks are about `contrast`."""
    count = rng.poisson(density * scene.size)
    scene = scene.astype(np.float32)
    centres, sigmas_px = rng.uniform(0, scene.shape, (count, 2)), rng.uniform(1.2, 3.5, count)
    add_spots(scene, centres, sigmas_px, contrast * rng.uniform(0.5, 1.5, count))
    return scene.clip(0)


def add_grain(
    rng: np.random.Generator, images: Array, level: float, sigma_px: float = GRAIN_SIGMA_PX
) -> Array:
    """Add correlated grain to (..., h, w) images; `level` is its standard deviation at 1."""
    white_noise = rng.standard_normal(images.shape, np.float32)
    grain = ndimage.gaussian_filter(white_noise, sigma_px, axes=(-2, -1), truncate=3)
    return np.asarray(images + level / grain.std() * grain * np.sqrt(images.clip(0)), np.float32)


def generate_dirt(rng: np.random.Generator, shape: tuple[int, ...], speck_count: int) -> Array:
    """Return the (h, w) transmission, from 0 to 1, of a probe tip with specks of dirt."""
    absorbance = np.zeros(shape, np.float32)
    centres = rng.uniform(0, shape, (speck_count, 2))
    sigmas_px, peaks = rng.uniform(1.5, 6, speck_count), rng.uniform(0.2, 0.9, speck_count)
    add_spots(absorbance, centres, sigmas_px, peaks, exponent=2)
    return np.asarray(np.exp(-absorbance))
