"""The adapter from a function of one frame to a `Reconstructor`."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.base import Reconstructor


def create_per_frame_reconstructor(
    name: str, function: Callable[..., ArrayLike], recording: Recording, options: Options
) -> Reconstructor:
    """Return a reconstructor that calls `function` on each frame. See `register_method`."""
    from napari_pcle_sr.imaging.bicubic import cast_saturating

    geometry = recording.modality.get_geometry_arguments(recording, options.scale)
    shape, dtype = recording.modality.get_result_shape_and_dtype(recording, options.scale)

    def reconstruct_frame(index: int) -> Array:
        frame = np.array(recording.signals[index], np.float32)  # a copy, which it may modify
        image = np.asarray(function(frame, *geometry, **options.parameters))
        if image.shape != shape[1:]:
            raise PcleError(
                f"The method '{name}' must return an image of shape {shape[1:]}, got {image.shape}."
            )
        return cast_saturating(image.astype(np.result_type(image, np.float32), copy=False), dtype)

    def reconstruct_frames(indices: Sequence[int]) -> Array:
        return np.stack([reconstruct_frame(index) for index in indices])

    return reconstruct_frames
