"""Redaction of live results, which unlike saved ones are computed from unredacted frames."""

import numpy as np
from scipy import ndimage

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions, compute_visible_mask, redact_recording
from napari_pcle_sr.data.source_frames import resize_nearest
from napari_pcle_sr.imaging.overlays import redact_frame_text
from napari_pcle_sr.live.processor import LiveResult
from napari_pcle_sr.methods.result import Result

TEXT_MARGIN_PX = 8  # allows for a method spreading the text


def render_snapshot(result: LiveResult, redaction: RedactionOptions) -> Array:
    """Return the redacted image of `result`.

    Fusion may have spread whatever is redacted inside the field of view. If there is any such
    thing, the image is computed again from the redacted frames.
    """
    recording, image = result.recording, result.image
    visible_mask = compute_visible_mask(recording, redaction)
    if (recording.field & ~visible_mask).any() or any(
        has_frame_text(recording, index, visible_mask, redaction) for index in range(len(recording))
    ):
        redacted = redact_recording(recording, redaction)
        image = Result(redacted, result.method, result.options)[len(redacted) - 1]
    image = image.copy()
    image[~resize_nearest(visible_mask, image.shape)] = 0
    return image


def compute_mosaic_mask(recording: Recording, redaction: RedactionOptions) -> Array:
    """Compute the field of view, (h, w), less fixed text, boxes and a margin around them."""
    hidden_mask = recording.field & ~compute_visible_mask(recording, redaction)
    if hidden_mask.any():
        hidden_mask = ndimage.maximum_filter(hidden_mask, 2 * TEXT_MARGIN_PX + 1)
    return np.asarray(recording.field & ~hidden_mask)


def has_frame_text(
    recording: Recording, index: int, mask: Array, redaction: RedactionOptions
) -> bool:
    """Return whether frame `index` shows text within `mask`, (h, w), that is to be redacted."""
    if redaction.keep_outside or recording.modality.has_fibres:
        return False
    frame = np.array(recording.frames[index])
    frame[~mask] = 0
    redact_frame_text(redacted := frame.copy(), mask)
    return not np.array_equal(redacted, frame, equal_nan=frame.dtype.kind == "f")
