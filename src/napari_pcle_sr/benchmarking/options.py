"""Options of a benchmark, shared by the API and the command."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from napari_pcle_sr.core.validation import ValidatedModel
from napari_pcle_sr.simulation.options import LayoutInput, SimulationOptions

# Standard deviations of the fixed gain error and of the additive noise.
NOISE_LEVELS = {"none": (0, 0), "low": (0.02, 0.01), "usual": (0.05, 0.03), "high": (0.1, 0.08)}
REST = "rest"
MOTIONS = (REST, *get_args(SimulationOptions.model_fields["motion"].annotation))
NOISE_PATTERN = re.compile(r"(\d*\.?\d+)/(\d*\.?\d+)")
METHOD_PATTERN = re.compile(r"(?:(?P<label>[^=:]+)=)?(?P<name>[^=:]+)(?::(?P<weights>.+))?")


def _split_commas(value: object) -> object:
    """Accept a comma-separated string in place of a sequence."""
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def parse_noise_level(level: str) -> tuple[float, float]:
    """Return the gain error and the additive noise of a level's name, or of "GAIN/NOISE"."""
    if match := NOISE_PATTERN.fullmatch(level):
        return float(match[1]), float(match[2])
    if level not in NOISE_LEVELS:
        raise ValueError(
            f"noise must be {', '.join(NOISE_LEVELS)} or GAIN/NOISE (0.05/0.03), got {level!r}."
        )
    return NOISE_LEVELS[level]


class BenchmarkMethod(ValidatedModel):
    """One row of the table.

    Parameters
    ----------
    name : str
        A built-in or registered method, or "source" for interpolated pCLE as it is.
    label : str, optional
        The row's heading. Default: `name`.
    weights : path, optional
        Default: the shipped weights.
    """

    name: str
    label: str
    weights: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def parse_text(cls, value: Any) -> Any:
        """Accept "[LABEL=]METHOD[:WEIGHTS]", and default the label to the name."""
        if isinstance(value, str):
            if not (match := METHOD_PATTERN.fullmatch(value)):
                raise ValueError(f"A method must be [LABEL=]METHOD[:WEIGHTS], got {value!r}.")
            value = match.groupdict()
        weights = value.get("weights")
        return value | {
            "label": value.get("label") or value.get("name"),
            "weights": weights and Path(weights).absolute(),  # for cluster workers
        }

    def __str__(self) -> str:
        label = f"{self.label}=" * (self.label != self.name)
        return f"{label}{self.name}{f':{self.weights}' if self.weights else ''}"


Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]


class BenchmarkOptions(ValidatedModel):
    """How test data is made from the inputs, and how it is scored.

    Each field is an option of ``pcle-sr benchmark``, whose help describes it.
    """

    kind: Literal["signals", "pcle", "capsule"] = Field(
        default="signals",
        description="What the methods receive: fibre signals, their interpolation as MPEG-1"
        " video, or downsampled capsule frames.",
    )
    layout: LayoutInput = SimulationOptions.model_fields["layout"]  # type: ignore[assignment]
    fibres: int = SimulationOptions.model_fields["fibres"]  # type: ignore[assignment]
    size: int | None = SimulationOptions.model_fields["size"]  # type: ignore[assignment]
    noise: Names = Field(
        default="usual",
        validate_default=True,
        min_length=1,
        description=f"Comma-separated levels: {', '.join(NOISE_LEVELS)}, or GAIN/NOISE.",
    )
    motion: Names = Field(
        default="path",
        validate_default=True,
        min_length=1,
        description=f"Comma-separated motions over a still image: {', '.join(MOTIONS)}.",
    )
    frames: int = Field(default=13, ge=1, description="Frames simulated from a still image.")
    scale: int = Field(default=3, ge=2, le=8, description="Upscaling factor of capsule frames.")
    jpeg_quality: int | None = Field(
        default=None, ge=1, le=100, description="Also test capsule frames after this JPEG quality."
    )
    scored_frames: int = Field(
        default=1, ge=1, description="Frames scored per recording, evenly spaced."
    )
    margin: int = Field(
        default=12, ge=0, description="Pixels at the edge of the field of view that are not scored."
    )
    baseline: str | None = Field(
        default=None, description="The label that gains refer to. Default: the first method."
    )
    device: str | None = Field(
        default=None, description="cpu, cuda, cuda:N or mps. Default: the fastest available."
    )
    seed: int = Field(default=0, ge=0, description="Seeds the layout, the paths and the noise.")

    @field_validator("noise")
    @classmethod
    def check_noise_levels(cls, levels: tuple[str, ...]) -> tuple[str, ...]:
        for level in levels:
            parse_noise_level(level)
        return tuple(dict.fromkeys(levels))

    @model_validator(mode="after")
    def check_motions(self) -> Self:
        if unknown := set(self.motion) - set(MOTIONS):
            raise ValueError(f"motion must be {', '.join(MOTIONS)}, got {min(unknown)!r}.")
        if len(set(self.motion)) < len(self.motion):
            raise ValueError(f"motion must list each value once, got {', '.join(self.motion)}.")
        return self
