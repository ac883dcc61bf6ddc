"""The .pclelive format: an append-only file that is readable after every frame.

Layout, little-endian: `MAGIC`; the header's length, uint32; the header, an .npz archive; then one
record per frame: its time in seconds, float64; its values, in C order; the CRC-32 of both, uint32.
"""

import io
import os
import struct
import zlib
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from napari_pcle_sr.core.channels import Channel, Channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, LazyFrames
from napari_pcle_sr.data.modality import Kind, parse_kind
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.calibration import Calibration
from napari_pcle_sr.io.formats.npz import ZIP_ERRORS
from napari_pcle_sr.io.reading import (
    NUMERIC_KINDS,
    ArrayFile,
    FormatError,
    ImageSequence,
    check_byte_count,
    describe_truncation,
    translate_read_errors,
)

LIVE_SUFFIX = ".pclelive"
FORMAT_VERSION = 1
MAGIC = b"PCLELIVE"
CALIBRATION_PREFIX = "calibration."
TIME, UINT32 = struct.Struct("<d"), struct.Struct("<I")
HEADER_ERRORS = (*ZIP_ERRORS, KeyError, TypeError, ValueError, struct.error)
DESCRIPTION = "a live recording"


@dataclass(frozen=True, eq=False)
class LiveMetadata:
    """What is known about a stream besides its frames. The fields are those of `Recording`."""

    kind: Kind | None = None
    calibration: Calibration | None = None
    layout: Bundle | None = None
    pixel_size: float | None = None
    channels: Channels | None = None


def encode_header(frame: Array, metadata: LiveMetadata) -> bytes:
    """Encode the start of a file whose frames have the shape and dtype of `frame`."""
    arrays: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "frame_shape": frame.shape,
        "dtype": frame.dtype.newbyteorder("<").str,
        "kind": str(metadata.kind or ""),
        "pixel_size": metadata.pixel_size or 0.0,
    }
    if metadata.layout is not None:
        arrays |= {"positions": metadata.layout.positions, "shape": metadata.layout.shape}
    if metadata.calibration:
        calibration_arrays = metadata.calibration.to_arrays()
        arrays |= {CALIBRATION_PREFIX + name: value for name, value in calibration_arrays.items()}
    if metadata.channels:
        arrays["channel_names"] = [channel.name for channel in metadata.channels]
        arrays["channel_colours"] = [channel.colour for channel in metadata.channels]
    np.savez(archive := io.BytesIO(), allow_pickle=False, **arrays)
    return MAGIC + UINT32.pack(len(archive.getvalue())) + archive.getvalue()


def encode_record(frame: Array, time: float) -> bytes:
    """Encode one frame and its time in seconds."""
    payload = TIME.pack(time) + frame.astype(frame.dtype.newbyteorder("<"), copy=False).tobytes()
    return payload + UINT32.pack(zlib.crc32(payload))


def read_live_file(path: Path) -> ImageSequence | ArrayFile:
    """Open the complete frames of a .pclelive file lazily, even while it is being written."""
    with translate_read_errors(path, DESCRIPTION, HEADER_ERRORS), path.open("rb", 0) as file:
        header = _read_header(file)
        shape, dtype = tuple(header["frame_shape"].tolist()), np.dtype(header["dtype"].item())
        if dtype.kind not in NUMERIC_KINDS or min(shape) < 1:
            raise FormatError("the frames are not numeric arrays")
        record_bytes = TIME.size + prod(shape) * dtype.itemsize + UINT32.size
        check_byte_count(record_bytes)
        start, end = file.tell(), os.fstat(file.fileno()).st_size
        offsets = range(start, end - record_bytes + 1, record_bytes)
        # A power failure can leave complete records at the end whose data was never stored.
        while offsets and _read_payload(file, offsets[-1], record_bytes) is None:
            offsets = offsets[:-1]
        if not offsets:
            raise InputError("The file holds no complete frame.")
        times = np.array([_read_time(file, offset) for offset in offsets])
        metadata = _decode_metadata(header)

    def read_frame(index: int) -> Array:
        with translate_read_errors(path, DESCRIPTION, ()), path.open("rb") as file:
            if (payload := _read_payload(file, offsets[index], record_bytes)) is None:
                raise InputError(f"Frame {index} is damaged.")
        frame = np.frombuffer(payload, dtype, offset=TIME.size).reshape(shape)
        return frame.astype(dtype.newbyteorder("="))

    frames = LazyFrames(read_frame, (len(offsets), *shape), dtype.newbyteorder("="))
    notes: tuple[str, ...] = (
        () if offsets[-1] + record_bytes == end else (describe_truncation(len(offsets)),)
    )
    if not (has_times := np.isfinite(times).all() and (np.diff(times) > 0).all()):
        notes += ("The frame times are damaged, and are left out.",)
    if metadata.layout is None and len(shape) > 1 and metadata.kind is not Kind.SIGNALS:
        return ImageSequence(
            frames,
            times if has_times else None,
            metadata.pixel_size,
            notes,
            metadata.kind,
            channels=metadata.channels,
            calibration=metadata.calibration,
        )
    names = header.keys() & {"positions", "shape", "pixel_size"}
    arrays: dict[str, Any] = {name: header[name] for name in names}
    arrays["signals"] = frames
    if has_times:
        arrays["times"] = times
    return ArrayFile(arrays, notes, metadata.channels)


def _read_header(file: BinaryIO) -> dict[str, Array]:
    """Read the header's arrays, leaving `file` at the first record."""
    if file.read(len(MAGIC)) != MAGIC:
        raise FormatError("the magic string is missing")
    (byte_count,) = UINT32.unpack(file.read(UINT32.size))
    if byte_count > os.fstat(file.fileno()).st_size:
        raise FormatError("the header extends past the end of the file")
    with np.lib.npyio.NpzFile(io.BytesIO(file.read(byte_count))) as archive:
        if archive["version"] > FORMAT_VERSION:
            raise InputError("The file was written by a newer version; please upgrade.")
        return dict(archive)


def _decode_metadata(header: dict[str, Array]) -> LiveMetadata:
    calibration_arrays = {
        name.removeprefix(CALIBRATION_PREFIX): value
        for name, value in header.items()
        if name.startswith(CALIBRATION_PREFIX)
    }
    pairs = zip(header.get("channel_names", ()), header.get("channel_colours", ()), strict=True)
    return LiveMetadata(
        parse_kind(kind) if (kind := header["kind"].item()) else None,
        Calibration.from_arrays(calibration_arrays) if calibration_arrays else None,
        Bundle(header["positions"], header["shape"].tolist()) if "positions" in header else None,
        header["pixel_size"].item() or None,
        tuple(Channel(str(name), tuple(colour.tolist())) for name, colour in pairs) or None,
    )


def _read_time(file: BinaryIO, offset: int) -> float:
    file.seek(offset)
    return float(TIME.unpack(file.read(TIME.size))[0])


def _read_payload(file: BinaryIO, offset: int, record_bytes: int) -> bytes | None:
    """Read a record's time and values; None if it is incomplete or fails its checksum."""
    file.seek(offset)
    payload, checksum = file.read(record_bytes - UINT32.size), file.read(UINT32.size)
    return payload if checksum == UINT32.pack(zlib.crc32(payload)) else None
