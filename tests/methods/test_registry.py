"""Properties of every built-in method."""

import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.imaging.bicubic import downsample_frame
from napari_pcle_sr.methods.registry import BUILTIN_METHODS
from napari_pcle_sr.networks import loading
from napari_pcle_sr.networks.layers import FusedConvolution
from napari_pcle_sr.weights import read_weights, weights_path

LEARNED_METHODS = [method for method in BUILTIN_METHODS if method.learned]
parametrize_methods = pytest.mark.parametrize(
    "method", BUILTIN_METHODS, ids=lambda method: method.key
)
parametrize_learned_methods = pytest.mark.parametrize(
    "method", LEARNED_METHODS, ids=lambda method: method.key
)


@cache
def create_example(kind):
    """Return four small frames of that kind, with their reference."""
    if kind is sr.Kind.CAPSULE:
        references = np.stack([samples.tissue()[9 * i :, 100:][:72, :72] for i in range(4)])
        return sr.Recording(
            kind, np.stack([downsample_frame(t, 3) for t in references]), reference=references
        )
    # The sample tissue is the hard case of docs/fibre.md, on which one frame gains little.
    probe = sr.simulate(data.brick(), sr.generate_layout(1700, 128), motion="path", frames=4)
    probe = replace(probe, frames=stack_frames(probe.frames, range(4)))
    if kind is sr.Kind.SIGNALS:
        return probe
    images = sr.reconstruct(probe.frames, probe.bundle, "delaunay")
    return sr.Recording(kind, images, reference=probe.reference, mask=probe.field)


def run_method(method, recording=None):
    recording = recording or create_example(method.kind)
    return sr.Result(recording, method.name, sr.Options("cpu"))


def compute_psnr(image, kind):
    recording = create_example(kind)
    scored = None if kind is sr.Kind.CAPSULE else ndimage.binary_erosion(recording.field, None, 4)
    return sr.psnr(image, recording.reference[1], 1, scored)


@parametrize_methods
def test_a_frame_is_the_same_alone_and_streamed(method):
    result = run_method(method)
    streamed = np.stack(list(result))
    assert (streamed.shape, streamed.dtype) == (result.shape, np.float32)
    assert np.isfinite(streamed).all()
    np.testing.assert_allclose(run_method(method)[2], streamed[2], atol=2e-3)


@parametrize_methods
@pytest.mark.parametrize("level", [0, 0.4])
def test_a_constant_frame_stays_constant(method, level):
    recording = create_example(method.kind)
    image = run_method(method, replace(recording, frames=np.full_like(recording.frames, level)))[1]
    scored = image[recording.field] if method.kind is sr.Kind.SIGNALS else image
    np.testing.assert_allclose(scored, level, atol=1e-3)


@pytest.mark.parametrize(
    "method", [m for m in BUILTIN_METHODS if m.kind is not sr.Kind.CAPSULE], ids=lambda m: m.key
)
class TestFibreMethods:
    @pytest.mark.parametrize("units", [1e-9, 4095])
    def test_the_method_is_scale_equivariant(self, method, units):
        recording = create_example(method.kind)
        scaled = run_method(method, replace(recording, frames=recording.frames * np.float32(units)))
        np.testing.assert_allclose(scaled[1] / units, run_method(method)[1], atol=5e-3)

    def test_channels_are_independent(self, method):
        recording, tint = create_example(method.kind), np.float32([1, 0.5, 0])
        colour = run_method(method, replace(recording, frames=recording.frames[..., None] * tint))
        np.testing.assert_allclose(colour[1], run_method(method)[1][..., None] * tint, atol=5e-3)

    def test_the_result_is_zero_outside_the_fov(self, method):
        assert not run_method(method)[1][~create_example(method.kind).field].any()


@parametrize_learned_methods
def test_shipped_weights_outperform_the_baseline(method):
    recording = create_example(method.kind)
    baseline_name = {sr.Kind.SIGNALS: "delaunay", sr.Kind.CAPSULE: "bicubic"}.get(method.kind)
    baseline = sr.Result(recording, baseline_name)[1] if baseline_name else recording.frames[1]
    assert (
        compute_psnr(run_method(method)[1], method.kind) > compute_psnr(baseline, method.kind) + 0.2
    )


