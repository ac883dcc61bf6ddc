"""Animated PNG and WebP, and PGM and PPM deeper than 8 bits."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from napari_pcle_sr import InputError, open_recording
from napari_pcle_sr.io.sequences import open_frames

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.apng"])
@pytest.mark.parametrize("channel_shape", [(), (3,)], ids=["grey", "rgb"])
def test_animation_keeps_its_frames_and_times(tmp_path, name, channel_shape):
    frames = RNG.integers(0, 256, (5, 24, 32, *channel_shape), np.uint8)
    frames[3, 8:] = frames[2, 8:]  # stored as a partial frame
    first, *others = map(Image.fromarray, frames)
    options = {"append_images": others, "lossless": True, "duration": [40, 80, 40, 120, 40]}
    first.save(tmp_path / name, save_all=True, **options)
    recording = open_recording(tmp_path / name, kind="pcle")
    assert np.array_equal(list(recording.frames), frames)
    assert np.array_equal(open_frames(tmp_path / name)[3], frames[3])
    assert recording.times == pytest.approx([0, 0.04, 0.12, 0.16, 0.28])
    assert recording.notes == ()


def test_truncated_animation_opens_complete_frames(tmp_path):
    frames = RNG.integers(0, 256, (6, 24, 32), np.uint8)
    content = imagecodecs.apng_encode(frames)
    (tmp_path / "a.png").write_bytes(content[: len(content) * 3 // 4])
    recording = open_recording(tmp_path / "a.png", kind="pcle")
    assert np.array_equal(list(recording.frames), frames[:4])
    assert "cut short; its 4 complete frames" in recording.notes[0]


def test_animated_png_keeps_16_bits(tmp_path):
    frames = RNG.integers(0, 2**16, (5, 24, 32), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.apng_encode(frames))
    assert np.array_equal(list(open_frames(tmp_path / "a.png")), frames)


@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
@pytest.mark.parametrize("max_value", [4095, 65535])
def test_netpbm_keeps_its_values(tmp_path, magic, max_value):
    image = RNG.integers(0, max_value, (24, 32, 3) if magic in "P3 P6" else (24, 32), np.uint16)
    text = " ".join(map(str, image.flat)).encode()
    body = text if magic in "P2 P3" else image.astype(">u2").tobytes()
    content = f"{magic}\n# comment\n32 24\n{max_value}\n".encode() + body
    (path := tmp_path / "a.ppm").write_bytes(content)
    assert open_frames(path).dtype == np.uint16
    assert np.array_equal(open_frames(path)[0], image)
    path.write_bytes(content[:-99])
    with pytest.raises(InputError, match="cut short"):
        open_frames(path)
