"""Augmented crops of the training images: the reference scenes for pCLE."""

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.simulation.appearance import (
    add_grain,
    add_puncta,
    apply_fluorescence,
    generate_smooth_field,
    sample_log_uniform,
)

FLUORESCENCE_PROBABILITY = 0.36
PLAIN_GROUND_PROBABILITY = 0.06


class SceneSampler:
    """Sampler of crops with random zoom, blur, polarity, contrast and illumination.

    Parameters
    ----------
    images : list of (h, w) float32 arrays
        Grey images in [0, 1]. Each is sampled in proportion to its area.
    """

    def __init__(self, images: list[Array]) -> None:
        self._images = [Image.fromarray(image) for image in images]
        self._base_zooms = [_estimate_base_zoom(image) for image in self._images]
        cumulative_areas = np.cumsum([image.size for image in images])
        self._cumulative_probabilities = cumulative_areas / cumulative_areas[-1]

    def sample_scene(self, rng: np.random.Generator, size: int) -> Array:
        """Return a random (size, size) float32 scene, nominally in [0, 1]."""
        zoom_range = (0.55, 1.6) if rng.random() < 0.88 else (0.4, 5)
        scene = self._sample_crop(rng, size, sample_log_uniform(rng, *zoom_range))
        if rng.random() < 0.12:  # fine texture on coarse structure, to be told from noise
            structure = self._sample_crop(rng, size, 5)
            texture = self._sample_crop(rng, size, rng.uniform(0.35, 0.8))
            detail = (texture - texture.mean()) * rng.uniform(0.3, 1.5) * structure.std()
            scene = (structure + detail / (texture.std() + 1e-3)).clip(0)
        if rng.random() < 0.04:
            scene = ndimage.gaussian_filter(scene, sample_log_uniform(rng, 0.5, 2.5))
        if rng.random() < 0.05:  # step edges between uniform regions, as in a resolution target
            sigma_px = sample_log_uniform(rng, 0.6, 2.5)
            level_set = ndimage.gaussian_filter(scene - scene.mean(), sigma_px)
            scene = ndimage.gaussian_filter(0.5 + 0.45 * np.tanh(150 * level_set), 0.4)
        if rng.random() < 0.8:  # without a contrast stretch, noise dominates most faint images
            contrast_gain = min(rng.uniform(0.08, 0.24) / (scene.std() + 1e-6), 6)
            scene = (scene - scene.mean()) * contrast_gain + rng.uniform(0.3, 0.6)
            scene = np.logaddexp(20 * scene, 0) / 20  # softplus
        if rng.random() < 0.3:
            scene = max(scene.max(), 1) - scene
        if rng.random() < 0.4:
            scene = scene ** np.float32(sample_log_uniform(rng, 0.8, 2.2))
        if rng.random() < 0.3:
            row_ramp, column_ramp = rng.uniform(-0.3, 0.3, (2, 1)) * np.linspace(-1, 1, size)
            scene = scene * (1 + row_ramp[:, None] + column_ramp)
        return np.asarray(scene, np.float32)

    def sample_living_scene(self, rng: np.random.Generator, size: int) -> Array:
        """Return a scene of `sample_scene`, or one that looks like tissue in vivo.

        In vivo, faint texture lies beside strong edges. A network that has not seen this takes
        such a frame to be free of noise, and sharpens its grain into ridges.
        """
        scene, selector = self.sample_scene(rng, size), rng.random()
        puncta_probability = 0.08
        if selector < FLUORESCENCE_PROBABILITY:
            # Light from outside the focal plane lowers the contrast of fine structure.
            haze = ndimage.gaussian_filter(scene, sample_log_uniform(rng, 0.8, 4))
            scene = apply_fluorescence(
                rng,
                haze + rng.uniform(0.05, 0.8) * (scene - haze),
                level=sample_log_uniform(rng, 0.1, 0.55),
                contrast=sample_log_uniform(rng, 0.05, 0.5),
                unevenness=rng.uniform(0.1, 0.7),
                spacing_px=rng.uniform(25, 70),
            )
            if rng.random() < 0.3:  # a dark lumen
                level_set = generate_smooth_field(rng, scene.shape, 50) + rng.uniform(0, 1)
                edge = np.tanh(sample_log_uniform(rng, 2, 10) * level_set)
                scene = scene * (1 - rng.uniform(0.25, 0.47) * (1 - edge))
            puncta_probability = 0.3
        elif selector < FLUORESCENCE_PROBABILITY + PLAIN_GROUND_PROBABILITY:
            ground = generate_smooth_field(rng, scene.shape, rng.uniform(15, 50))
            scene = rng.uniform(0.15, 0.65) * np.exp(sample_log_uniform(rng, 0.02, 0.2) * ground)
            puncta_probability = 1
        if rng.random() < puncta_probability:
            contrast = sample_log_uniform(rng, 0.03, 0.2) * (1 if rng.random() < 0.8 else -1)
            scene = add_puncta(rng, scene, contrast, sample_log_uniform(rng, 5e-4, 4e-3))
        return np.asarray(scene, np.float32)

    def _sample_crop(self, rng: np.random.Generator, size: int, zoom: float) -> Array:
        """Crop a random image, resize the crop, and apply a random rotation and transposition."""
        index = np.searchsorted(self._cumulative_probabilities, rng.random())
        image = self._images[index]
        crop_size = min(round(size / zoom / self._base_zooms[index]), *image.size)
        left, top = (int(rng.integers(length - crop_size + 1)) for length in image.size)
        crop = image.crop((left, top, left + crop_size, top + crop_size))
        scene = np.asarray(crop.resize((size, size), Image.Resampling.LANCZOS)).clip(0, 1)
        return np.rot90(scene.T if rng.random() < 0.5 else scene, int(rng.integers(4)))


def add_random_grain(rng: np.random.Generator, references: Array) -> Array:
    """Add grain to (..., h, w) references: tissue too fine to last from one frame to the next."""
    return add_grain(rng, references, sample_log_uniform(rng, 0.006, 0.04), rng.uniform(0.6, 1.4))


def _estimate_base_zoom(image: Image.Image) -> float:
    """Estimate the zoom that matches an image's finest detail to the fibre pitch.

    At zoom 1, blurred images train a network to blur, and fine-grained ones to keep noise.
    """
    fine_contrast, coarse_contrast = (
        np.diff(np.asarray(image.reduce(factor)), 2).std() + 1e-6 for factor in (2, 8)
    )
    return float(np.clip((fine_contrast / coarse_contrast / 0.6) ** 1.5, 0.45, 2.5))
