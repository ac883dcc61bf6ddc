"""Methods that other packages register."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from pydantic import BaseModel, create_model

import napari_pcle_sr as sr
from napari_pcle_sr.evaluation.provenance import describe_settings
from napari_pcle_sr.methods.registry import get_plugin_errors

pytestmark = pytest.mark.usefixtures("isolated_registry")

FRAMES = np.random.default_rng(0).random((2, 32, 32), np.float32)
RECORDING = sr.Recording("pcle", FRAMES, mask=np.ones((32, 32), bool))


class OffsetParameters(BaseModel):
    offset: float = 0


def add_offset(frame, offset):
    frame += offset
    return frame


@pytest.mark.usefixtures("installed_plugin")
def test_an_installed_method_runs_through_the_api():
    np.testing.assert_allclose(sr.enhance(FRAMES, "amplify"), 2 * FRAMES)
    np.testing.assert_allclose(sr.enhance(FRAMES, "amplify", parameters={"gain": 3}), 3 * FRAMES)
    assert (sr.METHODS[-1].name, sr.METHODS[-1].summary) == ("amplify", "Multiplies each pixel.")
    assert sr.Result(RECORDING).method.name == "fusion"
    with pytest.raises(sr.InputError, match="gain must be > 0"):
        sr.enhance(FRAMES, "amplify", parameters={"gain": -1})


def test_an_installed_method_runs_through_the_command(plugin_directory, tmp_path):
    np.save(tmp_path / "input.npy", FRAMES)
    arguments = "reconstruct input.npy -o output.tif --kind pcle -m amplify --param gain=3"
    import_path = os.pathsep.join([str(plugin_directory), *filter(None, sys.path)])
    process = subprocess.run(
        [sys.executable, "-m", "napari_pcle_sr.cli", *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": import_path},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "example_broken" in process.stderr
    np.testing.assert_allclose(tifffile.imread(tmp_path / "output.tif"), 3 * FRAMES)


@pytest.mark.usefixtures("installed_plugin")
def test_a_broken_plugin_is_reported_and_rolled_back(caplog):
    (message,) = get_plugin_errors()
    assert "example_broken" in message
    assert "a_missing_dependency" in message
    assert message in caplog.text
    assert sr.upscale(FRAMES, 2, "bicubic").shape == (2, 64, 64)
    with pytest.raises(sr.InputError, match=r"no method 'incomplete'.*example_broken"):
        sr.enhance(FRAMES, "incomplete")


def test_each_compared_method_gets_its_own_parameters():
    for name in ("first", "second"):
        sr.register_method(name, "pcle", parameters=OffsetParameters)(add_offset)
    sr.register_method("identity", "pcle")(lambda frame: frame)
    options = sr.Options(parameters={"second.offset": "5", "offset": 1})
    comparison = sr.Comparison(RECORDING, ["first", "second", "identity"], options)
    assert describe_settings(comparison)["second.offset"] == "5.0"
    images = comparison[0].images
    for name, offset in {"first": 1, "second": 5, "identity": 0, "source": 0}.items():
        np.testing.assert_allclose(images[name] - FRAMES[0], offset, atol=1e-6)


@pytest.mark.parametrize("create", [sr.Result, sr.Comparison])
def test_an_unknown_parameter_is_rejected(create):
    with pytest.raises(sr.InputError, match="'ofset' is not a parameter"):
        create(RECORDING, None, sr.Options(parameters={"ofset": 1}))


def test_a_fibre_method_receives_the_bundle_and_has_a_hold_out_error():
    @sr.register_method("mean", "raw")
    def fill_with_mean(signals, bundle):
        return bundle.field * np.nanmean(signals)

    recording = sr.simulate(np.full((64, 64), 0.5), sr.generate_layout(500, 64), gain=0, noise=0.1)
    assert sr.HoldOut(sr.Result(recording, "mean")).score() == pytest.approx(0.1, rel=0.15)


def test_a_capsule_method_receives_the_scale_and_saturates():
    @sr.register_method("nearest", "capsule", scales=[2])
    def upscale_nearest(frame, scale):
        return 2 * frame.repeat(scale, 0).repeat(scale, 1)

    frame = np.full((8, 8), 200, np.uint8)
    np.testing.assert_array_equal(
        sr.upscale(frame, 2, "nearest"), np.full((16, 16), 255, np.uint8), strict=True
    )
    with pytest.raises(sr.InputError, match="scale must be 2 for"):
        sr.upscale(frame, 3, "nearest")


def test_a_factory_can_read_other_frames():
    @sr.register_method("next", "pcle", per_frame=False, looks_ahead=True)
    def create_reconstructor(recording, options):
        return lambda indices: np.roll(recording.frames, -1, 0)[indices]

    np.testing.assert_array_equal(sr.enhance(FRAMES, "next"), FRAMES[::-1])


def test_an_image_of_the_wrong_shape_is_reported():
    sr.register_method("crop", "pcle")(lambda frame: frame[1:])
    with pytest.raises(sr.PcleError, match=r"'crop' must return an image of shape \(32, 32\)"):
        sr.enhance(FRAMES, "crop")


@pytest.mark.parametrize(
    ("name", "arguments", "expected_message"),
    [
        ("live", {}, "already exists"),
        ("source", {}, "name must"),
        ("a/b", {}, "name must"),
        ("new", {"kind": "x-ray"}, "kind must be one of"),
        ("new", {"looks_ahead": True}, "per_frame=False"),
        ("new", {"parameters": dict}, "pydantic model"),
        ("new", {"parameters": create_model("Required", size=int)}, "must have a default"),
    ],
)
def test_an_invalid_registration_is_rejected(name, arguments, expected_message):
    with pytest.raises(sr.InputError, match=expected_message):
        sr.register_method(name, **{"kind": "pcle"} | arguments)(add_offset)
