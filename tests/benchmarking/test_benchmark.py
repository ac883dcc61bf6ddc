import csv
import shlex
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel
from scipy import ndimage, stats
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.benchmarking.formatting import format_latex, format_markdown
from napari_pcle_sr.cli import app
from napari_pcle_sr.weights import load_weights

SMALL = {"fibres": 600, "size": 80, "frames": 3, "margin": 4}
METHODS = ["delaunay", "nw-gauss"]


@pytest.fixture(autouse=True)
def test_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index in range(3):
        image = np.uint8(255 * samples.tissue()[120 * index :, :120][:120])
        sr.save(image, f"Doe Jane/slide {index}.png")


def run_benchmark(methods=METHODS, inputs="Doe Jane", executor=None, **options):
    options = sr.BenchmarkOptions(**SMALL | options)
    return sr.benchmark_methods(inputs, methods, options, executor=executor)


def get_scores(table, method, name="PSNR"):
    return [row.scores[name] for row in table.rows if row.method == method]


def test_scores_match_a_direct_computation():
    bundle = sr.generate_layout(600, 80)
    image = sr.open_recording("Doe Jane/slide 1.png", kind="pcle").frames[0]
    recording = sr.simulate(image, bundle, motion="path", frames=3, seed=1)
    mask = ndimage.binary_erosion(bundle.field, iterations=4)
    expected = sr.psnr(sr.Result(recording, "nw-gauss")[1], recording.reference[1], 1, mask)
    assert get_scores(run_benchmark(), "nw-gauss")[1] == pytest.approx(expected)


def test_interval_is_paired_over_inputs_not_frames():
    table = run_benchmark(scored_frames=3)
    baseline, other = (np.reshape(get_scores(table, name), (3, 3)).mean(1) for name in METHODS)
    score = table.summary[1].scores["PSNR"]
    assert table.summary[1].input_count == 3
    assert score[:2] == pytest.approx((other.mean(), other.std(ddof=1)))
    assert score[3:] == pytest.approx(tuple(stats.ttest_rel(other, baseline).confidence_interval()))


def test_each_motion_and_noise_level_is_a_condition():
    table = run_benchmark(["delaunay"], motion="rest,path", noise="none,0.1/0.08")
    psnr = {row.condition: row.scores["PSNR"].mean for row in table.summary}
    assert len(psnr) == 4
    for motion in ("rest", "path"):
        noiseless, noisy = (psnr[f"motion: {motion}, noise: {n}"] for n in ("none", "0.1/0.08"))
        assert noiseless > noisy + 1


def test_one_method_appears_with_several_weights():
    weights = load_weights("signals-cart")
    replace(weights, tensors={k: 0 * v for k, v in weights.tensors.items()}).save(Path("zero.st"))
    shipped, zeroed = run_benchmark(["cart", "mine=cart:zero.st"]).summary
    assert (shipped.method, zeroed.method) == ("cart", "mine")
    assert zeroed.scores["PSNR"].gain < -1


def test_registered_method_takes_parameters_per_label(isolated_registry):
    class Parameters(BaseModel):
        offset: float = 0

    @sr.register_method("shifted", "signals", parameters=Parameters)
    def shift_signals(signals, bundle, offset):
        return sr.reconstruct(signals + offset, bundle, "delaunay")

    methods, options = ["delaunay", "a=shifted", "b=shifted"], sr.BenchmarkOptions(**SMALL)
    table = sr.benchmark_methods("Doe Jane", methods, options, parameters={"b.offset": 0.5})
    _, unchanged, shifted = (row.scores["PSNR"].gain for row in table.summary)
    assert unchanged == pytest.approx(0, abs=1e-4)
    assert shifted < -5


def test_interpolated_source_is_scored_in_the_reference_units():
    (source,) = run_benchmark(["source"], kind="pcle").summary
    (delaunay,) = run_benchmark(["delaunay"]).summary
    assert source.scores["PSNR"].mean == pytest.approx(delaunay.scores["PSNR"].mean, abs=1)


def test_capsule_frames_are_tested_clean_and_compressed():
    clean, compressed = run_benchmark(["bicubic"], kind="capsule", jpeg_quality=20).summary
    assert (clean.condition, compressed.condition) == ("clean", "JPEG 20")
    assert clean.scores["PSNR"].mean > compressed.scores["PSNR"].mean


def test_recordings_are_scored_by_reference_or_hold_out():
    recording = sr.simulate(samples.tissue(), sr.generate_layout(600, 80), motion="path", frames=2)
    sr.save_recording(recording, "runs/known.pcle")
    sr.save_recording(replace(recording, reference=None), "runs/unknown.pcle")
    table = run_benchmark(inputs="runs")
    assert [list(row.scores) for row in table.summary[::2]] == [
        ["PSNR", "SSIM"],
        ["Hold-out error"],
    ]
    assert format_markdown(table).count("| Condition |") == 2


def test_a_clip_is_the_reference_of_a_simulated_probe():
    frames = np.stack([np.uint8(255 * samples.tissue()[8 * i :, :80][:80]) for i in range(4)])
    table = run_benchmark(["delaunay"], sr.as_recording(frames, kind="pcle"), noise="none")
    (row,) = table.summary
    assert row.condition == "motion: real, noise: none"
    assert row.scores["PSNR"].mean > 25


def test_executor_gives_the_local_scores():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        remote = run_benchmark(executor=executor)
    assert get_scores(remote, "nw-gauss") == get_scores(run_benchmark(), "nw-gauss")


def test_labels_stay_text():
    table = run_benchmark(["delaunay", "@a|b_$%<i>=nw-gauss"])
    assert r"@a\|b\_\$%\<i\>" in format_markdown(table)
    assert r"@a\textbar{}b\_\$\%\textless{}i\textgreater{}" in format_latex(table)
    summary_path = sr.save_benchmark(table, "out")[0]
    assert "'@a|b" in summary_path.read_text("utf-8-sig")


def test_command_writes_anonymous_files_and_repeats_itself():
    def run_command(*arguments):
        return CliRunner().invoke(app, ["benchmark", "Doe Jane", *arguments])

    def read_psnr(directory):
        with Path(directory, "scores.csv").open(encoding="utf-8-sig") as file:
            return [row["PSNR"] for row in csv.DictReader(file)]

    options = [f"--{name}={value}" for name, value in SMALL.items()]
    options += ["-m", "delaunay", "-m", "my gauss=nw-gauss", "--noise=low,high", "--seed=4"]
    assert "my gauss" in run_command(*options, "-o", "first").output
    assert not any(b"Doe" in path.read_bytes() for path in Path("first").iterdir())
    saved = shlex.split(Path("first/repeat.sh").read_text().partition('"$@"')[2])
    assert run_command(*saved, "-o", "second").exit_code == 0
    assert read_psnr("second") == read_psnr("first")
    assert len(read_psnr("first")) == 12
    assert "exists already" in run_command(*saved, "-o", "second").output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["live", "live:a"]}, "distinct labels"),
        ({"methods": ["bicubic"]}, "bicubic"),
        ({"baseline": "live"}, "baseline must be one of delaunay, nw-gauss"),
        ({"noise": "loud"}, "noise must be"),
        ({"motion": "spin"}, "motion must be"),
        ({"margin": 50}, "margin 50"),
        ({"inputs": []}, "no image or recording"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(sr.InputError, match=message):
        run_benchmark(**arguments)


def test_image_named_like_a_flat_field_is_scored():
    Path("Doe Jane/slide 2.png").rename("Doe Jane/slide_flat.png")
    assert run_benchmark(["delaunay"]).summary[0].input_count == 3
