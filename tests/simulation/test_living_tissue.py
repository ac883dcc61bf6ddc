import numpy as np
import pytest
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.simulation.fibre import to_unit_grey
from napari_pcle_sr.simulation.living_tissue import LivingTissue, TissueDynamics

BUNDLE = sr.generate_layout(1700, 128)
SCENE = to_unit_grey(samples.tissue()[:256, :256])
TIMES = np.arange(12)


def create_tissue(**rates):
    return LivingTissue(np.random.default_rng(0), SCENE, (128, 128), TissueDynamics(**rates))


def render_at_rest(tissue):
    return tissue.render_frames(TIMES, np.full((len(TIMES), 2), 40))


def simulate_references(scene=SCENE, **options):
    reference = sr.simulate(scene, BUNDLE, **{"motion": "path", "frames": 6} | options).reference
    return np.stack([reference[index] for index in range(len(reference))])


def test_default_dynamics_give_crops_of_the_scene():
    frames = create_tissue().render_frames(np.array([0, 5]), np.array([[40, 50], [3, 128]]))
    np.testing.assert_allclose(frames, [SCENE[40:168, 50:178], SCENE[3:131, 128:]], atol=1e-4)


def test_depth_change_replaces_fine_structure_and_keeps_coarse_structure():
    frames = render_at_rest(create_tissue(depth_rate=0.5))
    coarse = ndimage.gaussian_filter(frames, 5, axes=(1, 2))
    fine = (frames - ndimage.gaussian_filter(frames, 1.5, axes=(1, 2))).reshape(len(frames), -1)
    correlations = np.corrcoef(fine)[0]
    assert correlations[1] > 0.6
    assert correlations[6:].mean() < 0.5
    assert fine[6].std() == pytest.approx(fine[0].std(), rel=0.2)
    assert np.corrcoef(coarse[0].ravel(), coarse[6].ravel())[0, 1] > 0.9


def test_frames_follow_the_reported_deformation():
    tissue = create_tissue(deformation_px=0.5)
    deformation = tissue.compute_deformation(TIMES)
    assert np.diff(deformation, axis=0).std() == pytest.approx(0.5, rel=0.35)
    expected = ndimage.map_coordinates(SCENE, np.indices((128, 128)) + 40 + deformation[4])
    frames = render_at_rest(tissue)
    assert (frames[4] - expected).std() < 0.15 * (frames[4] - frames[0]).std()


@pytest.mark.parametrize("rate", ["transient_density", "flowing_density"])
def test_cells_change_only_a_small_part_of_the_frame(rate):
    frames = render_at_rest(create_tissue(**{rate: 5e-4}))
    assert 0.003 < (np.abs(frames[0] - frames[8]) > 0.02).mean() < 0.15


def test_living_frames_do_not_depend_on_the_request_order():
    options = {"motion": "living", "grain": 0.02}
    references = simulate_references(**options)
    np.testing.assert_array_equal(
        sr.simulate(SCENE, BUNDLE, frames=6, **options).reference[4], references[4]
    )
    assert (references[4] - simulate_references(grain=0.02)[4]).std() > 0.01


def test_dirt_darkens_the_signals_but_not_the_reference():
    recording = sr.simulate(np.full((160, 160), 0.5), BUNDLE, gain=0, noise=0, dirt=5)
    np.testing.assert_allclose(recording.reference[0], 0.5)
    assert 0.005 < (recording.frames[0] < 0.45).mean() < 0.1


def test_cut_jumps_along_the_path():
    changes = np.diff(simulate_references(ndimage.gaussian_filter(SCENE, 4), cuts=1), axis=0).std(
        (1, 2)
    )
    assert changes[2] > 2 * np.delete(changes, 2).max()


def test_grain_puncta_and_fluorescence_have_the_stated_effect():
    plain = np.full((200, 200), 0.25)
    assert simulate_references(plain, grain=0.04).std() == pytest.approx(0.02, rel=0.05)
    assert 0.1 < simulate_references(plain, puncta=0.1).max() - 0.25 < 0.3
    fluorescence = simulate_references(fluorescence=True)
    assert np.median(fluorescence) < 0.4
    assert fluorescence.max() == 1
