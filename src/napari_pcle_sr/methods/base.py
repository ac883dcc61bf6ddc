"""The declaration of a method, and the interface that it implements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Protocol

from pydantic import BaseModel

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.transfer import ArrayOrTensor
from napari_pcle_sr.core.validation import convert_validation_errors
from napari_pcle_sr.data.recording import Kind, Recording

# Maps ascending frame indices to their images, on the method's device. Must be thread-safe.
Reconstructor = Callable[[Sequence[int]], ArrayOrTensor]
ReconstructorFactory = Callable[[Recording, Options], Reconstructor]


class SupportMapProvider(Protocol):
    """What the reconstructor of a method with `has_support_map` also implements."""

    def support(self, index: int) -> Array:
        """Return the number of frames that contribute to each pixel, (h, w)."""
        ...


@dataclass(frozen=True)
class Method:
    """The declared properties of a reconstruction method."""

    name: str
    kind: Kind  # a method for signals also accepts raw frames
    origin: str  # the authors
    summary: str
    factory: ReconstructorFactory | str  # a string is "module:name", imported on first use
    _: KW_ONLY
    trainer: str | None = None  # "module:name", within this package, of what trains its weights
    is_default: bool = False
    is_baseline: bool = False  # the standard interpolation that others are compared with
    needs_torch: bool = False
    supports_gpu: bool = True
    has_weights: bool = False
    dictionary: bool = False  # its weights are dictionaries, trained in one pass for one scale
    looks_ahead: bool = False  # an image depends on later frames
    has_support_map: bool = False
    removes_pattern: bool = False  # it reads `Recording.corrected_signals`
    scales: tuple[int, ...] | None = None  # with the shipped weights; None means any
    parameters: type[BaseModel] | None = None

    @property
    def key(self) -> str:
        """The unique identifier, which also names the shipped weights and their recipe."""
        return f"{self.kind}-{self.name}"

    @property
    def learned(self) -> bool:
        """Whether `train` can produce weights for this method."""
        return self.trainer is not None

    @cached_property
    def prepare(self) -> ReconstructorFactory:
        """The function from a recording and options to a `Reconstructor`."""
        return resolve_name(self.factory) if isinstance(self.factory, str) else self.factory

    def select_parameters(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of `Options.parameters` that address this method, with keys intact."""
        names = self.parameters.model_fields if self.parameters else ()
        prefix = f"{self.name}."
        return {key: value for key, value in values.items() if key.removeprefix(prefix) in names}

    def validate_parameters(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Validate `Options.parameters` against this method's model.

        Parameters
        ----------
        values : mapping
            Keyed by "NAME" or "METHOD.NAME"; the second form takes precedence.

        Returns
        -------
        dict
            Every parameter of the method by name, converted to its type or set to its default.
        """
        check_parameter_names(values, [self])
        if self.parameters is None:
            return {}
        # Qualified keys sort last, so they overwrite the others.
        keys = sorted(values, key=lambda key: "." in key)
        by_name = {key.removeprefix(f"{self.name}."): values[key] for key in keys}
        with convert_validation_errors():
            return dict(self.parameters.model_validate(by_name, by_name=True))


def check_parameter_names(values: Mapping[str, Any], methods: Sequence[Method]) -> None:
    """Raise an `InputError` if a key of `values` addresses none of `methods`."""
    known_keys = {key for method in methods for key in method.select_parameters(values)}
    if unknown_keys := [key for key in values if key not in known_keys]:
        valid_keys = [
            f"{method.name}.{name}"
            for method in methods
            if method.parameters
            for name in method.parameters.model_fields
        ]
        method_names = ", ".join(method.name for method in methods)
        hint = f"choose from {', '.join(valid_keys)}" if valid_keys else "there are none"
        raise InputError(f"'{unknown_keys[0]}' is not a parameter of {method_names}; {hint}.")
