"""The interface between a learned method and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.transfer import to_device
from napari_pcle_sr.training.recipe import Recipe

TrainingBatch = tuple[Any, ...]


class TrainingTask(ABC):
    """A network architecture, a sampler of random batches, and a loss.

    Parameters
    ----------
    recipe : Recipe
    images : list of (h, w) float32 arrays
        Grey images in [0, 1], from which batches are generated.
    device : str
        Torch device on which the loss is computed.
    is_validation : bool, default False
        Whether this instance generates the validation set.
    """

    network_class: ClassVar[Callable[..., nn.Module]]
    architecture: ClassVar[dict[str, Any]]  # arguments of network_class, saved with the weights
    default_optimiser: ClassVar[str] = "soap"

    def __init__(
        self, recipe: Recipe, images: list[Array], device: str, *, is_validation: bool = False
    ) -> None:
        self.recipe, self.device, self.is_validation = recipe, device, is_validation
        self.create_samplers(images)

    @classmethod
    def extend_architecture(cls, architecture: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
        """Return the architecture to train, which may add inputs and layers to `architecture`."""
        return architecture

    @abstractmethod
    def create_samplers(self, images: list[Array]) -> None:
        """Precompute the state that `sample_batch` needs."""

    @abstractmethod
    def sample_batch(self, rng: np.random.Generator) -> TrainingBatch:
        """Generate `recipe.batch` examples on the CPU, possibly in a data loader worker."""

    @abstractmethod
    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        """Return the scalar loss of a batch from `move_to_device`. Runs under autocast."""

    def move_to_device(self, batch: TrainingBatch) -> TrainingBatch:
        """Return the batch with its arrays converted to tensors on `device`."""
        return tuple(
            to_device(np.asarray(item), self.device)
            if isinstance(item, np.ndarray | Tensor)
            else item
            for item in batch
        )
