"""Save results, recordings and scores. No metadata is copied from the source file."""

import csv
import errno
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_pcle_sr.core.atomic import FilePaths, guarded_write
from napari_pcle_sr.core.channels import Channels, composite_channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, sample_frames_evenly
from napari_pcle_sr.core.limits import check_pixel_size
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions, redact_recording
from napari_pcle_sr.data.selection import validate_frame_range
from napari_pcle_sr.data.source_frames import estimate_channel_limits
from napari_pcle_sr.io.enhanced_mark import add_enhanced_mark
from napari_pcle_sr.io.formats.npz import PCLE_VERSION, write_npz
from napari_pcle_sr.io.output_header import OutputHeader
from napari_pcle_sr.io.pipeline import prefetch_frames
from napari_pcle_sr.io.sequences import as_sequence
from napari_pcle_sr.io.writers import WRITERS_BY_SUFFIX, get_suffix
from napari_pcle_sr.methods.result import Result

FORMULA_PATTERN = re.compile(r"\s*[-=+@]|[\t\r]")  # how a cell that a spreadsheet evaluates starts


def save(
    frames: Result | Frames,
    path: str | Path,
    *,
    overwrite: bool = False,
    inputs: FilePaths = (),
    times: Array | None = None,
    pixel_size: float | None = None,
    redaction: RedactionOptions | None = None,
    frame_range: range | None = None,
    channels: Channels | None = None,
) -> Path:
    """Write a result, an image or a stack as TIFF, PNG or MP4.

    TIFF keeps the values: .tif is an ImageJ hyperstack, and .ome.tif is OME-TIFF. PNG and MP4 hold
    a composite of any channels, and are quantised between the viewer's contrast limits unless the
    source has an integer dtype that the format holds. An MP4 of a `Result` has the word
    "Enhanced" in its top left corner, unless the method is the baseline.

    Parameters
    ----------
    frames : Result or ([t,] h, w[, c]) array
    path : path
        Its suffix selects the format. Several PNG frames go into a directory, named as `path`
        without its suffix.
    overwrite : bool, default False
        Replace an existing output.
    inputs : iterable of paths, optional
        Files that are never replaced, besides a result's own sources.
    times : (t,) array, optional
        Start of each frame in seconds. Default: the result's.
    pixel_size : float, optional
        µm per pixel. Default: the result's.
    redaction : RedactionOptions, optional
        What is redacted in a `Result`. Default: burnt-in text. An array is written as it is.
    frame_range : range, optional
        The consecutive frames to write. Default: all.
    channels : tuple of Channel, optional
        The names and colours of the last axis. Default: the result's.

    Returns
    -------
    Path
        The file or directory written.
    """
    path = Path(path)
    suffix = check_suffix(path, tuple(WRITERS_BY_SUFFIX))
    if isinstance(frames, Result):
        inputs = (*inputs, *frames.recording.sources)
        if (recording := redact_recording(frames.recording, redaction)) is not frames.recording:
            frames = Result(recording, frames.method.name, frames.options)
    elif redaction is not None:
        raise InputError("redaction applies to a Result, not to an array.")
    else:
        sequence = as_sequence(frames)
        frames, channels = sequence.frames, channels or sequence.channels
    if channels and frames.shape[3:] != (len(channels),):
        raise InputError(f"channels has {len(channels)} entries for shape {frames.shape}.")
    frame_range = validate_frame_range(frame_range, len(frames))
    path = get_output_path(path, len(frame_range))
    with guarded_write(path, overwrite, inputs) as partial_path:
        write_frames(frames, partial_path, suffix, times, pixel_size, frame_range, channels)
    return path


def write_frames(
    frames: Frames,
    path: Path,
    suffix: str,
    times: Array | None = None,
    pixel_size: float | None = None,
    frame_range: range | None = None,
    channels: Channels | None = None,
) -> None:
    """Encode `frames` in the format of `suffix`, to a temporary `path` from `guarded_write`.

    The other parameters are those of `save`.
    """
    writer, method_name = WRITERS_BY_SUFFIX[suffix], None
    if isinstance(frames, Result):
        times = frames.recording.times if times is None else times
        pixel_size, method_name = pixel_size or frames.pixel_size, frames.method.name
        channels = channels or frames.recording.channels
    check_pixel_size(pixel_size or None)
    frame_range = frame_range or range(len(frames))
    shape = len(frame_range), *frames.shape[1:]
    times = None if times is None else times[frame_range.start : frame_range.stop]
    limits = _compute_channel_limits(frames, channels) if shape[3:] else None
    header = OutputHeader(shape, frames.dtype, times, pixel_size, method_name, channels, limits)
    byte_count = prod(shape) * frames.dtype.itemsize
    if writer.max_bit_depth is None and byte_count > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, f"the disk has no room for its {byte_count / 1e9:,.1f} GB")

    with prefetch_frames(frames, frame_range) as images:
        if writer.max_bit_depth and channels and limits is not None:
            composites = (composite_channels(image, channels, limits) for image in images)
            images = (np.rint(255 * composite).astype(np.uint8) for composite in composites)
        elif writer.max_bit_depth:
            images = map(_create_quantiser(frames, writer.max_bit_depth), images)
        if suffix == ".mp4" and isinstance(frames, Result) and not frames.method.is_baseline:
            images = add_enhanced_mark(images, shape[1:3])
        writer.function(path, images, header)
        for _ in images:  # a writer that counts its frames stops before the last progress report
            pass


