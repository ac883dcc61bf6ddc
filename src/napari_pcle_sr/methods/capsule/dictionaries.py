"""Loading of learned dictionaries, and tiled reconstruction with them."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise, product
from pathlib import Path

import torch
from torch import Tensor

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.imaging.compression import CompressionEstimate
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.capsule.luminance import create_detail_reconstructor
from napari_pcle_sr.methods.capsule.patches import (
    PATCH_SIZE,
    WINDOW_SIZE,
    build_patch_weights,
    extract_windows,
    overlap_add,
)
from napari_pcle_sr.weights import Weights, load_weights, weights_path

MAX_TILE_PIXELS = 384  # per side, at low resolution
TILE_HALO_PIXELS = 8
# Axis labels of each stored tensor. Axes with the same label must have the same size.
TENSOR_AXES = {
    "features": "wf",  # projects a window to its reduced features
    "basis": "bp",  # expands detail coefficients to a high-resolution patch
    "atoms": "af",
    "partners": "ab",  # the high-resolution (detail) atom paired with each atom
    "centroids": "kf",
    "cluster_atoms": "kmf",
    "cluster_partners": "kmb",
    "models": "kn",  # autoregressive coefficients of each cluster
}


class DictionarySet:
    """The tensors of a dictionary weights file, on one device.

    Parameters
    ----------
    tensors : dict[str, Tensor]
        Keyed as in `TENSOR_AXES`.
    scale : int
        Upscaling factor for which they were trained.
    """

    def __init__(self, tensors: dict[str, Tensor], scale: int) -> None:
        self._tensors, self.scale = tensors, scale

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def extract_features(self, luma: Tensor) -> tuple[Tensor, Tensor]:
        """Extract the features of the patch centred on each pixel.

        Parameters
        ----------
        luma : Tensor
            Low-resolution luminance, shape (h, w).

        Returns
        -------
        features : Tensor
            Unit-norm features, shape (h * w, f).
        norms : Tensor
            Norms before normalisation, shape (h * w, 1).
        """
        features = extract_windows(luma) @ self["features"]
        norms = features.norm(dim=1, keepdim=True)
        return features / norms.clamp(min=1e-6), norms

    def assemble_patches(self, details: Tensor, shape: torch.Size) -> Tensor:
        """Expand detail coefficients to patches, and blend them by weighted overlap-add.

        Parameters
        ----------
        details : Tensor
            Detail coefficients, shape (h * w, b).
        shape : torch.Size
            Low-resolution shape (h, w).

        Returns
        -------
        Tensor
            Detail image, shape (h * scale, w * scale).
        """
        basis = self["basis"] * build_patch_weights(self.scale).to(details.device)
        return overlap_add(details @ basis, shape, self.scale)


# Maps (dictionaries, a tile's luminance, compression strength) to the tile's detail.
TileSolver = Callable[[DictionarySet, Tensor, float], Tensor]


def create_dictionary_reconstructor(
    solve_tile: TileSolver,
    name: str,
    tensor_keys: tuple[str, ...],
    recording: Recording,
    options: Options,
) -> Reconstructor:
    """Create a reconstructor that applies a dictionary method tile by tile.

    Parameters
    ----------
    solve_tile : Solver
        Predicts the detail of one tile.
    name : str
        Method name, which selects the shipped weights.
    tensor_keys : tuple[str, ...]
        Tensors that `solve_tile` requires besides "features" and "basis".
    recording : Recording
        Capsule frames.
    options : Options
        Scale, device and weights file.

    Returns
    -------
    Reconstructor
        Maps frame indices to upscaled frames.
    """
    scale = options.scale
    weights_key = f"capsule-{name}"
    weights, path = (
        load_weights(weights_key, options.weights),
        weights_path(weights_key, options.weights),
    )
    dictionaries = _load_dictionaries(
        weights, path, ("features", "basis", *tensor_keys), options.device
    )
    if dictionaries.scale != scale:
        raise InputError(
            f"The dictionaries in {path.name} have scale {dictionaries.scale}; for scale {scale}, "
            "use 'live' or train others with: "
            f"pcle-sr train --kind capsule --method {name} --scale {scale}."
        )

    def predict_detail(lumas: Tensor, compressions: list[CompressionEstimate]) -> Tensor:
        frame_count, height, width = lumas.shape
        details = lumas.new_empty(frame_count, height * scale, width * scale)
        tiles = list(
            product(
                range(frame_count),
                _compute_tile_slices(height, scale),
                _compute_tile_slices(width, scale),
            )
        )
        for tile_index, (index, row_slices, column_slices) in enumerate(tiles):
            report_progress("Upscaling", tile_index, len(tiles))
            input_slices, crop_slices, output_slices = zip(row_slices, column_slices, strict=True)
            tile = solve_tile(
                dictionaries, lumas[index][input_slices], compressions[index].strength
            )
            details[index][output_slices] = tile[crop_slices]
        return details

    return create_detail_reconstructor(predict_detail, recording, options)


def _compute_tile_slices(size: int, scale: int) -> list[tuple[slice, slice, slice]]:
    """Return each tile's (input, halo crop, output) slices along one axis."""
    tile_count = -(-size // MAX_TILE_PIXELS)
    slices = []
    for start, stop in pairwise(size * index // tile_count for index in range(tile_count + 1)):
        halo_start = max(start - TILE_HALO_PIXELS, 0)
        crop = slice(scale * (start - halo_start), scale * (stop - halo_start))
        slices.append(
            (slice(halo_start, stop + TILE_HALO_PIXELS), crop, slice(scale * start, scale * stop))
        )
    return slices


@lru_cache(maxsize=8)
def _load_dictionaries(
    weights: Weights, path: Path, tensor_keys: tuple[str, ...], device: str
) -> DictionarySet:
    """Validate the tensor shapes against `TENSOR_AXES`, and copy the tensors to `device`."""
    try:
        scale = int(weights.architecture["scale"])
        sizes = {"w": WINDOW_SIZE**2, "p": (PATCH_SIZE * scale) ** 2, "n": 8}
        is_consistent = all(
            0 < size == sizes.setdefault(axis, size)
            for key in tensor_keys
            for axis, size in zip(TENSOR_AXES[key], weights.tensors[key].shape, strict=True)
        )
    except KeyError, TypeError, ValueError:
        is_consistent = False
    if not is_consistent:
        raise InputError(f"{path.name} is damaged: its tensors are missing or differ in shape.")
    tensors = {key: torch.tensor(weights.tensors[key]).float().to(device) for key in tensor_keys}
    return DictionarySet(tensors, scale)
