import numpy as np
import pytest
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr.core.frames import LazyFrames
from napari_pcle_sr.imaging.fixed_pattern import FixedPatternEstimator

SIZE = 192
BUNDLE = sr.generate_layout(3900, SIZE)
ROWS, COLUMNS = np.indices((SIZE, SIZE))
DIRT_MASK = np.hypot(ROWS - 80, COLUMNS - 110) < 7
IS_DIRTY = np.hypot(*(BUNDLE.positions - (80, 110)).T) < 5
GAINS = 1 + 0.05 * np.random.default_rng(1).standard_normal(len(BUNDLE))


def create_scene(seed=0, sigma=2.5):
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(512, 512)), sigma)
    return 0.5 + 0.1 * texture / texture.std()


def render_images(scene, offsets):
    return np.stack(
        [
            ndimage.affine_transform(scene, [1, 1], np.add(offset, 20), (SIZE, SIZE), order=1)
            for offset in offsets
        ]
    )


def create_pan(frame_count=24, step=(5, 9)):
    return render_images(create_scene(), np.outer(range(frame_count), step))


def acquire_signals(images, gains=GAINS, noise=0.02):
    clean = BUNDLE.sampling(np.float32(images).reshape(len(images), -1))
    return np.float32(clean * gains + np.random.default_rng(2).normal(0, noise, clean.shape))


def estimate_gains(signals):
    pattern = sr.Recording("signals", signals, layout=BUNDLE).fixed_pattern
    return None if pattern is None else pattern.gains.squeeze()


def test_gain_errors_are_reduced():
    assert np.std(GAINS / estimate_gains(acquire_signals(create_pan()))) < 0.025


def test_dirt_is_removed_from_signals():
    gains = estimate_gains(acquire_signals(create_pan() * (1 - 0.5 * DIRT_MASK), gains=1))
    assert gains[IS_DIRTY].mean() == pytest.approx(0.5, abs=0.05)


def test_dirt_is_removed_from_images_and_the_surround_is_kept():
    references = create_pan()
    frames = np.where(BUNDLE.field, references * (1 - 0.5 * DIRT_MASK), 0.9).astype(np.float32)
    corrected = sr.Recording("pcle", frames, mask=BUNDLE.field).corrected_signals
    errors = np.mean([corrected[i] - references[i] for i in range(len(frames))], 0)
    assert abs(errors[DIRT_MASK].mean()) < 0.025
    np.testing.assert_array_equal(corrected[3][~BUNDLE.field], frames[3][~BUNDLE.field])


def test_dead_fibres_are_interpolated():
    references, is_dead = create_pan(), np.arange(len(BUNDLE)) % 97 == 0
    recording = sr.Recording("signals", acquire_signals(references, 1 - is_dead), layout=BUNDLE)
    errors = recording.corrected_signals[5] - acquire_signals(references, 1, 0)[5]
    assert np.sqrt(np.mean(errors[is_dead] ** 2)) < 0.07


def test_each_channel_has_its_own_pattern():
    references = create_pan()
    dirty, clean = (acquire_signals(references * (1 - depth * DIRT_MASK), 1) for depth in (0.5, 0))
    gains = estimate_gains(np.stack([dirty, clean, 0 * clean], -1))
    np.testing.assert_allclose(gains[IS_DIRTY].mean(0), [0.5, 1, 1], atol=0.05)


def test_missing_signals_stay_missing():
    signals = acquire_signals(create_pan())
    signals[:, 100], signals[3, 200] = np.nan, np.inf
    corrected = sr.Recording("signals", signals, layout=BUNDLE).corrected_signals
    assert np.flatnonzero(~np.isfinite(corrected[3])).tolist() == [100, 200]
    assert not np.array_equal(corrected[3], signals[3], equal_nan=True)


@pytest.mark.parametrize("noise", [0.002, 0.03])
@pytest.mark.parametrize("sigma", [2, 6])
@pytest.mark.parametrize("jitter_px", [0, 0.5, 1.5])
def test_flashing_cells_at_rest_have_no_pattern(jitter_px, sigma, noise):
    rng = np.random.default_rng(3)
    images = render_images(create_scene(sigma=sigma), rng.normal(0, jitter_px, (60, 2)))
    for row, column in rng.uniform(20, SIZE - 20, (40, 2)):
        trace = np.convolve(rng.random(60) < 0.1, np.exp(-np.arange(9) / 3))[:60]
        images[:, np.hypot(ROWS - row, COLUMNS - column) < 5] *= 1 + trace[:, None]
    assert estimate_gains(acquire_signals(images, noise=noise)) is None


