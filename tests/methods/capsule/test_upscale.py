import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation, gaussian_filter
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr.core import progress
from napari_pcle_sr.core.errors import CancelledError
from napari_pcle_sr.core.frames import to_grey
from napari_pcle_sr.imaging.bicubic import downsample_frame
from napari_pcle_sr.imaging.compression import estimate_compression
from napari_pcle_sr.imaging.frame_change import RGB_TO_YCBCR
from napari_pcle_sr.methods.capsule import dictionaries, luminance
from napari_pcle_sr.weights import load_weights

LEARNED_METHODS = ["yang", "elad", "adpl", "adpl-ar", "live"]
SHARP_IMAGE = data.camera()[80:224, 180:324]
TISSUE_IMAGE = data.immunohistochemistry()[200:296, 200:296] // 2 + 50
DISC_MASK = np.hypot(*(np.indices((96, 96)) - 47.5)) < 40


def compress_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def compute_psnr_gain(low_resolution, reference, method, scale=3):
    actual, bicubic = (
        sr.psnr(sr.upscale(low_resolution, scale, name), reference, 255)
        for name in (method, "bicubic")
    )
    return actual - bicubic


def test_shipped_weights_rank_as_published():
    gains = {
        method: compute_psnr_gain(downsample_frame(SHARP_IMAGE, 3), SHARP_IMAGE, method)
        for method in LEARNED_METHODS
    }
    assert min(gains.values()) > 0.9
    assert gains["adpl-ar"] > max(gains["yang"], gains["elad"])
    assert gains["live"] > gains["adpl-ar"] + 0.5


@pytest.mark.parametrize("scale", [2, 4])
def test_live_supports_scales_2_and_4(scale):
    assert compute_psnr_gain(downsample_frame(SHARP_IMAGE, scale), SHARP_IMAGE, "live", scale) > 1.2


@pytest.mark.parametrize(
    ("method", "scale", "message"),
    [("live", 5, "2, 3 or 4"), ("adpl", 2, "pcle-sr train"), ("bicubic", -1, "scale must be >= 1")],
)
def test_unsupported_scale_is_rejected(method, scale, message):
    with pytest.raises(sr.InputError, match=message):
        sr.upscale(SHARP_IMAGE, scale, method)


def test_compression_estimate_finds_block_grid_offset():
    strengths = [
        estimate_compression(to_grey(compress_jpeg(SHARP_IMAGE, quality))).strength
        for quality in (90, 75, 40)
    ]
    assert estimate_compression(to_grey(SHARP_IMAGE)).strength < 0.3 < strengths[0]
    assert strengths[0] < strengths[1] / 2 < strengths[2] / 4
    cropped = estimate_compression(to_grey(compress_jpeg(SHARP_IMAGE, 40))[3:, 6:])
    assert cropped.origin == (5, 2)
    assert cropped.strength == pytest.approx(strengths[2], rel=0.2)


@pytest.mark.parametrize("method", ["adpl-ar", "live"])
def test_blocking_artefacts_are_reduced(method):
    reference = gaussian_filter(data.immunohistochemistry()[:192, :192, 0], 3)
    low_resolution = compress_jpeg(downsample_frame(reference, 3), 40)
    actual, bicubic = (
        np.abs(np.diff(to_grey(sr.upscale(low_resolution, 3, name))))
        for name in (method, "bicubic")
    )
    assert actual[:, 23::24].mean() < 0.85 * bicubic[:, 23::24].mean()
    assert compute_psnr_gain(low_resolution, reference, method) > 0.2


@pytest.mark.parametrize("method", ["adpl-ar", "live"])
def test_colour_does_not_shift(method):
    frame = TISSUE_IMAGE[:48, :48].astype(np.float32)
    change = (sr.upscale(frame, 3, method) - sr.upscale(frame, 3, "bicubic")) @ RGB_TO_YCBCR.T
    assert change[..., 0].std() > 0.3
    assert abs(change[..., 0].mean()) < 0.05
    assert np.abs(change[..., 1:]).max() < 1e-3


@pytest.mark.parametrize("method", ["adpl", "live"])
def test_border_has_no_halo_and_text_gets_no_detail(method):
    image = Image.fromarray(np.uint8(180) * DISC_MASK)
    ImageDraw.Draw(image).text((1, 0), "12", 255)
    actual, bicubic = (sr.upscale(np.asarray(image), 3, name) for name in (method, "bicubic"))
    dilated_mask = binary_dilation(DISC_MASK, iterations=4).repeat(3, 0).repeat(3, 1)
    assert bicubic[dilated_mask].max() > 190
    assert actual[dilated_mask].max() <= 181
    assert bicubic[~dilated_mask].max() > 200
    np.testing.assert_allclose(actual[~dilated_mask], bicubic[~dilated_mask], atol=1)


