import numpy as np
import pytest
import tifffile
from scipy.spatial.distance import cdist

import napari_pcle_sr as sr
from napari_pcle_sr import samples

BUNDLE = sr.generate_layout(1700, 128)
SCENE = samples.tissue()[:256, :192]


def test_the_field_of_view_moves_in_half_steps():
    recording = sr.simulate(SCENE, BUNDLE)
    assert len(recording) == 3 * 2
    np.testing.assert_array_equal(recording.reference[5], SCENE[128:, 64:])


def test_each_fibre_averages_its_voronoi_cell():
    signals = sr.simulate(SCENE, BUNDLE, gain=0, noise=0).frames[0]
    pixels = np.argwhere(np.ones((16, 16))) + 56
    cells = cdist(pixels, BUNDLE.positions).argmin(1)
    fibre = cells[8 * 16 + 8]
    assert signals[fibre] == pytest.approx(SCENE[56:72, 56:72].ravel()[cells == fibre].mean())


def test_gain_errors_are_fixed_and_noise_is_independent():
    frames = sr.simulate(np.full((256, 256), 0.5), BUNDLE, gain=0.1, noise=0.02).frames
    signals = np.stack([frames[index] for index in range(9)])
    assert signals.mean(0).std() == pytest.approx(0.05, rel=0.1)
    assert signals.std(0, ddof=1).mean() == pytest.approx(0.02, rel=0.1)


def test_the_seed_determines_the_signals():
    first, same, other = (sr.simulate(SCENE, BUNDLE, motion="path", seed=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.frames[3], same.frames[3])
    assert not np.allclose(first.frames[3], other.frames[3])


def test_a_generated_layout_is_nearly_hexagonal():
    neighbour_distances = BUNDLE.kd_tree.query(BUNDLE.positions, 2)[0][:, 1] / BUNDLE.pitch
    assert len(BUNDLE) == pytest.approx(1700, rel=0.05)
    assert neighbour_distances.min() > 0.6
    assert neighbour_distances.std() > 0.02


def test_a_simulation_from_a_file_equals_one_from_its_array(tmp_path):
    tifffile.imwrite(path := tmp_path / "scene.tif", SCENE)
    options = sr.SimulationOptions(fibres=300, size=64, motion="path", frames=2, seed=3)
    recording = sr.simulate_recording(str(path), options)
    expected = sr.simulate(SCENE, sr.generate_layout(300, 64, 3), motion="path", frames=2, seed=3)
    np.testing.assert_array_equal(recording.frames[1], expected.frames[1])
    assert recording.sources == (path,)


def test_a_layout_file_is_opened_and_listed_as_a_source(tmp_path):
    path = sr.save_recording(sr.simulate(SCENE, BUNDLE), tmp_path / "probe.pcle")
    recording = sr.simulate_recording(SCENE, sr.SimulationOptions(layout=str(path)))
    assert (len(recording.bundle), recording.sources) == (len(BUNDLE), (path,))


@pytest.mark.parametrize(
    "arguments", [{"frames": 0}, {"noise": -1}, {"gain": np.nan}, {"motion": "spiral"}]
)
def test_an_invalid_option_is_rejected_by_name(arguments):
    with pytest.raises(sr.InputError, match=f"^{next(iter(arguments))} must"):
        sr.simulate(SCENE, BUNDLE, **arguments)


def test_several_frames_are_rejected():
    with pytest.raises(sr.InputError, match="has 2 frames"):
        sr.simulate_recording(np.stack([SCENE, SCENE]))
