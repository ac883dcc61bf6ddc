from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core.errors import CancelledError
from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.training import member, run
from napari_pcle_sr.training.datasets import probes
from napari_pcle_sr.weights import read_weights, weights_path


@pytest.fixture(autouse=True)
def reduce_dataset_size(monkeypatch):
    monkeypatch.setattr(member, "VALIDATION_BATCH_COUNT", 2)
    monkeypatch.setattr(probes, "MAX_PROBE_COUNT", 3)


def train_until_step(recipe, output_path, last_step):
    def cancel_at_last_step(stage, completed, total):
        if stage == "Training" and completed == last_step:
            raise CancelledError

    with pytest.raises(CancelledError), observe_progress(cancel_at_last_step):
        sr.train(recipe, output_path)


@pytest.mark.parametrize(
    "method",
    [method for method in sr.METHODS if method.learned and method.kind is not sr.Kind.CAPSULE],
    ids=lambda method: method.key,
)
def test_trained_weights_reconstruct_and_contain_no_path(recipe, method, tmp_path):
    recipe = replace(recipe, kind=method.kind, method=method.name, steps=1)
    output_path = sr.train(recipe, tmp_path / "weights")
    recording = sr.simulate(samples.tissue(), sr.generate_layout(400, 64), motion="path", frames=2)
    if method.kind is sr.Kind.PCLE:
        recording = sr.Recording(method.kind, np.stack(list(sr.Result(recording, "delaunay"))))
    assert np.isfinite(sr.Result(recording, method.name, sr.Options(weights=output_path))[0]).all()
    assert b"Jane" not in output_path.read_bytes()


def test_training_lowers_validation_loss(recipe, tmp_path):
    points = []
    sr.train(replace(recipe, steps=30), tmp_path / "weights", points.append)
    assert points[-1].validation < points[0].validation - 0.05


def test_resumed_run_equals_uninterrupted_run(recipe, tmp_path):
    train_until_step(recipe, tmp_path / "resumed", 3)
    with pytest.raises(sr.InputError, match=r"other settings or images \(seed\)"):
        sr.train(replace(recipe, seed=1), tmp_path / "resumed")
    reports = []
    with observe_progress(lambda *report: reports.append(report)):
        resumed_path = sr.train(recipe, tmp_path / "resumed")
    assert min(step for stage, step, _ in reports if stage == "Training") == 3
    assert resumed_path.read_bytes() == sr.train(recipe, tmp_path / "uninterrupted").read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))


def test_recipe_field_missing_from_checkpoint_counts_as_default(recipe, tmp_path):
    """A checkpoint written before a field was added to `Recipe` lacks its key."""
    train_until_step(recipe, output_path := tmp_path / "weights", 3)
    checkpoint = read_weights(checkpoint_path := tmp_path / "weights.checkpoint")
    metadata = {key: value for key, value in checkpoint.recipe.items() if key != "scale"}
    replace(checkpoint, recipe=metadata).save(checkpoint_path)
    with pytest.raises(sr.InputError, match=r"other settings or images \(scale\)"):
        sr.train(replace(recipe, scale=4), output_path)
    assert read_weights(sr.train(recipe, output_path)).recipe == checkpoint.recipe


def test_method_name_as_start_selects_the_shipped_weights():
    assert sr.Recipe("pcle", "fusion", start="fusion").start == weights_path("pcle-fusion")


def test_fine_tuning_version_1_fusion_adds_trust_and_keeps_its_weights(recipe, tmp_path):
    start = Path(__file__).parents[1] / "compatibility/version_1/weights/signals-fusion.safetensors"
    recipe = replace(recipe, method="fusion", start=start, steps=1, rate=1e-9)
    initial, tuned = read_weights(start), read_weights(sr.train(recipe, tmp_path / "weights"))
    assert tuned.architecture["trust"] > 0
    expected, actual = initial.tensors["head.weight"], tuned.tensors["head.weight"]
    np.testing.assert_allclose(actual[:, : expected.shape[1]], expected, atol=1e-6)
    assert np.abs(actual[:, expected.shape[1] :]).max() < 1e-6


def test_fine_tuning_with_layout_stays_near_initial_weights(recipe, tmp_path):
    np.save(layout_path := tmp_path / "probe.npy", sr.generate_layout(3000, 170).positions)
    initial_path = weights_path("signals-live")
    tuned_path = sr.train(replace(recipe, start=initial_path, layout=layout_path), tmp_path / "w")
    initial, tuned = (read_weights(path).tensors for path in (initial_path, tuned_path))
    name = max(initial, key=lambda name: initial[name].size)
    assert 0 < np.abs(tuned[name] - initial[name]).mean() < 0.1 * np.abs(initial[name]).mean()


def test_executor_does_not_change_population_result(recipe, tmp_path):
    recipe = replace(recipe, members=2, steps=2)
    with ThreadPoolExecutor(1) as executor:
        executor_path = sr.train(recipe, tmp_path / "executor", executor=executor)
    assert executor_path.read_bytes() == sr.train(recipe, tmp_path / "local").read_bytes()


def test_population_spans_published_rates_and_copies_best_member(recipe):
    _, members = run._initialise_population(replace(recipe, members=6), "signals-live", "")
    learning_rates = [member.learning_rate for member in members]
    assert learning_rates == pytest.approx([1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7])
    members = [
        replace(member, validation_loss=abs(index - 1), weights={"index": index})
        for index, member in enumerate(members)
    ]
    offspring = run.exploit_and_explore(members, np.random.default_rng(0))
    assert all(member.weights == {"index": 1} for member in offspring)
    assert all(5e-4 <= member.learning_rate <= 2e-3 for member in offspring)
    assert len({member.learning_rate for member in offspring}) == 6


def test_existing_output_is_not_overwritten(recipe, tmp_path):
    (output_path := tmp_path / "weights").write_text("existing")
    with pytest.raises(sr.InputError, match="exists"):
        sr.train(recipe, str(output_path))
    assert output_path.read_text() == "existing"


def test_dictionary_method_rejects_initial_weights(recipe, tmp_path):
    recipe = sr.Recipe("capsule", "yang", list(recipe.images), start=weights_path("capsule-yang"))
    with pytest.raises(sr.InputError, match="start must be unset"):
        sr.train(recipe, tmp_path / "weights")
