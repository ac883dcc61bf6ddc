"""The pixel grid that all results for one recording share."""

from functools import cached_property

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.source_frames import resize_nearest

Region = tuple[int, int, int, int]  # top, left, bottom, right, as slice bounds on the output grid


class OutputGrid:
    """The geometry of the results for `recording` at `scale`.

    With `is_self_test`, `recording` is already downsampled, and the grid is that of its originals.

    Attributes
    ----------
    shape : tuple of int
        (h, w).
    step : float
        The pixel spacing, in pixels of the user's recording.
    origin : array, (2,)
        The centre of the first pixel, in pixels of the user's recording.
    """

    def __init__(self, recording: Recording, scale: int, *, is_self_test: bool = False) -> None:
        self._recording, modality = recording, recording.modality
        _, height, width, *_ = modality.get_result_shape_and_dtype(recording, scale)[0]
        self.shape = height, width
        self.step, self.origin = modality.get_output_grid(recording, 1 if is_self_test else scale)

    @cached_property
    def fov_mask(self) -> Array:
        """The field of view, (h, w)."""
        return resize_nearest(self._recording.field, self.shape)

    def get_region_mask(self, region: Region | None = None) -> Array:
        """Return the mask, (h, w), of the field of view within `region`, or all of it."""
        if region is None:
            return self.fov_mask
        top, left, bottom, right = (max(bound, 0) for bound in region)
        mask = np.zeros_like(self.fov_mask)
        mask[top:bottom, left:right] = self.fov_mask[top:bottom, left:right]
        if not mask.any():
            raise InputError("The region lies outside the field of view.")
        return mask
