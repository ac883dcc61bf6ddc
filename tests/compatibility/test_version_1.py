"""Files that release 0.1.0 wrote must keep opening. See version_1/README.md."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr.cli import app
from napari_pcle_sr.study import Sitting, Study, answers_beside, merge, summarise

FIXTURES = Path(__file__).parent / "version_1"
# A fraction of `effect_rms`. Convolutions run in bfloat16 on CPUs that support it.
TOLERANCE = 0.1 if torch.cpu._is_avx512_bf16_supported() else 0.01
# Looser, as the last training step may sample other examples than release 0.1.0 did.
RESUMED_TOLERANCE = 0.2


def read_json(path):
    return json.loads((FIXTURES / path).read_text(encoding="utf-8"))


def read_arrays(path):
    with np.load(FIXTURES / path) as arrays:
        return dict(arrays)


WEIGHTS_CASES = read_json("weights/cases.json")


def stack_frames(frames):
    return np.stack([frames[index] for index in range(len(frames))])


def run_command(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def assert_weights_output(key, weights_path, expected_path, tolerance):
    """Run the method `key`, and bound its RMS error by `tolerance` times `effect_rms`."""
    case, inputs = WEIGHTS_CASES[key], read_arrays("weights/inputs.npz")
    options = {"method": case["method"], "weights": weights_path, "device": "cpu"}
    if case["kind"] == "signals":
        bundle = sr.Bundle(inputs["positions"], shape=tuple(inputs["shape"]))
        actual = sr.reconstruct(inputs["signals"], bundle, **options)[1]
    elif case["kind"] == "pcle":
        actual = sr.enhance(inputs["pcle"], mask=inputs["pcle_mask"], **options)[1]
    else:
        mask = np.ones(inputs["capsule"].shape[:2], bool)
        actual = sr.upscale(inputs["capsule"], scale=case["scale"], mask=mask, **options)
    expected = np.load(FIXTURES / expected_path)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.sqrt(np.mean((actual - expected) ** 2)) < tolerance * case["effect_rms"]


@pytest.fixture
def copy_fixtures(tmp_path, monkeypatch):
    """Return a function that copies a fixture directory and makes it the working directory."""

    def copy_directory(name):
        monkeypatch.chdir(shutil.copytree(FIXTURES / name, tmp_path / name))

    return copy_directory


@pytest.mark.parametrize("name", ["grey", "colour"])
def test_recording_opens(name):
    recording = sr.open_recording(FIXTURES / f"recording/{name}.pcle")
    expected = read_arrays(f"recording/expected_{name}.npz")
    assert recording.kind == sr.Kind.SIGNALS
    assert_array_equal(stack_frames(recording.signals), expected["signals"], strict=True)
    assert_array_equal(recording.bundle.positions, expected["positions"])
    assert_array_equal(recording.bundle.shape, expected["shape"])
    assert_array_equal(recording.times, expected.get("times"))
    assert recording.pixel_size == expected.get("pixel_size")
    if "reference" in expected:
        assert_array_equal(stack_frames(recording.reference), expected["reference"])
    else:
        assert recording.reference is None


def test_calibration_extracts_expected_signals():
    recording = sr.open_recording(
        FIXTURES / "calibration/raw_frames.npy", calibration=FIXTURES / "calibration/probe.pclecal"
    )
    expected, calibration = read_arrays("calibration/expected.npz"), recording.calibration
    assert recording.kind == sr.Kind.RAW
    assert_allclose(stack_frames(recording.signals), expected.pop("signals"), rtol=1e-4)
    assert_allclose(calibration.bundle.positions, expected.pop("bundle_positions"))
    for field_name, value in expected.items():
        assert_array_equal(getattr(calibration, field_name), value, err_msg=field_name)


def test_calibration_opens_as_layout():
    bundle = sr.open_layout(FIXTURES / "calibration/probe.pclecal")
    assert_allclose(bundle.positions, read_arrays("calibration/expected.npz")["bundle_positions"])


@pytest.mark.parametrize("key", WEIGHTS_CASES)
def test_weights_reproduce_expected_output(key):
    weights_path = FIXTURES / f"weights/{key}.safetensors"
    assert_weights_output(key, weights_path, f"weights/{key}.npy", TOLERANCE)


def prepare_training(key, copy_fixtures):
    """Supply other `start` weights than the checkpoint's, so that a restart fails the test."""
    copy_fixtures("training")
    shutil.copy(FIXTURES / f"weights/{key}.safetensors", "start.safetensors")
    return Path(f"{key}.safetensors").absolute()


