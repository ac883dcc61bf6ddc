"""Group the pages of a TIFF into series, and select the one to read."""

import json
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, takewhile
from math import prod
from typing import Any

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.io.axes import UNKNOWN_AXIS, AxesError, infer_axes

MAX_LISTED_SERIES = 4


@dataclass(frozen=True, eq=False)
class PageSeries:
    """Pages of one shape and dtype that form an N-dimensional stack.

    Attributes
    ----------
    shape, axes
        As the file declares them, so a truncated file has fewer pages than they imply.
    keyframe : tifffile.TiffPage
        Describes every page.
    pages : sequence of tifffile pages
        None stands for a missing page. Empty if `data_offset` is set.
    data_offset : int or None
        The start of the pixels, if they are uncompressed and contiguous.
    source : tifffile.TiffPageSeries or None
        Holds the coordinates that tifffile read from a microscope's metadata.
    """

    shape: tuple[int, ...]
    axes: str
    keyframe: Any
    pages: Sequence[Any] = ()
    data_offset: int | None = None
    source: Any = None

    @property
    def page_count(self) -> int:
        return int(prod(self.shape) // self.keyframe.size)


def list_series(tiff: Any) -> tuple[list[PageSeries], bool]:
    """Return the series of a `tifffile.TiffFile`, and whether its list of pages is intact."""
    from tifffile import TiffFileError

    if pages := _list_appended_pages(tiff):
        shape, axes = (len(pages), *pages[0].shape), UNKNOWN_AXIS + pages[0].axes
        return [PageSeries(shape, axes, pages[0], pages)], _has_terminated_page_list(tiff)
    try:  # tifffile's own grouping of plain pages takes quadratic time, and reorders them
        all_series = list(tiff.series) if tiff.flags - {"uniform"} else []
    except TiffFileError, struct.error, IndexError:  # truncated inside a page's tags
        all_series = []
    if all_series and all_series[0].kind not in ("generic", "uniform"):
        converted = [_convert_series(series) for series in all_series]
        if all_series[0].kind != "shaped":
            return converted, True
        declared = _read_declared_series(tiff, [])
        if not declared or prod(declared.shape) == prod(converted[0].shape):
            is_single = len(converted) == 1 and converted[0].page_count > 1
            return _join_appended_series(converted), is_single or _has_terminated_page_list(tiff)

    pages = _list_pages(page.aspage() for page in tiff.pages)
    is_intact = _has_terminated_page_list(tiff) and len(pages) == len(tiff.pages)
    runs = [list(run) for _, run in groupby(pages, _get_page_format)]
    plain_series = [
        PageSeries((len(run), *run[0].shape), UNKNOWN_AXIS + run[0].axes, run[0], run)
        for run in runs
    ]
    if declared := _read_declared_series(tiff, runs[0]):  # tifffile drops it if pages are missing
        return [declared], is_intact
    has_lost_ome_metadata = tiff.is_ome or (".ome." in tiff.filename.lower() and not is_intact)
    if has_lost_ome_metadata and len(pages) > 1:  # they may be channels or planes, in any order
        raise InputError("The OME metadata is lost or does not match the pages.")
    return plain_series, is_intact


def select_series(
    all_series: Sequence[PageSeries], index: int | None
) -> tuple[PageSeries, tuple[str, ...]]:
    """Return the series at `index`, or else the only one besides thumbnails, with any notes."""
    if index is not None:
        if index >= len(all_series):
            raise AxesError(f"series must be less than {len(all_series):,}, got {index}.")
        return all_series[index], ()
    largest = max(all_series, key=lambda series: prod(series.shape))
    others = [series for series in all_series if series is not largest]
    if all(_is_thumbnail(series, largest) for series in others):
        return largest, ("A thumbnail in the file is skipped.",) if others else ()
    descriptions = [
        f"{number}: {series.keyframe.dtype} {series.shape}"
        for number, series in enumerate(all_series[:MAX_LISTED_SERIES])
    ] + ["..."] * (len(all_series) > MAX_LISTED_SERIES)
    raise AxesError(
        f"The file holds {len(all_series):,} series ({'; '.join(descriptions)}); set series"
        " (--series) to one of them."
    )


def _is_thumbnail(series: PageSeries, largest: PageSeries) -> bool:
    """Test for one page that is flagged as reduced, or has at most half the width and height."""
    page, full_page = series.keyframe, largest.keyframe
    is_small = (
        2 * page.imagewidth <= full_page.imagewidth + 1
        and 2 * page.imagelength <= full_page.imagelength + 1
    )
    return series.page_count == 1 and bool(page.is_reduced or is_small)


def _convert_series(series: Any) -> PageSeries:
    """Convert a `tifffile.TiffPageSeries`."""
    shape, keyframe = tuple(series.shape), series.keyframe
    axes = _label_array_axes(shape, series.axes, keyframe)
    is_contiguous = series.dataoffset is not None and not series.is_multifile
    if is_contiguous and keyframe.parent is series.parent:
        return PageSeries(shape, axes, keyframe, (), series.dataoffset, series)
    return PageSeries(shape, axes, keyframe, _list_pages(series), None, series)


def _label_array_axes(shape: tuple[int, ...], axes: str, page: Any) -> str:
    """Discard the axes that tifffile assumes for an array that was saved without any."""
    if not page.is_shaped or '"axes"' in page.shaped_description:
        return axes
    if axes.endswith("SYX"):  # 3 or 4 frames or channels are stored as the planes of a colour page
        return axes.replace("S", "?")
    return infer_axes(shape) if page.imagewidth <= 4 else axes


def _list_appended_pages(tiff: Any) -> list[Any]:
    """Return the pages if each was saved as its own series, which tifffile is slow to list."""
    first = tiff.pages.first
    if not tiff.pages.is_multipage or not first.is_shaped or first.axes not in ("YX", "YXS"):
        return []
    description = first.shaped_description
    pages = _list_pages(
        takewhile(
            lambda page: (page.shaped_description, page.dtype) == (description, first.dtype),
            (page.aspage() for page in tiff.pages),
        )
    )
    is_whole_file = len(pages) > 1 and len(pages) == len(tiff.pages)
    return pages if is_whole_file and "truncated" not in description else []


def _join_appended_series(all_series: list[PageSeries]) -> list[PageSeries]:
    """Stack consecutive series of one format, which writing one frame at a time produces."""
    joined: list[PageSeries] = []
    for _, group in groupby(all_series, lambda each: (each.shape, each.axes, each.keyframe.dtype)):
        first, *others = run = list(group)
        if not others or "T" in first.axes:
            joined += run
        else:
            pages = [page for series in run for page in series.source]
            shape, axes = (len(run), *first.shape), UNKNOWN_AXIS + first.axes
            joined.append(PageSeries(shape, axes, first.keyframe, pages))
    return joined


def _read_declared_series(tiff: Any, pages: list[Any]) -> PageSeries | None:
    """Read the shape and axes from the description that ImageJ or tifffile put on page 0."""
    page = tiff.pages.first
    if imagej := tiff.imagej_metadata:
        sizes = [int(imagej.get(name, 1)) for name in ("frames", "slices", "channels")]
        sizes.insert(0, max(int(imagej.get("images", 1)) // prod(sizes), 1))
        shape, axes = (*sizes, *page.shape), f"{UNKNOWN_AXIS}TZC{page.axes}"
    elif page.is_shaped and page.shaped_description.startswith("{"):
        description = json.loads(page.shaped_description)
        shape = tuple(map(int, description["shape"]))
        axes = description.get("axes") or page.axes.rjust(len(shape), UNKNOWN_AXIS)
        if shape[-page.ndim :] != page.shape or len(axes) != len(shape):
            return None  # another program edited the image, and kept the description
    else:
        return None
    # Contiguous pixels are readable even if the list of pages after them is lost.
    offset = page.dataoffsets[0]
    if page.is_final and all(other.dataoffsets[0] == offset + page.nbytes for other in pages[1:2]):
        return PageSeries(shape, axes, page, (), offset)
    return PageSeries(shape, axes, page, pages)


def _get_page_format(page: Any) -> tuple[object, ...]:
    return page.shape, page.dtype, page.photometric, page.bitspersample, page.tags.valueof(274)


def _list_pages(lazy_pages: Iterable[Any]) -> list[Any]:
    """Load pages up to the first whose tags are cut off."""
    from tifffile import TiffFileError

    pages: list[Any] = []
    with suppress(TiffFileError, struct.error, IndexError):
        pages.extend(iter(lazy_pages))  # keeps those before the error
    return pages


def _has_terminated_page_list(tiff: Any) -> bool:
    """Test whether the last readable page has a null offset to the next."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return not any(tiff.filehandle.read(tiff.tiff.offsetsize))
