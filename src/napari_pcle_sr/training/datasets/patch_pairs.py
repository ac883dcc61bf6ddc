"""Pairs of low-resolution and high-resolution patches, for dictionary learning."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.imaging.bicubic import resize_bicubic
from napari_pcle_sr.methods.capsule.patches import (
    PATCH_SIZE,
    WINDOW_SIZE,
    build_derivative_matrix,
    extract_windows,
)
from napari_pcle_sr.training.datasets.capsule_patches import PatchSampler, downsample_patch
from napari_pcle_sr.training.recipe import Recipe

CROP_SIZE_PX = 26  # at low resolution; a crop yields about 100 patches
FULL_CONTRAST_GREY_LEVELS = 37  # fainter patches are mostly noise, and are sampled less often
FEATURE_COMPONENT_COUNT = 22
DETAIL_COMPONENT_COUNT = 32
MIN_TRAINING_PATCHES = 100
MAX_TOTAL_PIXELS = 200_000_000  # over all high-resolution patches


@dataclass(frozen=True)
class PatchPairs:
    """Patch pairs, each divided by the L2 norm of its feature vector.

    Attributes
    ----------
    features : (n, FEATURE_COMPONENT_COUNT) tensor
        Principal components of the low-resolution derivatives.
    details : (n, DETAIL_COMPONENT_COUNT) tensor
        Principal components of the residual of bicubic upsampling.
    high_resolution : (n, pixels) float16 tensor
        The zero-mean high-resolution patches.
    norms : (n, 1) tensor
        The divisors, relative to their mean.
    projections : dict of tensors
        The PCA matrices "features" and "basis", as in a weights file.
    """

    features: Tensor
    details: Tensor
    high_resolution: Tensor
    norms: Tensor
    projections: dict[str, Tensor]

    def __len__(self) -> int:
        return len(self.features)


def sample_patch_pairs(
    images: list[Array], recipe: Recipe, crop_count: int, training_pairs: PatchPairs | None = None
) -> PatchPairs:
    """Extract patch pairs from random crops, and reduce their dimension by PCA.

    Parameters
    ----------
    images : list of (h, w) arrays
        Grey images in [0, 1].
    recipe : Recipe
        Supplies the scale and the seed.
    crop_count : int
        Number of crops. Sampling stops earlier at `MAX_TOTAL_PIXELS`.
    training_pairs : PatchPairs, optional
        If given, the result is a validation set that reuses these pairs' projections.

    Returns
    -------
    PatchPairs
    """
    scale, is_training = recipe.scale, training_pairs is None
    sampler = PatchSampler(images, recipe.seed, is_validation=not is_training)
    rng = np.random.default_rng([recipe.seed, is_training])
    crops: list[tuple[Tensor, ...]] = []
    pixel_count = 0
    while len(crops) < crop_count and pixel_count < MAX_TOTAL_PIXELS:
        report_progress("Extracting patches", len(crops), crop_count)
        crops.append(_extract_pairs(sampler.sample_patch(rng, CROP_SIZE_PX * scale), scale, rng))
        pixel_count += crops[-1][1].numel()
    windows, high_resolution, details = (torch.cat(parts) for parts in zip(*crops, strict=True))
    crops.clear()

    if training_pairs is not None:
        projections = training_pairs.projections
    elif len(windows) < MIN_TRAINING_PATCHES:
        raise InputError(
            f"There are too few patches with contrast: got {len(windows)}, need"
            f" {MIN_TRAINING_PATCHES}. Increase steps, or add images."
        )
    else:
        projections = _fit_projections(windows, details, scale)
    features = _project_rows(windows, projections["features"])
    norms = features.norm(dim=1, keepdim=True).clamp(min=1e-2)
    details = _project_rows(details, projections["basis"].T).div_(norms)
    return PatchPairs(
        features.div_(norms),
        details,
        high_resolution.div_(norms),
        norms / norms.mean(),
        projections,
    )


def _extract_pairs(
    crop: Array, scale: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Sample low-resolution windows by contrast, with their high-resolution patches and details."""
    low_resolution, radius = downsample_patch(crop, scale), WINDOW_SIZE // 2
    windows = extract_windows(torch.from_numpy(low_resolution))
    windows = windows.view(CROP_SIZE_PX, CROP_SIZE_PX, WINDOW_SIZE, WINDOW_SIZE)
    windows = windows[radius:-radius, radius:-radius]
    centres = windows[..., radius - 1 : radius + 2, radius - 1 : radius + 2]
    contrast = centres.square().mean((2, 3)).sqrt()
    probabilities = (contrast / FULL_CONTRAST_GREY_LEVELS).clamp(max=0.7)
    selected = torch.from_numpy(rng.random(contrast.shape)) < probabilities

    def extract_patches(image: Array) -> Tensor:
        margin, size = (radius - PATCH_SIZE // 2) * scale, PATCH_SIZE * scale
        interior = torch.from_numpy(image[margin:-margin, margin:-margin].copy())
        return interior.unfold(0, size, scale).unfold(1, size, scale)[selected].flatten(1)

    high_resolution = extract_patches(crop)
    high_resolution -= high_resolution.mean(1, keepdim=True)
    details = extract_patches(crop - resize_bicubic(low_resolution, *crop.shape))
    return windows[selected].flatten(1).half(), high_resolution.half(), details.half()


def _fit_projections(windows: Tensor, details: Tensor, scale: int) -> dict[str, Tensor]:
    """Fit PCA to the details, and partially whitened PCA to the windows' derivatives."""
    subset = np.s_[:: len(windows) // 100_000 + 1]
    derivative_matrix = build_derivative_matrix(scale)
    derivatives = windows[subset].float() @ derivative_matrix
    components, variances = _fit_pca(derivatives, FEATURE_COMPONENT_COUNT)
    whitened_components = components * (variances / variances[0]) ** -0.1
    detail_basis = _fit_pca(details[subset].float(), DETAIL_COMPONENT_COUNT)[0].T
    return {"features": derivative_matrix @ whitened_components, "basis": detail_basis}


def _fit_pca(rows: Tensor, component_count: int) -> tuple[Tensor, Tensor]:
    """Return the normalised rows' leading principal components, as columns, and their variances."""
    rows = functional.normalize(rows).double()
    variances, components = torch.linalg.eigh(rows.T @ rows / len(rows))
    return (
        components.flip(1)[:, :component_count].float(),
        variances.flip(0)[:component_count].float().clamp(min=1e-9),
    )


def _project_rows(rows: Tensor, matrix: Tensor) -> Tensor:
    """Multiply float16 rows by `matrix` in chunks, to bound the float32 copy."""
    return torch.cat([chunk.float() @ matrix for chunk in rows.split(2**16)])
