"""NumPy .npy files. The data stays on disk."""

import tokenize
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.io.reading import (
    NUMERIC_KINDS,
    ArrayFile,
    FormatError,
    describe_truncation,
    translate_read_errors,
)

MAX_HEADER_BYTES = 10_000  # NumPy's own limit, which it checks only after reading
# NumPy parses the header as a Python literal.
HEADER_ERRORS = (ValueError, SyntaxError, TypeError, tokenize.TokenError)


def read_npy(path: Path) -> ArrayFile:
    """Memory-map the array under the key "". A truncated file gives its complete frames."""
    with translate_read_errors(path, "a NumPy file", ()):
        with path.open("rb") as file:
            shape, is_fortran, dtype = read_npy_header(file)
            offset = file.tell()
        if dtype.kind not in NUMERIC_KINDS or not shape or not prod(shape):
            raise InputError("The file holds no array of numbers.")
        frame_count = (path.stat().st_size - offset) // (prod(shape[1:]) * dtype.itemsize)
        notes: tuple[str, ...] = ()
        if frame_count < shape[0]:
            if not frame_count or is_fortran or prod(shape[1:]) <= 4:
                raise FormatError("the data is shorter than the header declares")
            shape, notes = (frame_count, *shape[1:]), (describe_truncation(frame_count),)
        array = np.memmap(path, dtype, "r", offset, shape, "F" if is_fortran else "C")
    return ArrayFile({"": array}, notes)


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape, the Fortran-order flag and the dtype, leaving `file` at the data."""
    try:
        is_version_1 = npy_format.read_magic(file) == (1, 0)
    except ValueError:
        raise FormatError("the magic string is missing") from None
    start = file.tell()
    if int.from_bytes(file.read(2 if is_version_1 else 4), "little") > MAX_HEADER_BYTES:
        raise InputError(f"The header is over the limit of {MAX_HEADER_BYTES:,} bytes.")
    file.seek(start)
    parse = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
    try:
        shape, is_fortran, dtype = parse(file)
    except HEADER_ERRORS:
        raise FormatError("the header is malformed") from None
    if min(shape, default=0) < 0:
        raise FormatError("the shape is negative")
    return shape, is_fortran, dtype
