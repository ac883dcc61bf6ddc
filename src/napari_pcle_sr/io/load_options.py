"""The validated overrides with which the API, the command and the docks load a recording."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.core.limits import check_pixel_size
from napari_pcle_sr.core.validation import ValidatedModel
from napari_pcle_sr.data.recording import MAX_PITCH_PX, MIN_PITCH_PX, Kind
from napari_pcle_sr.io.axes import StackSelection

FilePath = str | Path
MIN_SIZE_PX, MAX_SIZE_PX = 8, 8192
# These fields determine how the source is read. The others are applied to the loaded recording.
READ_FIELDS = (
    "kind",
    "positions",
    "flat",
    "dark",
    "calibration",
    "reference",
    "pixel_size",
    "size",
    "axes",
    "plane",
    "series",
)


def _validate_frames_input(value: Any, info: ValidationInfo) -> Any:
    """Convert a string to a `Path`, and reject what is neither a path nor array-like."""
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if value is None or (hasattr(value, "shape") and hasattr(value, "dtype")):
        return value
    raise ValueError(f"{info.field_name} must be a path or an array, got {type(value).__name__}.")


def _validate_positions_input(value: Any, info: ValidationInfo) -> Any:
    """Accept a path, a `Bundle`, or coordinates, which are converted to a float array."""
    if value is None or isinstance(value, str | os.PathLike):
        return _validate_frames_input(value, info)
    from napari_pcle_sr.fibre.bundle import Bundle

    try:
        return value if isinstance(value, Bundle) else np.asarray(value, float)
    except TypeError, ValueError:
        raise ValueError(
            f"{info.field_name} must be a path, a Bundle or an array, got {type(value).__name__}."
        ) from None


def _validate_calibration_input(value: Any, info: ValidationInfo) -> Any:
    """Accept a path or a `Calibration`."""
    if value is None or isinstance(value, str | os.PathLike):
        return _validate_frames_input(value, info)
    from napari_pcle_sr.fibre.calibration import Calibration

    if not isinstance(value, Calibration):
        raise ValueError(
            f"{info.field_name} must be a path or a Calibration, got {type(value).__name__}."
        )
    return value


def _validate_axes(value: str) -> str:
    """Convert to upper case, and require the axes of images or of signals."""
    if not re.fullmatch("[CS]?T*XYZ?|C?NT?", "".join(sorted(axes := value.upper()))):
        raise ValueError(
            "axes must hold Y and X with any of T, Z and C or S, or N with any of T and C,"
            f" got {value[:20]!r}."
        )
    return axes


if TYPE_CHECKING:
    from napari_pcle_sr.fibre.bundle import Bundle
    from napari_pcle_sr.fibre.calibration import Calibration

    FramesInput = Path | Frames | None
    PositionsInput = Path | Bundle | Array | None
    CalibrationInput = Path | Calibration | None
else:  # `pcle-sr --help` imports this module, and must not wait for SciPy.
    FramesInput = Annotated[Any, AfterValidator(_validate_frames_input)]
    PositionsInput = Annotated[Any, AfterValidator(_validate_positions_input)]
    CalibrationInput = Annotated[Any, AfterValidator(_validate_calibration_input)]


def _create_file_field(title: str, description: str) -> Any:
    """Create an optional field that the command and the docks present as a file path."""
    return Field(
        default=None, title=title, description=description, json_schema_extra={"format": "path"}
    )


class LoadOptions(ValidatedModel):
    """Overrides of what is otherwise read from the file or measured from the data.

    Every field is optional. A string is accepted wherever a path or a `Kind` is.

    Parameters
    ----------
    kind : Kind
        The type of data. Default: inferred.
    positions : path, Bundle or (n, 2) array
        Fibre positions, as row and column. Default: from the file, or its companion file.
    flat, dark : path or ([t,] h, w[, c]) array
        Flat field and dark frame of raw frames. Default: the companion files.
    calibration : path or Calibration
        Used in place of `flat` and `dark`.
    reference : path or ([t,] h, w[, c]) array
        The images that results are scored against, in the data's units.
    pixel_size : float
        µm per pixel of the frames, or per unit of `positions`.
    size : int
        Side in pixels of the grid that fibre signals are reconstructed on.
    axes : str
        One letter for each axis of a TIFF or an array, such as "TCYX": T time, Z depth, C channels,
        S colour samples, Y rows, X columns, N fibres. Default: the file's, or ([t,] h, w[, c]).
    plane, series : int
        The index of the Z plane, and of the series in a TIFF. Required if there are several.
    frame_interval : float
        Seconds between frames. Default: the file's times.
    noise : float
        Standard deviation of a fibre signal, in its units. Fibre data only.
    mask : path or (h, w) array
        Non-zero inside the field of view. Interpolated pCLE and capsule frames only.
    whole_frame : bool, default False
        Use every pixel as the field of view. Has no effect on fibre data.
    merge_repeats : bool, default True
        Reconstruct repeated frames once.
    remove_pattern : bool, default True
        Remove the probe's fixed pattern. Has no effect on capsule frames.
    pitch : float
        Distance between fibres in pixels, from 1 to 30. Interpolated pCLE only.
    full_scale : float
        The largest value that the data could take, which is the peak in PSNR and SSIM.
    """

    kind: Kind | None = Field(default=None, title="Data type", description="The type of data.")
    positions: PositionsInput = _create_file_field("Positions", "Fibre positions, for signals.")
    flat: FramesInput = _create_file_field("Flat field", "A flat field, for raw frames.")
    dark: FramesInput = _create_file_field("Dark frame", "A dark frame, for raw frames.")
    calibration: CalibrationInput = _create_file_field(
        "Calibration", "A .pclecal file, for raw frames."
    )
    reference: FramesInput = _create_file_field("Reference", "Reference images to score against.")
    pixel_size: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        title="Pixel size (µm)",
        description="µm per pixel, or per unit of position.",
    )
    size: int | None = Field(
        default=None,
        ge=MIN_SIZE_PX,
        le=MAX_SIZE_PX,
        title="Image size (px)",
        description="Side in pixels of the image reconstructed from fibres.",
    )
    axes: Annotated[str, AfterValidator(_validate_axes)] | None = Field(
        default=None,
        title="Axes",
        description="One letter per axis of a TIFF or an array, such as TCYX or TZYX.",
    )
    plane: int | None = Field(
        default=None, ge=0, title="Z plane", description="The Z plane to read, from 0."
    )
    series: int | None = Field(
        default=None, ge=0, title="Series", description="The series of a TIFF to read, from 0."
    )
    frame_interval: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        title="Frame interval (s)",
        description="Seconds between frames. Default: as recorded.",
    )
    noise: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        title="Noise",
        description="Standard deviation of a fibre signal, in its units.",
    )
    mask: FramesInput = _create_file_field("Mask", "An image, non-zero in the field of view.")
    whole_frame: bool = Field(
        default=False,
        title="Use the whole frame",
        description="Use every pixel as the field of view.",
    )
    merge_repeats: bool = Field(
        default=True, title="Merge repeated frames", description="Reconstruct repeated frames once."
    )
    remove_pattern: bool = Field(
        default=True,
        title="Remove the fixed pattern",
        description="Remove dirt, dim fibres and gain errors where the tissue has moved.",
    )
    pitch: float | None = Field(
        default=None,
        ge=MIN_PITCH_PX,
        le=MAX_PITCH_PX,
        title="Fibre pitch (px)",
        description="Pixels between the fibres of interpolated pCLE. Default: measured.",
    )
    full_scale: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        title="Full scale",
        description="The largest possible value, such as 4095: the peak in PSNR and SSIM.",
    )

    @model_validator(mode="after")
    def _check_pixel_size(self) -> Self:
        check_pixel_size(self.pixel_size)
        return self

    @model_validator(mode="after")
    def _check_single_fov(self) -> Self:
        if self.whole_frame and self.mask is not None:
            raise ValueError("mask and whole_frame are mutually exclusive.")
        return self

    @property
    def keeps_colour(self) -> bool:
        """Whether `kind` requires the colour axis of grey frames to be kept."""
        return self.kind is not None and self.kind.modality.keeps_colour

    @property
    def selection(self) -> StackSelection:
        """The fields that select frames from a stack."""
        return StackSelection(self.axes, self.plane, self.series)

    def select_read_options(self) -> LoadOptions:
        """Return a copy with only the `READ_FIELDS` set."""
        return LoadOptions(**{name: getattr(self, name) for name in READ_FIELDS})

    def requires_reload(self, previous: LoadOptions) -> bool:
        """Return whether a `READ_FIELDS` value differs. In-memory data compares by identity."""
        pairs = ((getattr(self, name), getattr(previous, name)) for name in READ_FIELDS)
        scalar = str | Path | int | float
        return not all(
            new == old if isinstance(new, scalar) and isinstance(old, scalar) else new is old
            for new, old in pairs
        )
