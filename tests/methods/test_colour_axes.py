import numpy as np
import pytest
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr.core.channels import create_channels


def acquire_channels(probe, planes):
    """Return one frame of signals, (1, n, c), and the reference, (h, w, c)."""
    return probe.acquire_signals(np.float32(planes)).T[None], np.moveaxis(planes, 0, -1)


def reconstruct_channels(probe, kind, signals, channels=None):
    recording = sr.Recording("signals", signals, layout=probe.bundle, channels=channels)
    if kind == "pcle":
        frames = sr.Result(recording, "delaunay")[0][None]
        recording = sr.Recording(kind, frames, mask=probe.bundle.field, channels=channels, pitch=3)
    return sr.Result(recording, "live")[0]


@pytest.mark.parametrize("kind", ["signals", "pcle"])
def test_rgb_is_better_than_separate_channels(kind, moving_probe):
    """On average: a single crop of interpolated pCLE can lose 0.1 dB."""
    image, gains = data.immunohistochemistry() / 255, []
    for top, left in np.ndindex(3, 3):
        planes = np.moveaxis(image[160 * top :, 160 * left :][:160, :160], -1, 0)
        signals, reference = acquire_channels(moving_probe, planes)
        joint, separate = (
            reconstruct_channels(moving_probe, kind, signals, channels)
            for channels in (None, create_channels(3))
        )
        gains.append(np.subtract(*moving_probe.compute_psnrs([joint, separate], [reference] * 2)))
    assert np.mean(gains) > 0.1


@pytest.mark.parametrize("kind", ["signals", "pcle"])
@pytest.mark.parametrize(("channel_count", "step"), [(2, 0), (3, 60), (5, 0)])
def test_dyes_are_never_mixed(kind, channel_count, step, moving_probe):
    """Three unnamed channels count as RGB, but these show different structures."""
    planes = moving_probe.render_sequence((step, step), channel_count)
    signals, _ = acquire_channels(moving_probe, planes)
    expected = reconstruct_channels(moving_probe, kind, signals[..., 1])
    actual = reconstruct_channels(moving_probe, kind, signals)
    np.testing.assert_allclose(actual[..., 1], expected, atol=2e-3)
