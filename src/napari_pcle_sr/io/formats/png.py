"""Write PNG images."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.output_header import OutputHeader


def write_png(path: Path, images: Iterable[Array], header: OutputHeader) -> None:
    """Write one image to the file `path`, or several into a new directory `path`."""
    import imagecodecs

    if is_directory := header.shape[0] > 1:
        path.mkdir()
    for index, image in enumerate(images):
        image_path = path / f"frame-{index:06}.png" if is_directory else path
        image_path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image), level=1))
