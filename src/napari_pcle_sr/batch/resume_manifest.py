"""Resume records: a hidden directory beside the outputs, with a digest of how each was made."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from napari_pcle_sr.core.atomic import atomic_write

MANIFEST_DIRECTORY = ".pcle-sr"
RECORD_VERSION = 2


def is_up_to_date(output_path: Path, keys: Mapping[int, str]) -> bool:
    """Return whether `output_path` is unchanged, and was made from the same inputs and options.

    Parameters
    ----------
    output_path : Path
    keys : mapping of int to str
        The expected resume key for each record version; see `compute_resume_keys`.
    """
    with suppress(OSError, UnicodeError):
        record = get_record_path(output_path).read_text()
        return any(
            record == _serialise_record(output_path, key, version) for version, key in keys.items()
        )
    return False


def write_record(output_path: Path, key: str, partial_path: Path) -> None:
    """Record `partial_path`, which is about to be renamed to `output_path`, under `key`."""
    with atomic_write(get_record_path(output_path)) as record_path:
        record_path.write_text(_serialise_record(partial_path, key, RECORD_VERSION))


def get_record_path(output_path: Path) -> Path:
    """Return the path of an output's record, whose name reveals nothing of the output's."""
    return output_path.parent / MANIFEST_DIRECTORY / _compute_digest(output_path.name)


def get_file_signature(path: Path) -> tuple[int, int]:
    """Return the size in bytes and the modification time in nanoseconds."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _serialise_record(path: Path, key: str, version: int) -> str:
    return json.dumps(
        {"version": version, "from": _compute_digest(key), "output": get_file_signature(path)}
    )


def _compute_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
