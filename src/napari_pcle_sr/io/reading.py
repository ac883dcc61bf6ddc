"""Types and error handling shared by all readers."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from napari_pcle_sr.core.channels import Channels
from napari_pcle_sr.core.errors import CancelledError, InputError, PcleError
from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.fibre.calibration import Calibration

MAX_LOADED_BYTES = 4 * 2**30
NUMERIC_KINDS = "uifb"  # values of `np.dtype.kind`
STREAMING_HINT = "save it as .npy or as an uncompressed .npz"
# These come from the file system, whatever the file holds.
FILE_SYSTEM_ERRNOS = (errno.EISDIR, errno.ELOOP, errno.EMFILE, errno.ENAMETOOLONG, errno.ESTALE)
NamedArrays = dict[str, Array]

# tifffile's warnings quote a file's metadata, which may identify a patient.
_is_reading = ContextVar("is_reading", default=False)
logging.getLogger("tifffile").addFilter(lambda record: not _is_reading.get())


@dataclass(frozen=True, eq=False)
class ImageSequence:
    """The images of a file, and the only metadata that is kept."""

    frames: Frames  # (t, h, w[, c])
    times: Array | None = None  # start of each frame, in seconds
    pixel_size: float | None = None  # µm
    notes: tuple[str, ...] = ()
    kind: Kind | None = None  # if the format determines it
    calibration: Calibration | None = None
    channels: Channels | None = None  # None for grey, RGB and RGBA
    sources: tuple[Path, ...] = ()  # other files that were read


@dataclass(frozen=True, eq=False)
class ArrayFile:
    """The numeric arrays of a file, by lower-case name. An unnamed array has the key ""."""

    arrays: NamedArrays
    notes: tuple[str, ...] = ()
    channels: Channels | None = None


class FileError(InputError):
    """An `InputError` whose message already names its file."""


class FormatError(Exception):
    """Raised by our own parsers on malformed bytes; `translate_read_errors` always handles it."""


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Prefix `name` to the message of any `InputError` that names no file yet."""
    try:
        yield
    except InputError as error:
        if isinstance(error, FileError) or str(error).startswith(name):
            raise
        raise FileError(f"{name}: {error}") from error


@contextmanager
def translate_read_errors(
    path: Path, description: str, parser_errors: tuple[type[Exception], ...]
) -> Iterator[None]:
    """Convert file system errors and `parser_errors` to a `FileError` that names the file.

    Any other exception is a programming error, and propagates.

    Parameters
    ----------
    path : Path
        The file being read.
    description : str
        The expected content, such as "a video".
    parser_errors : tuple of exception types
        What the parsing library raises on malformed bytes. Their messages may quote metadata
        that identifies a patient, so they are neither shown nor chained.
    """
    token = _is_reading.set(True)
    try:
        with prefix_errors(path.name):
            if path.is_file() and not path.stat().st_size:
                raise FileError(f"{path.name} is empty.")
            yield
    except PcleError, CancelledError:
        raise
    except FileNotFoundError as error:
        raise FileError(f"{path.name} does not exist.") from error
    except PermissionError as error:
        raise FileError(f"{path.name} cannot be read: permission denied.") from error
    except MemoryError as error:
        raise FileError(f"{path.name} does not fit in memory.") from error
    except ImportError as error:
        raise PcleError(f"{path.name} needs a package that failed to import ({error}).") from error
    except Exception as error:
        is_malformed = isinstance(error, (FormatError, *parser_errors))
        if isinstance(error, OSError) and (error.errno in FILE_SYSTEM_ERRNOS or not is_malformed):
            raise FileError(f"{path.name} cannot be read: {error.strerror}.") from error
        if not is_malformed:
            raise
        raise FileError(f"{path.name} is damaged, cut short or not {description}.") from None
    finally:
        _is_reading.reset(token)


def describe_truncation(frame_count: int) -> str:
    """Return the note for a truncated file of which `frame_count` frames are complete."""
    frames = "1 complete frame was" if frame_count == 1 else f"{frame_count:,} complete frames were"
    return f"The file is cut short; its {frames} opened."


def check_byte_count(byte_count: int, hint: str = "") -> None:
    """Raise `InputError`, ending in `hint`, if data loaded at once exceeds `MAX_LOADED_BYTES`."""
    if byte_count > MAX_LOADED_BYTES:
        raise InputError(
            f"Loading needs {byte_count / 2**30:,.1f} GiB of memory, over the limit of"
            f" {MAX_LOADED_BYTES // 2**30} GiB{hint and '; '}{hint}."
        )
