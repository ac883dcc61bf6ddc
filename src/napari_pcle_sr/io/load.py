"""Load a file, a directory or an array as a `Recording`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_pcle_sr.core.channels import Channels, create_channels
from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.core.frames import Array, Frames, has_channels, to_grey
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.calibration import Calibration
from napari_pcle_sr.io.axes import AxesError
from napari_pcle_sr.io.camera import create_image_recording
from napari_pcle_sr.io.directories import RecordingFiles, find_recording_companion
from napari_pcle_sr.io.load_options import FilePath, LoadOptions
from napari_pcle_sr.io.reading import ImageSequence, NamedArrays, prefix_errors
from napari_pcle_sr.io.reference import UnitMismatchError, with_reference
from napari_pcle_sr.io.sequences import (
    as_frames,
    as_sequence,
    get_source_name,
    load_frames,
    locate_recording,
    read_recording_files,
)
from napari_pcle_sr.io.signals import (
    FibrePositions,
    find_data_array,
    find_positions,
    is_table,
    orient_signals,
    read_positions,
    uses_numpy_conventions,
)

MAX_IMAGE_ASPECT_RATIO = 16  # a more elongated 2-D array is treated as signals
NO_POSITIONS_MESSAGE = (
    "The signals have no fibre positions; set positions, or put positions.csv beside the file."
)


def load_recording(
    source: FilePath | Sequence[FilePath] | Frames | Recording,
    options: LoadOptions | None = None,
    *,
    name: str = "recording",
) -> Recording:
    """Load a recording. The API, the command and the docks all load through this function.

    Parameters
    ----------
    source : path, sequence of paths, array or Recording
        A file, a directory, the image files of one recording, an array (a lazy one stays lazy),
        or a recording, which keeps whatever `options` does not override.
    options : LoadOptions, optional
        Overrides of what is read or measured.
    name : str, default "recording"
        The recording's name when `source` is an array.

    Returns
    -------
    Recording

    Raises
    ------
    InputError
        If the source is unreadable, or inconsistent with `options`.
    """
    options = options or LoadOptions()
    reference = None if options.reference is None else load_frames(options.reference)
    if isinstance(source, Recording):
        recording = _reload_recording(source, options)
    elif isinstance(source, Path | Sequence):
        recording = _load_files(source, options, reference)
    else:
        with prefix_errors(name):
            recording = _create_array_recording({"": source}, name, options, (), reference)
        recording = _prepend_sources(recording, _list_option_files(options))
    if selection := options.model_dump(include={"axes", "plane", "series"}, exclude_none=True):
        if isinstance(source, Recording):
            raise InputError("axes, plane and series apply to a file or an array, not a Recording.")
        recording = replace(recording, selection=selection)
    if reference is not None:
        reference_name = get_source_name(options.reference, "the given reference")
        recording = with_reference(recording, reference, reference_name)
    return apply_overrides(recording, options)


def apply_overrides(recording: Recording, options: LoadOptions) -> Recording:
    """Apply the options that are not among `READ_FIELDS`, without reading the source again.

    Parameters
    ----------
    recording : Recording
    options : LoadOptions

    Returns
    -------
    Recording
        `recording` itself if none of them is set.
    """
    changes = options.model_dump(
        include={"merge_repeats", "remove_pattern", "pitch", "full_scale"}, exclude_defaults=True
    )
    if options.frame_interval:
        changes["times"] = np.arange(len(recording)) * options.frame_interval
    if options.pitch is not None and not recording.modality.applies_option("pitch"):
        raise InputError(f"{recording.name} takes no pitch: it is not interpolated pCLE.")
    has_fibres, frame_shape = recording.kind.has_fibres, recording.frames.shape[1:3]
    if options.noise is not None:
        if not has_fibres:
            raise InputError(f"{recording.name} takes no noise level: it has no fibre signals.")
        changes["noise"] = options.noise
    if options.whole_frame and not has_fibres:
        changes["mask"] = np.ones(frame_shape, bool)
    if options.mask is not None:
        if has_fibres:
            raise InputError(f"{recording.name} takes no mask: its fibres set the field of view.")
        mask_name = get_source_name(options.mask, "mask")
        fov_mask = changes["mask"] = to_grey(load_frames(options.mask)[0]) != 0
        if fov_mask.shape != frame_shape:
            raise InputError(
                f"{mask_name} has shape {fov_mask.shape}, which must equal the frame shape"
                f" {frame_shape}."
            )
        if not fov_mask.any():
            raise InputError(f"{mask_name} is empty: it has no non-zero pixel.")
        if isinstance(options.mask, Path):
            changes["sources"] = (*recording.sources, options.mask.absolute())
    return replace(recording, **changes) if changes else recording


def is_readable(path: FilePath | Sequence[FilePath]) -> bool:
    """Return whether the files can be decoded. If not, no `LoadOptions` will load them."""
    try:
        read_recording_files(locate_recording(path)[0])
    except PcleError as error:
        return isinstance(error.__cause__, AxesError)
    return True


def open_recording(
    path: FilePath | Sequence[FilePath],
    *,
    kind: Kind | str | None = None,
    positions: FilePath | Bundle | Array | None = None,
    flat: FilePath | Frames | None = None,
    dark: FilePath | Frames | None = None,
    calibration: FilePath | Calibration | None = None,
    reference: FilePath | Frames | None = None,
    pixel_size: float | None = None,
    size: int | None = None,
    axes: str | None = None,
    plane: int | None = None,
    series: int | None = None,
) -> Recording:
    """Open a file, a directory, or the image files of one recording.

    Parameters
    ----------
    path : path or sequence of paths
    kind, positions, flat, dark, calibration, reference, pixel_size, size, axes, plane, series
        The `LoadOptions` fields of these names. By default `kind` is inferred, and `positions`,
        `flat` and `dark` are the companion files beside `path`.

    Returns
    -------
    Recording
        Its frames are read on demand, and its `notes` list what was assumed.
    """
    fields: dict[str, Any] = {"kind": kind, "positions": positions, "flat": flat, "dark": dark}
    fields |= {"calibration": calibration, "reference": reference}
    fields |= {"axes": axes, "plane": plane, "series": series}
    return load_recording(path, LoadOptions(**fields, pixel_size=pixel_size, size=size))


def as_recording(
    frames: Any,
    name: str = "recording",
    kind: Kind | str | None = None,
    *,
    positions: FilePath | Bundle | Array | None = None,
    flat: FilePath | Frames | None = None,
    dark: FilePath | Frames | None = None,
    calibration: FilePath | Calibration | None = None,
    pixel_size: float | None = None,
    size: int | None = None,
    axes: str | None = None,
    plane: int | None = None,
) -> Recording:
    """Wrap an array, or a layer's data, as a recording.

    Parameters
    ----------
    frames : ([t,] h, w[, c]) or ([t,] n[, c]) array
        Images or fibre signals. A lazy array of images stays lazy.
    name : str, default "recording"
        The name used in error messages and layer names.
    kind, positions, flat, dark, calibration, pixel_size, size, axes, plane : optional
        The `LoadOptions` fields of these names.

    Returns
    -------
    Recording
    """
    fields: dict[str, Any] = {"kind": kind, "positions": positions, "flat": flat, "dark": dark}
    fields |= {"calibration": calibration, "pixel_size": pixel_size, "size": size}
    return load_recording(frames, LoadOptions(**fields, axes=axes, plane=plane), name=name)


def _list_option_files(options: LoadOptions) -> list[Path]:
    """List the files that `options` names, in the order that resume records depend on."""
    values = (options.positions, options.flat, options.dark, options.calibration, options.reference)
    return [value for value in values if isinstance(value, Path)]


def _prepend_sources(recording: Recording, paths: Sequence[Path]) -> Recording:
    """Put `paths` before `recording.sources`, and make them all absolute."""
    sources = tuple(path.absolute() for path in (*paths, *recording.sources))
    return recording if sources == recording.sources else replace(recording, sources=sources)


def _load_files(
    path: FilePath | Sequence[FilePath], options: LoadOptions, reference: Frames | None
) -> Recording:
    """Read the recording at `path`, and record its notes and source files."""
    files, name, notes = locate_recording(path)
    with prefix_errors(name):
        content = read_recording_files(files, options.keeps_colour, options.selection)
        if isinstance(content, ImageSequence):
            recording = create_image_recording(content, name, options, files)
        else:
            recording = _create_array_recording(
                content.arrays, name, options, files, reference, content.channels
            )
            notes += content.notes
    sources = recording.sources + ((Path(path),) if isinstance(path, FilePath) else ())
    recording = replace(recording, notes=notes + recording.notes, sources=sources)
    return _prepend_sources(recording, [*files, *_list_option_files(options)])


def _reload_recording(original: Recording, options: LoadOptions) -> Recording:
    """Rebuild a recording from its frames, keeping what `options` does not override."""
    geometry = (options.positions, options.flat, options.dark, options.calibration, options.size)
    if options.kind is None and all(value is None for value in geometry):
        if options.pixel_size:
            original = replace(original, pixel_size=options.pixel_size)
        return _prepend_sources(original, _list_option_files(options))
    inherited = {
        "kind": original.kind,
        "pixel_size": original.pixel_size,
        "positions": original.layout,
        "calibration": original.calibration if options.flat is None else None,
    }
    merged = options.model_copy(
        update={name: value for name, value in inherited.items() if getattr(options, name) is None}
    )
    with prefix_errors(original.name):
        recording = _create_array_recording(
            {"": original.frames}, original.name, merged, (), None, original.channels
        )
    recording = replace(recording, times=original.times, selection=original.selection)
    recording = _prepend_sources(recording, [*original.sources, *_list_option_files(options)])
    has_same_grid = recording.kind is original.kind and not options.size
    if original.reference is not None and options.reference is None and has_same_grid:
        return with_reference(recording, original.reference, original.reference_name)
    return recording


def _create_array_recording(
    arrays: dict[str, Any],
    name: str,
    options: LoadOptions,
    files: RecordingFiles,
    reference: Frames | None,
    channels: Channels | None = None,
) -> Recording:
    """Interpret named arrays as images or as fibre signals."""
    values, path = find_data_array(arrays), files[0] if files else Path()
    positions = find_positions(arrays, path)
    if options.kind is None and options.axes:
        is_image = "N" not in options.axes
    elif options.kind is None:
        has_positions = positions is not None or options.positions is not None
        is_image = not has_positions and not is_table(path) and _is_image_shape(values.shape, files)
    else:
        is_image = options.kind is not Kind.SIGNALS
        if is_image and positions:
            raise InputError(f"The file holds fibre signals, but kind is '{options.kind}'.")
    if is_image:
        sequence = as_sequence(values, options.selection)
        sequence = replace(sequence, channels=channels or sequence.channels)
        return create_image_recording(sequence, name, options, files)

    notes: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()
    if options.positions is not None:
        positions = _load_positions(options.positions)
    elif not positions:
        if not (companion := find_recording_companion(files, "positions")):
            raise InputError(NO_POSITIONS_MESSAGE)
        positions = read_positions(companion)
        notes, sources = (f"Positions from {companion.name}.",), (companion,)

    stored_reference = as_frames(arrays["reference"]) if "reference" in arrays else None
    if isinstance(options.positions, Bundle) and not options.size:
        bundle, units_per_pixel = options.positions, 1.0
    else:
        grid = reference if stored_reference is None else stored_reference
        grid_shape = None if grid is None else grid.shape[1:3]
        bundle, units_per_pixel = positions.create_bundle(options.size, grid_shape)
    signals = orient_signals(values, len(bundle), uses_numpy_conventions(path), options.axes)
    if not channels and "C" in (options.axes or ""):
        channels = create_channels(signals.shape[2])
    unit_um = options.pixel_size or positions.unit_um
    recording = Recording(
        Kind.SIGNALS,
        signals,
        name,
        bundle,
        pixel_size=unit_um and unit_um * units_per_pixel,
        times=_read_times(arrays, len(signals)),
        notes=notes + positions.notes,
        sources=sources,
        channels=channels,
    )
    if stored_reference is None or reference is not None:
        return recording
    if options.size and stored_reference.shape[1:3] != bundle.shape:
        note = "The file's reference is left out, as it is of another size."
        return replace(recording, notes=(*recording.notes, note))
    try:
        return with_reference(recording, stored_reference, "the reference in the file")
    except UnitMismatchError as error:
        return replace(recording, notes=(*recording.notes, f"{error} It is left out."))


def _is_image_shape(shape: tuple[int, ...], files: RecordingFiles) -> bool:
    """Test the aspect ratio, and that no companion file has a position per row or column."""
    if len(shape) > 3:  # signals have at most three axes
        return True
    sides = shape[-3:-1] if has_channels(shape) else shape[-2:]
    if len(sides) != 2 or max(sides) >= MAX_IMAGE_ASPECT_RATIO * min(sides):
        return False
    companion = find_recording_companion(files, "positions") if len(shape) == 2 else None
    return companion is None or len(read_positions(companion).points) not in shape


def _read_times(arrays: NamedArrays, frame_count: int) -> Array | None:
    """Validate and return the `times` array in seconds, if there is one."""
    times = np.ravel(arrays.get("times", ())).astype(float)
    if len(times) and (len(times) != frame_count or not (np.diff(times) > 0).all()):
        raise InputError(
            f"times must be strictly increasing, with one value for each of {frame_count:,} frames."
        )
    return times if len(times) else None


def _load_positions(positions: Path | Bundle | Array) -> FibrePositions:
    """Convert the `positions` option to `FibrePositions`."""
    if isinstance(positions, Bundle):
        return FibrePositions(positions.positions, positions.shape)
    return read_positions(positions) if isinstance(positions, Path) else FibrePositions(positions)
