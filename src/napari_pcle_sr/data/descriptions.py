"""Text that describes a calibration to the user."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_pcle_sr.fibre.calibration import Calibration


def describe_cores(calibration: Calibration) -> str:
    """Return the core count and pitch, with the dead and saturated counts where measured."""
    text = f"{len(calibration.positions):,} cores, pitch {calibration.pitch:.2f} px"
    if not calibration.has_gains:
        return text
    return f"{text}, {len(calibration.dead):,} dead, {len(calibration.saturated):,} saturated"
