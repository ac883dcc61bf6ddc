"""How much of a recording is clipped at its full scale."""

import numpy as np

from napari_pcle_sr.core.frames import drop_alpha, sample_frames_evenly
from napari_pcle_sr.core.saturation import find_saturated_values
from napari_pcle_sr.data.recording import Kind, Recording

SAMPLE_FRAME_COUNT = 8
MIN_REPORTED_FRACTION = 0.001


def measure_saturated_fraction(recording: Recording) -> float:
    """Return the fraction of cores, signals or pixels in view that clip in any channel.

    Up to 8 evenly spaced frames are measured.
    """
    values = sample_frames_evenly(recording.frames, SAMPLE_FRAME_COUNT)
    if recording.is_rgb and recording.modality.has_camera_frames:
        values = drop_alpha(values)
    if recording.kind is Kind.RAW and (calibration := recording.calibration):
        from napari_pcle_sr.fibre.drift_tracker import estimate_drift

        drifts = (estimate_drift(calibration.registrar, frame) for frame in values)
        values = np.array(list(map(calibration.sample_centres, values, drifts, strict=True)))
    elif recording.modality.has_camera_frames:
        values = values[:, recording.field]
    is_saturated = np.atleast_3d(find_saturated_values(values, recording.full_scale)).any(2)
    return float(is_saturated.mean()) if is_saturated.size else 0


def list_recording_notes(recording: Recording) -> tuple[str, ...]:
    """Return `recording.notes`, and the saturated fraction if it is 0.1% or more."""
    if (fraction := measure_saturated_fraction(recording)) < MIN_REPORTED_FRACTION:
        return recording.notes
    unit = "fibres" if recording.modality.has_fibres else "pixels in view"
    return *recording.notes, f"{fraction:.1%} of the {unit} are saturated."
