"""The settings of a training run, and their TOML file format."""

import dataclasses
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationInfo
from pydantic.dataclasses import dataclass

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.validation import convert_validation_errors, raise_input_errors
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.io.reading import translate_read_errors
from napari_pcle_sr.methods.registry import find_method
from napari_pcle_sr.weights import weights_path

FORMAT_VERSION = 1
CHECKPOINT_SUFFIX = ".checkpoint"
MIN_SCALE, MAX_SCALE = 2, 8


def _wrap_single_path(value: object) -> object:
    """Accept one path in place of a sequence of paths."""
    return [value] if isinstance(value, str | Path) else value


def _resolve_shipped_weights(value: object, info: ValidationInfo) -> object:
    """Replace the name of the recipe's method by the path of its shipped weights."""
    if "kind" not in info.data or str(value) != info.data.get("method"):
        return value
    return weights_path(find_method(info.data["kind"], str(value)).key)


# Absolute, because the workers of a cluster have other working directories.
AbsolutePath = Annotated[Path, AfterValidator(Path.absolute)]


@raise_input_errors
@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Recipe:
    """Settings of a training run. The field names are the keys of recipe files and checkpoints.

    Parameters
    ----------
    kind : Kind or str, default "signals"
    method : str, default "live"
    images : path or sequence of paths
        Image files, stacks, clips, or directories of images.
    layout : path, optional
        Fibre positions or a calibration. By default, layouts are random.
    start : path, optional
        Network weights to fine-tune. The name of `method` selects its shipped weights.
    steps : int, default 2000
    batch : int, default 8
        Examples per step.
    rate : float, optional
        Learning rate when `members` is 1. The default depends on the optimiser.
    optimiser : {"adam", "soap"}, optional
        The default depends on the method.
    members : int, default 1
        Population size. More than 1 selects population-based training.
    scale : int, default 3
        Upscaling factor of capsule dictionaries, from 2 to 8.
    seed : int, default 0
    living : bool, default True
        Simulate living tissue for pCLE. If false, scenes are still images that move rigidly.

    Raises
    ------
    InputError
        If a value is invalid.
    """

    kind: Kind = Kind.SIGNALS
    method: str = "live"
    images: Annotated[tuple[AbsolutePath, ...], BeforeValidator(_wrap_single_path)] = ()
    layout: AbsolutePath | None = None
    start: Annotated[AbsolutePath | None, BeforeValidator(_resolve_shipped_weights)] = None
    steps: Annotated[int, Field(strict=True, ge=1)] = 2000
    batch: Annotated[int, Field(strict=True, ge=1)] = 8
    rate: Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)] | None = None
    optimiser: Literal["adam", "soap"] | None = None
    members: Annotated[int, Field(strict=True, ge=1)] = 1
    scale: Annotated[int, Field(strict=True, ge=MIN_SCALE, le=MAX_SCALE)] = 3
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    living: Annotated[bool, Field(strict=True)] = True

    def to_metadata(self) -> dict[str, Any]:
        """Return the settings for a weights file, without paths, which may identify a patient."""
        metadata = dataclasses.asdict(self)
        del metadata["images"]
        return metadata | {"layout": bool(self.layout), "start": bool(self.start)}


def load_recipe(path: Path) -> Recipe:
    """Read a recipe file.

    Parameters
    ----------
    path : Path
        A TOML file whose keys are fields of `Recipe`, and optionally `version` (default 1).
        Relative paths in it refer to the working directory.

    Returns
    -------
    Recipe

    Raises
    ------
    InputError
        If the file is unreadable, has another version, or has an invalid key or value.
    """
    with translate_read_errors(path, "a recipe", (UnicodeDecodeError,)):
        try:
            values: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"The recipe is not valid TOML: {error}.") from error
        if (version := values.pop("version", 1)) != FORMAT_VERSION:
            raise InputError(
                f"version must be {FORMAT_VERSION}, got {version!r}."
                " A newer recipe needs a newer napari-pcle-sr."
            )
        with convert_validation_errors():
            return TypeAdapter(Recipe).validate_python(values)


@dataclasses.dataclass(frozen=True)
class LossPoint:
    """One point of the loss curve.

    Attributes
    ----------
    step : int
        Number of completed steps.
    loss : float
        Mean training loss since the previous point.
    validation : float
        Validation loss at `step`.
    """

    step: int
    loss: float
    validation: float


LossCallback = Callable[[LossPoint], None]


def get_checkpoint_path(output_path: Path) -> Path:
    """Return the path of the checkpoint of the run that writes `output_path`."""
    return output_path.with_name(output_path.name + CHECKPOINT_SUFFIX)
