"""Bicubic upscaling: the baseline to which the other capsule methods add detail."""

from collections.abc import Sequence

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.imaging.bicubic import cast_saturating, resize_bicubic
from napari_pcle_sr.methods.base import Reconstructor


def create_bicubic_reconstructor(recording: Recording, options: Options) -> Reconstructor:
    """Create the `bicubic` reconstructor, which needs neither weights nor PyTorch.

    Parameters
    ----------
    recording : Recording
        Capsule frames.
    options : Options
        Only `scale` is used.

    Returns
    -------
    Reconstructor
        Maps frame indices to upscaled frames.
    """

    def reconstruct_frames(indices: Sequence[int]) -> Array:
        report_progress("Upscaling", indices[0], len(recording))
        return np.stack(
            [_upscale_bicubic(recording.frames[index], options.scale) for index in indices]
        )

    return reconstruct_frames


def _upscale_bicubic(frame: Array, scale: int) -> Array:
    """Upscale a frame (h, w[, c]) by `scale` with bicubic interpolation, keeping its dtype."""
    height, width = frame.shape[:2]
    image = frame.astype(np.result_type(frame, np.float32))
    return cast_saturating(resize_bicubic(image, height * scale, width * scale), frame.dtype)
