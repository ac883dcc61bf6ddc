"""A complete training run: validation rounds, checkpoints and population-based training."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from napari_pcle_sr.core.atomic import check_output_path
from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.methods.registry import find_method
from napari_pcle_sr.networks.loading import build_network
from napari_pcle_sr.training.checkpoint import TrainingCheckpoint
from napari_pcle_sr.training.datasets.images import load_dataset
from napari_pcle_sr.training.member import (
    PopulationMember,
    TrainingConfig,
    resolve_trainer,
    to_numpy_state,
    train_member,
)
from napari_pcle_sr.training.recipe import LossCallback, LossPoint, Recipe, get_checkpoint_path
from napari_pcle_sr.training.tasks.base import TrainingTask
from napari_pcle_sr.weights import Weights, load_weights, read_weights

MAX_ROUNDS = 25  # a round ends with validation and a checkpoint
GENERATION_COUNT = 5  # exploit_and_explore runs between generations
DEFAULT_LEARNING_RATES = {"adam": 1e-3, "soap": 3e-3}


def train(
    recipe: Recipe,
    out: str | Path,
    on_point: LossCallback | None = None,
    executor: Executor | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Train a method, and write its weights.

    Parameters
    ----------
    recipe : Recipe
    out : str or Path
        The weights file to write. A network resumes from ``{out}.checkpoint`` if that exists.
    on_point : callable, optional
        Receives each `LossPoint` of the loss curve, including those of a resumed checkpoint.
    executor : concurrent.futures.Executor, optional
        Trains the members of a population, for example on a Dask cluster.
        By default they share the local devices.
    overwrite : bool, default False
        Replace an existing `out`.

    Returns
    -------
    Path
        `out`.
    """
    method = find_method(recipe.kind, recipe.method)
    if not method.learned:
        raise InputError(f"The method '{method.name}' has nothing to train.")
    if method.dictionary and (recipe.start or recipe.members > 1):
        raise InputError(
            f"'{method.name}' is a dictionary method: start must be unset and members must be 1."
        )
    output_path, on_point = Path(out), on_point or (lambda point: None)
    check_output_path(output_path, overwrite, filter(None, (recipe.start, recipe.layout)))
    checkpoint_path = get_checkpoint_path(output_path)
    if method.dictionary:
        weights = resolve_trainer(recipe)(recipe, on_point)
    elif executor is None and torch.cuda.device_count() > 1:
        with ThreadPoolExecutor(torch.cuda.device_count()) as gpu_executor:
            weights = _train_network(recipe, method.key, checkpoint_path, on_point, gpu_executor)
    else:
        weights = _train_network(recipe, method.key, checkpoint_path, on_point, executor)
    weights.save(output_path)
    checkpoint_path.unlink(missing_ok=True)
    return output_path


def _train_network(
    recipe: Recipe,
    method_key: str,
    checkpoint_path: Path,
    on_point: LossCallback,
    executor: Executor | None,
) -> Weights:
    """Run the rounds that the checkpoint has not completed, and return the best member."""
    if checkpoint_path.exists() and "living" not in read_weights(checkpoint_path).recipe:
        recipe = replace(recipe, living=False)  # finish a run of release 0.1.0 as it began
    metadata = recipe.to_metadata() | load_dataset(recipe.images).to_metadata()
    config, members = _initialise_population(recipe, method_key, str(metadata["image digest"]))
    state = TrainingCheckpoint(members)
    if checkpoint_path.exists():
        state = TrainingCheckpoint.load(checkpoint_path, metadata)
    for point in state.curve:
        on_point(point)

    map_members = executor.map if executor else map
    round_count = min(max(recipe.steps // 50, GENERATION_COUNT), MAX_ROUNDS, recipe.steps)
    rounds_per_generation = max(round_count // GENERATION_COUNT, 1)
    for round_index in range(round_count):
        completed_steps = state.curve[-1].step if state.curve else 0
        steps = range(completed_steps, recipe.steps * (round_index + 1) // round_count)
        if not steps:
            continue
        report_progress("Training", steps.start, recipe.steps)
        if round_index and round_index % rounds_per_generation == 0:
            rng = np.random.default_rng([recipe.seed, 2, round_index])
            state.members = exploit_and_explore(state.members, rng)
        arguments = state.members, [steps] * recipe.members, range(recipe.members)
        state.members = list(map_members(partial(train_member, config), *arguments))
        best_member = _find_best_member(state.members)
        if not np.isfinite(best_member.validation_loss):
            raise PcleError(
                f"Training diverged by step {steps.stop}: the validation loss is not finite."
                " Lower the learning rate."
            )
        point = LossPoint(steps.stop, best_member.training_loss, best_member.validation_loss)
        state.curve.append(point)
        state.save(checkpoint_path, metadata)
        on_point(point)
    best_weights = _find_best_member(state.members).weights
    return Weights(method_key, best_weights, config.architecture, metadata)


def exploit_and_explore(
    members: list[PopulationMember], rng: np.random.Generator
) -> list[PopulationMember]:
    """Create the next generation of a population.

    Parameters
    ----------
    members : list of PopulationMember
    rng : numpy.random.Generator

    Returns
    -------
    list of PopulationMember
        The member with the lowest validation loss, and in place of each other member
        a copy of it whose learning rate is multiplied by a random factor from 0.5 to 2.

    References
    ----------
    Jaderberg et al., "Population Based Training of Neural Networks", 2017.
    """
    best_member = _find_best_member(members)
    return [
        member
        if member is best_member
        else replace(best_member, learning_rate=best_member.learning_rate * 2 ** rng.uniform(-1, 1))
        for member in members
    ]


def _find_best_member(members: list[PopulationMember]) -> PopulationMember:
    """Return the member with the lowest validation loss."""
    return min(members, key=lambda member: member.validation_loss)


def _initialise_population(
    recipe: Recipe, method_key: str, image_digest: str
) -> tuple[TrainingConfig, list[PopulationMember]]:
    """Create members with equal weights. Several have learning rates from 1e-2 to 1e-7."""
    task_class: type[TrainingTask] = resolve_trainer(recipe)
    architecture = task_class.architecture
    default_rate = DEFAULT_LEARNING_RATES[recipe.optimiser or task_class.default_optimiser]
    initial_state = {}
    if recipe.start:
        initial_weights = load_weights(method_key, recipe.start)
        initial_network = build_network(task_class.network_class, initial_weights, recipe.start)
        initial_state = initial_network.state_dict()
        architecture, default_rate = initial_weights.architecture, default_rate / 5
    architecture = task_class.extend_architecture(architecture, recipe)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        network = task_class.network_class(**architecture)
    for name, tensor in initial_state.items():  # added inputs start with no effect
        network.state_dict()[name].zero_()[*map(slice, tensor.shape)] = tensor
    learning_rates = (
        np.logspace(-2, -7, recipe.members) if recipe.members > 1 else [recipe.rate or default_rate]
    )
    members = [
        PopulationMember(float(learning_rate), to_numpy_state(network.state_dict()), {})
        for learning_rate in learning_rates
    ]
    return TrainingConfig(recipe, architecture, image_digest), members
