"""The stored state of an unfinished training run."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.training.member import PopulationMember
from napari_pcle_sr.training.recipe import LossPoint, Recipe
from napari_pcle_sr.weights import Weights, load_weights

WEIGHTS_KEY = "checkpoint"


@dataclass
class TrainingCheckpoint:
    """The population, and the loss curve with one point per completed round."""

    members: list[PopulationMember]
    curve: list[LossPoint] = field(default_factory=list)

    def save(self, path: Path, metadata: dict[str, Any]) -> None:
        """Write a weights file. `metadata` identifies the recipe and the dataset."""
        tensors = {
            f"{index}/{group}/{name}": array
            for index, member in enumerate(self.members)
            for group, arrays in member.state_dicts.items()
            for name, array in arrays.items()
        }
        scalars = {
            "members": [
                (member.learning_rate, member.training_loss, member.validation_loss)
                for member in self.members
            ],
            "curve": [asdict(point) for point in self.curve],
        }
        Weights(WEIGHTS_KEY, tensors, scalars, metadata).save(path)

    @classmethod
    def load(cls, path: Path, metadata: dict[str, Any]) -> TrainingCheckpoint:
        """Read a checkpoint, and raise `InputError` unless it was saved with equal `metadata`.

        A recipe field that the file lacks was added later, and counts as its default; `living`
        counts as false.
        """
        stored = load_weights(WEIGHTS_KEY, path)
        stored_metadata = Recipe(living=False).to_metadata() | stored.recipe
        if differing_keys := sorted(
            key
            for key in stored_metadata | metadata
            if stored_metadata.get(key) != metadata.get(key)
        ):
            raise InputError(
                f"{path.name} is from a run with other settings or images"
                f" ({', '.join(differing_keys)}); restore them, delete the checkpoint,"
                " or choose another output path."
            )
        members = [
            PopulationMember(learning_rate, {}, {}, *losses)
            for learning_rate, *losses in stored.architecture["members"]
        ]
        for key, array in stored.tensors.items():
            index, group, name = key.split("/", 2)
            members[int(index)].state_dicts[group][name] = array
        return cls(members, [LossPoint(**point) for point in stored.architecture["curve"]])
