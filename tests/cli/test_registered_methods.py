import html
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel, Field

import napari_pcle_sr as sr
from napari_pcle_sr.study import Study


class ConstantParameters(BaseModel):
    level: float = Field(default=0.0, description="Intensity.")
    model_path: str = ""


@pytest.fixture(autouse=True)
def constant_method(isolated_registry):
    @sr.register_method("constant", "signals", parameters=ConstantParameters)
    def fill_constant(signals, bundle, level, model_path):
        """Fill the image [/with] one value."""
        return np.full(bundle.shape, level, np.float32)


def test_methods_lists_registered_method_and_parameters(run):
    stdout = run("methods").stdout
    assert all(text in stdout for text in ("constant", "[/with]", "level=0.0", "Intensity."))


@pytest.mark.parametrize("output", ["run.tif", "out"])
def test_reconstruct_passes_parameters(run, simulated, output):
    output_path = run(f"reconstruct run.pcle -m constant --param level=0.25 -o {output}").stdout
    assert sr.open_recording(output_path.strip(), kind="pcle").frames[0][32, 32] == 0.25


def test_study_passes_parameters(run, simulated):
    run("study make run.pcle -m constant -m delaunay --param constant.level=99 -o a.pclestudy")
    study = Study("a.pclestudy")
    trial = study.plan.order_trials("Ann")[0]
    image = study.pictures(trial)[trial.right == "constant"]
    assert set(np.unique(image)) == {0, 255}


def test_report_records_numeric_parameters_but_no_paths(run, simulated):
    parameters = "--param level=0.25 --param model_path=Doe/Jane.onnx"
    run(f"compare run.pcle -m constant --frames 1 {parameters} --report a.html")
    page = html.unescape(Path("a.html").read_text("utf-8"))
    assert "--param level=0.25 --param model_path=VALUE" in page
    assert "Jane.onnx" not in page
