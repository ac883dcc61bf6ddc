import subprocess
import sys
from dataclasses import replace

import pytest

from napari_pcle_sr.core.errors import CancelledError, PcleError
from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.training.process import train_in_subprocess

# Exits without any clean-up at the first progress report.
CRASHING_PARENT_SCRIPT = """
import os, sys
from pathlib import Path
from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.training.process import Recipe, train_in_subprocess

with observe_progress(lambda *report: os._exit(7)):
    train_in_subprocess(Recipe(images=sys.argv[1], steps=5), Path(sys.argv[2]), print)
"""


@pytest.fixture
def child_processes(monkeypatch):
    processes = []

    class RecordedPopen(subprocess.Popen):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", RecordedPopen)
    return processes


def test_input_error_reaches_parent(recipe, tmp_path):
    with pytest.raises(PcleError, match="'delaunay' has nothing to train"):
        train_in_subprocess(replace(recipe, method="delaunay"), tmp_path / "weights", print)


def test_cancellation_kills_child(recipe, tmp_path, child_processes):
    def cancel_training(*report):
        raise CancelledError

    with pytest.raises(CancelledError), observe_progress(cancel_training):
        train_in_subprocess(recipe, tmp_path / "weights", print)
    assert child_processes[0].returncode not in (None, 0)


def test_killed_child_is_reported(recipe, tmp_path, child_processes):
    with (
        pytest.raises(PcleError, match="ended unexpectedly"),
        observe_progress(lambda *report: child_processes[0].kill()),
    ):
        train_in_subprocess(recipe, tmp_path / "weights", print)


def test_child_exits_with_parent(recipe, tmp_path):
    """The child inherits stderr, so `run` returns only when both processes have exited."""
    command = [sys.executable, "-c", CRASHING_PARENT_SCRIPT, recipe.images[0], tmp_path / "weights"]
    result = subprocess.run(command, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (7, b"")
    assert not list(tmp_path.glob("weights*"))
