"""Read the allowed attributes of a DICOM header (PS3.3, PS3.10) as plain numbers.

A header identifies a patient. No dataset leaves this module, and pydicom's warnings and log
records, which quote values, are suppressed.
"""

import hashlib
import logging
import re
import struct
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.io.reading import FileError, FormatError, translate_read_errors

if TYPE_CHECKING:
    from pydicom import Dataset

DESCRIPTION = "a DICOM file"
PREAMBLE_BYTES, MAGIC = 128, b"DICM"
# pydicom has no single exception type for malformed data.
PYDICOM_ERRORS = (
    ValueError,
    TypeError,
    AttributeError,
    LookupError,
    ArithmeticError,
    EOFError,
    OSError,
    RuntimeError,
    struct.error,
)
# Transfer syntax UIDs by codec, without their common root (PS3.6, table A-1).
SYNTAX_ROOT = "1.2.840.10008.1.2"
CODEC_SYNTAXES = {
    "native": ["", ".1", ".2"],
    "rle": [".5"],
    "jpeg": [".4.50", ".4.51"],
    "lossless jpeg": [".4.57", ".4.70"],
    "jpeg-ls": [".4.80", ".4.81"],
    "jpeg 2000": [".4.90", ".4.91", ".4.201", ".4.202", ".4.203"],
    "video": [f".4.{number}{variant}" for number in range(100, 109) for variant in ("", ".1")],
}
CODECS = {SYNTAX_ROOT + end: codec for codec, ends in CODEC_SYNTAXES.items() for end in ends}
PHOTOMETRIC_SAMPLE_COUNTS = dict.fromkeys(("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"), 1)
PHOTOMETRIC_SAMPLE_COUNTS |= dict.fromkeys(
    ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"), 3
)
SERIES_KEYWORDS = ("PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID")
_warnings_lock = Lock()  # `warnings.catch_warnings` is not thread-safe
logging.getLogger("pydicom").addFilter(lambda _: not _warnings_lock.locked())


class NoImageError(FileError):
    """The file is valid DICOM of a class without pixel data, such as a DICOMDIR or a report."""


@dataclass(frozen=True, eq=False)
class DicomHeader:
    """The allow-list: all that is kept of a header."""

    transfer_syntax: str  # a key of `CODECS`
    pixel_offset: int  # of the Pixel Data element in the file, in bytes
    pixel_options: dict[str, Any]  # the Image Pixel module, as keywords of pydicom's decoders
    palette: Array | None  # (entries, 3), indexed by the stored value
    frame_count: int
    frame_intervals: Array  # seconds: none, one for all frames, or one before each frame
    pixel_size: float | None  # µm, along the axis with the finer spacing
    pixel_aspect: float  # the width of a pixel over its height
    instance_number: float
    series_digest: bytes  # equal only within one patient's series

    @property
    def codec(self) -> str:
        """The key in `CODEC_SYNTAXES`."""
        return CODECS[self.transfer_syntax]


