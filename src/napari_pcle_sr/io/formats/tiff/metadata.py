"""The allow-list of TIFF metadata: pixel size, frame times, and channel names and colours."""

import re
from dataclasses import dataclass
from math import inf, isclose
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_pcle_sr.core.channels import Colour
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.formats.tiff.series import PageSeries

SOFTWARE = "napari-pcle-sr"
TIFF_VERSION = 2  # version 1 was tifffile's JSON description, with no number
VERSION_KEY, RGB_KEY = "pcle_tiff_version", "pcle_rgb"
MICROMETRES_PER_UNIT = {
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
}
SECONDS_PER_UNIT = {
    "nanosecond": 1e-9,
    **dict.fromkeys(("us", "µs", "μs", "\\u00b5s", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}
# Resolutions in centimetres describe prints and scans too, up to 4,800 dpi: 5.3 µm per pixel.
MAX_CENTIMETRE_PIXEL_SIZE_UM = 5
RESOLUTION_UNIT_CENTIMETRE = 3


@dataclass(frozen=True, eq=False)
class TiffMetadata:
    """What is kept of a file's metadata."""

    pixel_sizes: tuple[float, float] = (0, 0)  # µm, along x and y; 0 if unknown
    interval: float = 0  # seconds; 0 if unknown
    times: Array | None = None  # seconds, if the file lists them
    names: tuple[str, ...] = ()
    colours: tuple[Colour | None, ...] = ()
    is_rgb: bool = False  # the channels are the planes of a colour image

    @property
    def pixel_size(self) -> float | None:
        """µm per pixel, if the pixels are square."""
        width, height = self.pixel_sizes
        return width if 0 < width < inf and isclose(width, height, rel_tol=0.01) else None

    def compute_times(self, frame_count: int) -> Array | None:
        """Return the start of each frame in seconds, if the file has valid times."""
        if self.times is not None and len(times := self.times[:frame_count]) == frame_count:
            return times - times[0] if (np.diff(times) > 0).all() else None
        return np.arange(frame_count) * self.interval if 0 < self.interval < inf else None


def read_metadata(tiff: Any, series: PageSeries) -> TiffMetadata:
    """Read the allow-listed metadata of one series of a `tifffile.TiffFile`."""
    page, kind = series.keyframe, series.source and series.source.kind
    if kind not in (None, "imagej", "shaped"):
        return _read_microscope_metadata(tiff, series.source)
    if imagej := tiff.imagej_metadata:
        return _read_imagej_metadata(imagej, page)
    if page.software == SOFTWARE and tiff.shaped_metadata:  # version 1
        values = tiff.shaped_metadata[0]
        pixel_size = float(values.get("pixel_size_um", 0))
        return TiffMetadata((pixel_size, pixel_size), float(values.get("finterval", 0)))
    unit = "cm" if page.resolutionunit == RESOLUTION_UNIT_CENTIMETRE else ""
    return TiffMetadata(_convert_resolution(page, unit, unit))


def _read_imagej_metadata(imagej: dict[str, Any], page: Any) -> TiffMetadata:
    _check_version(imagej.get(VERSION_KEY, 0))
    unit = imagej.get("unit", "")
    seconds = _convert_unit(imagej.get("tunit", "s"), SECONDS_PER_UNIT)
    channel_count, tables = int(imagej.get("channels", 1)), imagej.get("LUTs", ())
    # A label belongs to one image, and is often its file's name. It names a channel only if it
    # recurs at every time point.
    labels = imagej.get("Labels", [])
    labels = [str(label).partition("\n")[0] for label in labels] if isinstance(labels, list) else []
    names = labels[:channel_count]
    is_recurring = len(labels) > channel_count and labels == names * (len(labels) // channel_count)
    has_file_name = any(re.search(r"\.[a-z]\w{1,4}\b", name, re.IGNORECASE) for name in names)
    return TiffMetadata(
        _convert_resolution(page, unit, imagej.get("yunit", unit)),
        float(imagej.get("finterval", 0)) * seconds,
        names=tuple(names) if VERSION_KEY in imagej or (is_recurring and not has_file_name) else (),
        colours=tuple(_to_colour(table[:, -1]) for table in tables if np.ndim(table) == 2),
        is_rgb=imagej.get(RGB_KEY) is True,
    )


def _read_microscope_metadata(tiff: Any, series: Any) -> TiffMetadata:
    """Read the coordinates that tifffile parses from OME and other formats, and OME's channels."""
    units, scales = series.coord_units, series.coord_scales
    width, height = (
        scales.get(axis, 0) * _convert_unit(units.get(axis), MICROMETRES_PER_UNIT) for axis in "XY"
    )
    seconds = _convert_unit(units.get("T"), SECONDS_PER_UNIT)
    times = np.asarray(series.coords["T"], float) * seconds if seconds else None
    channels = _find_ome_channels(tiff, series) if series.kind == "ome" else []
    return TiffMetadata(
        (width, height),
        times=times,
        names=tuple(channel.get("Name") or channel.get("Fluor", "") for channel in channels),
        colours=tuple(_parse_ome_colour(channel.get("Color")) for channel in channels),
    )


def _find_ome_channels(tiff: Any, series: Any) -> list[ElementTree.Element]:
    """Return the Channel elements of the Image that `series` was read from."""
    root = ElementTree.fromstring(tiff.ome_metadata)
    _check_version(root.findtext(f".//{{*}}M[@K='{VERSION_KEY}']", "0"))
    # tifffile skips an Image without pixels, so the indices agree only if the counts do.
    images, all_series = root.findall("{*}Image"), list(tiff.series)
    if len(images) != len(all_series):
        return []
    index = next(index for index, other in enumerate(all_series) if other is series)
    return images[index].findall("{*}Pixels/{*}Channel")


def _check_version(version: int | str) -> None:
    if int(version) > TIFF_VERSION:
        raise InputError("The file was written by a newer version; please upgrade.")


def _convert_unit(unit: object, factors: dict[str, float]) -> float:
    """Return the factor for `unit`, in the singular or the plural; 0 if it is unknown."""
    name = str(unit).lower()
    return factors.get(name) or factors.get(name.removesuffix("s"), 0)


def _convert_resolution(page: Any, *units: str) -> tuple[float, float]:
    """Convert pixels per unit along x and y to µm per pixel; 0 for a print's resolution."""
    sizes = []
    for unit, resolution in zip(units, map(float, page.resolution), strict=True):
        factor = 1e4 if unit == "cm" else _convert_unit(unit, MICROMETRES_PER_UNIT)
        size = factor / resolution if resolution > 0 else 0
        sizes.append(0 if unit == "cm" and size > MAX_CENTIMETRE_PIXEL_SIZE_UM else size)
    return sizes[0], sizes[1]


def _parse_ome_colour(text: str | None) -> Colour | None:
    """Parse RGBA packed in a 32-bit integer, which may be signed."""
    return _to_colour((int(text) % 2**32).to_bytes(4)) if text else None


def _to_colour(values: Any) -> Colour:
    return int(values[0]), int(values[1]), int(values[2])
