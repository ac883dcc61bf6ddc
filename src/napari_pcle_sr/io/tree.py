"""Find the recordings in a directory tree."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.io.directories import (
    ANY_KEYWORD_PATTERN,
    COMPANION_PATTERNS,
    RecordingFiles,
    group_recordings,
    list_directory,
)
from napari_pcle_sr.io.frame_names import get_lowercase_name
from napari_pcle_sr.io.kind import has_core_lattice
from napari_pcle_sr.io.sequences import open_frames


def iter_recordings(
    directory: Path, list_entries: Callable[[Path], list[Path]] = list_directory
) -> Iterator[RecordingFiles]:
    """Yield the files of each recording in `directory` and below. Symlinks are not followed.

    Parameters
    ----------
    directory : Path
        An unreadable directory is yielded as a recording, so that opening it reports the error.
    list_entries : callable, optional
        Lists the entries of one directory that are considered. Default: all but hidden ones.
    """
    try:
        entries = list_entries(directory)
    except InputError:
        yield (directory,)
        return
    companions = _find_calibration_files(entries)
    candidates = [path for path in entries if path not in companions] if companions else entries
    yield from group_recordings(candidates, ["positions"])
    for path in entries:
        if path.info.is_dir(follow_symlinks=False):
            yield from iter_recordings(path, list_entries)


def _find_calibration_files(entries: list[Path]) -> set[Path]:
    """Find the flat fields, which show cores, and the dark frames, which have a flat's shape.

    A name alone must not exclude a recording: polyp_flat.mp4 is not a flat field.
    """
    flat_shapes, paths = set(), set()
    entries = [path for path in entries if ANY_KEYWORD_PATTERN.search(get_lowercase_name(path))]
    for role in "flat", "dark":
        for path in entries:
            if COMPANION_PATTERNS[role].fullmatch(path.stem.lower()) and path.is_file():
                with suppress(InputError):
                    frames = open_frames(path)
                    if role == "flat" and has_core_lattice(frames[0]):
                        flat_shapes.add(frames.shape[1:3])
                        paths.add(path)
                    elif role == "dark" and frames.shape[1:3] in flat_shapes:
                        paths.add(path)
    return paths
