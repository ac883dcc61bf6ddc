"""The self-test: downsampled capsule frames, with the originals as their reference."""

from dataclasses import replace

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import LazyFrames
from napari_pcle_sr.data.forward_models import CapsuleForwardModel
from napari_pcle_sr.data.recording import Recording


def create_self_test_recording(recording: Recording, scale: int) -> Recording:
    """Return `recording` downsampled by `scale`, with its original frames as the reference."""
    if not recording.modality.supports_self_test:
        raise InputError(f"The self-test is for capsule frames, which {recording.name} is not.")
    frames = recording.frames
    frame_count, height, width, *channels = frames.shape
    row_count, column_count = height // scale, width // scale
    if not row_count or not column_count:
        raise InputError(f"{recording.name} is too small to reduce by {scale}.")
    crop = np.s_[: row_count * scale, : column_count * scale]
    forward_model = CapsuleForwardModel(scale)
    fov_blocks = recording.field[crop].reshape(row_count, scale, column_count, scale)
    return replace(
        recording,
        frames=LazyFrames(
            lambda index: forward_model.acquire(frames[index]),
            (frame_count, row_count, column_count, *channels),
            frames.dtype,
        ),
        mask=np.asarray(fov_blocks.all((1, 3))),
        merge_repeats=False,  # each frame is scored against its own original
        pixel_size=recording.pixel_size and recording.pixel_size * scale,
        reference=LazyFrames(
            lambda index: frames[index][crop],
            (frame_count, row_count * scale, column_count * scale, *channels),
            frames.dtype,
        ),
        reference_name=f"the original frame, before it was reduced by {scale}",
    )
