import numpy as np
import pytest
from PIL import Image
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr.imaging.bicubic import downsample_frame


@pytest.mark.parametrize(
    ("method", "scale", "steps"),
    [("yang", 2, 5), ("elad", 4, 8), ("adpl", 4, 8), ("adpl-ar", 2, 8), ("live", 3, 40)],
)
def test_trained_method_exceeds_bicubic_psnr_on_held_out_image(method, scale, steps, tmp_path):
    Image.fromarray(data.astronaut()[:256, 100:356]).save(image_path := tmp_path / "astronaut.png")
    recipe = sr.Recipe(sr.Kind.CAPSULE, method, [image_path], steps=steps, batch=4, scale=scale)
    points = []
    weights_path = sr.train(recipe, tmp_path / "weights.safetensors", points.append)
    reference = data.camera()[80:224, 180:324]
    image = downsample_frame(reference, scale)
    trained_psnr = sr.psnr(sr.upscale(image, scale, method, weights=weights_path), reference, 255)
    assert trained_psnr > sr.psnr(sr.upscale(image, scale, "bicubic"), reference, 255) + 0.3
    assert np.isfinite(points[-1].validation)
