"""Group a directory's files into recordings, and find their companion files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.io.formats.dicom import group_dicom_series, select_dicom_series
from napari_pcle_sr.io.formats.images import IMAGE_SUFFIXES, open_image
from napari_pcle_sr.io.formats.tables import has_position_headers
from napari_pcle_sr.io.frame_names import (
    LAST_NUMBER_PATTERN,
    get_lowercase_name,
    group_frame_files,
    has_leading_counter,
    natural_sort_key,
    sort_frame_files,
)
from napari_pcle_sr.io.readers import (
    DICOM_READER,
    READERS_BY_SUFFIX,
    VENDOR_STUDY_SUFFIXES,
    find_reader,
    list_suffixes,
)
from napari_pcle_sr.io.reading import FileError, translate_read_errors

ARRAY_SUFFIXES = list_suffixes("arrays")
TABLE_SUFFIXES = list_suffixes("table")

# A companion file is named by its role, alone or joined to a prefix of a recording's name.
ROLE_KEYWORDS = {
    "flat": r"flat(?:[-_ ]?field)?|background|calib(?:ration)?",
    "dark": r"dark(?:[-_ ]?(?:frame|field))?",
    "positions": r"positions|layout",
    "reference": r"reference",
}
COMPANION_PATTERNS = {
    role: re.compile(rf"(?:(.+)[-_ .])?(?:{keywords})s?\d*|(?:{keywords})[-_ .](.+)")
    for role, keywords in ROLE_KEYWORDS.items()
}
KEYWORD_PATTERNS = {role: re.compile(keywords) for role, keywords in ROLE_KEYWORDS.items()}
ANY_KEYWORD_PATTERN = re.compile("|".join(ROLE_KEYWORDS.values()))
HIDDEN_PREFIXES = (".", "~$")
RecordingFiles = tuple[Path, ...]  # one file, or one image file per frame


class OrderedFiles(list[Path]):
    """The frame files of one recording, already in order. Sorting 50,000 again takes 0.5 s."""


def list_directory(directory: Path) -> list[Path]:
    """List the entries of `directory` in natural order, without hidden ones."""
    with translate_read_errors(directory, "a directory", ()):
        paths = sorted(directory.iterdir(), key=natural_sort_key)
    return [path for path in paths if not get_lowercase_name(path).startswith(HIDDEN_PREFIXES)]


def group_recordings(
    entries: list[Path], roles: Iterable[str] = tuple(ROLE_KEYWORDS)
) -> list[RecordingFiles]:
    """Group one directory's entries into recordings.

    Parameters
    ----------
    entries : list of Path
        In natural order, as from `list_directory`.
    roles : iterable of str, default all
        Companion files in these roles are excluded.

    Returns
    -------
    list of tuple of Path
        Images of one shape whose names differ only in their last number or their timestamp form
        one recording, and so do the stills of one DICOM series. A multi-file OME-TIFF is
        represented by its first file.
    """
    # Faster than `Path.stem` and `Path.suffix`, which matters with 50,000 frames.
    names = list(map(get_lowercase_name, entries))
    stems = [name.rpartition(".")[0] or name for name in names]
    images: list[Path] = []
    dicom_files: list[Path] = []
    recordings: list[RecordingFiles] = []
    ome_members: set[Path] = set()
    for path, name, stem in zip(entries, names, stems, strict=True):
        suffix = name[len(stem) :]
        reader = READERS_BY_SUFFIX.get(suffix) or find_reader(path)
        if not (reader or suffix in VENDOR_STUDY_SUFFIXES) or suffix == ".txt":
            continue
        if _is_companion(stem, stems, roles) or path.info.is_dir():
            continue
        if reader is DICOM_READER:
            dicom_files.append(path)
        elif ome_members and path.resolve() in ome_members:
            continue
        elif stem.endswith(".ome") and (members := _list_ome_members(path)):
            ome_members.update(members)
            recordings.append((path,))
        elif suffix in IMAGE_SUFFIXES:
            images.append(path)
        else:
            recordings.append((path,))
    for paths in group_frame_files(images):
        is_sequence = len(paths) > 1 and _have_same_frame_shape(paths)
        recordings += [tuple(paths)] if is_sequence else [(path,) for path in paths]
    recordings += group_dicom_series(dicom_files)
    return sorted(recordings, key=lambda files: natural_sort_key(files[0]))


def order_recording_files(paths: Sequence[Path]) -> RecordingFiles:
    """Put the files that a user selected as one recording in frame order."""
    if all(path.suffix.lower() in IMAGE_SUFFIXES for path in paths):
        return tuple(sort_frame_files(paths))
    if all(find_reader(path) is DICOM_READER for path in paths):
        return select_dicom_series(sorted(paths, key=natural_sort_key))
    raise InputError(
        "Only image files, or DICOM stills, can be opened together; open one recording at a time."
    )


def find_directory_recording(directory: Path) -> tuple[RecordingFiles, tuple[str, ...]]:
    """Return the files of the single recording in `directory`, and notes on their selection."""
    entries = list_directory(directory)
    recordings = group_recordings(entries)
    subdirectories = [
        path for path in entries if path.info.is_dir() and not _is_companion(path.name.lower(), [])
    ]
    frame_directories = [path for path in subdirectories if path.name.lower() == "frames"]
    has_no_data = all(is_unrelated_table(files[0]) for files in recordings)
    if frame_directories or (
        has_no_data and len(subdirectories) == 1 and not subdirectories[0].is_symlink()
    ):
        return find_directory_recording((frame_directories or subdirectories)[0])
    if not recordings and (flat := find_companion(directory, "", "flat")):
        return (flat,), ("The directory holds a flat field and no frames.",)
    if not recordings:
        qualifier = " of its own" if subdirectories else ""
        raise FileError(f"{directory.name} holds no recording{qualifier}.")
    recordings = [files for files in recordings if not is_unrelated_table(files[0])] or recordings
    if len(recordings) == 1:
        return recordings[0], ()
    paths = [path for files in recordings for path in files]
    if all(find_reader(path) is DICOM_READER for path in paths):
        return select_dicom_series(paths), ()
    if all(path.suffix.lower() in IMAGE_SUFFIXES for path in paths):
        return _select_image_sequence(directory, recordings)
    raise FileError(f"{directory.name} holds {len(recordings):,} recordings; open one of them.")


def _select_image_sequence(
    directory: Path, recordings: list[RecordingFiles]
) -> tuple[RecordingFiles, tuple[str, ...]]:
    """Select the only sequence among groups of images. A second one may be another patient's."""
    longest, *others = sorted(recordings, key=len, reverse=True)
    paths = [files[0] for files in recordings]
    if len(longest) == 1 and has_leading_counter(paths) and _have_same_frame_shape(paths):
        return tuple(paths), ("The images are in the order of their first numbers.",)
    has_second_sequence = any(
        len(files) > 1
        or (
            LAST_NUMBER_PATTERN.search(files[0].stem)
            and _have_same_frame_shape([*files, longest[0]])
        )
        for files in others
    )
    if len(longest) > len(others) and not has_second_sequence:
        return longest, (f"Images outside the numbered sequence are skipped: {len(others):,}.",)
    raise FileError(
        f"{directory.name} holds {len(recordings):,} recordings; select the files of one, or move"
        " them to a directory of their own."
    )


