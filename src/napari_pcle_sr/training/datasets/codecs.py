"""Video compression as data augmentation for interpolated pCLE."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.simulation.appearance import sample_log_uniform
from napari_pcle_sr.simulation.codecs import round_trip_video


def simulate_codec(rng: np.random.Generator, sequences: Array) -> Array:
    """Quantise sequences to 8 bits, and compress them with one random codec or with none.

    Parameters
    ----------
    rng : numpy.random.Generator
    sequences : (b, t, h, w) array
        Intensities in [0, 1]. The sequences are tiled vertically and encoded as one clip.

    Returns
    -------
    (b, t, h, w) float32 array
        The decoded sequences, in [0, 1].
    """
    batch_size, frame_count, height, width = sequences.shape
    frames = (255 * sequences).round().clip(0, 255).astype(np.uint8)
    codec = rng.choice(["none", "mpeg1video", "libx264", "mjpeg"], p=[0.3, 0.48, 0.13, 0.09])
    if codec == "none":
        return np.asarray(frames / np.float32(255))
    # Any frame may be the key frame, and cropping a clip offsets its block grid.
    time_offset = int(rng.integers(frame_count))
    grid_offset = rng.integers(8, size=2) * (rng.random() < 0.2)
    frames = np.roll(frames, (time_offset, *grid_offset), (1, 2, 3))
    tiled_frames = frames.transpose(1, 0, 2, 3).reshape(frame_count, batch_size * height, width)
    decoded = round_trip_video(tiled_frames, str(codec), sample_log_uniform(rng, 2, 10))
    frames = decoded.reshape(frame_count, batch_size, height, width).transpose(1, 0, 2, 3)
    return np.asarray(np.roll(frames, (-time_offset, *-grid_offset), (1, 2, 3)) / np.float32(255))
