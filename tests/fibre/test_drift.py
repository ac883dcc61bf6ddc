import numpy as np
import pytest
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.fibre.calibration import calibrate_from_frames
from napari_pcle_sr.simulation.fibre import render_camera_frame

BUNDLE = sr.generate_layout(2700, 160)
GAINS = np.random.default_rng(0).uniform(0.8, 1.2, len(BUNDLE))
SCENE = 0.2 + BUNDLE.sampling(samples.tissue()[:160, :160].reshape(1, -1))[0]


def render_frame(signals, shift=(0, 0), degrees=0, bundle=BUNDLE):
    frame = np.pad(150 * render_camera_frame(signals, bundle), 20)
    return ndimage.shift(ndimage.rotate(frame, degrees, reshape=False), shift)


FLAT = render_frame(GAINS)
EXPECTED = sr.calibrate(FLAT).read(render_frame(GAINS * SCENE))


def measure_error(signals, expected=EXPECTED):
    return np.sqrt(np.mean((signals - expected) ** 2)) / expected.mean()


@pytest.mark.parametrize(
    ("shift", "degrees"),
    [((0, 2), 0), ((0.6, -0.4), 0), ((5.8, 0), 0), ((-11, 14), 0), ((1, 3), 3)],
)
def test_read_follows_the_bundle(shift, degrees):
    frame = render_frame(GAINS * SCENE, shift, degrees)
    assert measure_error(sr.calibrate(FLAT).read(frame)) < 0.03


def test_drift_over_time_is_followed_offline_and_streamed():
    shifts = np.linspace((0, 1), (7, -9), 8)
    frames = np.stack([render_frame(GAINS * SCENE, shift) for shift in shifts])
    calibration = sr.calibrate(FLAT, size=160)
    recording = sr.load_recording(frames, sr.LoadOptions(calibration=calibration))
    assert max(measure_error(recording.signals[index]) for index in (7, 0, 3)) < 0.03
    assert "The bundle has moved" in recording.notes[-1]

    stream = sr.StreamReconstructor(calibration, "delaunay")
    expected = sr.reconstruct(EXPECTED, calibration.bundle, "delaunay")
    for frame, shift in zip(frames, shifts, strict=True):
        assert measure_error(stream.process_frame(frame), expected) < 0.03
        stream.process_frame(0 * frame)  # a dark frame keeps the drift
        np.testing.assert_allclose(stream.drift, shift, atol=0.15)


def test_regular_lattice_is_not_locked_to_neighbouring_cores():
    rows, columns = np.mgrid[:64, :56].reshape(2, -1)
    points = 2.9 * np.c_[rows * 0.866, columns + rows % 2 / 2]
    bundle = sr.Bundle(points[np.hypot(*(points - 79.5).T) < 77], (160, 160))
    gains = np.random.default_rng(0).uniform(0.8, 1.2, len(bundle))
    calibration = sr.calibrate(render_frame(gains, bundle=bundle))
    signals = calibration.read(render_frame(gains, (0, 5.8), bundle=bundle))
    assert signals.std() / signals.mean() < 0.03


def test_cores_that_leave_the_frame_are_missing():
    calibration = sr.calibrate(FLAT[:, :250])
    signals = calibration.read(render_frame(GAINS, (0, 12))[:, :250])
    columns = calibration.positions[:, 1] + 12
    assert np.isnan(signals[columns > 251]).all()
    assert np.isfinite(signals[columns < 249]).all()


def test_flat_field_of_another_bundle_is_refused():
    other = sr.generate_layout(2700, 160, seed=1)
    frame, calibration = render_frame(np.ones(len(other)), bundle=other), sr.calibrate(FLAT)
    with pytest.raises(sr.InputError, match="another bundle"):
        sr.load_recording(frame, sr.LoadOptions(calibration=calibration))
    with pytest.raises(sr.InputError, match="another bundle"):
        sr.StreamReconstructor(calibration, "delaunay").process_frame(frame)


def test_cores_are_found_in_drifting_frames_without_a_flat_field():
    frames = np.stack([render_frame(GAINS, (0.8 * index, index)) for index in range(6)])
    calibration = calibrate_from_frames(frames)
    assert len(calibration.positions) == pytest.approx(len(BUNDLE), rel=0.01)
    assert measure_error(calibration.read(frames[5]), calibration.read(frames[0])) < 0.03


def test_sparse_scene_needs_a_flat_field():
    frame = render_frame(GAINS * (np.hypot(*(BUNDLE.positions - 80).T) > 40), (2, 0))
    with pytest.raises(sr.InputError, match=r"too dark .* Set flat"):
        calibrate_from_frames(frame[None])
    assert sr.calibrate(FLAT).read(frame).max() == pytest.approx(EXPECTED.max() / SCENE.max(), 0.1)


@pytest.mark.parametrize("stray", [(300, 80), (-9999, -9999), (1e6, 5)])
def test_stray_position_leaves_the_image_unchanged(stray):
    positions = np.vstack([BUNDLE.positions, stray])
    bundle, expected_bundle = (sr.Bundle.fit(p, 160)[0] for p in (positions, BUNDLE.positions))
    assert sr.Bundle(positions).shape == sr.Bundle(BUNDLE.positions).shape
    interior_mask = ndimage.binary_erosion(expected_bundle.field, iterations=6)
    for method in "delaunay", "live":
        image = sr.reconstruct(np.append(SCENE, 1), bundle, method)[interior_mask]
        expected = sr.reconstruct(SCENE, expected_bundle, method)[interior_mask]
        assert measure_error(image, expected) < 0.01
