import numpy as np
import pytest

from napari_pcle_sr import InputError, LoadOptions, save


@pytest.mark.parametrize("pixel_size", [5e-7, 5e-4, 1e12])
def test_pixel_size_in_another_unit_is_refused(tmp_path, pixel_size):
    with pytest.raises(InputError, match=r"^pixel_size is in micrometres and must be from 0\.001"):
        LoadOptions(pixel_size=pixel_size)
    with pytest.raises(InputError, match=r"^pixel_size is in micrometres"):
        save(np.zeros((8, 8), np.uint8), tmp_path / "a.tif", pixel_size=pixel_size)
    assert not any(tmp_path.iterdir())
