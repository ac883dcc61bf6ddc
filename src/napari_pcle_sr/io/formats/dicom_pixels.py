"""Locate and decode the Pixel Data of a DICOM file (PS3.5, section 8 and annex A.4).

pydicom decodes native data. imagecodecs decodes the compressed syntaxes, several of which
pydicom supports only through further packages.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.formats.dicom_header import SYNTAX_ROOT, DicomHeader
from napari_pcle_sr.io.reading import FormatError

IMPLICIT_VR_SYNTAX, BIG_ENDIAN_SYNTAX = SYNTAX_ROOT, f"{SYNTAX_ROOT}.2"
PIXEL_DATA_TAG = (0x7FE0, 0x0010)
UNDEFINED_LENGTH = b"\xff" * 4
ITEM_HEADER = struct.Struct("<4sI")  # tag, length of the value
ITEM_TAG, SEQUENCE_END_TAG = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
# The start of a JPEG image, a JPEG 2000 codestream and a JP2 file; and the end of all three.
START_MARKERS, END_MARKER = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP"), b"\xff\xd9"
MAX_PADDING_BYTES = 16  # after the end marker
MAX_JPEG_HEADER_BYTES = 1024  # searched for the markers that name a colour space
ByteRanges = list[range]


def locate_frames(path: Path, header: DicomHeader) -> list[ByteRanges]:
    """Return the byte ranges of each complete frame. A video's fragments count as one frame."""
    with path.open("rb") as file:
        file_bytes = file.seek(0, 2)
        value_bytes = _read_element_header(file, header)[1]
        if header.codec == "native":
            start, frame_bytes = file.tell(), _count_native_bytes(header)
            frame_count = min(value_bytes, file_bytes - start) // frame_bytes
            offsets = range(start, start + frame_count * frame_bytes, frame_bytes)
            return [[range(offset, offset + frame_bytes)] for offset in offsets]
        fragments, is_complete = _scan_fragments(file, file_bytes)
        if header.codec == "video":
            return [fragments] if fragments else []
        frames: list[ByteRanges] = []
        for fragment in fragments:  # the offset tables are optional, so they are not used
            file.seek(fragment.start)
            if not frames or header.codec == "rle" or file.read(8).startswith(START_MARKERS):
                frames.append([])
            frames[-1].append(fragment)
        if frames and not is_complete and fragments[-1].stop >= file_bytes:
            frames.pop()
        elif frames and not is_complete and header.codec != "rle":
            file.seek(fragments[-1].stop - MAX_PADDING_BYTES)
            frames = frames if END_MARKER in file.read(MAX_PADDING_BYTES) else frames[:-1]
        return frames


def decode_frame(path: Path, header: DicomHeader, byte_ranges: ByteRanges) -> Array:
    """Decode one frame to grey (h, w), with black as its minimum, or to RGB (h, w, 3)."""
    from pydicom.pixels.processing import convert_color_space

    options = header.pixel_options
    photometric, bits_stored = options["photometric_interpretation"], options["bits_stored"]
    with path.open("rb") as file:
        if header.codec == "native":
            image = _decode_native(file, header, byte_ranges[0])
        else:
            image = _decode_compressed(b"".join(_read_range(file, r) for r in byte_ranges), header)
    if header.palette is not None:
        return np.take(header.palette, image, axis=0, mode="clip")
    if photometric == "MONOCHROME1":
        return ~image if options["pixel_representation"] else 2**bits_stored - 1 - image
    if photometric.startswith("YBR_FULL") and header.codec != "jpeg":
        if image.dtype != np.uint8:
            raise InputError(f"DICOM YBR pixels must have 8 bits, got {bits_stored}.")
        return convert_color_space(image, "YBR_FULL", "RGB")
    return image


def _read_range(file: BinaryIO, byte_range: range) -> bytes:
    file.seek(byte_range.start)
    return file.read(len(byte_range))


