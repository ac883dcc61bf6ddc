"""Random fibre layouts and noise levels, so that one network serves any probe."""

from functools import cached_property

import numpy as np
from scipy import ndimage
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.core.transfer import to_device
from napari_pcle_sr.data.forward_models import FibreForwardModel
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.layouts import generate_hexagonal_packing
from napari_pcle_sr.io.signals import open_layout
from napari_pcle_sr.methods.fibre.working_grid import WORKING_PITCH, WorkingGrid
from napari_pcle_sr.methods.fusion.sample_points import SamplePoints
from napari_pcle_sr.methods.fusion.sample_source import create_sample_lattice
from napari_pcle_sr.simulation.appearance import sample_log_uniform
from napari_pcle_sr.training.recipe import Recipe

MAX_PROBE_COUNT = 192


class TrainingProbe:
    """A square patch of a fibre bundle, on the working grid.

    Parameters
    ----------
    positions : (n, 2) array
        Fibre centres as (row, column), in pixels.
    size : int
        Width of the patch, in pixels.
    device : str
        Torch device of the tensors that the loss uses.
    """

    def __init__(self, positions: Array, size: int, device: str) -> None:
        self.bundle, self._device = Bundle(positions, (size, size)), device
        self.grid = WorkingGrid(self.bundle, keep_pitch=True)
        # Cached before the data loader forks its workers.
        self.bundle.sampling, self.bundle.neighbour_mean  # noqa: B018
        # Dilated, because resampling to another pitch reads beyond the field of view.
        self.loss_mask = to_device(ndimage.binary_dilation(self.bundle.field, iterations=2), device)

    @cached_property
    def fibre_points(self) -> SamplePoints:
        """The fibre centres, as the sample points for fusing signals."""
        return SamplePoints(self.bundle.positions, self.bundle.field, 1, self._device)

    @cached_property
    def sample_lattice(self) -> tuple[SamplePoints, Tensor]:
        """The regular sample points for fusing interpolated pCLE, and their pixel indices."""
        return create_sample_lattice(self.loss_mask.float())

    def sample_signals(self, rng: np.random.Generator, images: Array) -> Array:
        """Sample (t, h, w) images at the fibres, and return noiseless (t, n) signals.

        The sampling kernel is random: the Voronoi cell of Szczotka et al., or a Gaussian.
        """
        if rng.random() < 0.7:
            return FibreForwardModel(self.bundle).apply(images)
        sigma_px = rng.uniform(0.15, 0.35) * WORKING_PITCH
        coordinates = self.bundle.positions.T
        return np.stack(
            [
                ndimage.map_coordinates(blurred_image, coordinates, order=1, mode="nearest")
                for blurred_image in ndimage.gaussian_filter(images, sigma_px, axes=(1, 2))
            ]
        )

    def correlate_noise(self, rng: np.random.Generator, noise: Array) -> Array:
        """Mix (t, n) noise between adjacent fibres, as crosstalk does, and keep its variance."""
        mixed = noise + sample_log_uniform(rng, 0.3, 2) * self.bundle.neighbour_mean(noise)
        return np.asarray(mixed * (noise.std() / (mixed.std() + 1e-12)), np.float32)


def generate_probes(
    recipe: Recipe, size: int, pitch_range: tuple[float, float], device: str
) -> list[TrainingProbe]:
    """Crop patches from `recipe.layout`, or generate random layouts if it is None.

    Parameters
    ----------
    recipe : Recipe
    size : int
        Width of each patch, in pixels. Some patches include the edge of the bundle.
    pitch_range : (float, float)
        Range of a random layout's pitch, in pixels.
    device : str
        Torch device.

    Returns
    -------
    list of TrainingProbe
        One per training step, up to `MAX_PROBE_COUNT`.
    """
    layout = open_layout(recipe.layout).get_cached(WorkingGrid).bundle if recipe.layout else None
    probe_count, probes = min(MAX_PROBE_COUNT, recipe.steps), []
    for index in range(probe_count):
        report_progress("Generating fibre layouts", index, probe_count)
        rng = np.random.default_rng([recipe.seed, 3, index])
        if layout is None:
            positions = _sample_layout(rng, size, pitch_range)
        else:
            centre = layout.positions[rng.integers(len(layout))].round()
            positions = layout.positions - centre + size // 2
        in_patch = ((positions > -0.5) & (positions < size - 0.5)).all(1)
        probes.append(TrainingProbe(positions[in_patch], size, device))
    return probes


def _sample_layout(rng: np.random.Generator, size: int, pitch_range: tuple[float, float]) -> Array:
    """Generate a jittered hexagonal packing, with random dead fibres and bundle edge."""
    pitch = WORKING_PITCH if rng.random() < 0.5 else rng.uniform(*pitch_range)
    jitter = sample_log_uniform(rng, 0.02, 0.1) if rng.random() < 0.9 else rng.uniform(0.1, 0.3)
    domain_size = sample_log_uniform(rng, 3, 14)
    positions = generate_hexagonal_packing(rng, size / pitch + 1, domain_size, jitter) * pitch - 1
    fibre_count = len(positions)
    is_kept = rng.random(fibre_count) > rng.choice([0, 0.003, 0.03, 0.1], p=[0.5, 0.3, 0.12, 0.08])
    if rng.random() < 0.2:
        angle = rng.uniform(0, 2 * np.pi)
        distances = (positions - size / 2) @ [np.sin(angle), np.cos(angle)]
        is_kept &= distances + rng.normal(0, 1, fibre_count) < rng.uniform(0.1, 0.4) * size
    return np.asarray(positions[is_kept])


def add_random_noise(rng: np.random.Generator, signals: Array) -> Array:
    """Add fixed gain error, read noise and shot noise, at random levels.

    Parameters
    ----------
    rng : numpy.random.Generator
    signals : (t, n) array
        Noiseless signals of one probe, nominally in [0, 1].

    Returns
    -------
    (t, n) float32 array
    """
    gain_sigma, read_sigma, shot_sigma = _sample_noise_sigmas(rng)
    gains = 1 + gain_sigma * rng.standard_normal(signals.shape[1], np.float32)
    noise_sigmas = np.sqrt(read_sigma**2 + shot_sigma**2 * np.abs(signals))
    noise = noise_sigmas * rng.standard_normal(signals.shape, np.float32)
    return np.asarray(signals * gains + noise, np.float32)


def _sample_noise_sigmas(rng: np.random.Generator) -> tuple[float, float, float]:
    """Sample the standard deviations of gain error, read noise, and shot noise at signal 1."""
    if rng.random() < 0.12:
        return 0, 0, 0
    level_range = (0.02, 0.15) if rng.random() < 0.75 else (0.002, 0.02)
    level = sample_log_uniform(rng, *level_range)
    shot_sigma = level * rng.uniform(0, 1.5) if rng.random() < 0.25 else 0
    return min(level * rng.uniform(0, 2.2), 0.2), level * rng.uniform(0.3, 1.1), shot_sigma
