import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.imaging.full_scale import estimate_full_scale
from napari_pcle_sr.io.load import load_recording
from napari_pcle_sr.io.load_options import LoadOptions


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
@pytest.mark.parametrize(
    ("peak", "expected"), [(3, 255), (255, 255), (256, 1023), (3500, 4095), (40_000, 65_535)]
)
def test_whole_values_give_their_bit_depth_in_any_dtype(dtype, peak, expected):
    assert estimate_full_scale(np.array([[0, peak]], dtype)) == expected


@pytest.mark.parametrize(
    ("peak", "expected"), [(0, 1), (0.3, 1), (1.1, 1), (260.5, 255), (1e-6, 1e-6), (2.5, 2.5)]
)
def test_fractional_values_may_overshoot(peak, expected):
    assert estimate_full_scale(np.array([[np.nan, np.inf, peak]])) == expected


def test_psnr_is_independent_of_the_container_and_follows_the_override():
    frames = np.random.default_rng(0).integers(40, 220, (1, 24, 24, 3), np.uint8)

    def compute_psnr(values, **options):
        recording = load_recording(values, LoadOptions(kind="capsule", whole_frame=True, **options))
        return sr.Comparison(recording, ["bicubic"], self_test=True)[0].score_rows[0]["PSNR"]

    expected, frames_12_bit = compute_psnr(frames), frames * np.uint16(16)
    assert compute_psnr(frames_12_bit) == pytest.approx(expected, abs=0.1)
    assert compute_psnr(frames_12_bit, full_scale=40_950) == pytest.approx(expected + 20, abs=0.1)
