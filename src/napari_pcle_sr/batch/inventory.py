"""Find the files of an archive that a run neither converted nor used."""

from collections.abc import Iterable
from pathlib import Path

from napari_pcle_sr.batch import resume_manifest
from napari_pcle_sr.io.directories import HIDDEN_PREFIXES
from napari_pcle_sr.io.frame_names import natural_sort_key


def list_unused_files(
    inputs: Iterable[Path], output_directory: Path, used_paths: Iterable[Path]
) -> list[Path]:
    """List the files, and links to directories, under `inputs` that are not in `used_paths`.

    Parameters
    ----------
    inputs : iterable of Path
        Those that are directories are searched recursively.
    output_directory : Path
        Not searched. Hidden entries and the outputs of earlier runs are left out too.
    used_paths : iterable of Path
        Absolute paths.

    Returns
    -------
    list of Path
        Each starts with its item of `inputs`.
    """
    excluded_paths, unused_paths = {*used_paths, output_directory.resolve()}, []
    for root in filter(Path.is_dir, dict.fromkeys(inputs)):
        for directory, directory_names, file_names in (resolved_root := root.resolve()).walk():
            has_records = resume_manifest.MANIFEST_DIRECTORY in directory_names
            for names in (directory_names, file_names):  # `walk` skips the removed directories
                names[:] = (
                    path.name
                    for path in sorted(map(directory.joinpath, names), key=natural_sort_key)
                    if not path.name.startswith(HIDDEN_PREFIXES)
                    and path not in excluded_paths
                    and not (has_records and resume_manifest.get_record_path(path).exists())
                )
            unused_paths += [root / directory.relative_to(resolved_root) / n for n in file_names]
    return unused_paths
