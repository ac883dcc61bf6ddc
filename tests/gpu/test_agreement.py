"""GPU results match CPU results. Each test runs on the mock GPU and on any real one."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.networks import loading
from napari_pcle_sr.training import data_loader, member

parametrise_methods = pytest.mark.parametrize("method", sr.METHODS, ids=lambda method: method.key)
FIBRE_KINDS = sr.Kind.SIGNALS, sr.Kind.PCLE


@pytest.fixture(autouse=True)
def disable_bfloat16(monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bfloat16", lambda device: False)


@cache
def create_recording(kind):
    if kind is sr.Kind.CAPSULE:
        references = np.stack([data.astronaut()[9 * i :, 180:][:96, :96] for i in range(2)])
        recording = sr.Recording(kind, references / np.float32(255))
        return sr.Comparison(recording, (), self_test=True).recording
    probe = sr.simulate(data.brick(), sr.generate_layout(1700, 130), motion="path", frames=4)
    probe = replace(probe, frames=stack_frames(probe.frames, range(4)))
    if kind is sr.Kind.SIGNALS:
        return probe
    images = sr.reconstruct(probe.frames, probe.bundle, "delaunay", device="cpu")
    return sr.Recording(kind, images, mask=probe.field, reference=probe.reference)


def create_results(gpu, recording, method, **options):
    return [sr.Result(recording, method, sr.Options(device, **options)) for device in (gpu, "cpu")]


def assert_results_close(gpu_result, cpu_result, atol=2e-3):
    streamed = np.stack(list(gpu_result))
    assert streamed.dtype == cpu_result.dtype
    np.testing.assert_allclose(streamed, np.stack(list(cpu_result)), atol=atol)


def test_mock_gpu_rejects_invalid_operations(mock_gpu):
    gpu_tensor = torch.ones(2).to(mock_gpu)
    assert (gpu_tensor * 2).device.type == mock_gpu
    assert (gpu_tensor.cpu() + torch.ones(2)).numpy().sum() == 4
    for invalid_operation in (
        lambda: gpu_tensor + torch.ones(2),
        gpu_tensor.numpy,
        gpu_tensor.double,
    ):
        with pytest.raises(AssertionError):
            invalid_operation()


@parametrise_methods
def test_method_output_matches_cpu(gpu, method):
    recording = create_recording(method.kind)
    gpu_result, cpu_result = create_results(gpu, recording, method.name)
    for gpu_image, cpu_image, reference in zip(
        gpu_result, cpu_result, recording.reference, strict=True
    ):
        assert sr.psnr(gpu_image, reference) == pytest.approx(
            sr.psnr(cpu_image, reference), abs=0.02
        )
        assert sr.psnr(gpu_image, cpu_image) > 55
    if method.has_support_map:
        np.testing.assert_allclose(gpu_result.support(0), cpu_result.support(0), atol=0.05)


@parametrise_methods
def test_scores_are_computed_on_gpu(gpu, method, monkeypatch):
    if method.name == "bicubic":
        pytest.skip("it always runs on the CPU")
    comparison = sr.Comparison(create_recording(method.kind), [method.name], sr.Options(gpu))
    image = comparison.get_result(method.name)[0]
    expected = comparison.compute_scores(image, 0)
    monkeypatch.setattr(
        "napari_pcle_sr.quality.metrics._compute_ssim_map_on_cpu", None
    )  # disable the CPU path
    assert comparison.run_method(method.name, 0).scores == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", ["delaunay", "live", "fusion"])
def test_hold_out_error_matches_cpu(gpu, method):
    gpu_result, cpu_result = (
        sr.HoldOut(r).score(1)
        for r in create_results(gpu, create_recording(sr.Kind.SIGNALS), method)
    )
    assert gpu_result == pytest.approx(cpu_result, rel=5e-3)


@pytest.mark.parametrize("method", ["live", "fusion"])
@pytest.mark.parametrize("kind", FIBRE_KINDS)
def test_batch_with_colour_nan_repeats_and_cuts_matches_cpu(gpu, kind, method):
    recording = create_recording(kind)
    frames = recording.frames[[0, 0, 1, 2, 3, 3, 0], ..., None] * np.float32([1, 0.5, 0.2, 1])
    frames[2, 60:70] = np.nan
    frames[5] = np.nan if kind is sr.Kind.SIGNALS else frames[5, ::-1]
    assert_results_close(*create_results(gpu, replace(recording, frames=frames), method), atol=0.01)


@pytest.mark.parametrize("scale", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "full_scale", "channel_indices"),
    [("u1", 255, [0, 1, 2]), ("u2", 4095, 0), ("f4", 1, [0, 1, 2, 0]), ("f8", 1, 0)],
)
def test_capsule_dtype_border_and_text_match_cpu(gpu, dtype, full_scale, channel_indices, scale):
    disc = np.hypot(*(np.indices((48, 54)) - 24)) < 22
    image = data.astronaut()[:240:5, 100:370:5] * disc[..., None] * (full_scale / 255)
    frames = np.stack([image[..., channel_indices]] * 2).astype(dtype)
    frames[1, :2, -3:] = full_scale
    recording = sr.Recording(sr.Kind.CAPSULE, frames, mask=disc)
    assert_results_close(
        *create_results(gpu, recording, "live", scale=scale), atol=full_scale / 250
    )


def test_asynchronous_copies_preserve_batch_order(gpu):
    recording = create_recording(sr.Kind.SIGNALS)
    frames = recording.frames[:1] + np.arange(23, dtype=np.float32)[:, None]
    gpu_result, cpu_result = create_results(gpu, replace(recording, frames=frames), "delaunay")
    gpu_result._batch_size = 3
    assert_results_close(gpu_result, cpu_result)


@pytest.mark.parametrize("kind", FIBRE_KINDS)
def test_mosaic_poses_match_cpu(gpu, kind):
    (gpu_result,), (cpu_result,) = (
        sr.mosaic(create_recording(kind), options=sr.Options(device)) for device in (gpu, "cpu")
    )
    np.testing.assert_allclose(gpu_result.poses, cpu_result.poses, atol=0.01)


@pytest.mark.parametrize(
    "method",
    [m for m in sr.METHODS if m.learned and not m.dictionary],
    ids=lambda method: method.key,
)
def test_training_loss_matches_cpu(gpu, method, monkeypatch):
    if gpu == "mps":
        monkeypatch.setattr(data_loader, "_choose_worker_count", lambda device: 0)
    recipe, losses = sr.Recipe(method.kind, method.name, (), batch=1, steps=1), []
    for device in (gpu, "cpu"):
        task = member.resolve_trainer(recipe)(recipe, [data.brick() / np.float32(255)], device)
        torch.manual_seed(0)
        network = type(task).network_class(**task.architecture).to(device)
        losses.append(
            task.compute_loss(network, next(data_loader.create_data_loader(task, range(1))))
        )
    assert losses[0].device.type == gpu
    assert losses[0].item() == pytest.approx(losses[1].item(), abs=5e-3)