def save_recording(
    recording: Recording, path: str | Path, *, overwrite: bool = False, inputs: FilePaths = ()
) -> Path:
    """Write fibre signals with their positions, reference, pixel size, times and channels.

    Parameters
    ----------
    recording : Recording
        Of fibre signals or raw frames.
    path : path
        Ends in .pcle or .npz.
    overwrite, inputs
        As in `save`.

    Returns
    -------
    Path
    """
    check_suffix(path := Path(path), (".pcle", ".npz"))
    if not recording.kind.has_fibres:
        raise InputError(f"{recording.name} has no fibre signals to save in {path.name}.")
    bundle = recording.bundle
    arrays: dict[str, Any] = {
        "pcle_version": PCLE_VERSION,
        "positions": bundle.positions,
        "shape": bundle.shape,
        "pixel_size": recording.grid_pixel_size,
        "times": recording.times,
    }
    if recording.channels:
        arrays["channel_names"] = [channel.name for channel in recording.channels]
        arrays["channel_colours"] = np.array([each.colour for each in recording.channels], "u1")
    sequences = {"signals": recording.signals, "reference": recording.reference}
    with guarded_write(path, overwrite, (*inputs, *recording.sources)) as partial_path:
        write_npz(partial_path, _drop_none_values(arrays), _drop_none_values(sequences))
    return path


def save_scores(
    rows: Iterable[Mapping[str, object]],
    path: str | Path,
    *,
    overwrite: bool = False,
    inputs: FilePaths = (),
) -> Path:
    """Write rows as CSV. Text that a spreadsheet would evaluate is prefixed with an apostrophe.

    Parameters
    ----------
    rows : iterable of mappings
        Their keys, in order of first appearance, are the columns.
    path : path
        Ends in .csv.
    overwrite, inputs
        As in `save`.

    Returns
    -------
    Path
    """
    check_suffix(path := Path(path), (".csv",))
    with guarded_write(path, overwrite, inputs) as partial_path:
        table = list(rows)
        columns = list(dict.fromkeys(column for row in table for column in row))
        with partial_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(escape_formula, columns))
            for row in table:
                writer.writerow(escape_formula(row.get(column)) for column in columns)
    return path


def get_output_path(path: Path, frame_count: int) -> Path:
    """Return the file or directory in which `save` puts `frame_count` frames."""
    return path.with_suffix("") if path.suffix.lower() == ".png" and frame_count > 1 else path


def check_suffix(path: Path, allowed: tuple[str, ...]) -> str:
    """Return the lower-case suffix of `path`, or raise `InputError` if it is not in `allowed`."""
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path.name} must end in {' or '.join(allowed)}.")
    return get_suffix(path)


def _drop_none_values(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PATTERN.match(cell) else cell


def _compute_channel_limits(frames: Frames, channels: Channels | None) -> Array:
    """Return contrast limits, (c, 2): each channel's own, or common ones for RGB."""
    recording = frames.recording if isinstance(frames, Result) else None
    if channels:
        return recording.channel_limits if recording else estimate_channel_limits(frames)
    return np.tile(_compute_contrast_limits(frames), (frames.shape[3], 1))


def _compute_contrast_limits(frames: Frames) -> tuple[float, float]:
    if isinstance(frames, Result):
        return frames.recording.modality.compute_contrast_limits(frames.recording)
    return _compute_value_range(frames)


def _create_quantiser(frames: Frames, max_bit_depth: int) -> Callable[[Array], Array]:
    """Create a linear map to uint8, or to uint16 if both the source and the format have 16 bits."""
    recording = frames.recording if isinstance(frames, Result) else None
    source_dtype = recording.frames.dtype if recording else frames.dtype
    is_representable = source_dtype == np.uint8 or (
        max_bit_depth >= 16 and source_dtype == np.uint16
    )
    if is_representable and not (recording and recording.kind.has_fibres):
        dtype, low, high = source_dtype, 0.0, float(np.iinfo(source_dtype).max)
    else:
        dtype = np.dtype(np.uint8)
        low, high = _compute_contrast_limits(frames)
    max_level = np.iinfo(dtype).max

    def quantise_image(image: Array) -> Array:
        if image.dtype == dtype:
            return image
        levels = np.subtract(image[..., :3] if image.ndim == 3 else image, low, dtype=np.float32)
        levels *= max_level / (high - low)
        np.fmax(levels, 0, out=levels).clip(0, max_level, out=levels)  # fmax maps NaN to 0
        return np.asarray(np.rint(levels, out=levels), dtype)

    return quantise_image


def _compute_value_range(frames: Frames) -> tuple[float, float]:
    """Compute the range of the finite values in 16 sampled frames, extended to include 0."""
    values = sample_frames_evenly(frames, 16)
    values = values[np.isfinite(values)]
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return low, high if high > low else low + 1
