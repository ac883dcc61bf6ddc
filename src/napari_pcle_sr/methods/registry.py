"""The method registry: the built-in methods, and those that other packages register."""

import inspect
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from threading import RLock
from typing import Any

from pydantic import BaseModel

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.modality import Kind, parse_kind
from napari_pcle_sr.methods.base import Method as Method
from napari_pcle_sr.methods.builtin import BUILTIN_METHODS as BUILTIN_METHODS
from napari_pcle_sr.methods.per_frame import create_per_frame_reconstructor
from napari_pcle_sr.weights import read_weights

ENTRY_POINT_GROUP = "napari_pcle_sr.methods"
SOURCE, REFERENCE = "source", "reference"  # image labels, which no method may take as its name
_logger = logging.getLogger(__name__)


class MethodRegistry(Sequence[Method]):
    """A sequence of all methods. The first read imports the installed plug-ins."""

    def __init__(self) -> None:
        self._methods = {method.key: method for method in BUILTIN_METHODS}
        self._modules: dict[str, str] = {}  # the module that registered each key
        self._plugin_errors: list[str] = []
        self._is_discovery_started = False
        self._discovery_lock = RLock()  # a plug-in may read the registry while it is imported

    def __len__(self) -> int:
        return len(self._get_methods())

    def __getitem__(self, index: Any) -> Any:
        return self._get_methods()[index]

    def __iter__(self) -> Iterator[Method]:
        return iter(self._get_methods())

    def __repr__(self) -> str:
        return repr(self._get_methods())

    def add_method(self, method: Method, module_name: str) -> None:
        """Add `method`. Only the module that registered a name may replace it, as on a reload."""
        if method.key in self._methods and self._modules.get(method.key) != module_name:
            raise InputError(f"A method '{method.name}' for {method.kind.phrase} already exists.")
        self._methods[method.key], self._modules[method.key] = method, module_name

    def get_plugin_errors(self) -> tuple[str, ...]:
        """Return one message for each installed plug-in that failed to load."""
        self._load_plugins()
        return tuple(self._plugin_errors)

    def _get_methods(self) -> tuple[Method, ...]:
        self._load_plugins()
        return tuple(self._methods.values())

    def _load_plugins(self) -> None:
        """Import each entry point once, and roll back the registrations of one that fails."""
        with self._discovery_lock:
            if self._is_discovery_started:
                return
            self._is_discovery_started = True
            for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=str):
                snapshot = dict(self._methods), dict(self._modules)
                try:
                    entry_point.load()
                except (
                    Exception,
                    SystemExit,
                ) as error:  # third-party code may raise anything
                    self._methods, self._modules = snapshot
                    message = (
                        f"The method plug-in '{entry_point.name}' failed to load: "
                        f"{type(error).__name__}: {error}"
                    )
                    self._plugin_errors.append(message)
                    _logger.warning(message)


METHODS = MethodRegistry()


def get_plugin_errors() -> tuple[str, ...]:
    """Return one message for each installed method plug-in that failed to load."""
    return METHODS.get_plugin_errors()


