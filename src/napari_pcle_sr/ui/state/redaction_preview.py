"""Source frames with a tint over what redaction removes."""

from functools import cached_property

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactedRecording, compute_frame_mask, redact_recording
from napari_pcle_sr.data.source_frames import resize_nearest
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.pictures import render_rgb

REDACTION_TINT = (0, 80, 255)


class RedactionPreview:
    """Renders the automatic redaction of `recording`. Nothing is read until the first frame."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def render_frame(self, index: int, keep_outside: bool) -> Array:
        """Return the source frame at `index` as (h, w, 3) uint8, tinted unless `keep_outside`."""
        image = render_rgb(self._comparison, self._comparison.source_frames[index])
        if not keep_outside:
            visible_mask = compute_frame_mask(self._recording, self._redacted, index)
            hidden_mask = ~resize_nearest(visible_mask, image.shape)
            image[hidden_mask] = image[hidden_mask] // 2 + np.array(REDACTION_TINT) // 2
        return image

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(self._recording, ())

    @cached_property
    def _redacted(self) -> RedactedRecording:
        return redact_recording(self._recording)
