"""Drift estimates for the frames of a stream, and for frames that are read in any order."""

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, to_grey
from napari_pcle_sr.fibre.core_sampler import NO_DRIFT, Drift
from napari_pcle_sr.fibre.cores import has_core_pattern
from napari_pcle_sr.fibre.drift import Alignment, CoreRegistrar

MAX_UNVERIFIED_STEP_PITCHES = 0.2  # after a longer step, each core may lie on its neighbour
MAX_MISFIT_GROWTH = 1.3  # since the last search, for frames too noisy to match exactly
MAX_MISMATCHED_FRAMES = 8  # in a row, as a knock smears the cores of a few frames
MISMATCH_MESSAGE = (
    "The cores in the frames do not match {}: it is of another bundle, or the bundle has been"
    " turned or refocused since. Take a new flat field."
)


class DriftTracker:
    """Follows a bundle from frame to frame, and keeps the last drift while no cores are lit.

    Attributes
    ----------
    drift : Drift
        That of the last frame.
    """

    def __init__(self, registrar: CoreRegistrar) -> None:
        self._registrar, self.drift = registrar, NO_DRIFT
        self._searched_misfit: float | None = None
        self._mismatch_count = MAX_MISMATCHED_FRAMES  # no tolerance before the first match

    def track_frame(self, frame: Array) -> Drift:
        """Return the drift of the next frame, or raise `InputError` if it shows other cores."""
        registrar, misfit = self._registrar, self._searched_misfit
        alignment = registrar.refine_drift(frame, self.drift)
        if (
            misfit is None
            or not (alignment.is_exact or alignment.misfit < MAX_MISFIT_GROWTH * misfit)
            or registrar.measure_step(self.drift, alignment.drift) > MAX_UNVERIFIED_STEP_PITCHES
        ):
            if (searched := search_visible_cores(registrar, frame, alignment)) is None:
                return self.drift
            if not (alignment := searched).is_matched:
                self._mismatch_count += 1
                if self._mismatch_count > MAX_MISMATCHED_FRAMES:
                    raise InputError(MISMATCH_MESSAGE.format("the calibration"))
                return self.drift
            self._searched_misfit = alignment.misfit
        self._mismatch_count, self.drift = 0, alignment.drift
        return self.drift


def align_frame(registrar: CoreRegistrar, frame: Array) -> Alignment | None:
    """Register the cores to one frame, independently of others. None if it shows no cores."""
    alignment = registrar.refine_drift(frame, NO_DRIFT)
    if alignment.is_exact and not registrar.is_lattice_regular:
        return alignment
    return search_visible_cores(registrar, frame, alignment)


def estimate_drift(registrar: CoreRegistrar, frame: Array) -> Drift:
    """Return the drift from `align_frame`, or none if the frame does not match."""
    alignment = align_frame(registrar, frame)
    return alignment.drift if alignment and alignment.is_matched else NO_DRIFT


def search_visible_cores(
    registrar: CoreRegistrar, frame: Array, nearest: Alignment
) -> Alignment | None:
    """Search beyond the `nearest` alignment. None if the frame shows no cores to search for."""
    if nearest.is_matched or has_core_pattern(np.nan_to_num(to_grey(frame), posinf=0, neginf=0)):
        return registrar.search_drift(frame, nearest)
    return None
