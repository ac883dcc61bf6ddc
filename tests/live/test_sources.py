import io
from dataclasses import replace
from threading import Event, Thread
from time import perf_counter, sleep

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_pcle_sr as sr
from napari_pcle_sr.live import camera, directory
from napari_pcle_sr.live.source_names import create_source


def read_source(source, **options):
    source = create_source(source, sr.LiveOptions(**options))
    source.open(sr.LoadOptions())
    return list(source.iter_frames(Event()))


@pytest.mark.parametrize(
    ("pixel_format", "shape", "dtype"),
    [
        ("gray", (48, 64), np.uint8),
        ("gray12be", (48, 64), np.uint16),
        ("yuyv422", (48, 64, 3), np.uint8),
        ("yuv422p10", (48, 64, 3), np.uint16),
    ],
)
def test_camera_delivers_every_frame_with_its_depth_and_time(pixel_format, shape, dtype):
    frames = read_source(f"lavfi:testsrc=size=64x48:rate=100:duration=0.05,format={pixel_format}")
    assert {(frame.values.shape, frame.values.dtype.type) for frame in frames} == {(shape, dtype)}
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(5) / 100)


def test_camera_accepts_options_that_the_device_knows():
    graph = "lavfi:testsrc=size=32x32:duration=0.04"
    assert len(read_source(graph, camera_options="rtbufsize=256M")) == 1


def test_camera_keeps_grey_values():
    graph = "lavfi:nullsrc=size=64x48:rate=100:duration=0.02,format=gray12le,geq=X*60+N"
    expected = np.tile(np.arange(64) * 60 + 1, (48, 1))
    np.testing.assert_array_equal(read_source(graph)[1].values, expected)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("lavfi:nonsense", None, "The camera nonsense cannot be opened"),
        ("lavfi:sine", None, "has no video stream"),
        ("lavfi:testsrc", "frame_rate=30", "not valid for lavfi.*frame_rate"),
        ("lavfi:testsrc", "30 fps", "camera_options must"),
    ],
)
def test_camera_errors_name_the_cause(source, options, message):
    with pytest.raises(sr.InputError, match=message):
        read_source(source, camera_options=options)


@pytest.mark.parametrize(
    ("device_format", "url"),
    [("v4l2", "Cam"), ("dshow", "video=Cam"), ("avfoundation", "Cam:none")],
)
def test_camera_names_follow_each_device_syntax(monkeypatch, device_format, url):
    calls, open_container = [], av.open

    def open_test_source(url, format, container_options):
        calls.append((url, format, container_options["framerate"]))
        return open_container("testsrc=size=32x32:duration=0.08", format="lavfi")

    monkeypatch.setattr(camera, "DEVICE_FORMAT", device_format)
    monkeypatch.setattr(av, "open", open_test_source)
    assert len(read_source("camera:Cam", camera_options="video_size=32x32, framerate=25")) == 2
    assert calls == [(url, device_format, "25")]


def test_replay_keeps_the_recorded_times_and_loops(probe):
    recording = replace(probe, times=5 + np.array([0, 1, 2, 3, 4, 5, 6, 10]) / 100)
    source = create_source(recording, sr.LiveOptions(loop=True))
    source.open(sr.LoadOptions())
    frames, start_time = source.iter_frames(Event()), perf_counter()
    times = [next(frames).time for _ in range(9)]
    assert perf_counter() - start_time >= 0.11
    np.testing.assert_allclose(times, [*recording.times, 5.11])


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """The source that watches `tmp_path`, and the list of the frames it has delivered."""
    monkeypatch.setattr(directory, "UNREADABLE_TIMEOUT_SECONDS", 0.3)
    Image.new("L", (8, 8)).save(tmp_path / "earlier.png")
    source, frames, stop_event = create_source(tmp_path, sr.LiveOptions()), [], Event()

    def collect_frames():
        for frame in source.iter_frames(stop_event):
            frames.append(frame.values)

    (thread := Thread(target=collect_frames)).start()
    yield source, frames
    stop_event.set()
    thread.join()


def encode_image(index, suffix=".png"):
    image, file = (
        np.random.default_rng(index).integers(255, size=(40, 40), dtype="u1"),
        io.BytesIO(),
    )
    if suffix == ".tif":
        tifffile.imwrite(file, image)
    else:
        Image.fromarray(image).save(file, "PNG")
    return image, file.getvalue()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_directory_waits_for_a_half_written_file(watched, tmp_path, wait_until, suffix):
    image, data = encode_image(0, suffix)
    with (tmp_path / f"1{suffix}").open("wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        sleep(0.5)
        assert watched[1] == []
        file.write(data[len(data) // 2 :])
    wait_until(lambda: watched[1])
    np.testing.assert_array_equal(watched[1], [image])


def test_directory_keeps_order_and_counts_damaged_files(watched, tmp_path, wait_until):
    (source, frames), (images, files) = watched, zip(*map(encode_image, range(12)), strict=True)
    for name in ("log.txt", ".hidden.png", "flat.png"):
        (tmp_path / name).write_bytes(files[0])
    for index, data in enumerate(files):
        (tmp_path / f"frame{index}.png").write_bytes(data[:100] if index == 3 else data)
    wait_until(lambda: len(frames) == 11)
    np.testing.assert_array_equal(frames, images[:3] + images[4:])
    assert source.unreadable_count == 1


def test_replay_selects_the_plane_once(tmp_path):
    stack = np.random.default_rng(0).integers(50, 200, (2, 3, 32, 32), np.uint8)
    np.save(path := tmp_path / "stack.npy", stack)
    load_options = sr.LoadOptions(kind="capsule", axes="TZYX", plane=1, whole_frame=True)
    with sr.LiveSession(path, sr.LiveOptions(method="bicubic"), load_options) as session:
        *_, result = session
    np.testing.assert_array_equal(result.source_image, stack[-1, 1])
