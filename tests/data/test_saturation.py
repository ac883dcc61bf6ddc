import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.data.saturation import list_recording_notes, measure_saturated_fraction
from napari_pcle_sr.simulation.fibre import render_camera_frame


@pytest.mark.parametrize(("dtype", "level"), [(np.uint8, 255), (np.uint16, 4095), ("f4", 255)])
def test_only_pixels_in_view_are_counted(dtype, level):
    frames, mask = np.full((3, 20, 20), 100, dtype), np.arange(400).reshape(20, 20) < 200
    frames[:, 10:] = level
    recording = sr.Recording("pcle", frames, mask=mask)
    assert list_recording_notes(recording) == ()
    frames[:, 0] = level
    assert list_recording_notes(recording) == ("10.0% of the pixels in view are saturated.",)


def test_raw_frames_are_measured_at_the_cores():
    bundle = sr.generate_layout(1700, 128)
    calibration = sr.calibrate(render_camera_frame(np.ones(len(bundle)), bundle))
    scene = np.where(bundle.positions[:, 1] < 63.5, 400, 100)
    frame = render_camera_frame(scene, bundle).clip(0, 255).astype(np.uint8)
    recording = sr.Recording("raw", frame[None], calibration=calibration)
    assert measure_saturated_fraction(recording) == pytest.approx(0.5, abs=0.02)
    stream = sr.StreamReconstructor.from_recording(recording, "delaunay")
    stream.process_frame(frame)
    assert stream.saturated_fraction == pytest.approx(0.5, abs=0.02)
