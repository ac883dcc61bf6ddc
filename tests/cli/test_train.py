from pathlib import Path

import pytest

from napari_pcle_sr.weights import read_weights


def test_options_override_recipe_and_weights_reconstruct(run, simulated):
    Path("recipes").mkdir()
    Path("recipes/r.toml").write_text('images = ["tissue.png"]\nsteps = 900\nbatch = 1\nseed = 4')
    command = "train --recipe recipes/r.toml --steps 1 --optimiser adam -o w.safetensors"
    assert run(command).stdout.startswith("step 1  loss ")
    weights = read_weights(Path("w.safetensors"))
    assert (weights.key, weights.recipe["steps"], weights.recipe["seed"]) == ("signals-live", 1, 4)
    assert "exists" in run(command, 1).stderr
    run("reconstruct run.pcle -m live --weights w.safetensors -o out.tif")


@pytest.mark.parametrize(
    ("recipe_text", "expected_message"),
    [
        ("step = 5", "step is not a valid option"),
        ('steps = "5"', "steps must be a valid integer"),
        ("images = [1]", "images.0 must be a path"),
        ('kind = "video"', "kind must be '"),
        ("version = 2", "version must be 1, got 2"),
        ("steps 5", "not valid TOML"),
    ],
)
def test_invalid_recipe_error_names_file_and_cause(run, recipe_text, expected_message):
    Path("r.toml").write_text(recipe_text)
    stderr = run("train tissue.png --recipe r.toml -o w.safetensors", 1).stderr
    assert stderr.startswith("r.toml: ")
    assert expected_message in stderr
