from dataclasses import replace
from threading import Event

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.live import replay
from napari_pcle_sr.live import session as session_module
from napari_pcle_sr.live.processor import FrameProcessor

DELAUNAY = sr.LiveOptions(method="delaunay")


@pytest.fixture
def push_frames(wait_until):
    """Push each frame once the previous one has its result."""

    def push_in_lockstep(session, frames):
        for frame in frames:
            previous = session.result
            session.source.push_frame(frame)
            wait_until(lambda: session.result is not previous or session.reconstruction_error)  # noqa: B023
            assert session.reconstruction_error is None

    return push_in_lockstep


@pytest.fixture(scope="module")
def scanner_frames(probe):
    """Interpolated pCLE, with a bright label beside the field of view."""
    images = np.array(list(sr.Result(probe, "delaunay"))).clip(0, 1)
    frames = np.pad(np.uint8(200 * images), ((0, 0), (4, 4), (24, 24)))
    frames[:, 10:13, 3:15:2] = 255
    return frames


def test_results_equal_those_of_the_stream(probe, push_frames):
    stream = sr.StreamReconstructor(probe.bundle)
    with sr.LiveSession(sr.PushSource(), None, sr.LoadOptions(positions=probe.bundle)) as session:
        for frame in list(probe.frames)[:3]:
            push_frames(session, [frame])
            np.testing.assert_allclose(session.result.image, stream.process_frame(frame), atol=1e-5)
    assert (session.result.method, session.get_statistics().dropped_count) == ("fusion", 0)


def test_slow_method_drops_results_but_no_recorded_frame(probe, tmp_path, monkeypatch, wait_until):
    process_frame, is_released = FrameProcessor.process_frame, Event()
    monkeypatch.setattr(
        FrameProcessor, "process_frame", lambda *args: is_released.wait() and process_frame(*args)
    )
    session = sr.LiveSession(replace(probe, times=np.arange(8) / 200, pixel_size=2.0), DELAUNAY)
    recorder = session.start_recording(tmp_path / "run.pclelive")
    with session:
        wait_until(lambda: recorder.frame_count == 8)
        is_released.set()
        assert [result.index for result in session][-1] == 7
    statistics = session.get_statistics()
    assert statistics.frame_count == 8
    assert statistics.dropped_count >= 6
    recording = sr.open_recording(recorder.paths[0])
    np.testing.assert_array_equal(list(recording.signals), list(probe.signals))
    np.testing.assert_array_equal(recording.bundle.positions, probe.bundle.positions)
    np.testing.assert_allclose(recording.times, np.arange(8) / 200)
    assert recording.pixel_size == 2


def test_captured_calibration_is_used_and_recorded(tmp_path, monkeypatch, wait_until):
    for name, value in {"PROBE_FIBRE_COUNT": 600, "PROBE_SIZE_PX": 80, "FRAME_RATE_HZ": 60}.items():
        monkeypatch.setattr(replay, name, value)
    with sr.LiveSession("simulated", DELAUNAY) as session:
        wait_until(lambda: session.result)
        factory_calibration = session.result.recording.calibration
        session.update_options(flat=None, dark=None, calibration=None)
        assert session.capture_dark_frame() is None
        calibration = session.capture_flat_field()
        wait_until(lambda: session.result.recording.calibration.gains is calibration.gains)
        recorder = session.start_recording(tmp_path / "run.pclelive")
        wait_until(lambda: recorder.frame_count >= 2)
    np.testing.assert_allclose(calibration.offsets, replay.DARK_LEVEL, rtol=1e-4)
    np.testing.assert_allclose(np.sort(calibration.gains), np.sort(factory_calibration.gains), 0.03)
    recording = sr.open_recording(recorder.paths[0])
    assert (recording.kind, recording.frames.dtype) == (sr.Kind.RAW, np.uint16)
    np.testing.assert_array_equal(recording.calibration.gains, calibration.gains)


def test_capture_fails_when_the_source_ends():
    source = "lavfi:testsrc=size=32x32:rate=10:duration=0.5"
    with sr.LiveSession(source) as session, pytest.raises(sr.PcleError, match="source"):
        session.capture_flat_field()


@pytest.mark.parametrize("boxes", [(), ((40, 60, 50, 80),)])
def test_snapshots_and_mosaics_are_redacted(scanner_frames, tmp_path, push_frames, boxes):
    frames = scanner_frames.copy()
    frames[:, 40:50, 60:80] |= 255 * np.uint8(bool(boxes))
    redaction = RedactionOptions(boxes=boxes)
    with sr.LiveSession(
        sr.PushSource(), None, sr.LoadOptions(kind="pcle"), None, redaction
    ) as session:
        push_frames(session, frames[:4])
    assert session.result.image[10:13, 3:15].max() == 255
    snapshot = tifffile.imread(session.save_snapshot(tmp_path / "snap.tif")).squeeze()
    mosaic = tifffile.imread(session.save_mosaics(tmp_path / "mosaic.tif")[0])
    assert not snapshot[:, :20].any()
    assert snapshot[40:50, 60:80].any() == (not boxes)
    assert 100 < snapshot.max() < 230
    assert 100 < mosaic.max() < 230
    with pytest.raises(sr.InputError, match="exists already"):
        session.save_snapshot(tmp_path / "snap.tif")


