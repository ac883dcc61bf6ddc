"""Attach the reference images that results are scored against."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Frames, LazyFrames, has_colour, sample_frames_evenly, to_grey
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.imaging.full_scale import estimate_full_scale
from napari_pcle_sr.io.reading import prefix_errors
from napari_pcle_sr.io.sequences import as_frames, open_frames


class UnitMismatchError(InputError):
    """The reference and the data differ in units. Neither is rescaled for a score."""


def with_reference(
    recording: Recording, reference: str | Path | Frames, name: str | None = None
) -> Recording:
    """Return a copy of `recording` with a reference.

    Parameters
    ----------
    recording : Recording
    reference : path or ([t,] h, w[, c]) array
        One image, or one per frame, with the shape of the results and in the data's units.
    name : str, optional
        Shown beside the scores. Default: the file name.

    Returns
    -------
    Recording

    Raises
    ------
    InputError
        If the shape differs, or the 99th percentiles differ by a factor of 4 or more.
    """
    if isinstance(reference, str | Path):
        path = Path(reference).absolute()
        name, reference = name or path.name, open_frames(path)
        recording = replace(recording, sources=(*recording.sources, path))
    with prefix_errors(name := name or "the reference"):
        reference_frames = as_frames(reference)
    _check_reference_shape(recording, reference_frames, name)

    notes = recording.notes
    has_fibres = recording.kind.has_fibres
    values = recording.signals if has_fibres else recording.frames
    if recording.channels:
        if reference_frames.shape[3:] != (channel_count := len(recording.channels),):
            raise InputError(
                f"The shape of {name} is {reference_frames.shape}, but a result has"
                f" {channel_count} channels."
            )
    elif has_colour(reference_frames.shape, 3) and len(values.shape) == (2 if has_fibres else 3):
        colour_frames, is_integer = reference_frames, reference_frames.dtype.kind != "f"
        reference_frames = LazyFrames(
            lambda index: (np.rint if is_integer else np.asarray)(
                to_grey(colour_frames[index])
            ).astype(colour_frames.dtype),
            reference_frames.shape[:3],
            reference_frames.dtype,
        )
    elif not has_colour(reference_frames.shape, 3) and len(values.shape) == (
        3 if has_fibres else 4
    ):
        grey_frames, shape = (
            reference_frames,
            (*reference_frames.shape, 3),
        )  # grey data that was stored as colour
        reference_frames = LazyFrames(
            lambda index: np.dstack([grey_frames[index]] * 3), shape, reference_frames.dtype
        )
    data_level = _estimate_white_level(values)
    if reference_frames.dtype.kind == "u" and values.dtype.kind == "f" and data_level < 1.5:
        integer_frames = reference_frames
        max_level = np.float32(estimate_full_scale(integer_frames))
        reference_frames = LazyFrames(
            lambda index: integer_frames[index] / max_level, reference_frames.shape, np.float32
        )
        notes += (f"The data runs from 0 to 1, so the reference's {max_level:.0f} counts as 1.",)
    reference_level = _estimate_white_level(reference_frames)
    if data_level > 0 and reference_level > 0 and not 1 / 4 < data_level / reference_level < 4:
        raise UnitMismatchError(
            f"The values of {name} reach {reference_level:.4g} and the recording's"
            f" {data_level:.4g}; scores need both in the same units."
        )
    return replace(recording, reference=reference_frames, reference_name=name, notes=notes)


def _estimate_white_level(values: Frames) -> float:
    return float(np.nanpercentile(sample_frames_evenly(values, 3), 99))


def _check_reference_shape(recording: Recording, reference_frames: Frames, name: str) -> None:
    frame_count, height, width = reference_frames.shape[:3]
    has_fibres = recording.kind.has_fibres
    grid_height, grid_width = recording.bundle.shape if has_fibres else recording.frames.shape[1:3]
    supports_scale = recording.modality.supports_scale
    scale = max(height // grid_height, 1) if supports_scale else 1
    if (height, width) != (grid_height * scale, grid_width * scale):
        expected = f"{grid_width} x {grid_height}" + (" times the scale" if supports_scale else "")
        raise InputError(f"The size of {name} is {width} x {height}, but a result is {expected}.")
    if frame_count not in (1, len(recording)):
        raise InputError(
            f"There are {frame_count:,} frames in {name}, but {len(recording):,} to score."
        )
