"""Turning a function into a command: options generated from models, and error reporting."""

import inspect
from collections.abc import Callable, Iterator
from enum import Enum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from napari_pcle_sr.cli.terminal import print_error
from napari_pcle_sr.core.errors import PcleError

Debug = Annotated[bool, typer.Option("--debug", help="Print a traceback on error.")]


def wrap_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adapt `function` for registration with Typer.

    A parameter annotated with a pydantic model is expanded to one option per field, in a help
    panel that is named after the parameter. `function` receives the validated instance.
    An exception ends the command with one line and exit status 1, unless --debug is given.
    `function` may declare `debug: Debug` to receive that option.
    """
    models: dict[str, type[BaseModel]] = {}
    parameters = []
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = parameter.annotation
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            models[name] = annotation
            help_panel = name.replace("_", " ").capitalize()
            for field_name, field in annotation.model_fields.items():
                parameters.append(_create_field_parameter(field_name, field, help_panel))
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    declares_debug = any(parameter.name == "debug" for parameter in parameters)
    if not declares_debug:
        parameters.append(_create_parameter("debug", Debug, False))

    @wraps(function)
    def run_command(**arguments: Any) -> None:
        debug = arguments["debug"] if declares_debug else arguments.pop("debug")
        try:
            for name, model in models.items():
                values = {field: arguments.pop(field) for field in model.model_fields}
                arguments[name] = model(**values)
            function(**arguments)
        except typer.Exit, typer.Abort, typer.BadParameter, BrokenPipeError:  # Typer handles these
            raise
        except Exception as error:
            if debug:
                raise
            print_error(_format_error(error))
            raise typer.Exit(1) from None

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _format_error(error: Exception) -> str:
    """Describe `error` in one line. A foreign message is omitted, as it may quote metadata."""
    match error:
        case PcleError():
            return str(error)
        case OSError(filename=str() | Path() as filename):
            return f"{Path(filename).name} cannot be used: {error.strerror}."
        case OSError(errno=int(), strerror=str() as reason):
            return f"The operating system reported an error: {reason}."
        case MemoryError():
            return "There is not enough memory."
    return (
        f"Internal error ({type(error).__name__}). This is a bug in napari-pcle-sr;"
        " run the command again with --debug for a traceback."
    )


def _create_parameter(name: str, annotation: object, default: object) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _create_field_parameter(name: str, field: FieldInfo, help_panel: str) -> inspect.Parameter:
    """Create the Typer option of a model field, with its description, default and bounds."""
    option_type = _get_option_type(field)
    bounds = {
        keyword: getattr(constraint, attribute)
        for constraint in field.metadata
        for keyword, attribute in (("min", "ge"), ("max", "le"))
        if hasattr(constraint, attribute)
    }
    flags = [f"--{name.replace('_', '-')}"] if field.default is False else []  # no --no-NAME
    if name == "method":
        flags = ["--method", "-m"]
    option = typer.Option(
        *flags,
        help=field.description,
        rich_help_panel=help_panel,
        metavar="FILE" if option_type is Path else None,
        resolve_path=True,  # cluster workers have another working directory
        **bounds,
    )
    default = (
        inspect.Parameter.empty
        if field.is_required()
        else field.get_default(call_default_factory=True)
    )
    return _create_parameter(name, Annotated[option_type, option], default)


def _get_option_type(field: FieldInfo) -> Any:
    """Select the union member that Typer can parse; otherwise str, which the model validates."""
    members = list(_iter_union_members(field.annotation))
    if Path in members or field.json_schema_extra == {"format": "path"}:
        return Path
    for member in members:
        is_enum = isinstance(member, type) and issubclass(member, Enum)
        if is_enum or get_origin(member) is Literal or member in (bool, int, float):
            return member
    return str


def _iter_union_members(annotation: Any) -> Iterator[Any]:
    """Flatten nested unions, type aliases and `Annotated`."""
    if isinstance(annotation, TypeAliasType):
        yield from _iter_union_members(annotation.__value__)
    elif get_origin(annotation) is Annotated:
        yield from _iter_union_members(get_args(annotation)[0])
    elif get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from _iter_union_members(member)
    else:
        yield annotation