def test_geometry_is_measured_again_after_a_blank_start(scanner_frames, push_frames, monkeypatch):
    monkeypatch.setattr(session_module, "MEASUREMENT_INTERVAL_SECONDS", 0)
    with sr.LiveSession(sr.PushSource(), sr.LiveOptions(method="live")) as session:
        push_frames(session, [0 * scanner_frames[0], scanner_frames[0]])
    assert 0.3 < session.result.recording.field.mean() < 0.6


def test_grey_from_a_colour_grabber_is_reconstructed_as_grey(scanner_frames, push_frames):
    grey = scanner_frames[0][..., None] // np.uint8([1, 1, 1])
    with sr.LiveSession(sr.PushSource(), sr.LiveOptions(method="live")) as session:
        push_frames(session, [grey | np.uint8([1, 0, 0])])
        assert session.result.image.ndim == 2
        push_frames(session, [grey * np.uint8([0, 1, 0])])
        assert session.result.image.ndim == 3


def test_capsule_frames_are_enlarged():
    recording = sr.as_recording(samples.capsule_clip(2).frames[:, ::6, ::6], kind="capsule")
    with sr.LiveSession(recording) as session:
        result = list(session)[-1]
    assert (result.method, result.image.shape) == ("live", (120, 120, 3))


def test_wrong_method_is_reported_and_can_be_corrected(probe, wait_until):
    with sr.LiveSession(probe, sr.LiveOptions(method="adpl", loop=True)) as session:
        with pytest.raises(sr.InputError, match="There is no method 'adpl'"):
            list(session)
        session.update_options(method="delaunay")
        wait_until(lambda: session.result)
    assert session.reconstruction_error is None


def test_duration_ends_a_source_that_has_stalled(probe):
    options = sr.LiveOptions(method="delaunay", duration=0.05)
    with sr.LiveSession(
        sr.PushSource(), options, sr.LoadOptions(positions=probe.bundle)
    ) as session:
        session.source.push_frame(probe.frames[0])
        assert len(list(session)) == 1


def test_source_error_is_raised(tmp_path):
    session = sr.LiveSession(tmp_path / "missing.mp4")
    with pytest.raises(sr.InputError, match=r"missing\.mp4 does not exist"), session:
        list(session)


def test_text_that_appears_later_reaches_no_snapshot_or_mosaic(tmp_path, push_frames):
    probe = sr.simulate(samples.tissue(), sr.generate_layout(4000, 224), motion="path", frames=6)
    frames = np.uint8(150 * np.array(list(sr.Result(probe, "delaunay"))).clip(0, 1))
    for frame in frames[3:]:
        image = Image.fromarray(frame)
        ImageDraw.Draw(image).text((30, 100), "SMITH John 1961-04-12", 255, font_size=15)
        frame[:] = image
    with sr.LiveSession(sr.PushSource(), None, sr.LoadOptions(kind="pcle")) as session:
        push_frames(session, frames)
    assert session.result.image.max() > 200
    paths = [session.save_snapshot(tmp_path / "a.tif"), *session.save_mosaics(tmp_path / "b.tif")]
    assert [50 < tifffile.imread(path).max() < 180 for path in paths] == [True, True]


def test_channels_stay_separate_in_every_output(scanner_frames, tmp_path, push_frames):
    channels = tuple(map(sr.Channel, "abc", [(0, 255, 0), (255, 0, 0), (0, 0, 255)], strict=True))
    frames = scanner_frames[:2, ..., None] // np.uint8([1, 2, 4])
    session = sr.LiveSession(sr.PushSource(channels), sr.LiveOptions(method="live"))
    paths = session.start_recording(tmp_path / "run.pclelive").paths
    with session:
        push_frames(session, frames)
    assert session.result.image.shape == frames.shape[1:]
    paths += [session.save_snapshot(tmp_path / "a.tif"), *session.save_mosaics(tmp_path / "b.tif")]
    assert [sr.open_recording(path).channels for path in paths] == [channels] * 3


def test_recording_follows_a_change_of_positions(tmp_path, probe, wait_until):
    mirrored = sr.Bundle(probe.bundle.positions[:, ::-1], probe.bundle.shape)
    source = sr.PushSource()
    with sr.LiveSession(source, sr.LiveOptions(method="delaunay", stitch=False)) as session:
        recorder = session.start_recording(tmp_path / "run.pclelive")
        for count, bundle in enumerate((probe.bundle, mirrored), 1):
            session.update_options(positions=bundle)
            source.push_frame(probe.signals[0])
            wait_until(lambda count=count: recorder.frame_count == count)
    for path, bundle in zip(recorder.paths, (probe.bundle, mirrored), strict=True):
        np.testing.assert_allclose(sr.open_recording(path).bundle.positions, bundle.positions)
