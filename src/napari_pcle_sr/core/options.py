"""Options that every reconstruction method accepts."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from napari_pcle_sr.core.validation import raise_input_errors


@raise_input_errors
@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Options:
    """Options of a reconstruction. Immutable and hashable.

    Parameters
    ----------
    device : str, optional
        "cpu", "cuda", "cuda:N" or "mps". Default: the fastest available device.
    weights : path or str, optional
        A weights file for a learned method. Default: the shipped weights.
    scale : int, default 3
        Upscaling factor for capsule frames.
    parameters : mapping, optional
        Values of a registered method's own parameters, by name. Default: empty.
    strength : float, default 1
        From 0, the source, to 1, the method's full result. The source of fibre data is its Delaunay
        image, and that of capsule frames their bicubic enlargement.

    Raises
    ------
    InputError
        If a value has the wrong type or is out of range.
    """

    device: str | None = None
    weights: Path | None = None
    scale: Annotated[int, Field(ge=1)] = 3
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
