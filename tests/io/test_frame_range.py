import numpy as np
import pytest
import tifffile

import napari_pcle_sr as sr


def test_range_of_a_result_equals_those_frames(simulated_recording, tmp_path):
    result = sr.Result(simulated_recording, "delaunay")
    path = sr.save(result, tmp_path / "a.tif", frame_range=range(2, 5))
    np.testing.assert_allclose(tifffile.imread(path), [result[i] for i in (2, 3, 4)], atol=1e-6)


def test_range_of_one_frame_is_one_png_file(tmp_path):
    frames = np.arange(3 * 64, dtype=np.uint8).reshape(3, 8, 8)
    path = sr.save(frames, tmp_path / "a.png", frame_range=range(1, 2))
    assert path.is_file()
    assert np.array_equal(sr.open_recording(path).frames[0], frames[1])


@pytest.mark.parametrize("frame_range", [range(0), range(-1, 2), range(4), range(0, 3, 2)])
def test_invalid_range_is_refused(frame_range, tmp_path):
    with pytest.raises(sr.InputError, match="frame_range"):
        sr.save(np.zeros((3, 8, 8)), tmp_path / "a.tif", frame_range=frame_range)


@pytest.mark.parametrize(("method", "is_marked"), [("delaunay", False), ("nw-gauss", True)])
def test_only_enhanced_video_is_marked(simulated_recording, tmp_path, method, is_marked):
    path = sr.save(sr.Result(simulated_recording, method), tmp_path / "a.mp4")
    assert (sr.open_video(path)[0][:9, :7].max() > 80) == is_marked
