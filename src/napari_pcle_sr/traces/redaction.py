"""Traces for a file. Those of every fibre amount to images, and so may show burnt-in text."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions, redact_recording
from napari_pcle_sr.traces.extraction import Traces


def extract_redacted_traces(
    extract: Callable[[Recording], Traces], recording: Recording, options: RedactionOptions
) -> Traces:
    """Apply the per-fibre `extract` to the redacted `recording`. Redacted fibres have NaN."""
    if not recording.modality.has_fibres:
        return extract(recording)  # raises the error that asks for regions
    redacted = redact_recording(recording, options)
    traces = extract(redacted)
    # A fibre beside a box, or just outside the field of view, has lost a part of its signal too.
    hidden_mask = ndimage.maximum_filter(recording.field & ~redacted.visible_mask, 3)
    is_hidden = hidden_mask.ravel()[recording.bundle.pixel_indices]
    if not is_hidden.any():
        return traces
    traces.intensity[:, is_hidden] = traces.baseline[is_hidden] = np.nan
    note = f"{is_hidden.sum():,} fibres are redacted, and have no values."
    return replace(traces, notes=(*traces.notes, note))
