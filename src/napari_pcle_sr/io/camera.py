"""Build a `Recording` from images: infer its kind, and calibrate raw frames."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Frames, sample_frames_evenly
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.fibre.calibration import (
    Calibration,
    calibrate,
    calibrate_from_frames,
    measure_recording_drift,
)
from napari_pcle_sr.fibre.core_sampler import NO_DRIFT
from napari_pcle_sr.io.colour import drop_redundant_channels
from napari_pcle_sr.io.directories import RecordingFiles, find_recording_companion
from napari_pcle_sr.io.kind import has_core_lattice, infer_kind
from napari_pcle_sr.io.load_options import FilePath, LoadOptions
from napari_pcle_sr.io.reading import FileError, ImageSequence, prefix_errors
from napari_pcle_sr.io.sequences import (
    get_source_name,
    load_frames,
    load_matching_frames,
    open_frames,
)

DEFAULT_SIZE_PX = 512
MAX_AVERAGED_FRAMES = 32
MIN_NOTED_DRIFT_PX = 0.5
NO_FLAT_NOTE = (
    "No flat field: the cores were found in the frames, and their gains are not corrected."
)


def create_image_recording(
    sequence: ImageSequence, name: str, options: LoadOptions, files: RecordingFiles
) -> Recording:
    """Build a recording of raw frames, interpolated pCLE or capsule frames.

    Parameters
    ----------
    sequence : ImageSequence
    name : str
        The recording's name.
    options : LoadOptions
    files : tuple of Path
        The source files, beside which companion files are searched. Empty for an array.

    Returns
    -------
    Recording
        With a calibration, if it holds raw frames.
    """
    if options.keeps_colour and sequence.channels:
        if len(sequence.channels) not in (3, 4):
            raise InputError(
                f"Capsule frames must be grey, RGB or RGBA, got {len(sequence.channels)} channels."
            )
        sequence = replace(sequence, channels=None)
    frames = drop_redundant_channels(sequence, options.keeps_colour)
    if sequence.calibration and options.flat is None and options.calibration is None:
        options = options.model_copy(update={"calibration": sequence.calibration})
    has_calibration = options.flat is not None or options.calibration is not None
    kind = options.kind or (Kind.RAW if has_calibration else sequence.kind)
    if kind is Kind.SIGNALS:
        raise InputError("The file holds images, not fibre signals.")
    # The companion is tested first, as the core pattern may be undetectable in a dark scene.
    if kind is None and _has_companion_flat(frames, files):
        kind = Kind.RAW
    kind = kind or infer_kind(frames, is_rgb=not sequence.channels)
    recording = Recording(
        kind,
        frames,
        name,
        pixel_size=options.pixel_size or sequence.pixel_size,
        times=sequence.times,
        notes=sequence.notes,
        sources=sequence.sources,
        channels=sequence.channels,
    )
    return _attach_calibration(recording, options, files) if kind is Kind.RAW else recording


def calibrate_files(
    flat: FilePath | Frames,
    dark: FilePath | Frames | None = None,
    size: int = DEFAULT_SIZE_PX,
    pitch: float | None = None,
    load: Callable[[FilePath | Frames], Frames] = load_frames,
) -> Calibration:
    """Run `calibrate` on the mean of up to 32 frames of each file or array.

    Parameters
    ----------
    flat : path or ([t,] h, w[, c]) array
        The flat field.
    dark : path or ([t,] h, w[, c]) array, optional
        The dark frame.
    size : int, default 512
        Side of the output grid, in pixels.
    pitch : float, optional
        Core spacing in camera pixels. Default: measured.
    load : callable, default load_frames
        Converts `flat` and `dark` to (t, h, w[, c]) frames.

    Returns
    -------
    Calibration
    """
    flat_frames, dark_frames = sample_frames_evenly(load(flat), MAX_AVERAGED_FRAMES), None
    if dark is not None:
        dark_frames = sample_frames_evenly(load(dark), MAX_AVERAGED_FRAMES)
        if dark_frames.shape[1:3] != flat_frames.shape[1:3]:
            raise FileError(
                f"{get_source_name(dark, 'The dark frame')} differs in size from the flat field:"
                f" {dark_frames.shape[1:3]} against {flat_frames.shape[1:3]}."
            )
    with prefix_errors(get_source_name(flat, "The flat field")):
        return calibrate(flat_frames, dark_frames, size, pitch)


def _has_companion_flat(frames: Frames, files: RecordingFiles) -> bool:
    """Test for a companion flat field of the frames' shape that shows a core pattern."""
    try:
        path = find_recording_companion(files, "flat")
        flat = open_frames(path) if path else None
    except InputError:
        return False
    return flat is not None and flat.shape[1:3] == frames.shape[1:3] and has_core_lattice(flat[0])


def _attach_calibration(
    recording: Recording, options: LoadOptions, files: RecordingFiles
) -> Recording:
    """Calibrate from `options.calibration`, else a flat field, else the frames themselves."""
    calibration, flat, dark = options.calibration, options.flat, options.dark
    size, frame_shape = options.size or DEFAULT_SIZE_PX, recording.frames.shape[1:3]
    source_name = get_source_name(calibration, "the calibration")
    notes: list[str] = []
    if isinstance(calibration, Path):
        calibration = Calibration.load(calibration)
    if calibration:
        calibration = replace(calibration, size=options.size) if options.size else calibration
    elif flat is None and (flat := find_recording_companion(files, "flat")) is None:
        if dark is not None:
            raise InputError("A dark frame requires a flat field; set flat too.")
        calibration, notes = calibrate_from_frames(recording.frames, size), [NO_FLAT_NOTE]
    else:
        dark = find_recording_companion(files, "dark") if dark is None else dark
        source_name = get_source_name(flat, "the flat field")
        load = partial(
            load_matching_frames,
            selection=options.selection,
            frame_shape=recording.frames.shape[1:],
        )
        calibration = calibrate_files(flat, dark, size, load=load)
        dark_clause = "" if dark is None else f", less {get_source_name(dark, 'the dark frame')}"
        notes = [f"Calibrated on {source_name}{dark_clause}."]
    if calibration.camera_shape != frame_shape:
        height, width = calibration.camera_shape
        raise InputError(
            f"The frames are {frame_shape[1]} x {frame_shape[0]}, but {source_name} is"
            f" {width} x {height}."
        )
    if notes != [NO_FLAT_NOTE]:
        drift = measure_recording_drift(calibration, recording.frames, source_name)
        distance = calibration.registrar.measure_step(NO_DRIFT, drift) * calibration.pitch
        calibration = calibration.move_cores(drift)
        if distance >= MIN_NOTED_DRIFT_PX:
            notes.append(f"The bundle has moved {distance:.1f} px since {source_name}; corrected.")
    return replace(
        recording,
        calibration=calibration,
        notes=(*recording.notes, *notes),
        sources=(*recording.sources, *(path for path in (flat, dark) if isinstance(path, Path))),
    )
