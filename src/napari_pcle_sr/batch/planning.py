"""Find the recordings in files and directory trees, and assign each an output path."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_pcle_sr.batch import resume_manifest
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.io.directories import (
    RecordingFiles,
    is_unrelated_table,
    list_directory,
)
from napari_pcle_sr.io.frame_names import LAST_NUMBER_PATTERN
from napari_pcle_sr.io.readers import is_video_file, list_suffixes
from napari_pcle_sr.io.tree import iter_recordings


@dataclass(frozen=True)
class ConversionJob:
    """One recording, and the path of its output."""

    files: RecordingFiles
    output: Path
    label: str  # its name in messages
    is_optional: bool = False  # a table that is skipped if it does not load


def plan_conversions(
    inputs: Iterable[Path], output_directory: Path, suffix: str | None = None
) -> list[ConversionJob]:
    """Create a job for each recording, mirroring the inputs' names and directory structure.

    Parameters
    ----------
    inputs : iterable of Path
        Files, and directories to search recursively.
    output_directory : Path
    suffix : str, optional
        Of the outputs. Default: ".mp4" for video and ".tif" for everything else.

    Returns
    -------
    list of ConversionJob
    """
    paths = list(dict.fromkeys(path.resolve() for path in inputs))
    output_directory = output_directory.resolve()
    # Per recording: the output's stem, a qualified stem for name collisions, and the label.
    output_names: dict[RecordingFiles, tuple[Path, Path, Path]] = {}
    optional_recordings: set[RecordingFiles] = set()
    list_inputs = partial(_list_inputs, output_directory)
    for path in paths:
        recordings = list(iter_recordings(path, list_inputs)) if path.is_dir() else []
        data_recordings = [
            files for files in recordings if not is_unrelated_table(files[0])
        ] or recordings
        optional_recordings |= set(recordings) - set(data_recordings)
        recordings = recordings or [(path,)]  # an empty directory becomes a job that fails
        for files in recordings:
            root = path if len(recordings) > 1 and len(paths) == 1 else path.parent
            is_whole_directory = data_recordings == [files] and files[0] != path
            stem = Path(path.name) if is_whole_directory else _get_output_stem(files, root)
            parent_prefix = f"{path.parent.name}-" if stem.parent == Path() else ""
            qualified_stem = stem.with_name(f"{parent_prefix}{stem.name}-{files[0].suffix[1:]}")
            label = stem if is_whole_directory or len(files) > 1 else files[0].relative_to(root)
            output_names.setdefault(files, (stem, qualified_stem, label))

    def get_output_suffix(files: RecordingFiles) -> str:
        return suffix or (".mp4" if is_video_file(files[0]) else ".tif")

    # Some file systems ignore case.
    names = {
        files: f"{stem}{get_output_suffix(files)}".casefold()
        for files, (stem, *_) in output_names.items()
    }
    name_counts = Counter(names.values())
    required_name_counts = Counter(
        name for files, name in names.items() if files not in optional_recordings
    )
    qualified_counts = Counter(qualified_stem for _, qualified_stem, _ in output_names.values())
    sources = {str(path).casefold() for files in output_names for path in files}
    jobs: dict[str, ConversionJob] = {}
    for files, (stem, qualified_stem, label) in output_names.items():
        has_collision = (name_counts if files in optional_recordings else required_name_counts)[
            names[files]
        ] > 1
        if len(files) > 1 and qualified_counts[qualified_stem] > 1:  # two series in one directory
            qualified_stem = stem.with_name(files[0].name.replace(".", "-"))
        name = f"{qualified_stem if has_collision else stem}{get_output_suffix(files)}"
        job = ConversionJob(
            files, output_directory / name, str(label), files in optional_recordings
        )
        if str(job.output).casefold() in sources:
            raise InputError(f"{name} is an input, and is never overwritten; choose another -o.")
        if jobs.setdefault(name.casefold(), job) is not job:
            raise InputError(
                f"Two inputs would both be written to {name}; convert them separately."
            )
    return list(jobs.values())


def _list_inputs(output_directory: Path, directory: Path) -> list[Path]:
    """List `directory` without `output_directory` and the outputs of earlier conversions."""
    entries = [path for path in list_directory(directory) if path != output_directory]
    if (directory / resume_manifest.MANIFEST_DIRECTORY).is_dir():
        return [path for path in entries if not resume_manifest.get_record_path(path).exists()]
    return entries


def _get_output_stem(files: RecordingFiles, root: Path) -> Path:
    """Name an image sequence by its common stem, or else by its directory."""
    first = files[0]
    stem = first.stem if first.suffix.lower() in list_suffixes() else first.name  # a DICOM UID
    name = stem if len(files) == 1 else LAST_NUMBER_PATTERN.sub("", stem).strip("-_ .()")
    if name or first.parent == root:
        return first.parent.relative_to(root) / (name or root.name)
    return first.parent.relative_to(root)
