from dataclasses import replace
from pathlib import Path

import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.methods.registry import find_method
from napari_pcle_sr.training.recipe import load_recipe


def test_strings_are_converted():
    recipe = sr.Recipe("capsule", "live", "images", start="initial.safetensors")
    assert recipe.kind is sr.Kind.CAPSULE
    assert recipe.images == (Path.cwd() / "images",)
    assert recipe.start == Path.cwd() / "initial.safetensors"


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"steps": 0}, "steps must be >= 1, got 0"),
        ({"scale": 1}, "scale must be >= 2, got 1"),
        ({"rate": float("inf")}, "rate must be a finite number"),
        ({"optimiser": "sgd"}, "optimiser must be 'adam' or 'soap'"),
    ],
)
def test_invalid_value_raises_input_error(values, expected_message):
    with pytest.raises(sr.InputError, match=expected_message):
        replace(sr.Recipe(), **values)


def test_shipped_recipes_cover_all_learned_methods():
    keys = set()
    for path in (Path(__file__).parents[2] / "recipes").glob("*.toml"):
        recipe = load_recipe(path)
        assert find_method(recipe.kind, recipe.method).key == path.stem
        keys.add(path.stem)
    assert keys == {method.key for method in sr.METHODS if method.learned}
