"""The findings file: its content, its name, and the directories that may hold it."""

import json
import os
import re
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from platformdirs import user_config_path
from pydantic import Field, NonNegativeInt

from napari_pcle_sr.core.atomic import atomic_write
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.validation import ValidatedModel
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.findings import Finding
from napari_pcle_sr.io.directories import RecordingFiles
from napari_pcle_sr.io.reading import translate_read_errors

SUFFIX = ".pclereview"
FORMAT_VERSION = 1
MAX_NAME_BYTES = 200  # of the recording's name; file systems allow 255 in all
# These constants define the fingerprint, so changing one changes the format.
SAMPLED_FILE_COUNT = 32
SAMPLED_BLOCK_COUNT = 256
BLOCK_BYTES = 2**16
NAME_PATTERN = re.compile(rf"(.*)\.([0-9a-f]{{12}}){re.escape(SUFFIX)}", re.DOTALL)


class DamagedFindingsError(InputError):
    """A findings file is invalid, or its content is not that of the recording in its name."""


class ReviewState(ValidatedModel):
    """What a findings file holds. See `Review` for the fields."""

    version: Literal[1] = 1
    fingerprint: str
    position: NonNegativeInt = 0
    is_read: bool = False
    kind: Kind | None = None
    pixel_size: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    boxes: tuple[tuple[int, int, int, int], ...] = ()
    findings: tuple[Finding, ...] = ()


class _DirectoryIndex(ValidatedModel):
    """Where the findings of read-only directories are kept, by a hash of the directory's path."""

    version: Literal[1] = 1
    directories: dict[str, Path] = Field(default_factory=dict)


def compute_fingerprint(files: RecordingFiles) -> str:
    """Return a SHA-256 of a recording's content, reading at most 16 MiB.

    It covers the file count, and the size and evenly spaced blocks of evenly spaced files.
    """
    digest = sha256(str(len(files)).encode())
    file_indices = _select_evenly(len(files), SAMPLED_FILE_COUNT)
    for path in (files[index] for index in file_indices):
        if path.is_file() and not path.stat().st_size:  # as a stopped acquisition leaves
            continue
        with translate_read_errors(path, "a file", ()), path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            digest.update(f":{size}:".encode())
            block_count = -(-size // BLOCK_BYTES)
            for block in _select_evenly(block_count, SAMPLED_BLOCK_COUNT // len(file_indices)):
                file.seek(block * BLOCK_BYTES)
                digest.update(file.read(BLOCK_BYTES))
    return digest.hexdigest()


def _select_evenly(count: int, max_count: int) -> list[int]:
    """Return at most `max_count` indices below `count`, including the first and the last."""
    selected_count = min(count, max_count)
    return (np.arange(selected_count) * (count - 1) // max(selected_count - 1, 1)).tolist()


def get_file_name(files: RecordingFiles, fingerprint: str) -> str:
    """Return the findings file's name. With the fingerprint in it, other content gets another."""
    return f"{_truncate_name(files[0])}.{fingerprint[:12]}{SUFFIX}"


def _truncate_name(path: Path) -> str:
    return os.fsencode(path.name)[:MAX_NAME_BYTES].decode(errors="ignore")


def list_findings_files(directory: Path) -> list[Path]:
    """List the findings files in `directory`; none if it is missing, as on an unplugged drive."""
    try:
        names = os.listdir(directory)  # noqa: PTH208  # twice as fast as `glob` beside 50,000 frames
    except OSError:
        return []
    return [directory / name for name in names if name.endswith(SUFFIX)]


def find_findings_file(
    files: RecordingFiles,
    get_fingerprint: Callable[[], str],
    list_files: Callable[[Path], list[Path]] = list_findings_files,
) -> Path | None:
    """Find a recording's most recently written findings file.

    It is beside the recording, or in a directory that was chosen in place of a read-only one.
    A file beside the recording under a name that no longer exists matches too: the recording
    has been renamed.

    Parameters
    ----------
    files : tuple of Path
    get_fingerprint : callable
        Returns the recording's fingerprint. It is called only if a name matches.
    list_files : callable, optional
        A cached `list_findings_files`.
    """
    own_directory, own_name, matches = files[0].parent, _truncate_name(files[0]), []
    for directory in {own_directory, *_read_directory_index().directories.values()}:
        for path in list_files(directory):
            if not (match := NAME_PATTERN.fullmatch(path.name)):
                continue
            is_candidate = match[1] == own_name or (
                directory == own_directory and not (directory / match[1]).exists()
            )
            if is_candidate and get_fingerprint().startswith(match[2]):
                matches.append(path)
    return max(matches, key=lambda path: path.stat().st_mtime_ns, default=None)


def read_state(path: Path, fingerprint: str) -> ReviewState:
    """Read a findings file, or raise `InputError` if it is damaged, newer or of other content."""
    try:
        content = json.loads(path.read_bytes())
        version = content.get("version") if isinstance(content, dict) else None
        is_newer = isinstance(version, int) and version > FORMAT_VERSION
        state = None if is_newer else ReviewState.model_validate(content)
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise DamagedFindingsError(f"{path.name} is damaged.") from error
    if state is None:
        raise InputError(f"{path.name} has version {version}; upgrade napari-pcle-sr to open it.")
    if state.fingerprint != fingerprint:
        raise DamagedFindingsError(f"{path.name} holds the findings of another recording.")
    return state


def write_model(path: Path, model: ValidatedModel) -> None:
    """Replace `path` atomically with `model` as JSON."""
    with atomic_write(path) as partial_path:
        partial_path.write_text(json.dumps(model.model_dump(mode="json")))


def get_output_directory(recording_directory: Path) -> Path:
    """Return the directory for a new findings file: the recording's, or its chosen substitute."""
    directories = _read_directory_index().directories
    return directories.get(_hash_path(recording_directory), recording_directory)


def set_output_directory(recording_directory: Path, output_directory: Path) -> None:
    """Record in the user's configuration where the findings of `recording_directory` go."""
    directories = _read_directory_index().directories
    key = _hash_path(recording_directory)
    if (previous := directories.get(key)) and previous != output_directory:
        directories[_hash_path(previous)] = previous  # so that its files are still found
    directories[key] = output_directory
    write_model(get_index_path(), _DirectoryIndex(directories=directories))


def get_index_path() -> Path:
    """Return the configuration file that lists the chosen directories."""
    return user_config_path("napari-pcle-sr", appauthor=False) / "findings-directories.json"


def _hash_path(path: Path) -> str:
    """Hash a path, which may name a patient."""
    return sha256(os.fsencode(path)).hexdigest()[:16]


def _read_directory_index() -> _DirectoryIndex:
    if not (path := get_index_path()).exists():
        return _DirectoryIndex()
    with translate_read_errors(path, "a list of directories", (ValueError,)):
        return _DirectoryIndex.model_validate(json.loads(path.read_bytes()))
