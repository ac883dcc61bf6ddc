"""Cellvizio .mkt files, from public descriptions: chunks with 16-byte headers and footers."""

import re
import struct
from math import isqrt
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, LazyFrames
from napari_pcle_sr.core.limits import MAX_PIXELS, check_pixel_count
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.io.formats.memmap import read_raw_frame
from napari_pcle_sr.io.reading import (
    FormatError,
    ImageSequence,
    describe_truncation,
    translate_read_errors,
)

CHUNK_HEADER = struct.Struct(">6s2xHI2x")  # marker, type, length of the body
START_MARKER, END_MARKER, CHUNK_FOOTER_BYTES = b"\n<CSTA", b"<CEND", 16
FRAME_CHUNK, METADATA_CHUNK = 2, 5
MAX_METADATA_BYTES = 16 * 2**20
# The block also names the patient. Only these keys are read, and only as numbers.
ALLOWED_KEY_PATTERN = re.compile(
    rb"^ *(width|height|framerate|fovx) *= *(\d{1,9}(?:\.\d*)?)[ \r]*$", re.MULTILINE
)
KNOWN_FRAME_SHAPES = ((576, 576), (578, 576), (580, 576))
MAX_ASPECT_RATIO = 4
# The difference between adjacent rows at the true width, over the least at any other width.
MAX_ROW_DIFFERENCE_RATIO = 0.97


def open_mkt(path: Path) -> ImageSequence:
    """Open the uncompressed int16 frames lazily, with their frame rate and pixel size."""
    with translate_read_errors(path, "a Cellvizio recording", ()):
        offsets, frame_byte_counts, metadata, is_complete = _scan_chunks(path)
        if not offsets:
            raise InputError("The file holds no complete frame.")
        frame_bytes = max(frame_byte_counts)
        shape: tuple[int, int] | None = None
        if "width" in metadata and "height" in metadata:
            shape = int(metadata["height"]), int(metadata["width"])
        elif len(frame_byte_counts) == 1 and 0 < frame_bytes <= 2 * MAX_PIXELS:
            shape = _infer_frame_shape(path, offsets, frame_bytes // 2)
        if not shape or not min(shape) or frame_byte_counts != {2 * shape[0] * shape[1]}:
            raise InputError("The frames are compressed or of an unknown size; export a clip.")
        check_pixel_count(*shape)

    def read_frame(index: int) -> Array:
        return read_raw_frame(path, np.dtype("<i2"), shape, offsets[index])

    notes: tuple[str, ...] = () if is_complete else (describe_truncation(len(offsets)),)
    if "width" not in metadata or "height" not in metadata:
        notes += ("The file gives no frame size; it was inferred from the frames.",)
    frame_rate, fov_width_um = metadata.get("framerate"), metadata.get("fovx")
    return ImageSequence(
        LazyFrames(read_frame, (len(offsets), *shape), np.int16),
        np.arange(len(offsets)) / frame_rate if frame_rate else None,
        fov_width_um / shape[1] if fov_width_um else None,
        notes,
        Kind.PCLE,
    )


def _infer_frame_shape(path: Path, offsets: list[int], pixel_count: int) -> tuple[int, int] | None:
    """Find the width at which adjacent rows differ least, or else a known shape of this size.

    The width must divide `pixel_count`, and also beat the widths next to it that do not.
    """
    sides = np.arange(2, isqrt(pixel_count * MAX_ASPECT_RATIO) + 1)
    widths = sides[(pixel_count % sides == 0) & (sides**2 * MAX_ASPECT_RATIO >= pixel_count)]
    indices = np.unique(np.linspace(0, len(offsets) - 1, 3, dtype=int))
    samples = np.array(
        [read_raw_frame(path, np.dtype("<i2"), (pixel_count,), offsets[i]) for i in indices],
        np.float32,
    )

    def measure_row_difference(width: int) -> float:
        return float(np.abs(samples[:, width:] - samples[:, :-width]).mean())

    if len(widths) and pixel_count > widths[-1] + 3:
        width = int(min(widths, key=measure_row_difference))
        other_widths = {*widths, max(width - 3, 1), width + 3} - {width}
        least_other = min(map(measure_row_difference, other_widths))
        if measure_row_difference(width) < MAX_ROW_DIFFERENCE_RATIO * least_other:
            return pixel_count // width, width
    return next((shape for shape in KNOWN_FRAME_SHAPES if shape[0] * shape[1] == pixel_count), None)


def _scan_chunks(path: Path) -> tuple[list[int], set[int], dict[str, float], bool]:
    """Return the frame offsets and sizes, the allowed metadata, and whether no data is missing."""
    offsets: list[int] = []
    metadata: dict[str, float] = {}
    frame_byte_counts, indexed_count = set(), None
    position, file_bytes = 0, path.stat().st_size
    with path.open("rb") as file:
        while position + CHUNK_HEADER.size <= file_bytes:
            file.seek(position)
            marker, chunk_type, body_bytes = CHUNK_HEADER.unpack(file.read(CHUNK_HEADER.size))
            if marker != START_MARKER:
                if indexed_count is not None and indexed_count <= len(offsets):
                    break  # the data after the index is undocumented
                raise FormatError("no chunk starts here")
            body_offset = position + CHUNK_HEADER.size
            if (position := body_offset + body_bytes + CHUNK_FOOTER_BYTES) > file_bytes:
                break
            file.seek(body_offset + body_bytes)
            if END_MARKER not in file.read(CHUNK_FOOTER_BYTES):
                raise FormatError("no chunk ends here")
            if chunk_type == FRAME_CHUNK:
                offsets.append(body_offset)
                frame_byte_counts.add(body_bytes)
            elif chunk_type == METADATA_CHUNK:
                if body_bytes > MAX_METADATA_BYTES:
                    raise InputError(f"The metadata is over {MAX_METADATA_BYTES >> 20} MiB.")
                file.seek(body_offset)
                indexed_count, metadata = _parse_metadata(file.read(body_bytes))
    is_complete = position == file_bytes if indexed_count is None else indexed_count <= len(offsets)
    return offsets, frame_byte_counts, metadata, is_complete


def _parse_metadata(block: bytes) -> tuple[int, dict[str, float]]:
    """Return the number of frames in the chunk index, and the values of the allowed keys."""
    word_count = 3 * int.from_bytes(block[:4], "little")
    if 4 + 4 * word_count > len(block):
        raise FormatError("the index extends past its chunk")
    index = np.frombuffer(block, "<u4", word_count, 4)
    pairs = ALLOWED_KEY_PATTERN.findall(block[4 + index.nbytes :].replace(b"\0", b""))
    return int(np.sum(index[::3] == FRAME_CHUNK)), {
        key.decode(): float(value) for key, value in pairs
    }
