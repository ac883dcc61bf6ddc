"""The recordings of a directory tree, and how far each has been read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.io.directories import (
    OrderedFiles,
    RecordingFiles,
    group_recordings,
    is_unrelated_table,
)
from napari_pcle_sr.io.frame_names import natural_sort_key
from napari_pcle_sr.io.tree import iter_recordings
from napari_pcle_sr.review import storage


@dataclass(frozen=True)
class WorklistEntry:
    """One recording of a worklist.

    Attributes
    ----------
    files : tuple of Path
    name : str
        Its path below the worklist's directory.
    is_read : bool
    finding_count : int
    """

    files: RecordingFiles
    name: str
    is_read: bool = False
    finding_count: int = 0

    @property
    def source(self) -> Path | OrderedFiles:
        """What `Review` and `load_recording` open."""
        return OrderedFiles(self.files) if len(self.files) > 1 else self.files[0]


def load_worklist(*paths: str | Path) -> list[WorklistEntry]:
    """List the recordings in files and directory trees, with their reading status.

    Parameters
    ----------
    *paths : path
        Numbered images of one size are the frames of one recording.

    Returns
    -------
    list of WorklistEntry
        In natural order within each directory. An unreadable findings file counts as unread.

    Raises
    ------
    InputError
        If there is no recording.
    """
    entries = list(_iter_entries([Path(path).absolute() for path in paths]))
    if not entries:
        names = ", ".join(Path(path).absolute().name for path in paths[:3])
        raise InputError(f"There is no recording in {names or 'an empty list of paths'}.")
    list_files = cache(storage.list_findings_files)
    for index, entry in enumerate(entries):
        report_progress("Listing the clips", index, len(entries))
        get_fingerprint = cache(partial(storage.compute_fingerprint, entry.files))
        try:
            if path := storage.find_findings_file(entry.files, get_fingerprint, list_files):
                entries[index] = apply_status(entry, storage.read_state(path, get_fingerprint()))
        except InputError:  # reported when the entry is opened
            continue
    return entries


def apply_status(entry: WorklistEntry, state: storage.ReviewState) -> WorklistEntry:
    """Return `entry` with the reading status of `state`."""
    return replace(entry, is_read=state.is_read, finding_count=len(state.findings))


def _iter_entries(paths: list[Path]) -> Iterator[WorklistEntry]:
    files = sorted((path for path in paths if not path.is_dir()), key=natural_sort_key)
    # A single file is kept whatever its name, so that opening it reports what is wrong with it.
    for recording in [(files[0],)] if len(files) == 1 else group_recordings(files, ["positions"]):
        yield from _name_entries([recording], recording[0].parent)
    for directory in filter(Path.is_dir, paths):
        recordings = [
            each for each in iter_recordings(directory) if not is_unrelated_table(each[0])
        ]
        yield from _name_entries(recordings, directory.parent if paths[1:] else directory)


def _name_entries(recordings: Iterable[RecordingFiles], root: Path) -> Iterator[WorklistEntry]:
    """Name a file by its path below `root`, and a sequence by its directory and frame count."""
    for files in recordings:
        if len(files) == 1:
            yield WorklistEntry(files, str(files[0].relative_to(root)))
        else:
            directory = files[0].parent
            name = root.name if directory == root else directory.relative_to(root)
            yield WorklistEntry(files, f"{name} ({len(files):,} images)")
