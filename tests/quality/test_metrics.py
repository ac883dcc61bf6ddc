import numpy as np
import pytest
from skimage import data, metrics

import napari_pcle_sr as sr

REFERENCE = data.immunohistochemistry()[:90, :130]
NOISY = (
    (REFERENCE + np.random.default_rng(0).normal(0, 12, REFERENCE.shape))
    .clip(0, 255)
    .astype(np.uint8)
)
SSIM_OPTIONS = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}


def test_scores_equal_scikit_images():
    ssim = metrics.structural_similarity(NOISY, REFERENCE, channel_axis=2, **SSIM_OPTIONS)
    assert sr.ssim(NOISY, REFERENCE, 255) == pytest.approx(ssim, abs=1e-4)
    assert sr.psnr(NOISY, REFERENCE, 255) == pytest.approx(
        metrics.peak_signal_noise_ratio(REFERENCE, NOISY)
    )


def test_a_mask_selects_the_scored_pixels():
    image, reference, mask = NOISY[..., 0], REFERENCE[..., 0], np.tri(90, 130, dtype=bool)
    ssim_map = metrics.structural_similarity(image, reference, full=True, **SSIM_OPTIONS)[1]
    assert sr.ssim(image, reference, 255, mask) == pytest.approx(ssim_map[mask].mean(), abs=1e-4)
    assert sr.psnr(np.where(mask, reference, image), reference, 255, mask) == np.inf


def test_a_reference_of_another_shape_is_rejected():
    with pytest.raises(sr.InputError, match=r"must equal image\.shape"):
        sr.psnr(NOISY, REFERENCE[1:], 255)
