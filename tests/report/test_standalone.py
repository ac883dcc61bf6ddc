from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from napari_pcle_sr.report.standalone import encode_data_uri


@pytest.mark.parametrize("width", [16383, 16384])
def test_long_image_is_encoded_losslessly(width):
    image = np.random.default_rng(0).integers(0, 256, (2, width, 3), np.uint8)
    header, payload = encode_data_uri(image).split(",")
    decoded = Image.open(BytesIO(b64decode(payload)))
    assert header == f"data:{decoded.get_format_mimetype()};base64"
    np.testing.assert_array_equal(decoded, image)