def has_dicom_magic(path: Path) -> bool:
    """Return whether `path` is a readable file with the DICOM prefix."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(PREAMBLE_BYTES + len(MAGIC))[PREAMBLE_BYTES:] == MAGIC
    return False


def read_dicom_header(path: Path) -> DicomHeader:
    """Read the header of a DICOM image, or raise `FileError` with the cause."""
    from pydicom import dcmread, errors, filereader

    parser_errors = (errors.InvalidDicomError, errors.BytesLengthException, *PYDICOM_ERRORS)
    with (
        translate_read_errors(path, DESCRIPTION, parser_errors),
        _warnings_lock,
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
    ):
        file_meta = filereader.read_file_meta_info(path)
        sop_class = file_meta.get("MediaStorageSOPClassUID")
        if sop_class and sop_class.keyword and not re.search("Image|Photo", sop_class.keyword):
            raise NoImageError(f"{path.name} holds no image; its DICOM class is {sop_class.name}.")
        transfer_syntax = _validate_transfer_syntax(str(file_meta.TransferSyntaxUID))
        dataset = dcmread(file, stop_before_pixels=True, defer_size=2**20)
        return _create_header(dataset, transfer_syntax, file.tell(), path)


def _validate_transfer_syntax(uid: str) -> str:
    """Return `uid` if it can be decoded. The error quotes it only if it is made of digits."""
    from pydicom.uid import UID

    if uid in CODECS:
        return uid
    if not re.fullmatch(r"[0-9.]{1,64}", uid):
        raise FormatError("the transfer syntax is not a UID")
    raise InputError(
        f"The DICOM transfer syntax {UID(uid).name} is not supported; export the file"
        " uncompressed, or as JPEG or H.264."
    )


def _create_header(dataset: Dataset, syntax: str, pixel_offset: int, path: Path) -> DicomHeader:
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    if frame_count < 1:
        raise FormatError("the frame count is negative")
    pixel_options = {} if CODECS[syntax] == "video" else _read_pixel_options(dataset)
    has_palette = pixel_options.get("photometric_interpretation") == "PALETTE COLOR"
    spacing_mm = _read_pixel_spacing(dataset)
    sides = spacing_mm if len(spacing_mm) else _read_pair(dataset, "PixelAspectRatio")
    identity = [str(dataset.get(keyword) or "") for keyword in SERIES_KEYWORDS]
    identity[-1] = identity[-1] or str(path)  # a file that names no series stands alone
    return DicomHeader(
        syntax,
        pixel_offset,
        pixel_options,
        _read_palette(dataset) if has_palette else None,
        frame_count,
        _read_frame_intervals(dataset),
        1000 * float(spacing_mm.min()) if len(spacing_mm) else None,
        float(sides[1] / sides[0]) if len(sides) else 1.0,
        next(iter(_read_numbers(dataset, "InstanceNumber")), np.inf),
        hashlib.sha256(repr(identity).encode()).digest(),
    )


def _read_pixel_options(dataset: Dataset) -> dict[str, Any]:
    """Read and validate the Image Pixel module."""
    photometric = str(dataset.PhotometricInterpretation).strip()
    options = {
        "rows": int(dataset.Rows),
        "columns": int(dataset.Columns),
        "samples_per_pixel": int(dataset.SamplesPerPixel),
        "bits_allocated": int(dataset.BitsAllocated),
        "bits_stored": int(dataset.BitsStored),
    }
    if min(options.values()) < 1 or options["bits_stored"] > options["bits_allocated"]:
        raise FormatError("the pixel description is inconsistent")
    check_pixel_count(options["rows"], options["columns"])
    if PHOTOMETRIC_SAMPLE_COUNTS.get(photometric) != options["samples_per_pixel"]:
        raise InputError(
            "The DICOM photometric interpretation must be monochrome, palette colour, RGB or"
            " full-range YBR, with the matching number of samples."
        )
    if (bit_count := options["bits_allocated"]) not in (8, 16, 32):
        raise InputError(f"The DICOM pixels must have 8, 16 or 32 bits, got {bit_count}.")
    return options | {
        "photometric_interpretation": photometric,
        "pixel_representation": int(bool(dataset.get("PixelRepresentation"))),
        "planar_configuration": int(bool(dataset.get("PlanarConfiguration"))),
    }


def _read_palette(dataset: Dataset) -> Array:
    """Expand the colour lookup table, to uint8 if its 16-bit entries hold only 8 bits."""
    from pydicom.pixels.processing import apply_color_lut

    palette = apply_color_lut(np.arange(2 ** min(dataset.BitsStored, 16)), dataset)[:, :3]
    if palette.max() < 256:
        return palette.astype(np.uint8)
    high, low = np.divmod(palette, 256)
    return high.astype(np.uint8) if not low.any() or np.array_equal(high, low) else palette


def _read_numbers(dataset: Dataset, keyword: str) -> Array:
    """Return an optional attribute's values, or none if it is absent or malformed."""
    with suppress(ValueError, TypeError, OverflowError):
        values = np.array(dataset.get(keyword), float).ravel()
        if np.isfinite(values).all():
            return values
    return np.empty(0)


def _read_pair(dataset: Dataset, keyword: str) -> Array:
    """Return a positive (vertical, horizontal) pair, or an empty array."""
    values = _read_numbers(dataset, keyword)
    return values if len(values) == 2 and values.min() > 0 else np.empty(0)


def _read_pixel_spacing(dataset: Dataset) -> Array:
    """Return Pixel Spacing in mm, which an enhanced object keeps in its functional groups."""
    shared_groups = dataset.get("SharedFunctionalGroupsSequence") or [dataset]
    measures = shared_groups[0].get("PixelMeasuresSequence") or [dataset]
    return _read_pair(measures[0], "PixelSpacing")


def _read_frame_intervals(dataset: Dataset) -> Array:
    """Read the Cine module, preferring the most exact attribute."""
    vector_ms = _read_numbers(dataset, "FrameTimeVector")
    if len(vector_ms) > 1 and vector_ms[1:].min() > 0:
        return vector_ms / 1000
    for keyword in ("FrameTime", "CineRate", "RecommendedDisplayFrameRate"):
        if len(values := _read_numbers(dataset, keyword)) == 1 and values[0] > 0:
            return values / 1000 if keyword == "FrameTime" else 1 / values
    return np.empty(0)
