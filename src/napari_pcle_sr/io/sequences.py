"""Read files, directories and arrays as frames, independently of their `Kind`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_pcle_sr.core.channels import create_channels
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames, drop_alpha, stack_frames
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.io.axes import StackLayout, StackSelection, infer_axes
from napari_pcle_sr.io.colour import drop_redundant_channels
from napari_pcle_sr.io.directories import (
    OrderedFiles,
    RecordingFiles,
    find_directory_recording,
    order_recording_files,
)
from napari_pcle_sr.io.formats.images import TIFF_SUFFIXES, open_image, open_image_files
from napari_pcle_sr.io.formats.matlab import read_mat
from napari_pcle_sr.io.formats.memmap import stream_memmap
from napari_pcle_sr.io.formats.tiff import open_tiff
from napari_pcle_sr.io.readers import get_reader, open_frame_files
from napari_pcle_sr.io.reading import (
    NUMERIC_KINDS,
    ArrayFile,
    FileError,
    ImageSequence,
    prefix_errors,
    translate_read_errors,
)
from napari_pcle_sr.io.signals import find_data_array, is_table


def locate_recording(
    path: str | Path | Sequence[str | Path],
) -> tuple[RecordingFiles, str, tuple[str, ...]]:
    """Resolve a file, a directory or a list of image files to one recording's files.

    Returns
    -------
    files : tuple of Path
        In frame order.
    name : str
        The recording's name.
    notes : tuple of str
        Any assumptions made in selecting the files.
    """
    if isinstance(path, OrderedFiles):
        return tuple(path), path[0].resolve().parent.name, ()
    paths = [Path(path)] if isinstance(path, str | Path) else [Path(item) for item in path]
    if not paths:
        raise InputError("There is no file to open: the list of paths is empty.")
    first = paths[0]
    if len(paths) > 1:
        return order_recording_files(paths), first.resolve().parent.name, ()
    with translate_read_errors(first, "a file", ()):
        first.stat()
        if not first.is_dir():
            return (first,), first.name, ()
    directory = first.resolve()
    with prefix_errors(directory.name):
        files, notes = find_directory_recording(directory)
    return files, directory.name, notes


def read_recording_files(
    files: RecordingFiles, keep_colour: bool = False, selection: StackSelection | None = None
) -> ImageSequence | ArrayFile:
    """Read one file with the reader for its suffix, or several image files as one sequence.

    Parameters
    ----------
    files : tuple of Path
    keep_colour : bool, default False
        Keep the colour axis of a grey video that is stored as colour.
    selection : StackSelection, optional
        The axes, Z plane and series of a TIFF, or the axes of a MATLAB array.

    Returns
    -------
    ImageSequence or ArrayFile
    """
    if files[0].suffix.lower() in TIFF_SUFFIXES:
        sequence = open_tiff(files[0], selection)
        # Any one file of a multi-file OME-TIFF opens the others.
        if all(path.resolve() in sequence.sources for path in files[1:]):
            return sequence
        return open_image_files(files, partial(open_image, selection=selection))
    if len(files) > 1:
        return open_frame_files(files)
    if files[0].suffix.lower() == ".mat" and selection and selection.axes:
        return read_mat(files[0], keep_axes=True)
    return get_reader(files[0]).function(files[0], keep_colour)


def open_sequence(files: RecordingFiles, selection: StackSelection | None = None) -> ImageSequence:
    """Read `files` as images. Of named arrays, `reference` takes precedence over the data."""
    if is_table(files[0]):
        raise FileError(f"{files[0].name} is a table, not a supported type of image file.")
    content = read_recording_files(files, selection=selection)
    if isinstance(content, ImageSequence):
        return content
    arrays = content.arrays
    values = arrays["reference"] if "reference" in arrays else find_data_array(arrays)
    return replace(as_sequence(values, selection), notes=content.notes)


def open_frames(path: str | Path, selection: StackSelection | None = None) -> Frames:
    """Open a file or directory, such as a flat field or a reference, as (t, h, w[, c]) frames."""
    files, name, _ = locate_recording(path)
    with prefix_errors(name):
        return drop_redundant_channels(open_sequence(files, selection))


def as_sequence(array: Any, selection: StackSelection | None = None) -> ImageSequence:
    """View an array-like as frames, with default names if its last axis is not RGB(A).

    Unless `selection.axes` says otherwise, a last axis of length 3 is RGB, and one of length 4 is
    RGBA only if the fourth channel is mostly opaque.
    """
    selection = selection or StackSelection()
    frames = as_frames(array, selection)
    axes = selection.axes or ""
    match frames.shape[3:]:
        case ():
            is_independent = False
        case (3,):
            is_independent = "C" in axes
        case (4,):
            is_independent = "C" in axes or not ("S" in axes or drop_alpha(frames[0]).shape[2] == 3)
        case _:
            is_independent = True
    channels = create_channels(frames.shape[3]) if is_independent else None
    return ImageSequence(frames, channels=channels)


def as_frames(array: Any, selection: StackSelection | None = None) -> Frames:
    """View an array-like as (t, h, w[, c]) frames in native byte order.

    Its axes are ([t,] h, w[, c]), unless `selection` gives others.
    """
    shape, dtype = tuple(array.shape), np.dtype(array.dtype)
    if len(shape) < 2 or not all(shape) or dtype.kind not in NUMERIC_KINDS:
        raise InputError(
            f"An array of {dtype} {shape} is not an image or a clip; expected numbers of shape"
            " ([t,] h, w[, c])."
        )
    layout = StackLayout(shape, infer_axes(shape), selection or StackSelection())
    check_pixel_count(*layout.frames_shape[1:3])
    dtype = np.dtype(np.float32) if dtype.kind == "b" else dtype.newbyteorder("=")
    if layout.is_identity:
        frames = stream_memmap(array)
        if isinstance(frames, np.ndarray | LazyFrames) and frames.dtype == dtype:
            return frames
        return LazyFrames(lambda index: np.asarray(frames[index], dtype), shape, dtype)

    def read_frame(frame_index: int) -> Array:
        first, *others = index = layout.get_index(frame_index)
        if isinstance(first, int) and isinstance(array, np.memmap | LazyFrames):
            block = stream_memmap(array)[first][*others]  # type: ignore[arg-type]
        elif isinstance(array, LazyFrames):  # its first axis is not time
            block = stack_frames(array, range(len(array)))[index]
        else:
            block = np.asarray(array[index])
        return np.array(layout.order_axes(block), dtype, order="C")

    if layout.frames_shape[0] == 1:
        return read_frame(0)[None]
    return LazyFrames(read_frame, layout.frames_shape, dtype)


def load_frames(source: str | Path | Frames, selection: StackSelection | None = None) -> Frames:
    """Return a path's images, or an array, as (t, h, w[, c]) frames."""
    if isinstance(source, str | Path):
        return open_frames(source, selection)
    return as_frames(source, selection)


def load_matching_frames(
    source: str | Path | Frames, selection: StackSelection, frame_shape: tuple[int, ...]
) -> Frames:
    """Load a flat field or dark frame with its recording's `selection`, if that fits it.

    It fits if it gives frames of `frame_shape`, with or without the time axis.
    """
    if selection.axes or selection.plane is not None:
        for axes in dict.fromkeys([selection.axes, (selection.axes or "").replace("T", "")]):
            with suppress(InputError):
                frames = load_frames(source, StackSelection(axes, selection.plane))
                if frames.shape[1:] == frame_shape:
                    return frames
    return load_frames(source)


def get_source_name(source: object, default: str) -> str:
    """Return the file name if `source` is a path, and `default` otherwise."""
    return Path(source).name if isinstance(source, str | Path) else default
