import shlex

import pytest
from skimage import data
from typer.testing import CliRunner

from napari_pcle_sr import save
from napari_pcle_sr.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a directory that contains tissue.png, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    save(data.immunohistochemistry()[:128, :128], "tissue.png")

    def run_command(command_line, expected_status=0):
        result = CliRunner().invoke(app, shlex.split(command_line), catch_exceptions=False)
        assert result.exit_code == expected_status, result.output
        return result

    return run_command


@pytest.fixture
def simulated(run):
    """Write run.pcle: three frames of 400 fibres, with a reference."""
    run("simulate tissue.png -o run.pcle --fibres 400 --size 64 --motion path --frames 3")
