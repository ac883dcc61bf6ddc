"""NumPy .npz archives, and .pcle files, which are uncompressed ones with a version."""

import lzma
import struct
import zipfile
import zlib
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from napari_pcle_sr.core.channels import create_channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Frames
from napari_pcle_sr.io.formats.npy import read_npy_header
from napari_pcle_sr.io.pipeline import prefetch_frames
from napari_pcle_sr.io.reading import (
    NUMERIC_KINDS,
    STREAMING_HINT,
    ArrayFile,
    FormatError,
    NamedArrays,
    check_byte_count,
    translate_read_errors,
)

PCLE_VERSION = 2  # 2 added channel_names and channel_colours
MIN_MAPPED_BYTES = 2**24  # larger uncompressed members stay on disk
LOCAL_HEADER_BYTES = 30  # of a ZIP member; it ends with the lengths of the name and extra field
# zipfile raises RuntimeError for the encryption flag and for unknown versions and methods.
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    UnicodeDecodeError,
)


def read_npz(path: Path) -> ArrayFile:
    """Read the numeric members of an .npz or .pcle file."""
    with translate_read_errors(path, f"a {path.suffix} file", ZIP_ERRORS):
        arrays = _read_members(path)
    if np.max(arrays.get("pcle_version", 0)) > PCLE_VERSION:
        raise InputError(f"{path.name} was written by a newer version; please upgrade.")
    if (names := arrays.pop("channel_names", None)) is None:
        return ArrayFile(arrays)
    colours = arrays.get("channel_colours", np.empty((0, 3)))
    if names.ndim != 1 or colours.shape[1:] != (3,):
        raise InputError("channel_names must have shape (c,), and channel_colours (c, 3).")
    colour_list = list(map(tuple, colours.clip(0, 255).astype(np.uint8).tolist()))
    return ArrayFile(arrays, (), create_channels(len(names), list(map(str, names)), colour_list))


def write_npz(path: Path, arrays: Mapping[str, Any], sequences: Mapping[str, Frames]) -> None:
    """Write an uncompressed .npz: `arrays` at once, and `sequences` frame by frame."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy_format.write_array(file, np.asarray(value), allow_pickle=False)
        for name, frames in sequences.items():
            shape = tuple(map(int, frames.shape))
            header = {"descr": frames.dtype.str, "fortran_order": False, "shape": shape}
            with (
                archive.open(f"{name}.npy", "w", force_zip64=True) as file,
                prefetch_frames(frames) as frame_iterator,
            ):
                npy_format.write_array_header_1_0(file, header)
                for frame in frame_iterator:
                    file.write(np.asarray(frame, frames.dtype).tobytes())


def _read_members(path: Path) -> NamedArrays:
    """Load small and compressed members, and memory-map the others."""
    arrays: NamedArrays = {}
    loaded_bytes = 0
    with zipfile.ZipFile(path) as archive, path.open("rb") as raw_file:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as file:
                shape, is_fortran, dtype = read_npy_header(file)
                offset, byte_count = file.tell(), prod(shape) * dtype.itemsize
                name = member.filename.removesuffix(".npy").lower()
                kinds = "U" if name == "channel_names" else NUMERIC_KINDS
                if dtype.kind not in kinds or not byte_count:
                    continue
                if offset + byte_count != member.file_size:
                    raise FormatError("the header does not match the member's size")
                if member.compress_type == zipfile.ZIP_STORED and byte_count > MIN_MAPPED_BYTES:
                    raw_file.seek(member.header_offset + LOCAL_HEADER_BYTES - 4)
                    offset += member.header_offset + LOCAL_HEADER_BYTES
                    offset += sum(struct.unpack("<HH", raw_file.read(4)))
                    if offset + byte_count > path.stat().st_size:
                        raise FormatError("the member extends past the end of the file")
                    arrays[name] = np.memmap(
                        path, dtype, "r", offset, shape, "F" if is_fortran else "C"
                    )
                else:
                    check_byte_count(loaded_bytes := loaded_bytes + byte_count, STREAMING_HINT)
                    file.seek(0)
                    try:
                        arrays[name] = npy_format.read_array(file)
                    except ValueError:
                        raise FormatError("the member is truncated") from None
    return arrays
