"""Options of a simulation, shared by the API, the command and the dock."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from napari_pcle_sr.core.validation import ValidatedModel

DEFAULT_SIZE_PX = 512
MAX_DIRT_SPECKS = 10_000
Motion = Literal["grid", "path", "living"]
StandardDeviation = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _validate_layout(value: object) -> object:
    """Accept None, a `Bundle` or a path, and convert a string to a `Path`."""
    if isinstance(value, str | os.PathLike):
        return Path(value)
    from napari_pcle_sr.fibre.bundle import Bundle

    if value is not None and not isinstance(value, Bundle):
        raise ValueError(f"layout must be a path or a Bundle, got {type(value).__name__}.")
    return value


if TYPE_CHECKING:
    from napari_pcle_sr.fibre.bundle import Bundle

    LayoutInput = Path | Bundle | None
else:  # `pcle-sr --help` imports this module, and must not wait for SciPy.
    LayoutInput = Annotated[Any, AfterValidator(_validate_layout)]


class SimulationOptions(ValidatedModel):
    """Options of a simulated fibre probe.

    Parameters
    ----------
    layout : path or Bundle, optional
        The probe: a file of fibre positions, or a calibration. Default: generated.
    fibres : int, default 28000
        The approximate fibre count of a generated layout.
    size : int, optional
        The side of the output grid in pixels. Default: the layout file's, or 512.
    motion : {"grid", "path", "living"}, default "grid"
        Steps of half the field of view that cover the image; a smooth path over it; or that path
        over tissue that changes depth, deforms, drifts in brightness, and has cells that flash
        or flow.
    frames : int, default 24
        The frame count along a path.
    gain : float, default 0.05
        The standard deviation of each fibre's fixed relative gain error.
    noise : float, default 0.03
        The standard deviation of the additive noise, for signals in [0, 1].
    seed : int, default 0
        Seeds the layout, the path and the noise.
    fluorescence : bool, default False
        Make the image mostly dark, with uneven dye uptake and bright parts that saturate.
    puncta : float, default 0
        The typical peak intensity of small spots that are added to the image.
    grain : float, default 0
        The standard deviation, at intensity 1, of correlated grain that is new in every frame.
    dirt : int, default 0
        The number of specks on the probe's tip. They are not in the reference.
    cuts : int, default 0
        The number of evenly spaced jumps along a path.
    """

    layout: LayoutInput = Field(
        default=None,
        description="A file of fibre positions, or a .pclecal. Default: generated.",
        json_schema_extra={"format": "path"},
    )
    fibres: int = Field(default=28_000, ge=20, description="Fibre count of a generated layout.")
    size: int | None = Field(default=None, ge=8, description="Side of the output grid, in pixels.")
    motion: Motion = Field(
        default="grid",
        description="Half-overlapping steps, a smooth path, or that path over living tissue.",
    )
    frames: int = Field(default=24, ge=1, description="Frame count along a path.")
    gain: StandardDeviation = Field(
        default=0.05, description="Standard deviation of each fibre's fixed relative gain error."
    )
    noise: StandardDeviation = Field(
        default=0.03, description="Standard deviation of the additive noise, for signals of 0 to 1."
    )
    seed: int = Field(default=0, ge=0, description="Seeds the layout, the path and the noise.")
    fluorescence: bool = Field(default=False, description="Make the image dark and saturating.")
    puncta: float = Field(default=0, ge=0, le=1, description="Peak intensity of added small spots.")
    grain: StandardDeviation = Field(
        default=0, description="Standard deviation of correlated grain, new in every frame."
    )
    dirt: int = Field(
        default=0, ge=0, le=MAX_DIRT_SPECKS, description="Number of specks on the probe's tip."
    )
    cuts: int = Field(default=0, ge=0, le=100_000, description="Number of jumps along a path.")
