"""Read image files, singly or as the frames of one sequence."""

import os
import re
import struct
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import MAX_PIXELS, check_pixel_count
from napari_pcle_sr.io.axes import StackSelection
from napari_pcle_sr.io.formats.tiff import open_tiff
from napari_pcle_sr.io.reading import (
    FileError,
    FormatError,
    ImageSequence,
    describe_truncation,
    translate_read_errors,
)

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

TIFF_SUFFIXES: tuple[str, ...] = (".tif", ".tiff")
IMAGE_SUFFIXES: tuple[str, ...] = (
    *TIFF_SUFFIXES,
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".webp",
    ".pgm",
    ".ppm",
)
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "PPM", "TIFF")
PILLOW_ERRORS = (OSError, SyntaxError, ValueError, struct.error)


def open_image(path: Path, selection: StackSelection | None = None) -> ImageSequence:
    """Open an image file. A TIFF, or an animated PNG or WebP, may hold any number of frames."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        return open_tiff(path, selection)
    with translate_read_errors(path, "an image", PILLOW_ERRORS), _open_with_pillow(path) as file:
        check_pixel_count(file.height, file.width)
        if (frame_count := _count_animation_frames(file)) == 1:
            return ImageSequence(_decode_still(file, path)[None])
    from napari_pcle_sr.io.formats.video import open_video

    video = open_video(path, keep_colour=True)
    truncation_notes = [describe_truncation(len(video))] * (len(video) < frame_count)
    notes = tuple(dict.fromkeys([*truncation_notes, *video.notes]))
    return ImageSequence(video, video.times, notes=notes)


def open_image_files(
    paths: Sequence[Path], open_file: Callable[[Path], ImageSequence] = open_image
) -> ImageSequence:
    """Open one frame per file, lazily.

    A damaged last file, as a stopped acquisition leaves, is skipped with a note.
    """
    first = open_file(paths[0])
    notes: tuple[str, ...] = ()
    try:
        open_file(paths[-1])
    except FileError as error:
        if not os.access(paths[-1], os.R_OK):
            raise
        paths, notes = paths[:-1], (f"{error} This last frame is skipped.",)
    shape, dtype = (1, *first.frames.shape[1:]), first.frames.dtype

    def read_frame(index: int) -> Array:
        frames = open_file(paths[index]).frames
        if len(frames) > 1:
            raise FileError(f"{paths[index].name} is a stack, not a frame; open it by itself.")
        if (frames.shape, frames.dtype) != (shape, dtype):
            raise FileError(
                f"{paths[index].name} differs from {paths[0].name} in shape or dtype:"
                f" {frames.shape[1:]} {frames.dtype} against {shape[1:]} {dtype}."
            )
        return frames[0]

    frames = CachedFrames(read_frame, (len(paths), *shape[1:]), dtype)
    return ImageSequence(frames, pixel_size=first.pixel_size, notes=notes, channels=first.channels)


def _open_with_pillow(path: Path) -> ImageFile:
    from PIL import Image

    try:
        return Image.open(path, formats=PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(f"The image is over the limit of {MAX_PIXELS:,} px.") from error


def _count_animation_frames(file: ImageFile) -> int:
    """Return the declared frame count, without a PNG's fallback image. A still has one frame."""
    if file.format not in ("PNG", "WEBP"):
        return 1
    return max(getattr(file, "n_frames", 1) - bool(file.info.get("default_image")), 1)


def _decode_still(file: ImageFile, path: Path) -> Array:
    """Decode to grey, RGB or RGBA, applying the EXIF orientation."""
    from PIL import ImageOps

    if file.format == "PPM" and file.mode in ("I", "RGB"):
        decoder, _, offset, arguments = file.tile[0]
        if file.mode == "I" or (isinstance(arguments, tuple) and int(arguments[1]) > 255):
            shape = (file.height, file.width, 3)[: 2 if file.mode == "I" else 3]
            return _decode_16_bit_netpbm(path, shape, offset, decoder == "ppm_plain")
    if file.format == "PNG" and any(";16" in str(tile.args) for tile in file.tile):
        return _decode_16_bit_png(path)
    image = ImageOps.exif_transpose(file)
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif image.mode in ("P", "PA", "CMYK", "YCbCr"):
        image = image.convert("RGB")
    return np.asarray(image)


def _decode_16_bit_netpbm(path: Path, shape: tuple[int, ...], offset: int, is_text: bool) -> Array:
    """Read the stored values, which Pillow would rescale, and for colour reduce to 8 bits."""
    with path.open("rb") as file:
        file.seek(offset)
        if is_text:
            values = np.array(re.sub(rb"#.*", b"", file.read()).split(), float)
        else:
            values = np.fromfile(file, ">u2", prod(shape))
    if values.size != prod(shape) or not 0 <= values.min() <= values.max() < 2**16:
        raise FormatError("the samples do not match the header")
    return values.reshape(shape).astype(np.uint16)


def _decode_16_bit_png(path: Path) -> Array:
    """Decode with imagecodecs, as Pillow keeps only 8 bits per colour channel."""
    import imagecodecs

    with translate_read_errors(path, "an image", (imagecodecs.PngError,)):
        pixels: Array = imagecodecs.png_decode(path.read_bytes())
    return pixels[..., 0] if pixels.shape[2:] == (2,) else pixels