def test_recipe_file_resumes_population_checkpoint(copy_fixtures):
    """A checkpoint resumes only with equal settings, so this checks every recipe field too."""
    output_path = prepare_training("signals-live", copy_fixtures)
    result = run_command("train", "--recipe", "recipe.toml", "-o", output_path.name)
    for point in read_json("training/curves.json")["signals-live"]:
        assert f"{point['validation']:.6g}" in result.stdout
    assert not Path(f"{output_path}.checkpoint").exists()
    assert_weights_output(
        "signals-live", output_path, "training/signals-live.npy", RESUMED_TOLERANCE
    )


def test_soap_checkpoint_resumes(copy_fixtures):
    output_path, points = prepare_training("capsule-live", copy_fixtures), []
    recipe = sr.Recipe(
        sr.Kind.CAPSULE, "live", ["images"], start="start.safetensors", steps=3, batch=1
    )
    sr.train(recipe, output_path, on_point=points.append)
    assert [point.step for point in points] == [1, 2, 3]
    assert [
        {"step": point.step, "loss": point.loss, "validation": point.validation}
        for point in points[:2]
    ] == read_json("training/curves.json")["capsule-live"]
    assert_weights_output(
        "capsule-live", output_path, "training/capsule-live.npy", RESUMED_TOLERANCE
    )


def test_reader_resumes_study_in_original_order(copy_fixtures):
    copy_fixtures("study")
    study, expected_pictures = Study("study.pclestudy"), read_arrays("study/expected_pictures.npz")
    assert Sitting(study, "Reader A").trial is None
    sitting = Sitting(study, "Reader É")
    for index, expected_trial in enumerate(read_json("study/expected.json")["remaining_trials"]):
        trial = sitting.trial
        assert [trial.recording, trial.frame, trial.left, trial.right] == expected_trial
        left, right = study.pictures(trial)
        assert_array_equal(left, expected_pictures[f"{index}_left"])
        assert_array_equal(right, expected_pictures[f"{index}_right"])
        sitting.answer("left")
    assert Sitting(study, "Reader É").trial is None
    assert len(answers_beside(study)) == 2


def test_answers_give_expected_summary():
    rows = summarise(merge(answers_beside(Study(FIXTURES / "study/study.pclestudy"))))
    for row, expected in zip(rows, read_json("study/expected.json")["summary"], strict=True):
        assert {name: getattr(row, name) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", ["grey", "colour"])
def test_tiff_result_opens_with_metadata(name):
    recording = sr.open_recording(FIXTURES / f"tiff/{name}.tif", kind="pcle")
    expected = read_arrays(f"tiff/expected_{name}.npz")
    assert_array_equal(stack_frames(recording.frames), expected["frames"], strict=True)
    assert_allclose(recording.times, expected["times"])
    assert_allclose(recording.pixel_size, expected["pixel_size"])


def relocate_resume_record(output_directory, key_template):
    """Set the key that release 0.1.0 would have recorded in the working directory."""
    (record_path,) = (output_directory / ".pcle-sr").iterdir()
    key_text = key_template.replace("{directory}", str(Path.cwd()))
    key = hashlib.sha256(key_text.encode()).hexdigest()[:32]
    record_path.write_text(json.dumps(json.loads(record_path.read_text()) | {"from": key}))


@pytest.mark.parametrize("name", ["default", "options", "path_option"])
def test_archive_output_is_up_to_date(name, copy_fixtures):
    copy_fixtures("archive")
    expected, output_path = read_json("archive/expected.json"), Path(name, "run.tif")
    for path, mtime_ns in expected["mtime_ns"].items():
        os.utime(path, ns=(mtime_ns, mtime_ns))
    if name == "path_option":
        if os.name != "posix":
            pytest.skip("The key contains the repr of a PosixPath.")
        relocate_resume_record(output_path.parent, expected["path_option_key"])

    result = run_command("reconstruct", "inputs/run.pcle", "-o", name, *expected["options"][name])

    assert "0 written, 1 done already, 0 failed" in result.stderr
    assert output_path.stat().st_mtime_ns == expected["mtime_ns"][output_path.as_posix()]
    assert output_path.read_bytes() == (FIXTURES / "archive" / output_path).read_bytes()
