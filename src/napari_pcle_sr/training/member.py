"""The training loop: one member of a population for one round, in any process."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from napari_pcle_sr.core.devices import list_devices
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.methods.registry import find_method
from napari_pcle_sr.networks.loading import has_native_bfloat16
from napari_pcle_sr.training.data_loader import create_data_loader
from napari_pcle_sr.training.datasets.images import load_dataset
from napari_pcle_sr.training.recipe import Recipe
from napari_pcle_sr.training.soap import SoapOptimiser
from napari_pcle_sr.training.tasks.base import TrainingBatch, TrainingTask

VALIDATION_BATCH_COUNT = 12
MAX_WARMUP_STEPS = 100


@dataclass(frozen=True)
class PopulationMember:
    """The state of one network, as NumPy arrays that any process can receive."""

    learning_rate: float
    weights: dict[str, Array]
    optimiser_state: dict[str, Array]  # keyed by "parameter index/name"
    training_loss: float = np.inf
    validation_loss: float = np.inf

    @property
    def state_dicts(self) -> dict[str, dict[str, Array]]:
        """The arrays, grouped as in a checkpoint."""
        return {"weights": self.weights, "optimiser": self.optimiser_state}


@dataclass(frozen=True)
class TrainingConfig:
    """The settings that all members share. `image_digest` invalidates cached datasets."""

    recipe: Recipe
    architecture: dict[str, Any]
    image_digest: str


def resolve_trainer(recipe: Recipe) -> Any:
    """Import the method's `TrainingTask` subclass, or its dictionary learning function."""
    return resolve_name(f"napari_pcle_sr.{find_method(recipe.kind, recipe.method).trainer}")


def train_member(
    config: TrainingConfig, member: PopulationMember, steps: range, device_index: int = 0
) -> PopulationMember:
    """Train one member, and evaluate it on the validation set.

    Parameters
    ----------
    config : TrainingConfig
    member : PopulationMember
    steps : range
        Indices of the steps to run.
    device_index : int, default 0
        Selects the GPU, modulo the number of GPUs.

    Returns
    -------
    PopulationMember
        A copy with the updated state and losses.
    """
    recipe, device = config.recipe, list_devices()[0]
    device_type = device
    if device_type == "cuda":
        device = f"cuda:{device_index % torch.cuda.device_count()}"
    task, validation_batches = _load_task(recipe, config.image_digest, device)
    network = type(task).network_class(**config.architecture)
    network.load_state_dict({name: torch.tensor(array) for name, array in member.weights.items()})
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = _create_optimiser(recipe.optimiser or task.default_optimiser, network, member)
    use_bfloat16 = has_native_bfloat16(device)

    def compute_loss(batch: TrainingBatch) -> torch.Tensor:
        with torch.autocast(device_type, torch.bfloat16, enabled=use_bfloat16):
            return task.compute_loss(network, batch)

    training_losses = []
    for step, batch in zip(steps, create_data_loader(task, steps), strict=True):
        report_progress("Training", step, recipe.steps)
        rate_factor = _compute_learning_rate_factor(step, recipe.steps)
        optimiser.param_groups[0]["lr"] = member.learning_rate * rate_factor
        optimiser.zero_grad()
        loss = compute_loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        # Zero the non-finite gradients: skipping the step would need a GPU synchronisation.
        for parameter in network.parameters():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)
        optimiser.step()
        training_losses.append(loss.detach())
    with torch.no_grad():
        validation_loss = np.mean([compute_loss(batch).item() for batch in validation_batches])

    optimiser_state = {
        f"{index}/{name}": tensor
        for index, parameter_state in optimiser.state_dict()["state"].items()
        for name, tensor in parameter_state.items()
    }
    return replace(
        member,
        weights=to_numpy_state(network.state_dict()),
        optimiser_state=to_numpy_state(optimiser_state),
        training_loss=torch.stack(training_losses).mean().item(),
        validation_loss=float(np.nan_to_num(validation_loss, nan=np.inf, posinf=np.inf)),
    )


def to_numpy_state(tensors: dict[str, torch.Tensor]) -> dict[str, Array]:
    """Convert a state dictionary to contiguous NumPy arrays."""
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}


@lru_cache(maxsize=max(torch.cuda.device_count(), 1))
def _load_task(
    recipe: Recipe, image_digest: str, device: str
) -> tuple[TrainingTask, list[TrainingBatch]]:
    """Create the training task and the validation batches. `image_digest` is only a cache key."""
    task_class: type[TrainingTask] = resolve_trainer(recipe)
    training_images, validation_images = load_dataset(recipe.images).split_train_validation()
    validation_task = task_class(recipe, validation_images, device, is_validation=True)
    validation_batches = [
        validation_task.move_to_device(validation_task.sample_batch(np.random.default_rng(seed)))
        for seed in range(VALIDATION_BATCH_COUNT)
    ]
    return task_class(recipe, training_images, device), validation_batches


def _create_optimiser(
    name: str, network: torch.nn.Module, member: PopulationMember
) -> torch.optim.Optimizer:
    """Create the optimiser, and load the member's state into it."""
    optimiser_class = SoapOptimiser if name == "soap" else torch.optim.Adam
    optimiser: torch.optim.Optimizer = optimiser_class(network.parameters(), member.learning_rate)
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in member.optimiser_state.items():
        parameter_index, _, state_name = key.partition("/")
        state.setdefault(int(parameter_index), {})[state_name] = torch.tensor(array)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return optimiser


def _compute_learning_rate_factor(step: int, step_count: int) -> float:
    """Evaluate the trapezoidal schedule: warm-up, plateau, and decay to 0 over the last 70%."""
    warmup_steps = min(MAX_WARMUP_STEPS, 0.1 * step_count)
    return min((step + 1) / warmup_steps, 1, (step_count - step) / (0.7 * step_count))