@parametrize_learned_methods
def test_shipped_weights_come_from_their_recipe(method, pytestconfig):
    path = pytestconfig.rootpath / "recipes" / f"{method.key}.toml"
    recipe = tomllib.loads(path.read_text("utf-8"))
    recipe.pop("version", None)  # of the file format
    stored = {"living": False} | read_weights(weights_path(method.key)).recipe
    assert recipe.pop("images")
    if "start" in recipe:  # weights record only whether there was one
        recipe["start"] = (pytestconfig.rootpath / recipe["start"]).is_file()
    assert recipe == {name: stored[name] for name in recipe}


@parametrize_learned_methods
def test_shipped_weights_reproduce_the_expected_patch(method, monkeypatch, pytestconfig):
    """Code that drifts from its weights fails here. Delete a file to record it again."""
    monkeypatch.setattr(loading, "has_fast_bfloat16", lambda device: False)
    patch = run_method(method)[1][40:56, 40:56]
    path = pytestconfig.rootpath / "tests" / "methods" / "expected" / f"{method.key}.npy"
    if not path.exists():
        np.save(path, patch)
        pytest.fail(f"{path.name} was missing, and has been recorded.")
    np.testing.assert_allclose(patch, np.load(path), atol=2e-3)


@pytest.mark.parametrize(
    "method", [m for m in LEARNED_METHODS if m.name in ("live", "fusion")], ids=lambda m: m.key
)
def test_reduced_precision_costs_nothing(method, monkeypatch):
    convolve, dtypes, scores = FusedConvolution.forward, {False: set(), True: set()}, {}

    def record_dtype(layer, *args, **kwargs):
        dtypes[loading.has_fast_bfloat16("cpu")].add(layer.weight.dtype)
        return convolve(layer, *args, **kwargs)

    monkeypatch.setattr(FusedConvolution, "forward", record_dtype)
    for is_reduced in (False, True):  # torch emulates bfloat16 on a CPU that lacks it
        monkeypatch.setattr(loading, "has_fast_bfloat16", lambda _, value=is_reduced: value)
        scores[is_reduced] = compute_psnr(run_method(method)[1], method.kind)
    assert dtypes[False] == {torch.float32}
    assert torch.bfloat16 in dtypes[True]
    assert 0 < abs(scores[True] - scores[False]) <= 0.02


@parametrize_learned_methods
def test_the_declared_support_map_exists(method):
    result = run_method(method)
    if method.has_support_map:
        assert result.support(1).shape == result.shape[1:3]
    else:
        with pytest.raises(sr.InputError, match="uses one frame only"):
            result.support(1)


@pytest.mark.parametrize(
    "method", [m for m in BUILTIN_METHODS if m.dictionary], ids=lambda m: m.key
)
def test_the_declared_scale_is_that_of_the_shipped_dictionaries(method):
    assert method.scales == (read_weights(weights_path(method.key)).architecture["scale"],)


def test_the_default_is_live_for_a_frame_and_fusion_for_several():
    recording = create_example(sr.Kind.SIGNALS)
    assert sr.Result(recording).method.name == "fusion"
    assert sr.Result(replace(recording, frames=recording.frames[:1])).method.name == "live"


def test_an_unknown_method_or_device_is_rejected_with_the_choices():
    with pytest.raises(sr.InputError, match="choose from delaunay"):
        sr.Result(create_example(sr.Kind.SIGNALS), "bicubic")
    for device in ("abacus", "cpu:x", "cuda:99"):
        with pytest.raises(sr.InputError, match=f"no device '{device}'"):
            sr.Result(create_example(sr.Kind.SIGNALS), "live", sr.Options(device))


@pytest.mark.parametrize("reconstruct", [sr.enhance, sr.upscale])
def test_a_mask_of_another_shape_is_rejected(reconstruct):
    with pytest.raises(sr.InputError, match=r"mask.shape \(8, 8\)"):
        reconstruct(np.ones((32, 32)), mask=np.ones((8, 8), bool))


@pytest.mark.parametrize("max_batch_size", [1, 0])
def test_out_of_memory_halves_the_batch_and_then_raises(max_batch_size):
    result = sr.Result(create_example(sr.Kind.SIGNALS), "delaunay")
    expected, reconstruct = list(result), result._reconstructor

    def reconstruct_with_memory_limit(indices):
        if len(indices) > max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return reconstruct(indices)

    result._reconstructor = reconstruct_with_memory_limit
    if max_batch_size:
        np.testing.assert_array_equal(list(result), expected)
    else:
        with pytest.raises(sr.PcleError, match="ran out of memory"):
            list(result)