def _read_element_header(file: BinaryIO, header: DicomHeader) -> tuple[bytes, int]:
    """Return the value representation and length of Pixel Data, leaving `file` at its value."""
    byte_order = ">" if header.transfer_syntax == BIG_ENDIAN_SYNTAX else "<"
    file.seek(header.pixel_offset + 4)
    # Some writers omit the representation from compressed data too, whose length is undefined.
    is_implicit = header.transfer_syntax == IMPLICIT_VR_SYNTAX or file.read(4) == UNDEFINED_LENGTH
    layout = struct.Struct(byte_order + ("HH0sI" if is_implicit else "HH2s2xI"))
    file.seek(header.pixel_offset)
    *tag, representation, value_bytes = layout.unpack(file.read(layout.size))
    if tuple(tag) != PIXEL_DATA_TAG:
        raise FormatError("the Pixel Data element is missing")
    return representation, value_bytes


def _scan_fragments(file: BinaryIO, file_bytes: int) -> tuple[ByteRanges, bool]:
    """List the items after the Basic Offset Table, and return whether the sequence ends."""
    items: ByteRanges = []
    while len(item_header := file.read(ITEM_HEADER.size)) == ITEM_HEADER.size:
        tag, value_bytes = ITEM_HEADER.unpack(item_header)
        if tag == SEQUENCE_END_TAG:
            return items[1:], True
        if tag != ITEM_TAG:
            raise FormatError("no item starts here")
        items.append(range(file.tell(), min(file.tell() + value_bytes, file_bytes)))
        file.seek(items[-1].stop)
    return items[1:], False


def _count_native_bytes(header: DicomHeader) -> int:
    options = header.pixel_options
    is_subsampled = options["photometric_interpretation"] == "YBR_FULL_422"
    sample_count = 2 if is_subsampled else options["samples_per_pixel"]
    return int(options["rows"] * options["columns"] * sample_count * options["bits_allocated"] // 8)


def _decode_native(file: BinaryIO, header: DicomHeader, byte_range: range) -> Array:
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.uid import UID

    representation = _read_element_header(file, header)[0]
    index = (byte_range.start - file.tell()) // len(byte_range)
    options: dict[str, Any] = header.pixel_options | {
        "number_of_frames": index + 1,
        "pixel_keyword": "PixelData",
        "pixel_vr": "OW" if representation == b"OW" else "OB",
    }
    decoder = get_decoder(UID(header.transfer_syntax))
    image, _ = decoder.as_array(file, index=index, raw=True, **options)
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))


def _decode_compressed(data: bytes, header: DicomHeader) -> Array:
    """Decode to the stored samples, except that lossy JPEG and JPEG 2000 give RGB."""
    import imagecodecs

    options = header.pixel_options
    height, width, sample_count = options["rows"], options["columns"], options["samples_per_pixel"]
    shape = (height, width, 3) if sample_count == 3 else (height, width)
    if header.codec != "rle" and END_MARKER not in data.rstrip(b"\0")[-MAX_PADDING_BYTES:]:
        raise FormatError("the frame has no end marker")  # libjpeg would fill the rest with grey
    dtype = np.dtype(f"{'ui'[options['pixel_representation']]}{options['bits_allocated'] // 8}")
    image: Array
    if header.codec == "rle":
        image = np.frombuffer(imagecodecs.dicomrle_decode(data, dtype), dtype)
        image = np.moveaxis(image.reshape(sample_count, -1)[:, : height * width], 0, -1)
        image = image.reshape(shape)
    elif header.codec == "jpeg 2000":
        image = imagecodecs.jpeg2k_decode(data, planar=False, keepcolorspace=True)
    elif header.codec == "jpeg-ls":
        image = imagecodecs.jpegls_decode(data, planar=False)
    elif sample_count == 1:
        image = imagecodecs.jpeg8_decode(data)
    else:
        # libjpeg follows a JFIF or Adobe marker. Without one, the DICOM header decides.
        has_marker = any(name in data[:MAX_JPEG_HEADER_BYTES] for name in (b"JFIF", b"Adobe"))
        is_rgb = options["photometric_interpretation"] == "RGB" and not has_marker
        source = "RGB" if is_rgb or header.codec == "lossless jpeg" else None
        image = imagecodecs.jpeg8_decode(data, colorspace=source, outcolorspace="RGB")
    if image.shape != shape:
        raise FormatError("the frame's shape differs from the header's")
    unused_bits = options["bits_allocated"] - options["bits_stored"]
    return np.asarray(image.astype(dtype, order="C") << unused_bits >> unused_bits)  # sign-extend
