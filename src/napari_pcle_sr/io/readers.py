"""The table of readers, which feeds the loader, the file dialogs and the manifest's test."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_pcle_sr.io.formats.dicom import DICOM_SUFFIXES, open_dicom
from napari_pcle_sr.io.formats.dicom_header import has_dicom_magic, read_dicom_header
from napari_pcle_sr.io.formats.images import IMAGE_SUFFIXES, open_image, open_image_files
from napari_pcle_sr.io.formats.live_file import LIVE_SUFFIX, read_live_file
from napari_pcle_sr.io.formats.matlab import read_mat
from napari_pcle_sr.io.formats.mkt import open_mkt
from napari_pcle_sr.io.formats.npy import read_npy
from napari_pcle_sr.io.formats.npz import read_npz
from napari_pcle_sr.io.formats.tables import read_table
from napari_pcle_sr.io.reading import ArrayFile, FileError, ImageSequence

Category = Literal["image", "video", "sequence", "arrays", "table"]
VENDOR_STUDY_SUFFIXES = (".gvi", ".gvf")  # proprietary: recognised, but not readable
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".ogv", ".flv", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf"),
    *(".m2v", ".h264", ".hevc", ".mjpeg", ".mjpg", ".y4m"),
)


@dataclass(frozen=True)
class FormatReader:
    """One readable file format.

    Attributes
    ----------
    name : str
        The label in file dialogs.
    suffixes : tuple of str
        In lower case, with the dot.
    function : callable
        Called as `function(path, keep_colour)`; see `read_recording_files`.
    category : str
        Numbered "image" files form one recording. A "video" is converted to MP4 by default, and
        any other "sequence" of frames to TIFF. "arrays" and "table" files may hold signals.
    in_manifest : bool
        Whether napari.yaml claims the suffixes. It leaves out the formats that napari opens
        itself, as napari would then ask which reader to use for every such file.
    """

    name: str
    suffixes: tuple[str, ...]
    function: Callable[[Path, bool], ImageSequence | ArrayFile]
    category: Category
    in_manifest: bool = False


def _read_video(path: Path, keep_colour: bool) -> ImageSequence:
    """Open a video, importing PyAV on first use."""
    from napari_pcle_sr.io.formats.video import open_video

    video = open_video(path, keep_colour=keep_colour)
    return ImageSequence(video, video.times, notes=video.notes)


DICOM_READER = FormatReader("DICOM", DICOM_SUFFIXES, open_dicom, "sequence", in_manifest=True)
READERS = (
    FormatReader("Image", IMAGE_SUFFIXES, lambda path, _: open_image(path), "image"),
    FormatReader("Video", VIDEO_SUFFIXES, _read_video, "video", in_manifest=True),
    DICOM_READER,
    FormatReader("Animation", (".gif", ".apng"), _read_video, "sequence"),
    FormatReader(
        "Cellvizio recording", (".mkt",), lambda path, _: open_mkt(path), "sequence", True
    ),
    FormatReader(
        "Live recording", (LIVE_SUFFIX,), lambda path, _: read_live_file(path), "sequence", True
    ),
    FormatReader("Fibre recording", (".pcle",), lambda path, _: read_npz(path), "arrays", True),
    FormatReader("NumPy archive", (".npz",), lambda path, _: read_npz(path), "arrays", True),
    FormatReader("NumPy array", (".npy",), lambda path, _: read_npy(path), "arrays"),
    FormatReader("MATLAB file", (".mat",), lambda path, _: read_mat(path), "arrays", True),
    FormatReader(
        "Table", (".csv", ".tsv", ".txt"), lambda path, _: ArrayFile(read_table(path)), "table"
    ),
)
READERS_BY_SUFFIX = {suffix: reader for reader in READERS for suffix in reader.suffixes}


def list_suffixes(*categories: Category) -> tuple[str, ...]:
    """List the suffixes of the readers in `categories`, or of all readers if none is given."""
    readers = (reader for reader in READERS if not categories or reader.category in categories)
    return tuple(suffix for reader in readers for suffix in reader.suffixes)


def find_reader(path: Path) -> FormatReader | None:
    """Return the reader for the suffix of `path`. Without a known suffix, it may still be DICOM."""
    reader = READERS_BY_SUFFIX.get(path.suffix.lower())
    return reader or (DICOM_READER if has_dicom_magic(path) else None)


def is_video_file(path: Path) -> bool:
    """Return whether `path` is a video, or a readable DICOM file that embeds one."""
    if find_reader(path) is DICOM_READER:
        with suppress(FileError):
            return read_dicom_header(path).codec == "video"
    return path.suffix.lower() in VIDEO_SUFFIXES


def open_frame_files(paths: Sequence[Path]) -> ImageSequence:
    """Open image or DICOM files of one frame each as one sequence."""
    if find_reader(paths[0]) is DICOM_READER:
        return open_image_files(paths, open_dicom)
    return open_image_files(paths)


def get_reader(path: Path) -> FormatReader:
    """Return the reader for `path`, or raise `FileError` if there is none."""
    if reader := find_reader(path):
        return reader
    if path.suffix.lower() in VENDOR_STUDY_SUFFIXES:
        raise FileError(
            f"{path.name} is a vendor's closed study file; export a clip or stills from the"
            " vendor's software and open those."
        )
    raise FileError(
        f"{path.name} is not a supported type of file; if it is a vendor's study, export a clip"
        " or stills from the vendor's software."
    )
