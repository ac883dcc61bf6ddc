"""A directory that another program is filling with image files."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from time import perf_counter

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.io.directories import (
    COMPANION_PATTERNS,
    HIDDEN_PREFIXES,
    find_companion,
)
from napari_pcle_sr.io.formats.images import IMAGE_SUFFIXES, open_image
from napari_pcle_sr.io.frame_names import natural_sort_key
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.io.reading import ImageSequence, describe_truncation, translate_read_errors
from napari_pcle_sr.live.source import POLL_INTERVAL_SECONDS, FrameSource, SourceFrame

SETTLE_SECONDS = 0.1  # a file is read once it has not changed for this long
UNREADABLE_TIMEOUT_SECONDS = 2.0
MAX_LISTING_TIME_FRACTION = 0.1  # so that a large directory is polled less often


@dataclass
class _PendingFile:
    path: Path
    version: tuple[int, int] | None = None  # size and modification time in ns
    change_time: float = 0.0

    def update_version(self) -> None:
        try:
            status = self.path.stat()
        except OSError:
            return  # reading it fails too
        if (version := (status.st_size, status.st_mtime_ns)) != self.version:
            self.version, self.change_time = version, perf_counter()


class DirectorySource(FrameSource):
    """Yields the image files that appear in `directory` after it is opened, in order."""

    def __init__(self, directory: Path) -> None:
        self._directory, self.paths = directory, (directory.resolve(),)
        self._pending_files = deque[_PendingFile]()
        self._known_names = self._list_names()

    def open(self, options: LoadOptions) -> LoadOptions:
        if options.flat is not None or options.calibration is not None:
            return options
        if options.kind is not None and not options.kind.modality.applies_option("flat"):
            return options
        if (flat := find_companion(self._directory, "", "flat")) is None:
            return options
        dark = find_companion(self._directory, "", "dark") if options.dark is None else options.dark
        return options.model_copy(update={"flat": flat, "dark": dark})

    def iter_frames(self, stop_event: Event) -> Iterator[SourceFrame]:
        while not stop_event.is_set():
            start_time = perf_counter()
            self._add_new_files()
            listing_seconds = perf_counter() - start_time
            yield from self._read_settled_files(stop_event)
            stop_event.wait(max(POLL_INTERVAL_SECONDS, listing_seconds / MAX_LISTING_TIME_FRACTION))

    def _list_names(self) -> set[str]:
        with translate_read_errors(self._directory, "a directory", ()):
            return set(os.listdir(self._directory))  # noqa: PTH208  # paths are 10 times slower

    def _add_new_files(self) -> None:
        names = self._list_names()
        paths = (self._directory / name for name in names - self._known_names)
        for path in sorted(filter(_is_frame_file, paths), key=natural_sort_key):
            self._pending_files.append(_PendingFile(path))
        self._known_names = names
        for file in self._pending_files:
            file.update_version()

    def _read_settled_files(self, stop_event: Event) -> Iterator[SourceFrame]:
        """Read files in order, up to the first that may be incomplete."""
        while self._pending_files and not stop_event.is_set():
            file = self._pending_files[0]
            if (unchanged_seconds := perf_counter() - file.change_time) < SETTLE_SECONDS:
                return
            version, sequence = file.version, _read_complete_file(file.path)
            file.update_version()
            if file.version != version:
                return
            if sequence and version:
                self.channels = sequence.channels
                for index in range(len(sequence.frames)):
                    frame = sequence.frames[index]
                    yield SourceFrame(frame, version[1] / 1e9, file.change_time)
            elif file.path.exists():  # else it was a temporary name
                if len(self._pending_files) == 1 or unchanged_seconds < UNREADABLE_TIMEOUT_SECONDS:
                    return
                self.unreadable_count += 1
            self._pending_files.popleft()


def _is_frame_file(path: Path) -> bool:
    is_companion = any(
        pattern.fullmatch(path.stem.lower()) and not path.stem[-1].isdigit()
        for pattern in COMPANION_PATTERNS.values()
    )
    is_hidden = path.name.startswith(HIDDEN_PREFIXES)
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_hidden and not is_companion


def _read_complete_file(path: Path) -> ImageSequence | None:
    """Decode a file into memory; None if it is damaged, truncated or locked."""
    try:
        sequence = open_image(path)
        if describe_truncation(frame_count := len(sequence.frames)) in sequence.notes:
            return None
        return replace(sequence, frames=stack_frames(sequence.frames, range(frame_count)))
    except InputError:
        return None
