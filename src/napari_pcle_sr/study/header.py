"""The versioned JSON header of .pclestudy and .pcleanswers files."""

import json
from typing import Literal

from pydantic import BaseModel, ValidationError

from napari_pcle_sr.core.errors import InputError

STUDY_SUFFIX, ANSWERS_SUFFIX = ".pclestudy", ".pcleanswers"
PAGE_SUFFIX = ".html"
FORMAT_VERSION = 2  # adds keys to version 1, each with a default
# What `load_header` raises for malformed bytes.
HEADER_ERRORS = (json.JSONDecodeError, UnicodeDecodeError, RecursionError, ValidationError)


class _FormatTag(BaseModel):
    format: Literal["pclestudy", "pcleanswers"]
    version: int


def dump_header(suffix: str, content: BaseModel) -> bytes:
    """Serialise `content` as one line of JSON, tagged with the format of `suffix`."""
    header = {"format": suffix[1:], "version": FORMAT_VERSION, **content.model_dump()}
    return json.dumps(header).encode()


def load_header[Model: BaseModel](suffix: str, model: type[Model], serialised: bytes) -> Model:
    """Parse the output of `dump_header` as an instance of `model`.

    Raises
    ------
    InputError
        If the header is of the other format, or of a version above `FORMAT_VERSION`.
    """
    header = json.loads(serialised)
    tag = _FormatTag.model_validate(header)
    if tag.format != suffix[1:]:
        raise InputError(f"The format must be {suffix[1:]}, got {tag.format}.")
    if tag.version > FORMAT_VERSION:
        raise InputError(
            f"Format version {tag.version} needs a newer version of napari-pcle-sr;"
            f" this one reads up to {FORMAT_VERSION}."
        )
    return model.model_validate(header)
