from dataclasses import replace

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from napari_pcle_sr import InputError, Kind, Options, Recording, samples
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.evaluation.derived_maps import create_difference_map
from napari_pcle_sr.evaluation.method_runner import get_default_methods
from napari_pcle_sr.methods.registry import find_method, list_runnable_methods
from napari_pcle_sr.pictures import side_by_side, side_by_side_clip
from napari_pcle_sr.weights import Weights


@pytest.fixture(scope="module")
def fibre_recording():
    return samples.fibre_signals(3)


@pytest.fixture(scope="module")
def capsule_recording():
    return samples.capsule_clip(2)


def test_the_baseline_and_the_default_method_are_compared(fibre_recording):
    assert get_default_methods(fibre_recording) == (
        "delaunay",
        find_method(Kind.SIGNALS, None, 3).name,
    )


def test_scores_are_computed_inside_the_fov_or_the_region(fibre_recording):
    comparison = Comparison(fibre_recording, ["delaunay"])
    frame = comparison[1]
    image, reference, fov_mask = (
        frame.outcomes["delaunay"].image,
        fibre_recording.reference[1],
        fibre_recording.field,
    )
    assert list(frame.images) == ["source", "delaunay", "reference"]
    expected = peak_signal_noise_ratio(reference[fov_mask], image[fov_mask], data_range=1)
    assert frame.outcomes["delaunay"].scores["PSNR"] == pytest.approx(expected, abs=1e-3)

    region = np.s_[100:150, 120:200]
    expected = peak_signal_noise_ratio(reference[region], image[region], data_range=1)
    scores = comparison.compute_scores(image, 1, (100, 120, 150, 200))
    assert scores["PSNR"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="outside the field"):
        comparison.compute_scores(image, 1, (-50, -50, 5, 5))


def test_without_a_reference_there_is_no_psnr(fibre_recording):
    comparison = Comparison(replace(fibre_recording, reference=None), ["delaunay"])
    assert list(comparison[0].outcomes["delaunay"].scores) == ["Hold-out error"]
    assert comparison.reference_name == ""


def test_a_reference_of_another_shape_is_rejected(fibre_recording):
    mismatched = replace(
        fibre_recording, reference=np.zeros((1, 50, 50)), reference_name="reference.tif"
    )
    with pytest.raises(InputError, match=r"reference\.tif, has shape"):
        Comparison(mismatched)


def test_the_self_test_scores_against_the_original(capsule_recording):
    cropped = replace(
        capsule_recording, frames=capsule_recording.frames[:, :239, :238], pixel_size=6.0
    )
    comparison = Comparison(cropped, ["bicubic"], self_test=True)
    frame = comparison[1]
    assert frame.source.shape == (79, 79, 3)
    np.testing.assert_array_equal(frame.reference, cropped.frames[1][:237, :237])
    assert (comparison.data_range, comparison.pixel_size) == (255, 6)
    assert 30 < frame.outcomes["bicubic"].scores["PSNR"] < 45


def test_the_raw_source_is_aligned_with_the_results():
    frame = Comparison(samples.raw_frames(1), ["delaunay"])[0]
    centres = []
    for image in frame.images.values():
        coordinates = (np.indices(image.shape) + 0.5) / len(image)
        centres.append((coordinates * image).sum((1, 2)) / image.sum())
    np.testing.assert_allclose(*centres, atol=1 / samples.GRID_SIZE_PX)


def test_weights_for_other_data_are_rejected(fibre_recording, tmp_path):
    Weights("capsule-live", {"w": np.ones(1)}, {}, {}).save(path := tmp_path / "w.safetensors")
    with pytest.raises(InputError, match="not for fibre signals"):
        Comparison(fibre_recording, options=Options(weights=path))


def test_the_difference_is_signed(fibre_recording):
    comparison = Comparison(fibre_recording, ["delaunay"])
    frame = comparison[0]
    expected = (frame.images["delaunay"] - frame.reference) * fibre_recording.field
    np.testing.assert_allclose(
        create_difference_map(comparison, "reference", "delaunay").compute(frame), expected
    )


def test_shared_images_omit_burnt_in_text(capsule_recording):
    frames = capsule_recording.frames.copy()
    frames[:, 2:10, 2:30] = (0, 255, 0)
    comparison = Comparison(Recording(Kind.CAPSULE, frames), ["bicubic"])

    def has_green_pixels(image):
        return (image == (0, 255, 0)).all(-1).any()

    assert not has_green_pixels(side_by_side(comparison))
    assert not has_green_pixels(side_by_side_clip(comparison)[1])
    assert has_green_pixels(side_by_side(comparison, keep_outside=True))


def test_the_contrast_limits_cover_frames_between_dim_ones(fibre_recording):
    brightness = np.float32([1, 5, 5, 5, 1, 5, 5, 5, 1])[:, None]
    recording = replace(
        fibre_recording, frames=fibre_recording.signals[0] * brightness, reference=None
    )
    assert (recording.frames[2] > Comparison(recording, ()).contrast_limits[1]).mean() < 0.005


def test_the_default_methods_support_the_scale(capsule_recording):
    assert Comparison(capsule_recording, options=Options(scale=4)).methods == ("bicubic", "live")
    comparison = Comparison(capsule_recording, options=Options(scale=5))
    assert comparison.methods == ("bicubic",)
    assert comparison[0].images["bicubic"].shape == (1200, 1200, 3)


def test_dictionary_weights_make_their_scale_runnable(tmp_path):
    path = tmp_path / "adpl.safetensors"
    Weights("capsule-adpl", {"w": np.ones(1)}, {"scale": 2}, {}).save(path)

    def list_names(**options):
        return {method.name for method in list_runnable_methods("capsule", Options(**options))}

    assert list_names(scale=2) == {"bicubic", "live"}
    assert list_names(scale=2, weights=str(path)) == {"bicubic", "live", "adpl"}
    assert list_names(scale=3) - list_names(scale=3, weights=path) == {"adpl"}
