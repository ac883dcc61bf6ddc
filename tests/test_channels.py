"""Independent channels, from raw frames to every output."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.cli import app
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.simulation.fibre import render_camera_frame

BUNDLE = sr.generate_layout(900, 96)
NAMES = ["<b>GCaMP", "=dark", "static", "far red"]


@pytest.fixture(scope="module")
def signals():
    """Return (t, n) signals of moving tissue."""
    recording = sr.simulate(samples.tissue()[::2, ::2], BUNDLE, motion="path", frames=5)
    return stack_frames(recording.frames, range(5))


def create_recording(kind, signals, channel_count):
    """Put tissue in the last channel, nothing in the first, and a constant in any others."""
    frames = signals if kind == "signals" else sr.reconstruct(signals, BUNDLE, "delaunay")
    constant = np.full_like(frames, 0.3) * (BUNDLE.field if kind == "pcle" else 1)
    stack = np.stack([0 * frames, *[constant] * (channel_count - 2), frames], -1)
    if kind == "signals":
        return sr.as_recording(stack, positions=BUNDLE, axes="TNC")
    return replace(sr.as_recording(stack, kind=kind, axes="TYXC"), mask=BUNDLE.field)


@pytest.mark.parametrize("channel_count", [2, 3, 4, 5])
@pytest.mark.parametrize("method", ["live", "fusion"])
@pytest.mark.parametrize("kind", ["signals", "pcle"])
def test_no_channel_leaks_into_another(signals, kind, method, channel_count):
    recording = create_recording(kind, signals, channel_count)
    pixels = sr.Result(recording, method)[2][24:72, 24:72]
    assert not recording.is_rgb
    assert pixels[..., -1].std() > 0.05
    np.testing.assert_allclose(pixels[..., 0], 0, atol=1e-4)
    np.testing.assert_allclose(pixels[..., 1:-1], 0.3, atol=1e-3)


def test_empty_channel_is_fused_with_the_motion_of_the_others(signals):
    grey = sr.Result(sr.as_recording(signals, positions=BUNDLE), "fusion")[2]
    fused = sr.Result(create_recording("signals", signals, 4), "fusion")[2]
    assert np.abs(fused[..., 3] - grey).mean() < 0.002


def test_fourth_channel_is_scored(signals):
    recording = create_recording("signals", signals, 4)
    reference = np.array(list(sr.Result(recording, "delaunay"))) + np.float32([0, 0, 0, 0.1])
    comparison = sr.Comparison(replace(recording, reference=reference, full_scale=1), ["delaunay"])
    assert comparison[0].outcomes["delaunay"].scores["PSNR"] == pytest.approx(26.02, abs=0.01)
    with pytest.raises(sr.InputError, match="has 4 channels"):
        sr.with_reference(recording, reference[..., 0])


def test_four_columns_of_signals_are_frames_unless_axes_says_otherwise(signals):
    assert sr.as_recording(signals[:4].T, positions=BUNDLE).frames.shape == (4, len(BUNDLE))
    assert len(sr.as_recording(signals[:4].T, positions=BUNDLE, axes="NC").channels) == 4


def test_four_channels_are_rgba_only_if_the_last_is_opaque():
    frames = np.random.default_rng(0).integers(0, 200, (2, 32, 32, 4), np.uint8)
    assert len(sr.as_recording(frames, kind="pcle").channels) == 4
    frames[..., 3] = 255
    assert sr.as_recording(frames, kind="pcle").frames.shape[3] == 3


def test_array_axes_are_reordered_lazily(tmp_path):
    stack = np.random.default_rng(0).integers(0, 200, (3, 2, 5, 16, 24), np.uint8)
    np.save(path := tmp_path / "a.npy", stack)
    for axes, expected in (("TZCYX", stack[:, 1]), ("CZTYX", stack[:, 1].swapaxes(0, 1))):
        recording = sr.open_recording(path, kind="pcle", axes=axes, plane=1)
        np.testing.assert_array_equal(list(recording.frames), np.moveaxis(expected, 1, -1))
    with pytest.raises(sr.InputError, match="ambiguous; set axes"):
        sr.as_recording(stack[:, 0])
    with pytest.raises(sr.InputError, match="axes must hold Y and X"):
        sr.as_recording(stack, axes="TTCCX")


def test_directory_of_multichannel_frames(tmp_path):
    stack = np.random.default_rng(0).integers(0, 200, (3, 3, 16, 24), np.uint8)
    for index, frame in enumerate(stack):
        tifffile.imwrite(tmp_path / f"{index}.tif", frame, imagej=True, metadata={"axes": "CYX"})
    recording = sr.open_recording(tmp_path, kind="pcle")
    np.testing.assert_array_equal(list(recording.frames), np.moveaxis(stack, 1, -1))
    assert len(recording.channels) == 3


@pytest.mark.parametrize("is_labelled", [True, False])
def test_each_channel_has_its_own_gains(tmp_path, is_labelled):
    gains = np.tile(np.linspace(0.7, 1.3, len(BUNDLE), dtype=np.float32), (4, 1))
    gains = np.random.default_rng(0).permuted(gains, axis=1)
    flat = np.stack([render_camera_frame(each, BUNDLE, 3) for each in gains])
    levels = np.float32([1, 0, 2, 3])
    for name, data in (("flat", flat), ("run", np.stack([flat * levels[:, None, None]] * 2))):
        metadata = {"axes": "TCYX"[-data.ndim :]} if is_labelled else {}
        tifffile.imwrite(
            tmp_path / f"{name}.tif", data, photometric="minisblack", metadata=metadata
        )
    recording = sr.open_recording(tmp_path / "run.tif", axes=None if is_labelled else "TCYX")
    signals = recording.signals[1]
    assert signals.mean(0) / signals[:, 0].mean() == pytest.approx(levels, abs=0.02)
    assert signals.std(0).max() < 0.01 * signals.mean()
    recording.calibration.save(path := tmp_path / "a.pclecal")
    frame = recording.frames[0]
    np.testing.assert_array_equal(
        sr.Calibration.load(path).read(frame), recording.calibration.read(frame)
    )
    with pytest.raises(sr.InputError, match="same number of channels, got 2 and 4"):
        recording.calibration.read(frame[..., :2])


def test_commands_keep_names_and_draw_composites(tmp_path, monkeypatch, signals):
    monkeypatch.chdir(tmp_path)
    colours = [(255, 0, 0), (0, 0, 255), (0, 0, 1), (0, 255, 0)]
    channels = tuple(map(sr.Channel, NAMES, colours, strict=True))
    sr.save_recording(replace(create_recording("signals", signals, 4), channels=channels), "a.pcle")
    Image.fromarray(np.uint8(BUNDLE.field)).save("labels.png")
    for command in (
        "signals a.pcle -o b.pcle --frame-interval 0.5",
        "traces b.pcle -o a.csv --regions labels.png --baseline-frames 0",
        "compare b.pcle -m delaunay --report a.html -o slide.mp4",
        *(f"reconstruct b.pcle -m delaunay -o a.{suffix}" for suffix in ("ome.tif", "png", "mp4")),
        *(f"mosaic b.pcle -m delaunay -o wide.{suffix}" for suffix in ("tif", "png")),
    ):
        result = CliRunner().invoke(app, [*command.split(), "--debug"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    for name in ("b.pcle", "a.ome.tif", "wide.tif"):
        assert sr.open_recording(name).channels == channels
    for image in (
        Image.open("a/frame-000000.png"),
        sr.open_video("a.mp4")[0],
        Image.open("wide.png"),
    ):
        red, green, blue = np.asarray(image)[36:60, 36:60].T
        assert red.mean() < 5 < green.std()
        assert blue.mean() > 245
    last_row = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))[-1]
    assert (last_row["time_s"], last_row["channel"]) == ("2", "far red")
    assert float(last_row["dff"]) == pytest.approx(
        signals[4].mean() / signals[0].mean() - 1, abs=0.01
    )
    assert "&lt;b&gt;GCaMP" in (tmp_path / "a.html").read_text("utf-8")
