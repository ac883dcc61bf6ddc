"""A textual summary of what was measured from a recording."""

from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.saturation import list_recording_notes


def describe_recording(recording: Recording) -> str:
    """Return the frame count, the modality's measurements, the pixel size and the notes."""
    phrases = [f"{len(recording):,} frames" if len(recording) > 1 else "1 frame"]
    phrases += recording.modality.describe_measurements(recording)
    if recording.full_scale or recording.frames.dtype != "uint8":
        phrases.append(f"full scale {recording.effective_full_scale:.6g}")
    if recording.pixel_size:
        phrases.append(f"{recording.pixel_size:.3g} µm per pixel")
    return " ".join([", ".join(phrases) + ".", *list_recording_notes(recording)])
