"""Validation of options with pydantic, reported as one `InputError` sentence."""

import inspect
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_pcle_sr.core.errors import InputError

_BOUND_OPERATORS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_value_repr = reprlib.Repr(maxstring=80, maxother=80).repr


def format_validation_error(error: ValidationError) -> str:
    """Describe the first failure in `error`, e.g. "steps must be >= 1, got 0.".

    The message of a `ValueError` from a custom validator is returned unchanged.
    """
    failure = error.errors()[0]
    context, value = failure.get("ctx", {}), _value_repr(failure["input"])
    field_name = ".".join(map(str, failure["loc"])) or error.title
    match failure["type"]:
        case "value_error":
            return str(context["error"])
        case "missing" | "missing_argument":
            return f"{field_name} is required."
        case "extra_forbidden" | "unexpected_keyword_argument":
            return f"{field_name} is not a valid option."
        case "greater_than" | "greater_than_equal" | "less_than" | "less_than_equal":
            ((constraint, bound),) = context.items()
            return f"{field_name} must be {_BOUND_OPERATORS[constraint]} {bound}, got {value}."
        case "path_type":
            return f"{field_name} must be a path, got {value}."
    if requirement := failure["msg"].partition(" should ")[2]:
        return f"{field_name} must {requirement}, got {value}."
    return f"{field_name} is invalid ({failure['msg']}), got {value}."


@contextmanager
def convert_validation_errors() -> Iterator[None]:
    """Re-raise a pydantic `ValidationError` as an `InputError` that names the field and value."""
    try:
        yield
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from error


def raise_input_errors[T](cls: type[T]) -> type[T]:
    """Decorate a pydantic dataclass so that its constructor raises `InputError`."""
    initialise, parameters = cls.__init__, inspect.signature(cls).parameters.values()
    names = [field.name for field in parameters if field.kind is not field.KEYWORD_ONLY]

    @wraps(initialise)
    def initialise_by_keyword(self: T, *args: Any, **kwargs: Any) -> None:
        # pydantic would report a positional argument by its index, not by its name.
        if len(args) > len(names):
            raise TypeError(f"{cls.__name__} takes {len(names)} positional arguments at most.")
        with convert_validation_errors():
            initialise(self, **dict(zip(names, args, strict=False)), **kwargs)

    cls.__init__ = initialise_by_keyword  # type: ignore[method-assign, assignment]
    return cls


class ValidatedModel(BaseModel):
    """Base class of frozen options, whose constructor raises `InputError` for invalid values.

    Call `model_validate` and `model_validate_json` inside `convert_validation_errors`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    if not TYPE_CHECKING:  # type checkers derive the signature from the fields

        def __init__(self, /, **values):
            with convert_validation_errors():
                super().__init__(**values)

        # Otherwise pydantic calls this constructor for nested models and loses the field's path.
        __init__.__pydantic_base_init__ = True
