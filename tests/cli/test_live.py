import pytest
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.cli import app

TEST_SOURCE = "lavfi:testsrc=size=32x32:rate=50:duration=0.2"


@pytest.fixture
def run_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, ["live", "--no-window", *arguments])


def test_replay_writes_every_output(run_live, tmp_path):
    probe = sr.simulate(samples.tissue(), sr.generate_layout(900, 96), motion="path", frames=4)
    sr.save_recording(probe, "run.pcle")
    outputs = ["--record=copy.pclelive", "--snap=last.png", "--mosaic=mosaic.tif"]
    result = run_live("run.pcle", "--method=delaunay", "--loop", "--duration=3", *outputs)
    assert result.exit_code == 0, result.output
    assert len(sr.open_recording("copy.pclelive")) in (36, 37)
    assert "frames dropped" in result.stderr
    assert result.stdout.split()[:2] == ["copy.pclelive", "last.png"]
    assert list(tmp_path.glob("mosaic*.tif"))


def test_recording_outlasts_a_failed_reconstruction(run_live):
    result = run_live(TEST_SOURCE, "-m", "none", "--record=run.pclelive")
    assert result.exit_code == 1
    assert "There is no method 'none'" in result.stderr
    assert len(sr.open_recording("run.pclelive")) == 10


def test_overwrite_does_not_apply_to_recordings(run_live, tmp_path):
    (tmp_path / "run.pclelive").write_text("earlier")
    result = run_live(TEST_SOURCE, "--record=run.pclelive", "--overwrite")
    assert result.exit_code == 1
    assert (tmp_path / "run.pclelive").read_text() == "earlier"
