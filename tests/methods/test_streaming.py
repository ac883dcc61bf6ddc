import tracemalloc

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.methods import registry
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.methods.streaming import HISTORY_FRAMES


def process_frames(geometry, frames, method="fusion"):
    stream = sr.StreamReconstructor(geometry, method, "cpu")
    return np.stack([stream.process_frame(frame) for frame in frames])


def test_fusion_of_past_frames_improves_on_live(moving_probe):
    references = moving_probe.render_sequence((3, 5), 20)
    signals = moving_probe.acquire_signals(references)
    fused, live = (
        moving_probe.compute_psnrs(process_frames(moving_probe.bundle, signals, method), references)
        for method in ("fusion", "live")
    )
    assert fused[0] == pytest.approx(live[0], abs=0.01)
    assert (fused - live)[6:].min() > 1.5


@pytest.mark.parametrize("method", [method.name for method in list_methods("signals")])
def test_first_image_equals_the_offline_result(moving_probe, method):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 5), 1))
    expected = sr.reconstruct(signals, moving_probe.bundle, method, device="cpu")
    np.testing.assert_allclose(process_frames(moving_probe.bundle, signals, method), expected)


@pytest.mark.parametrize("kind", ["signals", "pcle"])
def test_repeats_count_once(moving_probe, kind):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 5), 4))
    geometry, frames = moving_probe.bundle, signals.repeat(2, 0)
    if kind == "pcle":
        geometry, frames = None, moving_probe.interpolate_frames(signals)
    expected = process_frames(geometry, frames[::2]).repeat(2, 0)
    np.testing.assert_array_equal(process_frames(geometry, frames), expected)


def test_reset_discards_earlier_frames_and_buffers_may_be_reused(moving_probe):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 5), 3))
    expected = process_frames(moving_probe.bundle, signals)
    stream, buffer = sr.StreamReconstructor(moving_probe.bundle, device="cpu"), signals[2].copy()
    stream.process_frame(buffer)
    stream.reset_state()
    for frame, image in zip(signals, expected, strict=True):
        buffer[:] = frame
        np.testing.assert_array_equal(stream.process_frame(buffer), image)


def test_invalid_arguments_are_refused(moving_probe):
    with pytest.raises(sr.InputError, match="geometry must be"):
        sr.StreamReconstructor(np.zeros((5, 2)))
    with pytest.raises(sr.InputError, match="no method 'adpl'"):
        sr.StreamReconstructor(None, "adpl")
    stream = sr.StreamReconstructor(moving_probe.bundle, "delaunay")
    with pytest.raises(sr.InputError, match="5 signals per frame"):
        stream.process_frame(np.zeros(5))
    assert stream.process_frame(np.ones(len(moving_probe.bundle))).max() == pytest.approx(1)


def test_cut_starts_afresh(moving_probe):
    references = [moving_probe.render_sequence((3, 5), 4, s) for s in [(150, 120), (350, 380)]]
    signals = moving_probe.acquire_signals(np.concatenate(references))
    images = process_frames(moving_probe.bundle, signals)
    np.testing.assert_allclose(images[4:], process_frames(moving_probe.bundle, signals[4:]))


def test_dirt_is_learned_from_past_frames(moving_probe):
    references = moving_probe.render_sequence((6, 8), 36, (100, 100))
    is_dirty = np.hypot(*(moving_probe.bundle.positions - 80).T) < 7
    signals = moving_probe.acquire_signals(references) * np.where(is_dirty, 0.5, 1)
    images, spot = process_frames(moving_probe.bundle, signals, "live"), np.s_[..., 77:84, 77:84]
    ratios = images[spot].mean((1, 2)) / references[spot].mean((1, 2))
    assert ratios[0] < 0.6
    assert ratios[-3:] == pytest.approx(1, abs=0.15)


def test_field_of_view_is_found_after_blank_frames(moving_probe):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 5), 4))
    stream = sr.StreamReconstructor(None, "live", "cpu")
    stream.process_frame(np.zeros(moving_probe.bundle.shape, np.uint8))
    assert stream.fov_mask.all()
    for frame in moving_probe.interpolate_frames(signals):
        stream.process_frame(frame)
    assert (stream.fov_mask == moving_probe.bundle.field).mean() > 0.95


def test_memory_does_not_grow(moving_probe):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 5), 2))
    stream, sizes = sr.StreamReconstructor(moving_probe.bundle, "delaunay"), []
    stream.process_frame(signals[1])
    tracemalloc.start()
    for index in range(600):
        stream.process_frame(signals[index % 2])
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[100] < 5 * signals[0].nbytes


def test_registered_method_sees_a_fixed_recording_of_past_frames(monkeypatch):
    monkeypatch.setattr(registry, "METHODS", registry.MethodRegistry())

    @sr.register_method("mean", "pcle", per_frame=False, looks_ahead=True)
    def create_reconstructor(recording, options):
        mean = np.mean([recording.frames[index] for index in range(len(recording))], axis=0)
        return lambda indices: np.stack([mean] * len(indices))

    frames = 10 * np.arange(30.0)[:, None, None] + np.random.default_rng(0).random((30, 20, 20))
    images = process_frames(None, frames, "mean")
    np.testing.assert_allclose(images[2], frames[:3].mean(0), rtol=1e-5)
    np.testing.assert_allclose(images[-1], frames[-HISTORY_FRAMES:].mean(0), rtol=1e-5)
