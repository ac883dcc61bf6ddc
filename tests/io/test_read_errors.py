"""Malformed bytes raise `InputError`; programming errors propagate."""

import traceback
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from napari_pcle_sr import InputError, open_recording, save
from napari_pcle_sr.io.reading import translate_read_errors
from napari_pcle_sr.io.sequences import open_frames

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 16, 16, 3), np.uint8)
CORRUPTION_COUNT = 40
SAMPLE_WRITERS = {
    "stack.tif": lambda path: save(FRAMES, path),
    "deflate.tif": lambda path: tifffile.imwrite(path, FRAMES, compression="zlib"),
    "imagej.tif": lambda path: tifffile.imwrite(path, FRAMES, imagej=True),
    "16-bit.png": lambda path: save(FRAMES[0] * np.uint16(257), path),
    "video.mp4": lambda path: save(FRAMES, path),
    "array.npy": lambda path: np.save(path, FRAMES),
    "archive.npz": lambda path: np.savez_compressed(path, frames=FRAMES),
} | dict.fromkeys(
    (f"image.{suffix}" for suffix in ("png", "jpg", "bmp", "webp", "ppm", "gif")),
    lambda path: Image.fromarray(FRAMES[0]).save(path),
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLE_WRITERS)
def test_corrupt_file_gives_frames_or_input_error(tmp_path, name):
    SAMPLE_WRITERS[name](path := tmp_path / name)
    original, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    rejected_count = 0
    for trial in range(CORRUPTION_COUNT):
        data = original.copy()
        if trial % 4:
            data[rng.integers(min(len(data), 300) if trial % 2 else len(data))] = rng.integers(256)
        else:
            data = data[: rng.integers(1, min(len(data), 40 * (trial + 1)))]
        data.tofile(path)
        rejected_count += 1
        with suppress(InputError):
            list(open_frames(path))
            rejected_count -= 1
    assert rejected_count


def test_truncated_mat_file_raises_input_error(tmp_path):
    savemat(path := tmp_path / "a.mat", {"frames": FRAMES}, do_compression=True)
    data = path.read_bytes()
    for length in range(1, len(data), 61):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=r"^a\.mat"):
            open_recording(path)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("stack.tif", "tiff.reader.bisect_left"),
        ("image.png", "images.check_pixel_count"),
        ("video.mp4", "video_packets.check_pixel_count"),
        ("array.npy", "npy.prod"),
        ("archive.npz", "npz.check_byte_count"),
    ],
)
def test_programming_error_propagates(tmp_path, monkeypatch, name, function):
    SAMPLE_WRITERS[name](path := tmp_path / name)
    monkeypatch.setattr(f"napari_pcle_sr.io.formats.{function}", None)
    with pytest.raises(TypeError, match="not callable"):
        open_recording(path)


def test_parser_message_is_not_in_the_traceback(tmp_path):
    metadata = "DOE-JANE"
    with (
        pytest.raises(InputError, match="is damaged") as exception_info,
        translate_read_errors(tmp_path / "a.tif", "an image", (ValueError,)),
    ):
        raise ValueError(metadata)
    assert metadata not in "".join(traceback.format_exception(exception_info.value))
