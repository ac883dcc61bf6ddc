import numpy as np
import pytest
import torch

from napari_pcle_sr.methods.fusion.consistency import preserve_brightness
from napari_pcle_sr.methods.fusion.merge import FrameWindow
from napari_pcle_sr.methods.fusion.robustness import compute_comparison_features

SIZE = 128
CELL_MASK = np.hypot(*(np.indices((SIZE, SIZE)) - 64)) <= 5


def constrain_correction(correction, displacement_px, cell_trace=0):
    """Apply `preserve_brightness` in a window of noisy frames, whose cell follows `cell_trace`."""
    frames = np.random.default_rng(1).normal(0.5, 0.03, (9, SIZE, SIZE))
    frames[4:] += cell_trace * CELL_MASK
    frames[1:] = np.roll(frames[1:], -displacement_px, 2)
    flows = torch.zeros(1, 9, 2, 4, 4)
    flows[:, 1:, 0] = 2 * displacement_px / SIZE
    half_resolution, features = compute_comparison_features(torch.tensor(frames).float()[None])
    window = FrameWindow(None, half_resolution[:, 0], features, flows)
    fused, mask = torch.tensor(correction).float()[None], torch.ones(SIZE // 4, SIZE // 4)
    return preserve_brightness(fused, torch.zeros_like(fused), window, mask)[0].numpy()


@pytest.mark.parametrize("displacement_px", [0, 1, 20])
def test_no_network_output_can_dim_a_cell(displacement_px):
    noise = np.random.default_rng(0).normal(0, 0.02, CELL_MASK.shape)
    corrections = constrain_correction(noise - 0.06 * CELL_MASK, displacement_px)
    assert abs(corrections[CELL_MASK].mean()) < 0.25 * 0.06


def test_cell_that_brightens_in_later_frames_does_not_show_early():
    noise = np.random.default_rng(0).normal(0, 0.02, CELL_MASK.shape)
    active, quiet = (
        constrain_correction(noise + 0.008 * CELL_MASK, 20, trace)
        - constrain_correction(noise, 20, trace)
        for trace in (0.06, 0)
    )
    assert active[CELL_MASK].mean() < 0.5 * quiet[CELL_MASK].mean()


def test_detail_is_kept_at_rest():
    stripes = np.broadcast_to(np.sin(np.arange(SIZE) * 2 * np.pi / 4), CELL_MASK.shape)
    assert constrain_correction(stripes, 0).std() > 0.9 * stripes.std()


def test_correction_of_noise_is_kept_in_motion():
    noise = np.random.default_rng(0).normal(0, 0.02, CELL_MASK.shape)
    assert (constrain_correction(noise, 20) - noise).std() < 0.1 * noise.std()
