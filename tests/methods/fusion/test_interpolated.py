import numpy as np
import pytest
from scipy import ndimage

import napari_pcle_sr as sr

parametrise_methods = pytest.mark.parametrize("method", ["cart", "live", "fusion"])


@parametrise_methods
def test_overlays_and_repeats_are_preserved(moving_probe, method):
    frames = moving_probe.interpolate_frames(
        moving_probe.acquire_signals(moving_probe.render_sequence((2, 4), 3))
    )
    frames[:, 2:6, 2:6] = 40 * np.arange(6)[:, None, None]  # a burnt-in clock
    images = sr.enhance(frames, method)
    outside = ~ndimage.binary_dilation(moving_probe.bundle.field, iterations=2)
    np.testing.assert_array_equal(images[:, outside], frames[:, outside])
    np.testing.assert_array_equal(
        images[::2, moving_probe.interior_mask], images[1::2, moving_probe.interior_mask]
    )
    assert np.abs(images - frames)[:, moving_probe.interior_mask].mean() > 1


def test_repeats_do_not_increase_support(moving_probe):
    frames = moving_probe.interpolate_frames(
        moving_probe.acquire_signals(moving_probe.render_sequence((2, 4), 3))
    )
    assert sr.Result(sr.Recording(sr.Kind.PCLE, frames), "fusion").support(3)[80, 80] < 3.3
    np.testing.assert_allclose(sr.enhance(frames)[::2], sr.enhance(frames[::2]), atol=1e-3)


@parametrise_methods
def test_noise_free_dark_frames_gain_no_texture(moving_probe, method):
    smooth_images = [
        20 + 8 * ndimage.gaussian_filter(reference, 8) / reference.std()
        for reference in moving_probe.render_sequence((2, 4), 4)
    ]
    frames = (np.stack(smooth_images) * moving_probe.bundle.field).round().astype(np.uint8)
    input_roughness, output_roughness = (
        ndimage.laplace(np.float32(sequence[1]))[moving_probe.interior_mask].std()
        for sequence in (frames, sr.enhance(frames, method))
    )
    assert output_roughness < input_roughness


@pytest.mark.parametrize("shape", [(1, 1), (9, 13), (61, 47, 4), (2, 30, 33), (3, 760, 790)])
def test_arbitrary_shapes_are_supported_and_alpha_is_preserved(shape):
    frames = np.random.default_rng(0).integers(60_000, size=shape, dtype=np.uint16)
    if shape[-1] == 4:
        frames[4:, :, 3] = 65_535  # mostly opaque, so alpha and not a fourth channel
    images = sr.enhance(frames)
    assert images.shape == shape
    assert np.isfinite(images).all()
    if shape[-1] == 4:
        np.testing.assert_array_equal(images[..., 3], frames[..., 3])
