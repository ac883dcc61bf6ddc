import pytest

from napari_pcle_sr import open_video


@pytest.mark.parametrize("command", ["reconstruct", "compare"])
def test_range_selects_the_frames_of_a_video(run, simulated, command):
    run(f"{command} run.pcle -m delaunay -o a.mp4 --range 1-2")
    assert len(open_video("a.mp4")) == 2
    assert "no frame 9" in run(f"{command} run.pcle -m delaunay -o b.mp4 --range 1-9", 1).output
    assert "--range needs" in run(f"{command} run.pcle -o results --range 1-2", 1).output
