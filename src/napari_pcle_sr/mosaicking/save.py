"""Writing of mosaics to image files."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pcle_sr.core.atomic import FilePaths, guarded_write
from napari_pcle_sr.io.formats.images import TIFF_SUFFIXES
from napari_pcle_sr.io.save import check_suffix, write_frames

if TYPE_CHECKING:
    from napari_pcle_sr.mosaicking.stitching import Mosaic

MOSAIC_SUFFIXES = (*TIFF_SUFFIXES, ".png")
NO_MOSAIC_MESSAGE = "There is no mosaic: no two consecutive frames could be registered."


def save_mosaics(
    mosaics: "Iterable[Mosaic]",  # noqa: UP037
    path: str | Path,
    *,
    overwrite: bool = False,
    inputs: FilePaths = (),
) -> list[Path]:
    """Write each mosaic to a TIFF or PNG file.

    Parameters
    ----------
    mosaics : 'Iterable[Mosaic]'
        Consumed one at a time.
    path : str | Path
        Output path. With several mosaics, each stem gets its first and last frame index appended.
    overwrite : bool
        Whether to replace existing files, by default false.
    inputs : FilePaths
        Files that must never be overwritten.

    Returns
    -------
    list[Path]
        The paths written.
    """
    suffix = check_suffix(path := Path(path), MOSAIC_SUFFIXES)
    output_paths, inputs = list[Path](), list(inputs)
    with ExitStack() as stack:  # no file is published until all are written
        for mosaic, next_mosaic in pairwise(chain(mosaics, [None])):
            assert mosaic is not None
            stem, extension = path.name[: -len(suffix)], path.name[-len(suffix) :]
            name = f"{stem}-{mosaic.frames[0]:05}-{mosaic.frames[-1]:05}{extension}"
            output_paths.append(path.with_name(name) if output_paths or next_mosaic else path)
            partial_path = stack.enter_context(guarded_write(output_paths[-1], overwrite, inputs))
            write_frames(
                mosaic.image[None],
                partial_path,
                suffix,
                pixel_size=mosaic.pixel_size,
                channels=mosaic.channels,
            )
    return output_paths
