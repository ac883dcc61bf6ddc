"""DICOM stills, multi-frame files, videos and series, as lazy frames."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.io.formats.dicom_header import (
    DESCRIPTION,
    PYDICOM_ERRORS,
    DicomHeader,
    NoImageError,
    read_dicom_header,
)
from napari_pcle_sr.io.formats.dicom_pixels import ByteRanges, decode_frame, locate_frames
from napari_pcle_sr.io.pixel_aspect import (
    compute_square_pixel_shape,
    describe_resampling,
    resample_image,
)
from napari_pcle_sr.io.reading import (
    FileError,
    ImageSequence,
    describe_truncation,
    translate_read_errors,
)

DICOM_SUFFIXES = (".dcm", ".dicom")
MAX_TIMESTAMP_JITTER_SECONDS = 0.002  # of a video with a constant frame rate


def open_dicom(path: Path, keep_colour: bool = False) -> ImageSequence:
    """Open one DICOM file lazily. `keep_colour` applies to video, as in `open_video`."""
    header = read_dicom_header(path)
    with translate_read_errors(path, DESCRIPTION, PYDICOM_ERRORS):
        if not (frame_ranges := locate_frames(path, header)):
            raise InputError("The DICOM pixel data is cut short, with no complete frame.")
    if header.codec == "video":
        return _open_dicom_video(path, header, frame_ranges[0], keep_colour)
    stored_shape = header.pixel_options["rows"], header.pixel_options["columns"]
    with translate_read_errors(path, DESCRIPTION, ()):
        shape = compute_square_pixel_shape(*stored_shape, header.pixel_aspect)

    def read_frame(index: int) -> Array:
        with translate_read_errors(path, f"valid DICOM at frame {index}", PYDICOM_ERRORS):
            return resample_image(decode_frame(path, header, frame_ranges[index]), shape)

    first, frame_count = read_frame(0), len(frame_ranges)
    notes = (describe_truncation(frame_count),) if frame_count < header.frame_count else ()
    return ImageSequence(
        CachedFrames(read_frame, (frame_count, *first.shape), first.dtype),
        _compute_times(header.frame_intervals, frame_count),
        header.pixel_size,
        notes + describe_resampling(stored_shape, shape),
    )


def group_dicom_series(paths: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Group DICOM files into recordings, omitting objects that are not images.

    The stills of one patient's series that share a geometry form one recording, ordered by
    Instance Number and then as given. Any other file, even an unreadable one, stands alone.
    """
    groups: dict[object, list[tuple[float, Path]]] = defaultdict(list)
    paths = list(paths)
    for index, path in enumerate(paths):
        if index % 256 == 255:
            report_progress("Opening", index, len(paths))
        try:
            header = read_dicom_header(path)
        except NoImageError:
            continue
        except FileError:
            groups[path].append((0, path))
            continue
        is_still = header.frame_count == 1 and header.codec != "video"
        geometry = [header.pixel_options.get(name) for name in ("rows", "columns", "bits_stored")]
        key = (header.series_digest, header.pixel_size, header.pixel_aspect, *geometry)
        groups[key if is_still else path].append((header.instance_number, path))
    return [
        tuple(path for _, path in sorted(members, key=lambda member: member[0]))
        for members in groups.values()
    ]


def select_dicom_series(paths: Sequence[Path]) -> tuple[Path, ...]:
    """Return `paths` in frame order, or raise `InputError` unless they form one recording."""
    recordings = group_dicom_series(paths)
    if len(recordings) == 1:
        return recordings[0]
    for files in recordings or [tuple(paths)]:
        read_dicom_header(files[0])  # a damaged file is the more specific cause
    raise InputError(
        f"The DICOM files hold {len(recordings):,} recordings, as they differ in patient, series"
        " or size, or are clips; open one of them."
    )


def _open_dicom_video(
    path: Path, header: DicomHeader, fragments: ByteRanges, keep_colour: bool
) -> ImageSequence:
    """Open the embedded stream. It gives the frame count and the pixel aspect ratio."""
    from napari_pcle_sr.io.formats.video import VIDEO_ERRORS, VideoFrames

    with translate_read_errors(path, "a DICOM video", VIDEO_ERRORS):
        video = VideoFrames(path, keep_colour, fragments)
    truncation_note, notes = describe_truncation(len(video)), video.notes
    if fragments[-1].stop == path.stat().st_size and truncation_note not in notes:
        notes = (truncation_note, *notes)
    times = _compute_times(header.frame_intervals, len(video))
    is_uneven = len(video) > 2 and np.ptp(np.diff(video.times)) > MAX_TIMESTAMP_JITTER_SECONDS
    if times is None or (is_uneven and len(header.frame_intervals) == 1):
        times = video.times
    return ImageSequence(video, times, header.pixel_size, notes)


def _compute_times(intervals: Array, frame_count: int) -> Array | None:
    """Accumulate `DicomHeader.frame_intervals`, or return None if they are too few."""
    if len(intervals) == 1:
        return np.arange(frame_count) * float(intervals[0])
    if len(intervals) < frame_count:
        return None
    return np.cumsum([0, *intervals[1:frame_count]], dtype=float)
