import pickle
import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pytest
from pydantic import Field, field_validator

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.validation import ValidatedModel, convert_validation_errors


class ScheduleOptions(ValidatedModel):
    steps: int = Field(ge=1)
    decay: Literal["linear", "cosine"] = "linear"
    name: str = "run"

    @field_validator("name")
    @classmethod
    def check_name(cls, name):
        if not name:
            raise InputError("name must not be empty.")
        return name


class ExperimentOptions(ValidatedModel):
    schedule: ScheduleOptions


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"steps": 0}, "steps must be >= 1, got 0."),
        ({}, "steps is required."),
        ({"steps": 1, "stpes": 2}, "stpes is not a valid option."),
        ({"steps": 1, "decay": "x"}, "decay must be 'linear' or 'cosine', got 'x'."),
        ({"steps": 1, "name": ""}, "name must not be empty."),
    ],
)
def test_error_names_field_and_value(values, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}$"):
        ScheduleOptions(**values)


def test_nested_error_names_field_path():
    with pytest.raises(InputError, match=r"^schedule\.steps must"), convert_validation_errors():
        ExperimentOptions.model_validate({"schedule": {"steps": 0}})


def test_options_convert_strings_and_are_hashable_values():
    parameters = {"sigmas": [1, 2]}
    options = Options("cpu", "model.safetensors", 2, parameters)
    parameters.clear()
    assert options.weights == Path("model.safetensors")
    assert replace(options, scale=4).parameters == {"sigmas": [1, 2]}
    assert len({options, pickle.loads(pickle.dumps(options)), replace(options, parameters={})}) == 2


def test_options_name_invalid_positional_and_replaced_values():
    with pytest.raises(InputError, match="scale must be >= 1, got 0"):
        Options("cpu", None, 0)
    with pytest.raises(InputError, match="weights must be a path, got 3"):
        replace(Options(), weights=3)
