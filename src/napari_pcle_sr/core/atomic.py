"""Atomic writes: an output is either complete or absent."""

import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from napari_pcle_sr.core.errors import InputError, PcleError

# A directory may be overwritten only if all its entries match: our frames, or OS metadata.
REPLACEABLE_ENTRY_PATTERN = re.compile(r"frame-\d{6,}\.png|\.DS_Store|Thumbs\.db")
LOCK_NAME = "lock"
FilePaths = Iterable[str | Path]


class OutputLockedError(InputError):
    """Another process or thread is writing the output."""


@contextmanager
def atomic_write(path: Path, check: Callable[[], None] | None = None) -> Iterator[Path]:
    """Write a file or directory under a temporary name, and rename it to `path` on success.

    Parameters
    ----------
    path : Path
        The destination. Missing parent directories are created.
    check : callable, optional
        Raises to abort. Called before writing, and again just before the rename.

    Yields
    ------
    Path
        A hidden sibling of `path`, with the same suffix, for the caller to create.

    Raises
    ------
    PcleError
        In place of any `OSError`.
    """
    temporary_name = f"{_get_partial_prefix(path)}{secrets.token_hex(4)}{path.suffix[:16]}"
    temporary_path = path.with_name(temporary_name)
    try:
        if check:
            check()
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            if check:
                check()
            _replace_path(temporary_path, path)
        finally:
            _remove_path(temporary_path)
    except OSError as error:
        cause = error.strerror or "the disk may be full"  # NumPy's short writes have no errno
        raise PcleError(f"{path.name} could not be written: {cause}.") from error


@contextmanager
def guarded_write(path: Path, overwrite: bool, inputs: FilePaths = ()) -> Iterator[Path]:
    """Run an `atomic_write` that holds the lock of `path`, guarded by `check_output_path`."""
    input_paths = list(inputs)
    with (
        ExitStack() as stack,  # releases the lock after the rename
        atomic_write(path, lambda: check_output_path(path, overwrite, input_paths)) as partial_path,
    ):
        stack.enter_context(_lock_output(path))
        yield partial_path


@contextmanager
def _lock_output(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path`. The operating system releases it if the process dies."""
    from filelock import FileLock, Timeout

    lock_path = path.with_name(f"{_get_partial_prefix(path)}{LOCK_NAME}")
    try:
        lock = FileLock(lock_path, blocking=False, thread_local=False).acquire()
    except Timeout:
        raise OutputLockedError(f"{path.name} is being written by another run.") from None
    with lock:
        try:
            yield
        finally:
            # filelock rejects a lock on an unlinked file. On Windows it deletes the file itself.
            with suppress(OSError):
                lock_path.unlink()


def check_output_path(path: Path, overwrite: bool, inputs: FilePaths = ()) -> None:
    """Raise `InputError` if writing to `path` would destroy data.

    Parameters
    ----------
    path : Path
        The output file or directory.
    overwrite : bool
        Allow replacing an existing file, or a directory that contains only exported frames.
    inputs : iterable of paths, optional
        Files that are never replaced, and neither are their directories.
    """
    try:
        path.stat()  # unlike `exists`, this raises for an invalid name
    except FileNotFoundError:
        return
    is_directory = path.is_dir()
    for input_path in map(Path, inputs):
        if input_path.exists() and (
            path.samefile(input_path) or (is_directory and path.samefile(input_path.parent))
        ):
            raise InputError(f"{path.name} is an input, and is never overwritten.")
    if is_directory and not all(
        REPLACEABLE_ENTRY_PATTERN.fullmatch(entry.name) for entry in path.iterdir()
    ):
        raise InputError(f"{path.name} is a directory of other files; choose another name.")
    if not overwrite:
        raise InputError(
            f"{path.name} exists already; choose another name, or overwrite it (--overwrite)."
        )


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, STEM-2, STEM-3, ... that does not exist."""
    candidates = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def remove_partial_files(paths: Iterable[Path]) -> None:
    """Remove the temporary files that a killed process left for those `paths` not locked now."""
    by_prefix = {(path.parent, _get_partial_prefix(path)): path for path in paths}
    for directory in {directory for directory, _ in by_prefix}:
        for entry in list(directory.glob(".partial-*")):
            prefix = entry.name[: len(_get_partial_prefix(entry))]
            if path := by_prefix.get((directory, prefix)):
                with suppress(OutputLockedError, PermissionError), _lock_output(path):
                    if entry.name != f"{prefix}{LOCK_NAME}":
                        _remove_path(entry)


def _get_partial_prefix(path: Path) -> str:
    """Return the fixed-length prefix of the temporary names for `path`."""
    return f".partial-{zlib.crc32(os.fsencode(path.name)):08x}-"


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _replace_path(source: Path, destination: Path) -> None:
    if source.is_dir() and destination.is_dir():
        backup = destination.rename(source.with_name(f"{source.name}-old"))
        source.rename(destination)
        _remove_path(backup)
        return
    if source.is_file():
        with source.open("r+b") as file:
            os.fsync(file.fileno())  # otherwise a power failure can leave an empty file
    source.replace(destination)