@pytest.mark.parametrize(
    ("dtype", "white_level"),
    [("u2", 65535), ("u2", 4095), (">u2", 65535), ("i2", 4095), ("f2", 1), ("f4", 1), ("f8", 255)],
)
def test_result_is_independent_of_dtype(dtype, white_level):
    frame = compress_jpeg(TISSUE_IMAGE[:48, :48], 60)
    image = sr.upscale((frame * (white_level / 255)).astype(dtype))
    assert image.dtype.name == np.dtype(dtype).name
    np.testing.assert_allclose(image * (255 / white_level), sr.upscale(frame), atol=1.2)


def test_alpha_is_upscaled_by_bicubic_only():
    frame = np.dstack([TISSUE_IMAGE, SHARP_IMAGE[:96, :96]])[:40, :40]
    image = sr.upscale(frame)
    np.testing.assert_array_equal(image[..., :3], sr.upscale(frame[..., :3]))
    np.testing.assert_allclose(image[..., 3], sr.upscale(frame[..., 3], 3, "bicubic"), atol=1)


@pytest.mark.parametrize("method", LEARNED_METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (13, 1, 3)])
def test_tiny_frames_are_supported(method, shape):
    frame = np.random.default_rng(0).random(shape, np.float32)
    image = sr.upscale(frame, 3, method)
    assert image.shape == (3 * shape[0], 3 * shape[1], *shape[2:])
    assert image.mean() == pytest.approx(frame.mean(), abs=0.1)


@pytest.mark.parametrize("method", ["adpl-ar", "live"])
def test_nan_pixel_affects_only_its_neighbourhood(method):
    frame = SHARP_IMAGE[:40, :40] / 255
    clean = sr.upscale(frame, 3, method)
    frame[5, 5] = np.nan
    np.testing.assert_allclose(sr.upscale(frame, 3, method)[45:], clean[45:], atol=0.01)


@pytest.mark.parametrize("method", ["adpl-ar", "live"])
def test_tiled_result_matches_untiled(method, monkeypatch):
    frame = downsample_frame(SHARP_IMAGE, 2)
    untiled = sr.upscale(frame, 3, method)
    monkeypatch.setattr(dictionaries, "MAX_TILE_PIXELS", 40)
    monkeypatch.setattr("napari_pcle_sr.networks.tiling.STRIP_PIXELS", 1)
    assert sr.psnr(sr.upscale(frame, 3, method), untiled, 255) > 55


def test_repeats_are_computed_once_and_keep_their_overlays(monkeypatch):
    frames = np.stack([TISSUE_IMAGE, TISSUE_IMAGE[::-1]]).repeat(3, 0) * DISC_MASK[..., None]
    frames[:, 2:4, 2:8] = 40 * np.arange(6)[:, None, None, None]
    calls = []
    monkeypatch.setattr(
        luminance, "estimate_compression", lambda x: calls.append(x) or estimate_compression(x)
    )
    images = sr.upscale(frames)
    assert len(calls) == 2
    np.testing.assert_array_equal(images[1, 30:], images[0, 30:])
    np.testing.assert_allclose(images[:, :20], sr.upscale(frames, 3, "bicubic")[:, :20], atol=1)


def test_live_flickers_less_than_bicubic_under_translation():
    scene = gaussian_filter(data.immunohistochemistry()[:200, :200, 0], 1)
    frames = np.stack([compress_jpeg(scene[i : i + 96, i : i + 96], 75) for i in range(6)])

    def measure_flicker(method):
        images = sr.upscale(frames, 3, method).astype(float)
        return np.abs(images[1:, :-3, :-3] - images[:-1, 3:, 3:])[:, 9:-9, 9:-9].mean()

    assert measure_flicker("live") < measure_flicker("bicubic")


@pytest.mark.parametrize("method", ["yang", "adpl-ar"])
def test_work_can_be_cancelled_within_a_frame(method):
    def cancel_during_coding(stage, done, total):
        if stage == "Coding patches" and done:
            raise CancelledError

    with progress.observe_progress(cancel_during_coding), pytest.raises(CancelledError):
        sr.upscale(SHARP_IMAGE, 3, method)


def test_inconsistent_dictionary_shapes_are_rejected(tmp_path):
    weights = load_weights("capsule-elad")
    tensors = weights.tensors | {"partners": weights.tensors["partners"][1:]}
    replace(weights, tensors=tensors).save(path := tmp_path / "cut.safetensors")
    with pytest.raises(sr.InputError, match=r"cut\.safetensors is damaged"):
        sr.upscale(SHARP_IMAGE, 3, "elad", weights=path)
