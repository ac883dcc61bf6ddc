"""Read TIFF images and stacks lazily."""

import struct
import weakref
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_pcle_sr.core.channels import create_channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array, drop_alpha
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.io.axes import AxesError, Index, StackLayout, StackSelection
from napari_pcle_sr.io.formats.memmap import read_raw_frame
from napari_pcle_sr.io.formats.tiff.metadata import read_metadata
from napari_pcle_sr.io.formats.tiff.pixels import (
    TAG_ORIENTATION,
    apply_orientation,
    create_colour_converter,
)
from napari_pcle_sr.io.formats.tiff.series import PageSeries, list_series, select_series
from napari_pcle_sr.io.reading import (
    FormatError,
    ImageSequence,
    check_byte_count,
    describe_truncation,
    translate_read_errors,
)

# tifffile computes with tag values unchecked. The codecs of imagecodecs raise subclasses of
# RuntimeError, and the XML parser one of SyntaxError.
TIFFFILE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    RuntimeError,
    SyntaxError,
    OSError,
    struct.error,
)
PHOTOMETRIC_GREY = (0, 1)
EXTRA_SAMPLES_ALPHA = (1, 2)


def open_tiff(path: Path, selection: StackSelection | None = None) -> ImageSequence:
    """Open a TIFF lazily. A truncated stack gives its complete frames, with a note.

    Parameters
    ----------
    path : Path
        Any one file of a multi-file OME-TIFF opens all of them.
    selection : StackSelection, optional
        Required where the file does not determine the axes, the Z plane or the series.

    Returns
    -------
    ImageSequence
    """
    with translate_read_errors(path, "an image", ()):
        with _translate_tifffile_errors(path):
            tiff, metadata_paths = _open_with_ome_metadata(path)
        try:
            sequence = _read_sequence(tiff, path, selection or StackSelection())
        except BaseException:
            tiff.close()
            raise
    weakref.finalize(sequence.frames, tiff.close)
    return replace(sequence, sources=(*sequence.sources, *metadata_paths))


class _PageStack:
    """A series as an array that reads only the pages that an index selects."""

    def __init__(self, series: PageSeries, path: Path) -> None:
        self._series, self._path, page = series, path, series.keyframe
        # The trailing axes lie within a page, and the leading ones run over the pages.
        shape = series.shape
        split = [prod(shape[axis:]) for axis in range(len(shape))].index(page.size)
        self._leading_shape, self._page_shape = shape[:split], shape[split:]
        file_size = page.parent.filehandle.size
        if series.data_offset is None:
            is_complete = list(map(_is_page_complete, series.pages))
            self.complete_page_count = [*is_complete, False].index(False)
            self.has_gaps = any(is_complete[self.complete_page_count :])
        else:
            self.complete_page_count = (file_size - series.data_offset) // page.nbytes
            self.has_gaps = False

    def __getitem__(self, index: Index) -> Array:
        split = len(self._leading_shape)
        pages = [self._read_page(number)[index[split:]] for number in self.list_pages(index)]
        pairs = zip(self._leading_shape, index, strict=False)
        shape = [size for size, item in pairs if isinstance(item, slice)]
        return np.reshape(pages, (*shape, *pages[0].shape)) if shape else pages[0]

    def list_pages(self, index: Index) -> list[int]:
        """List the numbers of the pages that `index` selects. Its slices must be whole axes."""
        ranges = (
            range(size) if isinstance(item, slice) else [item]
            for size, item in zip(self._leading_shape, index, strict=False)
        )
        return [int(np.ravel_multi_index(each, self._leading_shape)) for each in product(*ranges)]

    def _read_page(self, number: int) -> Array:
        series, keyframe = self._series, self._series.keyframe
        if series.data_offset is not None:
            dtype = keyframe.dtype.newbyteorder(keyframe.parent.byteorder)
            offset = series.data_offset + number * keyframe.nbytes
            return read_raw_frame(self._path, dtype, self._page_shape, offset)
        page = series.pages[number]
        handle = page.parent.filehandle  # tifffile leaves the other files of a series closed
        with _reopen_file(handle) if handle.closed else nullcontext():
            return np.reshape(page.asarray(), self._page_shape)


@contextmanager
def _reopen_file(handle: Any) -> Iterator[None]:
    handle.open()
    try:
        yield
    finally:
        handle.close()


def _translate_tifffile_errors(path: Path) -> AbstractContextManager[None]:
    """Report a failure inside tifffile as a damaged file."""
    return translate_read_errors(path, "an image", TIFFFILE_ERRORS)


