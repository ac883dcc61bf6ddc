"""Detection of values that a sensor or an encoding has clipped."""

import numpy as np

from napari_pcle_sr.core.frames import Array

# Full scale at 8, 10, 12, 14 and 16 bits, including 10 and 12 bits left-aligned in 16.
SATURATION_LEVELS = (255, 1023, 4095, 16383, 65472, 65520, 65535)


def find_saturated_values(values: Array, full_scale: float | None = None) -> Array:
    """Return the mask of the `values` that reach `full_scale`.

    By default, their maximum counts as the full scale if it is one of `SATURATION_LEVELS`.
    """
    if full_scale is not None:
        return np.asarray(values >= full_scale)
    max_value = np.fmax.reduce(values, None, initial=0)
    return np.asarray((values == max_value) & (max_value.item() in SATURATION_LEVELS))
