"""High-resolution patches and their degradation, for the capsule network and dictionaries."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.forward_models import CapsuleForwardModel
from napari_pcle_sr.imaging.bicubic import resize_bicubic
from napari_pcle_sr.training.datasets.synthetic_shapes import render_random_shapes

PYRAMID_ZOOMS = (1, 1, 0.85, 0.7, 0.55, 0.4)  # downsampled photographs are sharper
MIN_PYRAMID_SIZE_PX = 144
UPSAMPLED_PROBABILITY = 0.12  # imitates the blur of a capsule's optics
SYNTHETIC_PROBABILITY = 0.15
MAX_SYNTHETIC_IMAGES = 200


class PatchSampler:
    """Sampler of augmented patches from the images and from synthetic shapes and text.

    Parameters
    ----------
    images : sequence of (h, w) arrays
        Grey images in [0, 1].
    seed : int
        Seed of the synthetic images.
    is_validation : bool, default False
        Render the synthetic images from a separate random stream, so that the validation
        set shares none with the training set.
    """

    def __init__(self, images: Sequence[Array], seed: int, *, is_validation: bool = False) -> None:
        rng = np.random.default_rng([seed, 4] if is_validation else seed)
        synthetic_count = min(MAX_SYNTHETIC_IMAGES, 4 * len(images))
        self._synthetic_images = [render_random_shapes(rng) for _ in range(synthetic_count)]
        self._pyramid_images = [
            resize_bicubic(image, *(round(length * zoom) for length in image.shape))
            if zoom < 1
            else image
            for image in images
            for zoom in PYRAMID_ZOOMS
            if zoom == 1 or min(image.shape) * zoom >= MIN_PYRAMID_SIZE_PX
        ]
        sampling_weights = np.sqrt([image.size for image in self._pyramid_images])
        self._cumulative_probabilities = sampling_weights.cumsum() / sampling_weights.sum()

    def sample_patch(self, rng: np.random.Generator, size: int) -> Array:
        """Return a random (size, size) float32 patch in [0, 255]."""
        if rng.random() < UPSAMPLED_PROBABILITY:
            source_size = round(size / rng.uniform(1.2, 2.5))
            return resize_bicubic(self._sample_sharp_patch(rng, source_size), size, size)
        return self._sample_sharp_patch(rng, size)

    def _sample_sharp_patch(self, rng: np.random.Generator, size: int) -> Array:
        """Crop a synthetic or natural patch, with random polarity and gain."""
        if rng.random() < SYNTHETIC_PROBABILITY:
            image = self._synthetic_images[rng.integers(len(self._synthetic_images))]
            patch = _crop_randomly(rng, image, size)
            if rng.random() < 0.6:  # real edges separate textured regions
                patch = 0.7 * patch + 0.3 * self._sample_natural_patch(rng, size)
        else:
            patch = self._sample_natural_patch(rng, size)
        if rng.random() < 0.2:
            patch = 1 - patch
        return np.asarray(255 * rng.uniform(0.65, 1) * patch, np.float32)

    def _sample_natural_patch(self, rng: np.random.Generator, size: int) -> Array:
        """Crop a pyramid image, selected in proportion to its linear size."""
        index = self._cumulative_probabilities[:-1].searchsorted(rng.random())
        return _crop_randomly(rng, self._pyramid_images[index], size)


def _crop_randomly(rng: np.random.Generator, image: Array, size: int) -> Array:
    """Crop a square at a random offset, and apply a random rotation and flip."""
    if min(image.shape) < size:
        image = np.pad(image, [(0, max(size - length, 0)) for length in image.shape], "symmetric")
    top, left = (rng.integers(length - size + 1) for length in image.shape)
    patch = np.rot90(image[top : top + size, left : left + size], int(rng.integers(4)))
    return patch[::-1] if rng.random() < 0.5 else patch


def downsample_patch(patch: Array, scale: int) -> Array:
    """Downsample an (h, w) patch in [0, 255] by `scale`, and quantise it to 8-bit levels."""
    return CapsuleForwardModel(scale).apply(patch).round().clip(0, 255)


def compress_patch(rng: np.random.Generator, patch: Array) -> Array:
    """Add the artefacts of a still-image or video codec, and sometimes of recompression.

    Parameters
    ----------
    rng : numpy.random.Generator
    patch : (h, w) array
        Integer values in [0, 255].

    Returns
    -------
    (h, w) float32 array
    """
    image = Image.fromarray(patch.astype(np.uint8))
    if rng.random() < 0.75:
        image = _round_trip_jpeg(image, quality=int(rng.triangular(25, 80, 96)))
    else:  # video codecs have flatter quantisation tables
        frequency_ramp = rng.uniform(0, 0.2) * np.add.outer(np.arange(8), np.arange(8))
        quantisation_table = (rng.uniform(4, 20) * (1 + frequency_ramp)).astype(int)
        image = _round_trip_jpeg(image, qtables=[quantisation_table.ravel().tolist()])
    if rng.random() < 0.2:
        image = _round_trip_jpeg(image, quality=int(rng.integers(92, 99)))
    return np.asarray(image, np.float32)


def _round_trip_jpeg(image: Image.Image, **encoder_options: object) -> Image.Image:
    """Encode as JPEG in memory, and decode."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", **encoder_options)
    return Image.open(buffer)