def _open_with_ome_metadata(path: Path) -> tuple[Any, tuple[Path, ...]]:
    """Open a `tifffile.TiffFile`; also return the file beside it that holds its OME-XML, if any."""
    import tifffile

    tiff = tifffile.TiffFile(path)
    if "BinaryOnly" not in (xml := tiff.ome_metadata or ""):
        return tiff, ()
    tiff.close()
    link = ElementTree.fromstring(xml).find("{*}BinaryOnly")
    name = "" if link is None else Path(link.get("MetadataFile", "")).name
    if not (metadata_path := path.parent / name).is_file():
        raise InputError("Its OME metadata is in another file, which must be beside it.")
    is_xml = metadata_path.suffix.lower() in (".ome", ".xml")
    text = metadata_path.read_text("utf-8") if is_xml else tifffile.tiffcomment(metadata_path)
    return tifffile.TiffFile(path, omexml=str(text)), (metadata_path,)


def _read_sequence(tiff: Any, path: Path, selection: StackSelection) -> ImageSequence:
    """Select a series, and wrap its complete frames and its metadata."""
    with _translate_tifffile_errors(path):
        _check_page_size(tiff.pages.first)
        all_series, is_intact = list_series(tiff)
        series, notes = select_series(all_series, selection.series)
        _check_page_size(page := series.keyframe)
        metadata, stack = read_metadata(tiff, series), _PageStack(series, path)
        layout = StackLayout(series.shape, _resolve_axes(tiff, series, selection), selection)
        convert_colour = create_colour_converter(page)
    declared_count, height, width, *channel_shape = layout.frames_shape
    check_pixel_count(height, width)
    check_byte_count(height * width * prod(channel_shape) * page.dtype.itemsize)
    if stack.has_gaps:
        raise InputError("Pages are missing; the files of an OME-TIFF must be in one directory.")
    frame_count = bisect_left(
        range(declared_count),
        stack.complete_page_count,
        key=lambda index: stack.list_pages(layout.get_index(index))[-1],
    )
    if not frame_count:
        if series.source and series.source.kind == "ome":
            raise InputError("No frame is complete: the file is cut short, or another is missing.")
        raise FormatError("no frame is complete")

    # Extra samples of a grey page are alpha if they say so, and channels otherwise.
    has_grey_samples = page.photometric in PHOTOMETRIC_GREY and page.samplesperpixel > 1
    has_grey_alpha = (
        has_grey_samples
        and not layout.has_channels
        and any(sample in EXTRA_SAMPLES_ALPHA for sample in page.extrasamples)
    )
    orientation = page.tags.valueof(TAG_ORIENTATION)

    def read_frame(index: int) -> Array:
        with _translate_tifffile_errors(path):
            frame = convert_colour(layout.order_axes(stack[layout.get_index(index)]))
            frame = apply_orientation(frame[..., 0] if has_grey_alpha else frame, orientation)
        return np.ascontiguousarray(frame * np.uint8(255) if frame.dtype == bool else frame)

    first = read_frame(0)
    channels = None
    if first.ndim == 3 and not (metadata.is_rgb and not selection.axes):
        # tifffile labels any array whose last axis has length 4 as RGBA.
        is_array = page.is_shaped and '"axes"' not in page.shaped_description
        is_colour = "S" in (selection.axes or "") or not (
            layout.has_channels
            or has_grey_samples
            or (is_array and drop_alpha(first).shape[2] == 4)
        )
        if not is_colour or first.shape[2] not in (3, 4):
            channels = create_channels(first.shape[2], metadata.names, metadata.colours)
    if frame_count < declared_count or not is_intact:
        notes += (describe_truncation(frame_count),)
    if all(metadata.pixel_sizes) and not metadata.pixel_size:
        notes += ("The pixels are not square, so the pixel size is not used.",)
    files = {each.parent.filehandle.path for each in series.pages if each is not None}
    return ImageSequence(
        CachedFrames(read_frame, (frame_count, *first.shape), first.dtype),
        metadata.compute_times(frame_count),
        metadata.pixel_size,
        notes,
        channels=channels,
        sources=tuple(Path(name).resolve() for name in sorted(files - {tiff.filehandle.path})),
    )


def _resolve_axes(tiff: Any, series: PageSeries, selection: StackSelection) -> str:
    """Correct the axes that ImageJ and tifffile assign by default."""
    axes, imagej = series.axes, tiff.imagej_metadata or {}
    if axes == "?YX" and not selection.axes:
        raise AxesError(
            f"The {series.shape[0]} planes may be frames, channels or colours; set axes (--axes)"
            " to TYX, CYX or SYX."
        )
    # ImageJ counts the images of any plain stack as slices, so it needs other evidence for Z.
    has_z_evidence = (
        imagej.get("frames", 1) > 1
        or "spacing" in imagej
        or (imagej.get("hyperstack") and "finterval" not in imagej)
        or selection.plane is not None
    )
    return axes.replace("Z", "T") if imagej and not has_z_evidence else axes


def _check_page_size(page: Any) -> None:
    check_pixel_count(int(page.imagelength), int(page.imagewidth))
    check_byte_count(int(page.nbytes))
    if not page.nbytes:
        raise FormatError("the page has no pixels")


def _is_page_complete(page: Any) -> bool:
    if page is None or not page.dataoffsets:
        return False
    return bool(page.dataoffsets[-1] + page.databytecounts[-1] <= page.parent.filehandle.size)
