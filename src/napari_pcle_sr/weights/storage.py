"""Weights files: safetensors whose metadata records the method, architecture and recipe.

Since version 2 it also holds a checksum of the whole contents.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from napari_pcle_sr.core.atomic import atomic_write
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.weights.migration import migrate_version_1_name

METADATA_KEY = "napari-pcle-sr weights"
FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Weights:
    """The contents of a weights file.

    Attributes
    ----------
    key : str
        The method that the weights were trained for, e.g. "signals-live".
    tensors : dict of str to ndarray
        The network's state dict, or the learned dictionaries.
    architecture : dict
        Keyword arguments of the network's constructor.
    recipe : dict
        The training settings.
    """

    key: str
    tensors: dict[str, Array]
    architecture: dict[str, Any]
    recipe: dict[str, Any]

    @property
    def is_living(self) -> bool:
        """Whether they were trained on living tissue, which those of release 0.1.0 were not."""
        return bool(self.recipe.get("living"))

    def save(self, path: Path) -> None:
        """Write the current format version to `path` atomically, replacing any file there."""
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        header = {
            "version": FORMAT_VERSION,
            "key": self.key,
            "architecture": self.architecture,
            "recipe": self.recipe,
        }
        header["sha256"] = _compute_checksum(header, tensors)
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(save(tensors, {METADATA_KEY: json.dumps(header)}))


def weights_path(key: str, path: Path | None = None) -> Path:
    """Return `path` if given, otherwise the path of the shipped weights for the method `key`."""
    return path or Path(__file__).with_name(f"{key}.safetensors")


def load_weights(key: str, path: Path | None = None) -> Weights:
    """Load weights and check that they were trained for the method `key`.

    Parameters
    ----------
    key : str
        The method, e.g. "signals-live".
    path : Path, optional
        The weights file. Default: the shipped one.

    Returns
    -------
    Weights
        The same object on every call while the file is unchanged.
    """
    weights = read_weights(path := weights_path(key, path))
    if weights.key != key:
        raise InputError(f"{path.name} contains weights for '{weights.key}', not for '{key}'.")
    return weights


def read_weights(path: Path) -> Weights:
    """Read the weights file of any method, migrating older format versions.

    Raises
    ------
    InputError
        If the file is missing, damaged or of a newer format version.
    """
    try:
        file_status = path.stat()
    except OSError as error:
        raise InputError(f"The weights file {path.name} is missing.") from error
    return _read_cached(path, file_status.st_mtime_ns, file_status.st_size)


def _compute_checksum(header: dict[str, Any], tensors: dict[str, Array]) -> str:
    """Hash the header, and each tensor's name, dtype, shape and values, with SHA-256."""
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


@lru_cache(maxsize=16)
def _read_cached(path: Path, modified_ns: int, size_bytes: int) -> Weights:
    """Parse the file. `modified_ns` and `size_bytes` serve only to invalidate the cache."""
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})[METADATA_KEY])
            if header["version"] > FORMAT_VERSION:
                raise InputError(f"{path.name} was written by a newer version; please upgrade.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["version"] == 1:
            tensors = {migrate_version_1_name(name): tensor for name, tensor in tensors.items()}
        elif header.pop("sha256") != _compute_checksum(header, tensors):
            raise InputError(f"{path.name} is damaged: its checksum does not match its contents.")
        weights = Weights(header["key"], tensors, header["architecture"], header["recipe"])
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path.name} is damaged, or is not a napari-pcle-sr weights file."
        ) from error
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{path.name} is damaged: its weights contain NaN or infinity.")
    return weights