def is_unrelated_table(path: Path) -> bool:
    """Return whether `path` is a table with no fibre positions in or beside it, such as a log."""
    if path.suffix.lower() not in TABLE_SUFFIXES or has_position_headers(path):
        return False
    try:
        return find_companion(path.parent, path.stem, "positions") is None
    except InputError:
        return False


def find_recording_companion(files: RecordingFiles, role: str) -> Path | None:
    """Find the companion file in `role` beside `files`, or above a directory of frames."""
    if not files:
        return None
    first = files[0].absolute()
    companion = find_companion(first.parent, first.stem, role)
    is_frame_file = len(files) > 1 or first.stem.isdigit() or first.parent.name.lower() == "frames"
    if companion is None and is_frame_file:
        return find_companion(first.parent.parent, first.parent.name, role)
    return companion


def find_companion(directory: Path, recording_stem: str, role: str) -> Path | None:
    """Find the companion file whose name shares the longest prefix with `recording_stem`.

    Parameters
    ----------
    directory : Path
    recording_stem : str
    role : {"flat", "dark", "positions", "reference"}

    Returns
    -------
    Path or None

    Raises
    ------
    InputError
        If two files match equally well.
    """
    if role == "positions":
        suffixes = list_suffixes("arrays", "table")
    else:
        suffixes = (*list_suffixes("image", "video"), ".npy")
    recording_stem = recording_stem.lower()
    # Filter strings before creating paths: a directory may hold 50,000 frames.
    with translate_read_errors(directory, "a directory", ()):
        all_names = os.listdir(directory)  # noqa: PTH208
    has_match = KEYWORD_PATTERNS[role].search("/".join(all_names).lower())
    names = (
        [name for name in all_names if KEYWORD_PATTERNS[role].search(name.lower())]
        if has_match
        else []
    )
    by_prefix_length: dict[int, list[Path]] = defaultdict(list)
    for path in (
        directory / name for name in sorted(names) if not name.startswith(HIDDEN_PREFIXES)
    ):
        match = COMPANION_PATTERNS[role].fullmatch(stem := path.stem.lower())
        if match and stem != recording_stem and path.suffix.lower() in suffixes:
            prefix = match[1] or match[2] or ""
            if _has_prefix(recording_stem, prefix):
                by_prefix_length[len(prefix)].append(path)
    if not by_prefix_length:
        return None
    first, *others = by_prefix_length[max(by_prefix_length)]
    if others:
        raise InputError(f"Both {first.name} and {others[0].name} match; set {role} to one.")
    return first


def _has_prefix(name: str, prefix: str) -> bool:
    """Test that `name` starts with `prefix`, and that `prefix` does not end inside a number."""
    splits_number = prefix[-1:].isdigit() and name[len(prefix) :][:1].isdigit()
    return name.startswith(prefix) and not splits_number


def _is_companion(
    stem: str, sibling_stems: list[str], roles: Iterable[str] = tuple(ROLE_KEYWORDS)
) -> bool:
    """Test whether `stem` names a companion of the directory or of one of its recordings."""
    if not ANY_KEYWORD_PATTERN.search(stem):
        return False
    for pattern in map(COMPANION_PATTERNS.__getitem__, roles):
        if match := pattern.fullmatch(stem):
            prefix = match[1] or match[2]
            recording_stems = (
                other for other in sibling_stems if other != stem and not pattern.fullmatch(other)
            )
            if not prefix or any(_has_prefix(other, prefix) for other in recording_stems):
                return True
    return False


def _list_ome_members(path: Path) -> tuple[Path, ...]:
    """List the other files of a multi-file OME-TIFF, or none if `path` is unreadable."""
    with suppress(InputError):
        return open_image(path).sources
    return ()


def _have_same_frame_shape(paths: list[Path]) -> bool:
    """Test that three sampled files are single frames of one shape, ignoring unreadable ones."""
    shapes = set()
    for path in {paths[0], paths[len(paths) // 2], paths[-1]}:
        try:
            shapes.add(open_image(path).frames.shape)
        except InputError:
            continue
    return len(shapes) <= 1 and all(shape[0] == 1 for shape in shapes)
