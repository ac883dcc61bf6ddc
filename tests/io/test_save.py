import csv
import os
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from napari_pcle_sr import (
    InputError,
    Kind,
    PcleError,
    Recording,
    Result,
    open_recording,
    open_video,
    save,
    save_recording,
    save_scores,
)
from napari_pcle_sr.core.atomic import check_output_path
from napari_pcle_sr.core.errors import CancelledError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import LazyFrames
from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.io.pipeline import prefetch_frames
from napari_pcle_sr.io.sequences import open_frames

NOISE = np.random.default_rng(0).integers(0, 256, (3, 512, 512, 3), np.uint8)
SMALL = NOISE[:, :16, :20]


def test_tiff_keeps_values_pixel_size_timing_and_method(tmp_path, fibre_recording):
    result = Result(replace(fibre_recording, pixel_size=0.4, times=np.arange(5) / 12), "delaunay")
    reloaded = open_recording(path := save(result, tmp_path / "out.tif"), kind="pcle")
    assert np.array_equal(list(reloaded.frames), list(result))
    assert reloaded.pixel_size == pytest.approx(0.4)
    assert reloaded.times == pytest.approx(np.arange(5) / 12)
    with tifffile.TiffFile(path) as tiff:
        assert tiff.imagej_metadata["method"] == "delaunay"


@pytest.mark.parametrize("frames", [SMALL, SMALL[:1], SMALL[..., 0] * np.uint16(257)])
def test_png_keeps_integer_values(tmp_path, frames):
    path = save(frames, tmp_path / "out.png")
    assert path.is_dir() == (len(frames) > 1)
    assert np.array_equal(list(open_frames(path)), frames)


def test_all_frames_share_contrast_limits(tmp_path, fibre_recording):
    fading = np.array([[1000], [500]], np.float32).repeat(len(fibre_recording.bundle), 1)
    path = save(Result(replace(fibre_recording, frames=fading), "delaunay"), tmp_path / "out.png")
    assert [frame[24, 24] for frame in open_frames(path)] == pytest.approx([255, 127.5], abs=0.5)


def test_mp4_keeps_frame_count_timing_and_colour(tmp_path, encode_video):
    ticks = np.cumsum([0, *np.random.default_rng(0).integers(1, 6, 29)])
    frames = np.full((30, 31, 33, 3), (200, 90, 60), np.uint8)
    source = open_recording(encode_video("in.mkv", frames, "ffv1", "bgr0", ticks=ticks))
    video = open_video(save(Result(source, "bicubic"), tmp_path / "out.mp4"))
    assert (video.shape, video.notes) == ((30, 94, 100, 3), ())
    assert video.times == pytest.approx(ticks / 25)
    assert video[29].mean((0, 1)) == pytest.approx([200, 90, 60], abs=1.5)


def test_overwrite_is_required_and_never_replaces_an_input(tmp_path):
    source = save(SMALL, tmp_path / "in.tif")
    before, result = source.read_bytes(), Result(open_recording(source), "bicubic")
    os.link(source, tmp_path / "link.tif")
    with pytest.raises(InputError, match="exists already"):
        save(SMALL[:1], source)
    for path in (source, tmp_path / "link.tif"):
        with pytest.raises(InputError, match="is an input"):
            save(result, path, overwrite=True)
    assert source.read_bytes() == before
    assert len(open_frames(save(SMALL[:1], source, overwrite=True))) == 1


def test_directory_is_replaced_only_if_it_holds_only_saved_frames(tmp_path):
    save(SMALL, tmp_path / "out.png")
    directory = save(SMALL[:2], tmp_path / "out.png", overwrite=True)
    assert len(open_frames(directory)) == 2
    (directory / "notes.txt").touch()
    with pytest.raises(InputError, match="of other files"):
        save(SMALL, tmp_path / "out.png", overwrite=True)


@pytest.mark.parametrize("name", ["out.tif", "out.png", "out.mp4", "out.pcle"])
def test_full_disk_preserves_existing_output(tmp_path, fibre_recording, name):
    resource = pytest.importorskip("resource")
    (path := tmp_path / name).write_text("earlier work")
    large = replace(fibre_recording, frames=np.tile(fibre_recording.frames, (400, 1)))
    save_function, data = (save_recording, large) if name == "out.pcle" else (save, NOISE[0])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(PcleError, match=f"^{name} could not be written"):
            save_function(data, path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier work"]


def test_oversized_tiff_is_rejected_before_computing(tmp_path):
    huge_frames = LazyFrames(pytest.fail, (10**9, 4000, 4000), np.float32)
    with pytest.raises(PcleError, match="no room"):
        save(huge_frames, tmp_path / "out.tif")


@pytest.mark.parametrize("name", ["out.tif", "out.png", "out.mp4"])
def test_cancelling_leaves_no_file_and_no_thread(tmp_path, name):
    def cancel_at_second_frame(stage, done, total):
        if done == 2:
            raise CancelledError

    with observe_progress(cancel_at_second_frame), pytest.raises(CancelledError):
        save(SMALL, tmp_path / name)
    assert not list(tmp_path.iterdir())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pcle-read")]


def test_prefetch_decodes_and_computes_ahead(fibre_recording):
    read_events = {index: threading.Event() for index in range(40)}

    def read_frame(index):
        read_events[index].set()
        return fibre_recording.frames[0].copy()

    frames = CachedFrames(read_frame, (40, len(fibre_recording.bundle)), np.float32)
    result, computed = (
        Result(replace(fibre_recording, frames=frames), "delaunay"),
        threading.Event(),
    )

    def iter_batches(frame_range):
        yield result[0][None]
        computed.set()
        yield result[1][None]

    result.iter_batches = iter_batches
    with prefetch_frames(result) as images:
        next(images)
        assert computed.wait(30)
        assert read_events[10].wait(30)


def test_memory_does_not_grow_with_frame_count(tmp_path):
    def measure_peak_bytes(count):
        frames = LazyFrames(lambda index: NOISE[index % 3, :96, :96], (count, 96, 96, 3), np.uint8)
        result = Result(Recording(Kind.CAPSULE, frames), "bicubic")
        tracemalloc.start()
        save(result, tmp_path / "out.tif", overwrite=True)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    assert measure_peak_bytes(400) < 1.5 * measure_peak_bytes(40)


def test_scores_stay_text_in_a_spreadsheet(tmp_path):
    path = save_scores([{"name": "=1+1", "PSNR": -3.5}, {"name": 'a,"b"'}], tmp_path / "s.csv")
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    assert rows == [["name", "PSNR"], ["'=1+1", "-3.5"], ['a,"b"', ""]]


def test_input_given_as_string_is_protected(tmp_path):
    (path := tmp_path / "a.tif").write_text("mine")
    with pytest.raises(InputError, match="is an input"):
        check_output_path(path, True, [str(path)])


def test_mp4_keeps_frames_that_are_less_than_a_tick_apart(tmp_path):
    frames = np.uint8(40 * np.arange(6))[:, None, None] + np.zeros((32, 32), np.uint8)
    times = np.array([0, 1e-6, 2e-6, 0.5, 0.500001, 0.500002])  # a live source's two stacks
    video = open_video(save(frames, tmp_path / "a.mp4", times=times))
    assert [frame.mean() for frame in video] == pytest.approx(frames[:, 0, 0], abs=2)
