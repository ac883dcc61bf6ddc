import csv
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.io.sequences import open_frames
from napari_pcle_sr.simulation.fibre import render_camera_frame


@pytest.fixture
def no_display(monkeypatch):
    monkeypatch.setattr(import_module("napari_pcle_sr.cli.view"), "has_display", lambda: False)


def test_classical_method_imports_neither_torch_nor_napari(simulated):
    code = (
        "import sys; from napari_pcle_sr.cli import app;"
        "app('reconstruct run.pcle -m delaunay -o out.tif'.split(), standalone_mode=False);"
        "print({'torch', 'napari', 'qtpy'} & set(sys.modules))"
    )
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert process.stdout.split() == ["out.tif", "set()"]


def test_version_and_methods(run):
    assert run("--version").stdout.strip() == sr.__version__
    assert {method.name for method in sr.METHODS} <= set(run("methods").stdout.split())


def test_reconstruct_matches_api(run, simulated):
    run("reconstruct run.pcle -m nw-gauss -o out")
    recording = sr.open_recording("run.pcle")
    expected = sr.reconstruct(recording.frames, recording.bundle, "nw-gauss")
    assert np.array_equal(list(open_frames("out/run.tif")), expected)


def test_saved_calibration_applies_to_other_frames(run):
    bundle = generate_layout(400, 64)
    flat = (200 * render_camera_frame(np.ones(len(bundle), np.float32), bundle)).astype(np.uint8)
    for name, image in {"uniform.tif": flat, "1.tif": flat // 2, "2.tif": flat // 4}.items():
        sr.save(image, name)
    stdout = run("calibrate uniform.tif -o probe.pclecal --size 48").stdout
    assert int(stdout.split()[0]) == pytest.approx(len(bundle), abs=8)
    run("reconstruct 2.tif 1.tif --calibration probe.pclecal -m delaunay -o out.tif")
    first, second = (frame[12:36, 12:36] for frame in open_frames("out.tif"))
    assert first.std() < 0.02 * first.mean()  # no honeycomb
    assert second.mean() == pytest.approx(first.mean() / 2, 0.02)


def test_compare_scores_against_the_reference(run, simulated):
    stdout = run("compare run.pcle -m delaunay -m nw-gauss --scores s.csv -o montage.png").stdout
    rows = list(csv.DictReader(Path("s.csv").read_text("utf-8-sig").splitlines()))
    recording = sr.open_recording("run.pcle")
    image = sr.Result(recording, "delaunay")[0]
    expected = sr.psnr(image, recording.reference[0], mask=recording.field)
    assert (len(rows), float(rows[0]["PSNR"])) == (6, pytest.approx(expected))
    assert "against the reference in the file" in stdout
    assert open_frames("montage.png").shape[2] > 4 * 64


def test_compare_omits_psnr_without_reference(run):
    assert " dB" not in run("compare tissue.png -m bicubic").stdout
    assert " dB" in run("compare tissue.png -m bicubic --self-test").stdout


def test_compare_skips_methods_that_do_not_support_scale(run):
    sr.save(open_frames("tissue.png")[0][:40, :40], "small.png")
    result = run("compare small.png --kind capsule --scale 5 --self-test")
    assert re.findall(r"^ *(\S+) .* dB", result.stdout, re.MULTILINE) == ["bicubic"]
    assert "unavailable at scale 5: yang, elad, adpl, adpl-ar, live." in result.stderr


def test_compare_uses_dictionary_weights_at_their_scale(run):
    recipe = sr.Recipe("capsule", "elad", (Path("tissue.png"),), steps=1, scale=2)
    sr.train(recipe, "elad.safetensors")
    sr.save(open_frames("tissue.png")[0][:40, :40], "small.png")
    options = "--kind capsule --scale 2 --weights elad.safetensors --self-test"
    stdout = run(f"compare small.png {options}").stdout
    assert re.findall(r"^ *(\S+) .* dB", stdout, re.MULTILINE) == ["bicubic", "elad", "live"]


def test_demo_and_view_without_display(run, no_display):
    Path("pcle-sr-demo.png").write_text("the user's")
    stdout = run("demo -m delaunay").stdout
    assert " dB" in stdout
    assert open_frames("pcle-sr-demo-2.png")[0].std() > 20
    assert Path("pcle-sr-demo.png").read_text() == "the user's"
    assert "needs a display" in run("view tissue.png", 1).stderr


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("reconstruct missing.npz -o out", "missing.npz does not exist."),
        ("reconstruct study.gvi -o out.mp4", "study.gvi is a vendor's closed study file"),
        ("reconstruct [red]\x1b.npz -o out", "[red]?.npz does not exist."),
        ("reconstruct tissue.png -m delaunay -o out", "tissue.png: There is no method 'delaunay'"),
        ("reconstruct tissue.png -m bicubic -o out.jpg", "out.jpg must end in"),
        ("reconstruct tissue.png -m bicubic -o tissue.png --overwrite", "tissue.png is an input"),
        ("reconstruct tissue.png -m bicubic -o study.gvi/a.tif", "a.tif could not be written"),
        ("reconstruct tissue.png study.gvi -o out.tif", "out.tif is one file"),
        ("calibrate tissue.png -o p.pclecal", "tissue.png: "),
        (f"calibrate tissue.png -o {'p' * 300}.pclecal", "too long"),
        ("simulate study.gvi -o out.pcle", "study.gvi is"),
        ("compare tissue.png --reference missing.png", "missing.png does not exist."),
        ("train -o w.safetensors", "no images to train on"),
        ("train tissue.png -o tissue.png", "must end in .safetensors"),
        ("train tissue.png -m delaunay -o w.safetensors", "nothing to train"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_input_prints_one_line_and_writes_nothing(run, command_line, expected_message):
    Path("study.gvi").write_text("closed")
    assert expected_message in run(command_line, 1).stderr.splitlines()[-1]
    assert sorted(path.name for path in Path().rglob("*.*")) == ["study.gvi", "tissue.png"]


def test_unknown_method_is_usage_error(run):
    assert "delaunay" in run("reconstruct tissue.png -m magic -o out", 2).stderr
