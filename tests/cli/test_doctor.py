from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr.cli import app, doctor
from napari_pcle_sr.core import devices
from napari_pcle_sr.methods import result
from napari_pcle_sr.methods.registry import find_method


def run_doctor(monkeypatch, method):
    monkeypatch.setattr(doctor, "METHODS", [method])
    monkeypatch.setattr(doctor, "FRAME_COUNT", 2)
    return CliRunner().invoke(app, ["doctor"])


def test_versions_and_times_are_printed(monkeypatch):
    outcome = run_doctor(monkeypatch, find_method("signals", "delaunay"))
    assert outcome.exit_code == 0
    for expected in sr.__version__, f"numpy {np.__version__}", "delaunay", "Every method works":
        assert expected in outcome.output


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (np.sqrt, "on mps: PcleError: PSNR against the CPU must be"),
        (
            lambda _: Path("/home/Ann Smith/missing.bin").read_bytes(),
            "No such file or directory: '<path>",
        ),
    ],
)
def test_faulty_device_fails_without_naming_the_user(monkeypatch, fault, expected):
    delaunay = find_method("signals", "delaunay")

    def create_reconstructor(recording, options):
        reconstruct = delaunay.prepare(recording, sr.Options("cpu"))
        return reconstruct if options.device == "cpu" else lambda i: fault(abs(reconstruct(i)))

    method = replace(delaunay, factory=create_reconstructor)
    monkeypatch.setattr(result, "find_method", lambda *_: method)
    monkeypatch.setattr(devices, "list_devices", cache(lambda: ("mps", "cpu")))
    outcome = run_doctor(monkeypatch, method)
    assert outcome.exit_code == 1
    assert expected in outcome.output
    assert "Smith" not in outcome.output
