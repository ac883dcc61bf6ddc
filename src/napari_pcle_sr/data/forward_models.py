"""Noiseless forward models: what each instrument measures from an image of the scene.

Simulation, training, the self-test and the disagreement check all use these classes.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.imaging.bicubic import downsample_frame, resize_bicubic

if TYPE_CHECKING:
    from torch import Tensor

# Cell averaging followed by interpolation has a full width at half maximum of one pitch.
SCANNER_BLUR_SIGMA_PITCHES = 0.44


def apply_gaussian_blur(images: Array, sigma_px: float) -> Array:
    """Blur images, (..., h, w), with a Gaussian that is truncated at three `sigma_px`."""
    return np.asarray(ndimage.gaussian_filter(images, sigma_px, axes=(-2, -1), truncate=3))


@dataclass(frozen=True)
class FibreForwardModel:
    """Each fibre of `bundle` measures the mean of its Voronoi cell (Szczotka et al.)."""

    bundle: Bundle

    def apply[Values: (Array, Tensor)](self, images: Values) -> Values:
        """Map images, (..., h, w), to float32 signals, (..., n), on the same device."""
        signals = self.bundle.sampling(images.reshape(-1, self.bundle.field.size))
        return signals.reshape(*images.shape[:-2], len(self.bundle))


@dataclass(frozen=True)
class ScannerForwardModel:
    """Fibre sampling and interpolation at unknown positions, approximated by a Gaussian blur."""

    pitch_px: float

    def apply(self, images: Array) -> Array:
        """Map float images, (..., h, w), to interpolated pCLE of the same shape."""
        return apply_gaussian_blur(images, SCANNER_BLUR_SIGMA_PITCHES * self.pitch_px)


@dataclass(frozen=True)
class CapsuleForwardModel:
    """Antialiased bicubic downsampling by the integer factor `scale`."""

    scale: int

    def apply(self, image: Array) -> Array:
        """Downsample an image, (h, w[, c]) with h and w multiples of `scale`, to float32."""
        height, width = (length // self.scale for length in image.shape[:2])
        return resize_bicubic(image.astype(np.float32), height, width)

    def acquire(self, image: Array) -> Array:
        """Crop an image to a multiple of `scale`, downsample it and quantise it to its dtype."""
        return downsample_frame(image, self.scale)


ForwardModel = FibreForwardModel | ScannerForwardModel | CapsuleForwardModel
