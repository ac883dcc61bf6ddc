import numpy as np
import pytest
from scipy.spatial import KDTree

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.fibre.calibration import calibrate_from_frames
from napari_pcle_sr.fibre.cores import has_core_pattern
from napari_pcle_sr.simulation.fibre import render_camera_frame

BUNDLE = sr.generate_layout(1700, 128)
CORE_POSITIONS = 2 * BUNDLE.positions + 0.5  # in camera pixels
GAINS = np.random.default_rng(0).uniform(0.75, 1.25, len(BUNDLE))
FLAT = 150 * render_camera_frame(GAINS, BUNDLE)
CENTRAL_CORES = BUNDLE.kd_tree.query([[64, 64], [40, 70], [90, 50]])[1]


@pytest.mark.parametrize("peak", [200, 25])
@pytest.mark.parametrize("cropped_rows", [0, 70])
def test_all_cores_are_detected_in_dim_or_cropped_bundle(peak, cropped_rows):
    noise = np.random.default_rng(1).normal(3, 0.7, (256, 356))
    flat = (np.pad(FLAT, [(0, 0), (0, 100)]) * peak / 200 + noise).round()[cropped_rows:]
    calibration = sr.calibrate(flat)
    errors = KDTree(calibration.positions).query(
        CORE_POSITIONS[CORE_POSITIONS[:, 0] > cropped_rows + 3] - [cropped_rows, 0]
    )[0]
    assert errors.max() < 0.15 * calibration.pitch
    assert (
        KDTree(CORE_POSITIONS - [cropped_rows, 0]).query(calibration.positions)[0].max()
        < 0.3 * calibration.pitch
    )
    assert calibration.pitch == pytest.approx(2 * BUNDLE.pitch, rel=0.02)


def test_read_corrects_gains_and_offsets():
    dark = np.broadcast_to(np.linspace(5, 30, 256), FLAT.shape)
    calibration = sr.calibrate(FLAT + dark, dark)
    signals = calibration.read(0.5 * FLAT + dark)
    np.testing.assert_allclose(signals, 0.5 * calibration.read(FLAT + dark).mean(), rtol=1e-4)


def test_dead_and_saturated_cores_are_flagged_and_excluded():
    gains = GAINS.copy()
    gains[CENTRAL_CORES] = 0, 0.25, 3
    calibration = sr.calibrate(
        (150 * render_camera_frame(gains, BUNDLE)).clip(0, 255).astype(np.uint8)
    )
    assert KDTree(calibration.dead).query(CORE_POSITIONS[CENTRAL_CORES[:2]])[0].max() < 2
    np.testing.assert_allclose(calibration.saturated, CORE_POSITIONS[CENTRAL_CORES[2:]], atol=1)
    assert KDTree(calibration.positions).query(CORE_POSITIONS[CENTRAL_CORES])[0].min() > 3


def test_calibration_without_flat_field_preserves_contrast():
    scene = np.where(BUNDLE.positions[:, 1] < 64, 0.4, 1)
    frames = render_camera_frame(scene, BUNDLE)[None]
    calibration = calibrate_from_frames(frames)
    signals, column = calibration.read(frames[0]), calibration.positions[:, 1]
    assert not calibration.has_gains
    assert len(signals) > 0.98 * len(BUNDLE)
    ratio = signals[column < 120].mean() / signals[column > 136].mean()
    assert ratio == pytest.approx(0.4, rel=0.02)


def test_save_load_round_trip(tmp_path):
    saved = sr.calibrate(np.dstack([FLAT, 0.5 * FLAT, 0.2 * FLAT]), size=100)
    saved.save(tmp_path / "probe.pclecal")
    with pytest.raises(sr.InputError, match="exists already"):
        saved.save(tmp_path / "probe.pclecal")
    loaded = sr.Calibration.load(tmp_path / "probe.pclecal")
    np.testing.assert_array_equal(loaded.read(FLAT), saved.read(FLAT))
    np.testing.assert_array_equal(loaded.bundle.positions, saved.bundle.positions)

    content = (tmp_path / "probe.pclecal").read_bytes()
    (tmp_path / "truncated.pclecal").write_bytes(content[: len(content) // 2])
    with pytest.raises(sr.InputError, match=r"truncated\.pclecal is damaged"):
        sr.Calibration.load(tmp_path / "truncated.pclecal")


@pytest.mark.parametrize(
    "image", [np.zeros((200, 200)), np.random.default_rng(0).random((200, 200)), samples.tissue()]
)
def test_image_without_cores_raises_input_error(image):
    assert not has_core_pattern(image)
    with pytest.raises(sr.InputError, match="no fibre cores"):
        sr.calibrate(image)


def test_frame_shape_mismatch_raises_input_error():
    with pytest.raises(sr.InputError, match="200 x 256, but the flat field is 256 x 256"):
        sr.calibrate(FLAT).read(FLAT[:, :200])
