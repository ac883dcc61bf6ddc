"""The table of frame writers, which feeds `save`, the file dialogs and the manifest's test."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.formats.images import TIFF_SUFFIXES
from napari_pcle_sr.io.formats.mp4 import write_mp4
from napari_pcle_sr.io.formats.png import write_png
from napari_pcle_sr.io.formats.tiff import write_imagej_tiff, write_ome_tiff
from napari_pcle_sr.io.output_header import OutputHeader

OME_TIFF_SUFFIXES = (".ome.tif", ".ome.tiff")


@dataclass(frozen=True)
class FormatWriter:
    """One format that frames can be saved in.

    Attributes
    ----------
    name : str
        The label in file dialogs.
    suffixes : tuple of str
        In lower case, with the dot. The first is the default.
    function : callable
        Called as `function(path, images, header)`.
    max_bit_depth : int or None
        Frames are quantised to at most this many bits. None keeps their dtype.
    in_manifest : bool
        Whether napari.yaml offers the suffixes for saving a layer.
    """

    name: str
    suffixes: tuple[str, ...]
    function: Callable[[Path, Iterable[Array], OutputHeader], None]
    max_bit_depth: int | None = None
    in_manifest: bool = False


WRITERS = (
    FormatWriter("TIFF stack", TIFF_SUFFIXES, write_imagej_tiff, in_manifest=True),
    FormatWriter("OME-TIFF", OME_TIFF_SUFFIXES, write_ome_tiff),
    FormatWriter("PNG images", (".png",), write_png, max_bit_depth=16),
    FormatWriter("MP4 video", (".mp4",), write_mp4, max_bit_depth=8, in_manifest=True),
)
WRITERS_BY_SUFFIX = {suffix: writer for writer in WRITERS for suffix in writer.suffixes}


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, which has two parts for OME-TIFF."""
    double_suffix = "".join(path.suffixes[-2:]).lower()
    return double_suffix if double_suffix in OME_TIFF_SUFFIXES else path.suffix.lower()
