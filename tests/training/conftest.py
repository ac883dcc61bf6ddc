import numpy as np
import pytest
from PIL import Image

import napari_pcle_sr as sr
from napari_pcle_sr import samples


@pytest.fixture
def recipe(tmp_path):
    """A short run on four images, in a directory whose name must not reach any output."""
    (image_directory := tmp_path / "Jane Doe").mkdir()
    for index, image in enumerate(np.split(np.uint8(255 * samples.tissue()), 4)):
        Image.fromarray(image).save(image_directory / f"{index}.png")
    return sr.Recipe(sr.Kind.SIGNALS, "live", (image_directory,), steps=5, batch=2)
