import subprocess
import sys
from threading import Event

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.core.channels import Channel
from napari_pcle_sr.io.formats import live_file
from napari_pcle_sr.io.formats.live_file import LiveMetadata
from napari_pcle_sr.live import recorder as recorder_module
from napari_pcle_sr.live.recorder import Recorder
from napari_pcle_sr.live.source import SourceFrame

METADATA = LiveMetadata(sr.Kind.PCLE, pixel_size=0.5)
# Frame i is random with seed i. The script prints the count of acknowledged frames.
RECORDING_SCRIPT = """
import itertools, sys, time
import numpy as np
import napari_pcle_sr as sr

if len(sys.argv) > 2:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
source = sr.PushSource()
session = sr.LiveSession(source, sr.LiveOptions(method="none"), sr.LoadOptions(kind="pcle"))
recorder = session.start_recording(sys.argv[1])
session.start()
for index in itertools.count():
    source.push_frame(np.random.default_rng(index).integers(4096, size=(200, 200), dtype="u2"))
    print(recorder.frame_count, flush=True)
    if recorder.error:
        session.stop()
        print(recorder.frame_count)
        sys.exit(str(session.error))
    time.sleep(0.002)
"""


def create_frame(index, shape=(200, 200)):
    return np.random.default_rng(index).integers(4096, size=shape, dtype="u2")


def record_frames(path, frames, metadata=METADATA, times=None):
    recorder = Recorder(path)
    for frame, time in zip(frames, times or range(len(frames)), strict=True):
        recorder.append_frame(SourceFrame(frame, time), metadata)
    recorder.close()
    recorder.join()
    return recorder


def assert_frames_match(recording):
    for index in range(len(recording)):
        np.testing.assert_array_equal(recording.frames[index], create_frame(index))


def test_killed_process_leaves_every_acknowledged_frame(tmp_path):
    path = tmp_path / "run.pclelive"
    command = [sys.executable, "-c", RECORDING_SCRIPT, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if int(line) >= 25)
        process.kill()
        acknowledged_count = max([25, *map(int, process.stdout)])
    recording = sr.open_recording(path)
    assert len(recording) >= acknowledged_count
    assert len(recording.times) == len(recording)
    assert_frames_match(recording)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_full_disk_stops_the_recording_and_keeps_its_frames(tmp_path):
    path = tmp_path / "run.pclelive"
    command = [sys.executable, "-c", RECORDING_SCRIPT, path, "450000"]  # 5.6 frames
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "Recording to run.pclelive has stopped: File too large." in process.stderr
    recording = sr.open_recording(path)
    assert len(recording) == int(process.stdout.split()[-1]) == 5
    assert_frames_match(recording)


def test_slow_disk_fails_instead_of_skipping(tmp_path, monkeypatch):
    disk_ready = Event()
    monkeypatch.setattr(recorder_module, "MAX_BACKLOG_BYTES", 3 * create_frame(0).nbytes)
    monkeypatch.setattr(Recorder, "_sync_file", lambda self: disk_ready.wait())
    recorder = Recorder(tmp_path / "run.pclelive")
    for index in range(20):
        recorder.append_frame(SourceFrame(create_frame(index), index), METADATA)
    disk_ready.set()
    recorder.join()
    assert "the disk is slower than the source" in str(recorder.error)
    recording = sr.open_recording(recorder.paths[0])
    assert 4 <= len(recording) < 20
    assert_frames_match(recording)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "f4", "f8"])
def test_values_times_and_metadata_round_trip(tmp_path, dtype):
    frames = [create_frame(index, (20, 24, 2)).astype(dtype) for index in range(4)]
    channels = (Channel("GFP", (0, 255, 0)), Channel("Évans blue", (255, 0, 0)))
    metadata = LiveMetadata(sr.Kind.PCLE, pixel_size=0.5, channels=channels)
    record_frames(tmp_path / "run.pclelive", frames, metadata, [100, 100.25, 100.25, 101])
    recording = sr.open_recording(tmp_path / "run.pclelive")
    np.testing.assert_array_equal(list(recording.frames), frames)
    np.testing.assert_allclose(recording.times, [0, 0.25, 0.25, 1], atol=1e-5)
    assert (recording.kind, recording.pixel_size, recording.notes) == (sr.Kind.PCLE, 0.5, ())
    assert recording.channels == channels


def test_change_of_shape_continues_in_another_file(tmp_path):
    frames = [create_frame(0), create_frame(1), create_frame(2, (30, 40))]
    recorder = record_frames(tmp_path / "run.pclelive", frames)
    assert [path.name for path in recorder.paths] == ["run.pclelive", "run-2.pclelive"]
    shapes = [sr.open_recording(path).frames.shape for path in recorder.paths]
    assert (shapes, recorder.frame_count) == ([(2, 200, 200), (1, 30, 40)], 3)


def test_existing_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "run.pclelive").write_text("earlier")
    with pytest.raises(sr.InputError, match="exists already"):
        Recorder(path)
    assert path.read_text() == "earlier"


def test_recording_without_frames_leaves_no_file(tmp_path):
    assert record_frames(tmp_path / "run.pclelive", []).paths == list(tmp_path.iterdir()) == []


def test_every_truncation_opens_the_complete_frames_or_is_refused(tmp_path):
    frames = [create_frame(index, (16, 16)) for index in range(3)]
    data = record_frames(tmp_path / "run.pclelive", frames).paths[0].read_bytes()
    record_bytes, path = frames[0].nbytes + 12, tmp_path / "cut.pclelive"
    for length in range(0, len(data), 41):
        path.write_bytes(data[:length])
        if (frame_count := 3 + (length - len(data)) // record_bytes) > 0:
            np.testing.assert_array_equal(
                list(sr.open_recording(path).frames), frames[:frame_count]
            )
        else:
            with pytest.raises(sr.InputError, match=r"cut\.pclelive"):
                sr.open_recording(path)


def test_checksums_detect_unwritten_and_damaged_records(tmp_path):
    path = record_frames(tmp_path / "run.pclelive", list(map(create_frame, range(4)))).paths[0]
    data = bytearray(path.read_bytes())
    data[-80_012:] = bytes(80_012)
    data[-200_000] ^= 1
    path.write_bytes(data)
    recording = sr.open_recording(path)
    assert len(recording) == 3
    assert "cut short" in recording.notes[0]
    with pytest.raises(sr.InputError, match="Frame 1 is damaged"):
        recording.frames[1]


def test_newer_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(live_file, "FORMAT_VERSION", live_file.FORMAT_VERSION + 1)
        record_frames(tmp_path / "run.pclelive", [create_frame(0)])
    with pytest.raises(sr.InputError, match="newer version"):
        sr.open_recording(tmp_path / "run.pclelive")


def test_signals_recorded_without_positions_open_with_them(tmp_path, probe):
    signals = [probe.signals[index] for index in range(3)]
    record_frames(path := tmp_path / "run.pclelive", signals, LiveMetadata())
    with pytest.raises(sr.InputError, match="no fibre positions"):
        sr.open_recording(path)
    np.testing.assert_array_equal(
        list(sr.open_recording(path, positions=probe.bundle).signals), signals
    )