def register_method[Function: Callable[..., Any]](
    name: str,
    kind: Kind | str,
    *,
    parameters: type[BaseModel] | None = None,
    summary: str | None = None,
    origin: str | None = None,
    scales: Iterable[int] | None = None,
    per_frame: bool = True,
    needs_torch: bool = False,
    looks_ahead: bool = False,
    has_support_map: bool = False,
) -> Callable[[Function], Function]:
    """Return a decorator that adds a function to the methods of the API, command and docks.

    The function takes one float32 frame in the input's units and returns one image:
    ``f(signals, bundle)`` for fibre data, ``f(frame)`` for interpolated pCLE and
    ``f(frame, scale)`` for capsule frames. Its own parameters follow as keyword arguments.

    Parameters
    ----------
    name : str
        Lower-case letters, digits, "-" and "_". Unique for `kind`.
    kind : Kind or str
        The data that it accepts. A method for "signals" or "raw" accepts both.
    parameters : pydantic model class, optional
        Its own parameters, each with a default. Values come from `Options.parameters`.
    summary : str, optional
        One sentence for tables and tooltips. Default: the first line of the docstring.
    origin : str, optional
        The authors. Default: the name of the function's package.
    scales : iterable of int, optional
        The upscaling factors that a capsule method supports. Default: any.
    per_frame : bool, default True
        If False, the function is ``f(recording, options)``, and returns a thread-safe function
        from ascending frame indices to their images, (k, h, w[, c]), as an array or a tensor.
    needs_torch : bool, default False
        Whether it runs on `options.device`, not always on the CPU. Needs ``per_frame=False``.
    looks_ahead : bool, default False
        Whether an image depends on later frames. Needs ``per_frame=False``.
    has_support_map : bool, default False
        Whether the returned function has a method ``support(index)``, which gives the number of
        frames used at each pixel. Needs ``per_frame=False``.

    Returns
    -------
    callable
        The decorator, which returns its function unchanged.

    Raises
    ------
    InputError
        If `name` is invalid or taken, or the arguments contradict each other.
    """
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name) or name in (SOURCE, REFERENCE):
        raise InputError(
            "name must consist of lower-case letters, digits, '-' and '_', and differ from "
            f"'{SOURCE}' and '{REFERENCE}', got {name!r}."
        )
    if per_frame and (needs_torch or looks_ahead or has_support_map):
        raise InputError("needs_torch, looks_ahead and has_support_map need per_frame=False.")
    if parameters is not None:
        if not (isinstance(parameters, type) and issubclass(parameters, BaseModel)):
            raise InputError(f"parameters must be a pydantic model class, got {parameters!r}.")
        for field_name, field in parameters.model_fields.items():
            if field.is_required():
                raise InputError(f"The parameter '{field_name}' of '{name}' must have a default.")
    method_kind = parse_kind(kind).modality.method_kind

    def register_function(function: Function) -> Function:
        module_name = function.__module__
        method = Method(
            name,
            method_kind,
            origin or module_name.partition(".")[0],
            summary or (inspect.getdoc(function) or "").partition("\n")[0],
            partial(create_per_frame_reconstructor, name, function) if per_frame else function,
            needs_torch=needs_torch,
            supports_gpu=needs_torch,
            looks_ahead=looks_ahead,
            has_support_map=has_support_map,
            scales=None if scales is None else tuple(scales),
            parameters=parameters,
        )
        METHODS.add_method(method, module_name)
        return function

    return register_function


def list_methods(kind: Kind | str) -> tuple[Method, ...]:
    """Return the methods that accept this kind of data, in display order."""
    method_kind = parse_kind(kind).modality.method_kind
    return tuple(method for method in METHODS if method.kind is method_kind)


def list_runnable_methods(kind: Kind | str, options: Options) -> tuple[Method, ...]:
    """Return the methods for this kind of data that can run with `options`.

    A method is left out if it does not support `options.scale`. For the dictionary method that
    `options.weights` was trained for, the scale in that file counts.
    """
    methods = list_methods(kind)
    if not parse_kind(kind).modality.supports_scale:
        return methods
    weights = read_weights(options.weights) if options.weights else None

    def supports_scale(method: Method) -> bool:
        if weights and weights.key == method.key and method.dictionary:
            return bool(weights.architecture.get("scale") == options.scale)
        return method.scales is None or options.scale in method.scales

    return tuple(filter(supports_scale, methods))


def select_default_method(methods: Iterable[Method], frame_count: int) -> Method | None:
    """Return the default among `methods`: one that looks ahead only if there are several frames."""
    candidates = (
        method
        for method in methods
        if method.is_default and (frame_count > 1 or not method.looks_ahead)
    )
    return max(candidates, key=lambda method: method.looks_ahead, default=None)


def find_method(kind: Kind | str, name: str | None, frames: int = 1) -> Method:
    """Return the method `name` for this kind of data, or the default for a count of `frames`."""
    methods = list_methods(kind)
    if name is None:
        method = select_default_method(methods, frames)
    else:
        method = next((method for method in methods if method.name == name), None)
    if method is None:
        names = ", ".join(method.name for method in methods)
        message = f"There is no method '{name}' for {parse_kind(kind).phrase}; choose from {names}."
        raise InputError(" ".join([message, *get_plugin_errors()]))
    return method


def find_method_for_weights(weights: str | Path, kind: Kind | str) -> Method:
    """Return the method for this kind of data that the file `weights` was trained for."""
    key = read_weights(path := Path(weights)).key
    for method in list_methods(kind):
        if method.key == key:
            return method
    raise InputError(f"{path.name} holds weights for '{key}', not for {parse_kind(kind).phrase}.")