@pytest.mark.parametrize("period_px", [8, 14, 30])
def test_bar_target_that_barely_shifts_has_no_pattern(period_px):
    rows, columns = np.indices((256, 256))
    bars = np.where((rows // 64 + columns // 64) % 2, rows, columns) % period_px < period_px / 2
    offsets = np.random.default_rng(4).uniform(-2.5, 2.5, (40, 2))
    assert estimate_gains(acquire_signals(render_images(0.1 + 0.8 * bars, offsets))) is None


def test_flow_through_a_field_at_rest_is_not_motion():
    images = create_pan(step=(0, 0))
    images[:, 70:115] = create_pan(step=(0, 9))[:, 70:115]
    assert estimate_gains(acquire_signals(images)) is None


def test_part_of_the_field_at_rest_is_unchanged():
    images = create_pan()
    images[:, :70] = images[0, :70]
    gains = estimate_gains(acquire_signals(images))
    assert np.abs(gains[BUNDLE.positions[:, 0] < 35] - 1).max() < 0.01
    assert gains[BUNDLE.positions[:, 0] > 100].std() > 0.03


def test_line_that_slides_along_itself_is_kept():
    scene = create_scene()
    scene[112:120] *= 0.4
    gains = estimate_gains(acquire_signals(render_images(scene, np.outer(range(24), (0, 9))), 1))
    assert gains[np.abs(BUNDLE.positions[:, 0] - 95.5) < 3].mean() > 0.97


def test_dirt_in_half_of_the_frames_leaves_no_ghost():
    images = create_pan(48, (3, 6))
    images[24:] *= 1 - 0.7 * DIRT_MASK
    assert estimate_gains(acquire_signals(images, 1))[IS_DIRTY].mean() > 0.95


def test_long_recording_is_sampled_at_a_bounded_cost():
    scene, read_indices = create_scene(), []

    def read_signals(index):
        read_indices.append(index)
        offset = 140 + 140 * np.sin(index * np.array([0.03, 0.041]))
        return acquire_signals(render_images(scene, [offset]), noise=0)[0]

    signals = LazyFrames(read_signals, (100_000, len(BUNDLE)), np.float32)
    assert np.std(GAINS / estimate_gains(signals)) < 0.025
    assert len(read_indices) <= 80


def test_stream_is_unchanged_until_the_tissue_has_moved():
    references = create_pan(32, (5, 8))
    signals = acquire_signals(references * (1 - 0.5 * DIRT_MASK))
    estimator = FixedPatternEstimator.for_fibres(BUNDLE.positions, BUNDLE.pitch)
    corrected = np.stack([estimator.correct_frame(frame) for frame in signals])
    np.testing.assert_array_equal(corrected[:7], signals[:7])
    errors = corrected[-8:] - acquire_signals(references, 1, 0)[-8:]
    assert abs(errors[:, IS_DIRTY].mean()) < 0.04


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (9, 9)])
def test_tiny_images_have_no_pattern(shape):
    frames = np.random.default_rng(0).random((12, *shape))
    assert sr.Recording("pcle", frames, mask=np.ones(shape, bool)).fixed_pattern is None


def test_dirt_at_the_rim_does_not_spread_over_uneven_illumination():
    is_dirty = np.hypot(ROWS - 96, COLUMNS - 8) < 7
    illumination = np.exp((COLUMNS - SIZE) / 90)
    frames = create_pan(40, (4, 7)) * illumination * (1 - 0.5 * is_dirty) * BUNDLE.field
    gains = sr.Recording("pcle", np.float32(frames), mask=BUNDLE.field).fixed_pattern.gains[..., 0]
    assert gains[is_dirty & BUNDLE.field].mean() < 0.75
    assert gains[~ndimage.binary_dilation(is_dirty, iterations=8)].min() > 0.93


def test_a_few_bright_fibres_do_not_put_tissue_into_the_pattern():
    is_bright = np.arange(len(BUNDLE)) % 40 == 0
    gains = estimate_gains(acquire_signals(create_pan(), 1 + 0.15 * is_bright))
    assert gains[~is_bright].std() < 0.004


@pytest.mark.parametrize("depth", [0.3, 0.4, 0.5, 0.6])
def test_dark_band_that_slides_along_itself_is_kept(depth):
    rows, columns = np.indices((512, 512))
    band = np.exp(-(((rows - 116) / 9) ** 2) - ((columns - 165) / 70) ** 2)
    images = render_images(create_scene() * (1 - depth * band), np.outer(range(12), (0, 9)))
    assert estimate_gains(acquire_signals(images, 1)).min() > 0.85
