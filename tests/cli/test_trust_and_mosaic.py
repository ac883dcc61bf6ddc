import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.fibre.layouts import generate_layout


@pytest.fixture
def two_scene_recording(run):
    """Frames 0-3 and 4-7 show different scenes, and there is no reference."""
    bundle, scenes = generate_layout(900, 96), (samples.tissue(), samples.tissue().T)
    segments = [sr.simulate(scene, bundle, motion="path", frames=4).signals for scene in scenes]
    signals = np.concatenate([stack_frames(segment, range(4)) for segment in segments])
    recording = sr.Recording(sr.Kind.SIGNALS, signals, layout=bundle, pixel_size=2.0)
    return sr.open_recording(sr.save_recording(recording, "scenes.pcle"))


def test_compare_reports_hold_out_error_without_reference(run, two_scene_recording):
    output = run("compare scenes.pcle -m delaunay --frames 1 --scores scores.csv").output
    score = sr.HoldOut(sr.Result(two_scene_recording, "delaunay")).score(4)
    assert f"{score:.4g}" in output
    assert "Lower is better" in " ".join(output.split())
    (row,) = csv.DictReader(Path("scores.csv").read_text("utf-8-sig").splitlines())
    assert float(row["Hold-out error"]) == pytest.approx(score)
    assert "PSNR" not in row


def test_mosaic_writes_one_file_per_tracked_segment(run, two_scene_recording):
    names = ["wide-00000-00003.tif", "wide-00004-00007.tif"]
    assert run("mosaic scenes.pcle -m delaunay -o wide.tif").stdout.split() == names
    for name, mosaic in zip(names, sr.mosaic(two_scene_recording, method="delaunay"), strict=True):
        np.testing.assert_allclose(tifffile.imread(name), mosaic.image, atol=1e-5)
    with tifffile.TiffFile(names[0]) as file:
        assert file.pages[0].resolution == (0.5, 0.5)
        assert file.imagej_metadata["unit"] == "micron"

    Path(names[0]).unlink()
    assert "exists already" in run("mosaic scenes.pcle -m delaunay -o wide.tif", 1).output
    assert not Path(names[0]).exists()
    assert run("mosaic scenes.pcle --frames 1-3 -o one.png").stdout.split() == ["one.png"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--frames 3-4 -o a.tif", "scenes.pcle: There is no mosaic"),
        ("--frames 1,3 -o a.tif", "one unbroken run"),
        ("--frames 2-8 -o a.tif", "no frame 8"),
        ("-o a.mp4", "must end in"),
    ],
)
def test_mosaic_rejects_invalid_arguments(run, two_scene_recording, options, message):
    assert message in run(f"mosaic scenes.pcle {options}", 1).output
    assert not list(Path().glob("a*"))
