"""Lossless recording of a live source on a thread of its own."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread
from time import perf_counter
from typing import BinaryIO

from napari_pcle_sr.core.atomic import find_unused_path
from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.io.formats.live_file import (
    LIVE_SUFFIX,
    LiveMetadata,
    encode_header,
    encode_record,
)
from napari_pcle_sr.io.save import check_suffix
from napari_pcle_sr.live.source import SourceFrame

MAX_BACKLOG_BYTES = 2**30
MAX_SYNC_INTERVAL_SECONDS = 0.5  # while there is a backlog; otherwise every frame is synced
MIN_FRAME_INTERVAL_SECONDS = 1e-6  # stored times increase strictly, whatever the source's do


class Recorder:
    """Appends frames to a new .pclelive file. It never skips one: it fails instead.

    If the frames' shape, dtype or metadata changes, it continues in STEM-2.pclelive, and so on.

    Parameters
    ----------
    path : Path
        Must not exist.
    on_error : callable, optional
        Called once with `error`, on any thread.

    Attributes
    ----------
    paths : list of Path
        The files written.
    frame_count : int
        The number of acknowledged frames: those that the operating system has stored on disk.
    error : PcleError or None
        Why the recording ended early.
    """

    def __init__(self, path: Path, on_error: Callable[[PcleError], object] = bool) -> None:
        check_suffix(path, (LIVE_SUFFIX,))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file: BinaryIO = path.open("xb", buffering=0)
        except OSError as error:
            if os.path.lexists(path):
                message = f"{path.name} exists already, and a recording never overwrites."
                raise InputError(message) from None
            raise PcleError(f"{path.name} could not be written: {error.strerror}.") from error
        self.paths, self.frame_count = [path], 0
        self.error: PcleError | None = None
        self._on_error, self._lock = on_error, Lock()
        self._queue = SimpleQueue[tuple[SourceFrame, LiveMetadata] | None]()
        self._backlog_bytes, self._written_count, self._is_open = 0, 0, True
        self._layout: object = None  # the shape, dtype and metadata of the current file
        self._first_time = self._last_time = 0.0
        # A daemon, so that it cannot block the exit; `LiveSession` joins it first.
        self._thread = Thread(target=self._write_queue, name="pcle-record", daemon=True)
        self._thread.start()

    @property
    def is_recording(self) -> bool:
        """Whether it accepts frames."""
        return self._is_open

    def append_frame(self, frame: SourceFrame, metadata: LiveMetadata) -> None:
        """Queue a frame without blocking. It is ignored after `close` or an error."""
        with self._lock:
            if not self._is_open:
                return
            self._backlog_bytes += frame.values.nbytes
            self._queue.put((frame, metadata))
        if self._backlog_bytes > MAX_BACKLOG_BYTES:
            self._stop_with_error("the disk is slower than the source")

    def close(self) -> None:
        """Accept no more frames. Those that are queued are still written."""
        with self._lock:
            self._is_open = False
            self._queue.put(None)

    def join(self) -> None:
        """Wait until the file is closed."""
        self._thread.join()

    def _stop_with_error(self, cause: str | None) -> None:
        self.close()
        if self.error is None:
            self.error = PcleError(
                f"Recording to {self.paths[-1].name} has stopped: {cause}. The frames up to then"
                " are saved."
            )
            self._on_error(self.error)

    def _write_queue(self) -> None:
        sync_time = perf_counter()
        try:
            while item := self._queue.get():
                self._write_frame(*item)
                with self._lock:
                    self._backlog_bytes -= item[0].values.nbytes
                if self._queue.empty() or perf_counter() - sync_time > MAX_SYNC_INTERVAL_SECONDS:
                    self._sync_file()
                    sync_time = perf_counter()
            self._sync_file()
        except (OSError, MemoryError) as error:
            with suppress(OSError):
                self._sync_file()
            self._stop_with_error(getattr(error, "strerror", "out of memory"))
            while self._queue.get():  # release the backlog
                pass
        finally:
            with suppress(OSError):
                self._file.close()
                if not self._written_count:
                    self.paths.pop().unlink()

    def _write_frame(self, frame: SourceFrame, metadata: LiveMetadata) -> None:
        if (layout := (frame.values.shape, frame.values.dtype, metadata)) != self._layout:
            if self._layout is not None:
                self._sync_file()
                finished_file, path = self._file, find_unused_path(self.paths[0])
                self._file = path.open("xb", buffering=0)
                self.paths.append(path)
                finished_file.close()
            self._write_bytes(encode_header(frame.values, metadata))
            self._layout, self._first_time = layout, frame.time
            self._last_time = -MIN_FRAME_INTERVAL_SECONDS
        self._last_time = max(
            self._last_time + MIN_FRAME_INTERVAL_SECONDS, frame.time - self._first_time
        )
        self._write_bytes(encode_record(frame.values, self._last_time))
        self._written_count += 1

    def _write_bytes(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining:  # an unbuffered write may be partial
            remaining = remaining[self._file.write(remaining) :]

    def _sync_file(self) -> None:
        os.fsync(self._file.fileno())
        self.frame_count = self._written_count
