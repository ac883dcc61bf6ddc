"""The single-frame reconstruction that fusion starts from keeps spots, and adds no texture."""

import numpy as np
import pytest
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr.simulation.appearance import add_grain, add_spots


def test_faint_spots_are_kept(moving_probe):
    centres = 32.0 + 24 * np.argwhere(np.ones((5, 5)))[[1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23]]
    spots = np.zeros(moving_probe.bundle.shape, np.float32)
    add_spots(spots, centres, np.full(len(centres), 2.5), np.full(len(centres), 0.05))
    plain = moving_probe.acquire_signals(np.full((4, *spots.shape), 0.5))
    changed, unchanged = (
        sr.reconstruct(signals, moving_probe.bundle, "live")
        for signals in (plain + moving_probe.bundle.sampling(spots.reshape(1, -1)), plain)
    )
    assert (changed - unchanged)[:, *centres.astype(int).T].mean() > 0.3 * 0.05


def test_grain_beside_a_strong_edge_is_neither_amplified_nor_erased():
    columns = np.indices((192, 192))[1]
    scene = 0.45 + 0.33 * np.tanh((96 - columns) / 6)
    frame = np.rint(255 * add_grain(np.random.default_rng(0), scene, 0.02, 1.2)).astype(np.uint8)
    output = sr.enhance(frame, "live", mask=np.ones(frame.shape, bool))
    input_grain, output_grain = (
        (image - ndimage.gaussian_filter(image, 4))[16:-16, 16:64].std()
        for image in (np.float32(frame), output)
    )
    assert 0.3 < output_grain / input_grain < 1


def test_speckle_is_treated_alike_whatever_the_rest_of_the_frame_shows():
    speckle = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(128, 512)), 1.2)
    levels = np.where(np.arange(512) < 176, 200, 12)
    bright, mostly_dark = (
        sr.enhance(np.float32(level * (1 + 0.12 * speckle)), "live", mask=np.ones((128, 512), bool))
        for level in (200, levels)
    )
    assert (bright - mostly_dark)[:, :64].std() < 0.1 * (200 * 0.12 * speckle).std()


@pytest.mark.parametrize("method", ["live", "fusion"])
def test_small_cores_give_no_halo_beside_bars(moving_probe, method):
    rng, bundle = np.random.default_rng(0), moving_probe.bundle
    rows, columns = np.moveaxis(bundle.positions + rng.uniform(-3, 3, (7, 1, 2)), 2, 0)
    is_bar = (abs(columns - 80) < 30) & (abs(rows - 80) < 30) & ((columns + rows / 5) % 12 < 5)
    signals = np.float32(0.7 - 0.6 * is_bar + rng.normal(0, 0.004, is_bar.shape))
    image = sr.reconstruct(signals, bundle, method)[3]
    assert np.quantile(image[40:120, 40:120], 0.999) < 0.72
