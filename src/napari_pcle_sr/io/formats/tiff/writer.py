"""Write ImageJ hyperstacks and OME-TIFF, uncompressed and one frame at a time."""

from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from napari_pcle_sr import __version__
from napari_pcle_sr.core.channels import Channel
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.formats.tiff.metadata import RGB_KEY, SOFTWARE, TIFF_VERSION, VERSION_KEY
from napari_pcle_sr.io.output_header import OutputHeader

MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**25
PAGE_OVERHEAD_BYTES = 512
IMAGEJ_DTYPES = ("uint8", "uint16", "float32")
# OME has no half-precision or 64-bit integer type.
STORED_DTYPES = {"float16": "float32", "int64": "float64", "uint64": "float64"}
RGBA_CHANNELS = (
    Channel("Red", (255, 0, 0)),
    Channel("Green", (0, 255, 0)),
    Channel("Blue", (0, 0, 255)),
    Channel("Alpha", (0, 0, 0)),
)


def write_imagej_tiff(path: Path, images: Iterable[Array], header: OutputHeader) -> None:
    """Write a hyperstack with the mean frame interval; OME-TIFF for a dtype that ImageJ lacks."""
    import tifffile

    if (dtype := _get_stored_dtype(header)) not in IMAGEJ_DTYPES:
        write_ome_tiff(path, images, header)
        return
    frame_count, height, width, *channel_shape = header.shape
    metadata: dict[str, Any] = _describe_origin(header)
    shape: tuple[int, ...]
    is_interleaved = not header.channels and channel_shape == [3] and dtype == "uint8"
    if channel_shape and not is_interleaved:  # ImageJ holds any other colour image as channels
        channels = header.channels or RGBA_CHANNELS[: channel_shape[0]]
        ramp = np.linspace(0, 1, 256)
        metadata |= {
            "axes": "TCYX",
            "mode": "composite",
            RGB_KEY: not header.channels,
            "Labels": [channel.name for channel in channels] * frame_count,
            "LUTs": [np.outer(each.colour, ramp).round().astype(np.uint8) for each in channels],
        }
        if header.contrast_limits is not None:
            metadata["Ranges"] = tuple(header.contrast_limits.ravel().tolist())
        shape, images = (frame_count, len(channels), height, width), _split_channels(images)
    else:
        metadata["axes"], shape = "TYXS"[: len(header.shape)], header.shape
    if header.pixel_size:
        metadata["unit"] = "micron"
    if interval := _compute_mean_interval(header):
        metadata["finterval"] = interval
    tifffile.imwrite(
        path,
        (np.asarray(image, dtype) for image in images),
        shape=shape,
        dtype=dtype,
        imagej=True,
        bigtiff=False,
        truncate=_exceeds_classic_tiff(header),  # as ImageJ does: one header, then all the pixels
        photometric="rgb" if is_interleaved else "minisblack",
        resolution=(1 / header.pixel_size,) * 2 if header.pixel_size else None,
        software=SOFTWARE,
        metadata=metadata,
    )


def write_ome_tiff(path: Path, images: Iterable[Array], header: OutputHeader) -> None:
    """Write OME-TIFF, with each frame's time if the intervals vary, and as BigTIFF past 4 GiB."""
    import tifffile

    frame_count, height, width = header.shape[:3]
    shape, dtype, channels = header.shape, _get_stored_dtype(header), header.channels
    metadata: dict[str, Any] = {
        "axes": "TYXS"[: len(shape)],
        "UUID": str(uuid4()),  # tifffile's default holds the machine's network address
        "Creator": f"{SOFTWARE} {__version__}",
        "MapAnnotation": {key: str(value) for key, value in _describe_origin(header).items()},
    }
    if channels:
        metadata["axes"] = "TCYX"
        metadata["Channel"] = {
            "Name": [channel.name for channel in channels],
            "Color": [int.from_bytes([*each.colour, 255], signed=True) for each in channels],
        }
        shape, images = (frame_count, len(channels), height, width), _split_channels(images)
    if header.pixel_size:  # the default units are µm and seconds
        metadata |= dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), float(header.pixel_size))
    if header.times is not None and (interval := _compute_mean_interval(header)):
        metadata["TimeIncrement"] = interval
        if not np.allclose(np.diff(header.times), interval):
            times = np.repeat(header.times - header.times[0], len(channels) if channels else 1)
            metadata["Plane"] = {"DeltaT": times.tolist()}
    tifffile.imwrite(
        path,
        (np.asarray(image, dtype) for image in images),
        shape=shape,
        dtype=dtype,
        ome=True,
        bigtiff=_exceeds_classic_tiff(header),
        photometric="rgb" if metadata["axes"] == "TYXS" else "minisblack",
        software=SOFTWARE,
        metadata=metadata,
    )


def _describe_origin(header: OutputHeader) -> dict[str, Any]:
    """Return our own metadata: its version, the package's version and the method."""
    values = {VERSION_KEY: TIFF_VERSION, "pcle_sr_version": __version__}
    # ImageJ's description is ASCII, with one key on each line.
    method_name = (header.method_name or "").encode("unicode_escape").decode()
    return values | ({"method": method_name} if method_name else {})


def _get_stored_dtype(header: OutputHeader) -> str:
    return STORED_DTYPES.get(header.dtype.name, header.dtype.name)


def _split_channels(images: Iterable[Array]) -> Iterator[Array]:
    for image in images:
        yield from np.moveaxis(image, -1, 0)


def _compute_mean_interval(header: OutputHeader) -> float | None:
    times = header.times
    return None if times is None or len(times) < 2 else float(np.diff(times).mean())


def _exceeds_classic_tiff(header: OutputHeader) -> bool:
    page_count = prod((header.shape[0], *header.shape[3:]))
    pixel_bytes = prod(header.shape) * np.dtype(_get_stored_dtype(header)).itemsize
    return pixel_bytes + PAGE_OVERHEAD_BYTES * page_count > MAX_CLASSIC_TIFF_BYTES
