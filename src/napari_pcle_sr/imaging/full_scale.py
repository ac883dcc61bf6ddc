"""The full-scale value of a recording: the largest value that its sensor or encoding can give."""

import numpy as np

from napari_pcle_sr.core.frames import Frames, sample_frames_evenly

INTEGER_FULL_SCALES = tuple(2**bit_depth - 1 for bit_depth in (8, 10, 12, 14, 16))
MAX_OVERSHOOT = 1.25  # noise and resampling take fractional values past full scale
MIN_PEAK_FRACTION = 1 / 64  # fractional values that stay below this are on an arbitrary scale
SAMPLE_FRAME_COUNT = 16


def estimate_full_scale(frames: Frames) -> float:
    """Estimate the full-scale value from the values, whichever dtype stores them.

    Parameters
    ----------
    frames : Frames
        Images or signals, with time first.

    Returns
    -------
    float
        The smallest of 1 and the maxima at 8, 10, 12, 14 and 16 bits that covers the peak of 16
        evenly spaced frames. Values on none of these scales give their peak.
    """
    if frames.dtype == np.uint8:
        return 255.0
    values = sample_frames_evenly(frames, SAMPLE_FRAME_COUNT)
    values = values[np.isfinite(values)]
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if peak > 1 and (values.dtype.kind != "f" or (values == np.rint(values)).all()):
        candidates = (level for level in INTEGER_FULL_SCALES if peak <= level)
    else:
        candidates = (
            level
            for level in (1, *INTEGER_FULL_SCALES)
            if MIN_PEAK_FRACTION * level < peak < MAX_OVERSHOOT * level
        )
    return float(next(candidates, peak or 1))
