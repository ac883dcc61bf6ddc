"""Coupled dictionary learning for `yang`, `elad`, `adpl` and `adpl-ar`."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.methods.capsule.adpl import code_patches
from napari_pcle_sr.methods.capsule.baselines import code_lasso, code_omp
from napari_pcle_sr.methods.capsule.conjugate_gradient import NEIGHBOUR_OFFSETS
from napari_pcle_sr.methods.capsule.dictionaries import DictionarySet
from napari_pcle_sr.methods.capsule.patches import PATCH_SIZE
from napari_pcle_sr.methods.capsule.sparse_coding import (
    find_nearest_atoms,
    solve_omp,
    sum_weighted_rows,
)
from napari_pcle_sr.training.datasets.images import load_dataset
from napari_pcle_sr.training.datasets.patch_pairs import PatchPairs, sample_patch_pairs
from napari_pcle_sr.training.recipe import LossCallback, LossPoint, Recipe
from napari_pcle_sr.weights import Weights

MAX_ATOMS = 1024  # of a global dictionary
MAX_CLUSTERS = 1600
ATOMS_PER_CLUSTER = 32
MIN_PATCHES_PER_ATOM = 100  # also per cluster; fewer patches give a smaller dictionary
MAX_VALIDATION_CROPS = 200
ITERATION_COUNT = 12
K_SVD_SPARSITY = 3

NamedTensors = dict[str, Tensor]
# (signals, atoms, target atoms) -> the signals' sparse codes, multiplied by the target atoms
SparseCoder = Callable[[Tensor, Tensor, Tensor], Tensor]


def _train_dictionaries(
    fit_dictionaries: Callable[[PatchPairs], NamedTensors],
    predict_details: Callable[[DictionarySet, Tensor], Tensor],
    recipe: Recipe,
    on_point: LossCallback,
) -> Weights:
    """Fit to `steps` x `batch` crops, and report the error relative to bicubic's in dB."""
    dataset, crop_count = load_dataset(recipe.images), recipe.steps * recipe.batch
    training_images, validation_images = dataset.split_train_validation()
    training_pairs = sample_patch_pairs(training_images, recipe, crop_count)
    tensors = training_pairs.projections | fit_dictionaries(training_pairs)
    dictionaries = DictionarySet(tensors, recipe.scale)

    def compute_error_db(pairs: PatchPairs) -> float:
        if not len(pairs):
            return torch.nan
        subset = slice(None, None, len(pairs) // 20_000 + 1)
        details, norms = pairs.details[subset], pairs.norms[subset]
        errors = predict_details(dictionaries, pairs.features[subset]) - details
        return float(20 * ((errors * norms).norm() / (details * norms).norm()).log10())

    validation_pairs = sample_patch_pairs(
        validation_images, recipe, min(crop_count, MAX_VALIDATION_CROPS), training_pairs
    )
    on_point(
        LossPoint(
            recipe.steps, compute_error_db(training_pairs), compute_error_db(validation_pairs)
        )
    )
    # The autoregressive coefficients must sum to 1; float16 suffices for the other tensors.
    arrays = {
        name: (tensor if name == "models" else tensor.half()).numpy()
        for name, tensor in tensors.items()
    }
    metadata = recipe.to_metadata() | dataset.to_metadata()
    return Weights(f"capsule-{recipe.method}", arrays, {"scale": recipe.scale}, metadata)


def _sample_unit_rows(rows: Tensor, max_count: int) -> Tensor:
    """Select at most `max_count` evenly spaced rows, and normalise them."""
    return normalize(rows[:: max(len(rows) // max_count, 1)][:max_count].float())


def _initialise_atoms(rows: Tensor, max_count: int) -> Tensor:
    """Sample as many initial atoms as the number of rows supports."""
    return _sample_unit_rows(rows, min(max_count, len(rows) // MIN_PATCHES_PER_ATOM + 4))


def _fit_target_atoms(
    coder: SparseCoder, signals: Tensor, atoms: Tensor, targets: Tensor
) -> Tensor:
    """Solve the ridge regression from the signals' sparse codes to `targets`."""
    identity, chunk_size = torch.eye(len(atoms)), 4096
    gram, cross_moments = 0.1 * identity, torch.zeros(len(atoms), targets.shape[1])
    for start in range(0, len(signals), chunk_size):
        report_progress("Fitting atoms", start, len(signals))
        codes = coder(signals[start : start + chunk_size], atoms, identity)
        gram.addmm_(codes.T, codes)
        cross_moments.addmm_(codes.T, targets[start : start + chunk_size])
    return torch.as_tensor(torch.linalg.solve(gram, cross_moments))


def _fit_coupled_dictionary(coder: SparseCoder, pairs: PatchPairs, atoms: Tensor) -> NamedTensors:
    """Pair the low-resolution `atoms` with high-resolution atoms fitted by least squares."""
    detail_atoms = _fit_target_atoms(coder, pairs.features, atoms, pairs.details)
    return {"atoms": atoms, "partners": detail_atoms}


def _fit_yang(pairs: PatchPairs) -> NamedTensors:
    """Fit joint atoms by alternating lasso and least squares (Yang et al., 2010)."""
    joint_signals = torch.cat([pairs.features, pairs.details], dim=1)
    joint_signals = _sample_unit_rows(joint_signals, 50 * MAX_ATOMS)
    atoms = _initialise_atoms(joint_signals, MAX_ATOMS // 2)
    for _ in range(ITERATION_COUNT):
        updated_atoms = _fit_target_atoms(code_lasso, joint_signals, atoms, joint_signals)
        atoms = normalize(updated_atoms + 1e-3 * atoms)
    feature_atoms = normalize(atoms[:, : pairs.features.shape[1]])
    return _fit_coupled_dictionary(code_lasso, pairs, feature_atoms)


def _fit_elad(pairs: PatchPairs) -> NamedTensors:
    """Fit the feature atoms by K-SVD (Zeyde, Elad and Protter, 2010)."""
    signals = _sample_unit_rows(pairs.features, 150 * MAX_ATOMS)
    atoms = k_svd(signals, _initialise_atoms(pairs.features, MAX_ATOMS))
    return _fit_coupled_dictionary(code_omp, pairs, atoms)


def k_svd(signals: Tensor, atoms: Tensor) -> Tensor:
    """Learn a dictionary by approximate K-SVD, with one power iteration per atom update.

    Parameters
    ----------
    signals : (n, d) tensor
    atoms : (k, d) tensor
        Initial atoms, of unit norm.

    Returns
    -------
    (k, d) tensor
        Unit atoms for codes with `K_SVD_SPARSITY` non-zero coefficients.

    References
    ----------
    Rubinstein, Zibulevsky and Elad, "Efficient Implementation of the K-SVD Algorithm
    using Batch Orthogonal Matching Pursuit", 2008.
    """
    atoms = atoms.clone()
    for iteration in range(ITERATION_COUNT):
        report_progress("Fitting atoms", iteration, ITERATION_COUNT)
        support, codes = solve_omp(signals, atoms, K_SVD_SPARSITY)
        residuals = signals - sum_weighted_rows(atoms, support, codes)
        indices_by_atom = _group_indices_by_label(support.flatten(), len(atoms))
        for atom, code_indices in zip(atoms, indices_by_atom, strict=True):
            signal_indices = code_indices // K_SVD_SPARSITY
            coefficients = codes.flatten()[code_indices]
            errors = residuals[signal_indices].addr_(coefficients, atom)
            atom[:] = normalize(coefficients @ errors + 1e-6 * atom, dim=0)
            residuals[signal_indices] = errors.addr_(errors @ atom, atom, alpha=-1)
    return atoms


def _group_indices_by_label(labels: Tensor, label_count: int) -> tuple[Tensor, ...]:
    """Return, for each label, the indices at which it occurs."""
    group_sizes = labels.bincount(minlength=label_count).tolist()
    return tuple(labels.argsort(stable=True).split(group_sizes))


def _sum_by_cluster(rows: Tensor, centroids: Tensor, values: Tensor) -> Tensor:
    """Sum `values` by each row's nearest centroid, with the sign of their correlation."""
    sums, chunk_size = torch.zeros(len(centroids), values.shape[1]), 2**16
    for start in range(0, len(rows), chunk_size):
        report_progress("Clustering", start, len(rows))
        row_chunk = rows[start : start + chunk_size].float()
        labels = find_nearest_atoms(row_chunk, centroids)
        signs = (row_chunk * centroids[labels]).sum(1, True).sign()
        sums.index_add_(0, labels, values[start : start + chunk_size].float() * signs)
    return sums


def k_means(
    rows: Tensor, centroids: Tensor, iteration_count: int, weights: Tensor | float = 1
) -> Tensor:
    """Cluster by spherical k-means, treating a row and its negative as equal.

    Parameters
    ----------
    rows : (n, d) tensor
        Unit vectors.
    centroids : (k, d) tensor
        Initial centroids.
    iteration_count : int
    weights : (n, 1) tensor or float, default 1
        Weight of each row.

    Returns
    -------
    (k, d) tensor
        Unit centroids.
    """
    for _ in range(iteration_count):
        centroids = normalize(_sum_by_cluster(rows, centroids, rows * weights) + 1e-6 * centroids)
    return centroids


def _fit_adpl(pairs: PatchPairs, autoregressive: bool = False) -> NamedTensors:
    """Fit one coupled dictionary per cluster: adaptive dictionary pair learning (Wang et al.)."""
    patches = pairs.high_resolution
    patch_centroids = k_means(
        _sample_unit_rows(patches, 125 * MAX_CLUSTERS), _initialise_atoms(patches, MAX_CLUSTERS), 10
    )
    centroids = _sum_by_cluster(patches, patch_centroids, pairs.features)
    centroids = normalize(centroids[centroids.any(1)])
    # Assign patches by their low-resolution features, as inference does. Assignment by the
    # high-resolution patch would fit detail that the features cannot predict.
    labels = find_nearest_atoms(pairs.features, centroids)
    groups = _group_indices_by_label(labels, len(centroids))
    clusters = [indices for indices in groups if len(indices)]
    dictionaries = [_fit_cluster_dictionary(pairs, indices) for indices in clusters]
    names = ("centroids", "cluster_atoms", "cluster_partners")
    tensors = dict(zip(names, map(torch.stack, zip(*dictionaries, strict=True)), strict=True))
    if autoregressive:
        tensors["models"] = torch.stack(
            [fit_autoregressive_model(patches[indices]) for indices in clusters]
        )
    return tensors


def _fit_cluster_dictionary(pairs: PatchPairs, indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a cluster's centroid, feature atoms and detail atoms, by weighted k-means."""
    features, weights = pairs.features[indices], pairs.norms[indices]
    centroid = k_means(features, features[:1], 2, weights)[0]
    atoms = k_means(features, _sample_unit_rows(features, ATOMS_PER_CLUSTER), 3, weights)
    joint_signals = weights * torch.cat([features, pairs.details[indices]], dim=1)
    sums = _sum_by_cluster(features, atoms, joint_signals)
    sums = torch.cat([sums, sums.new_zeros(ATOMS_PER_CLUSTER - len(sums), sums.shape[1])])
    feature_atoms, detail_atoms = sums.tensor_split([features.shape[1]], dim=1)
    norms = feature_atoms.norm(dim=1, keepdim=True).clamp(min=1e-9)
    return centroid, feature_atoms / norms, detail_atoms / norms


def fit_autoregressive_model(patches: Tensor) -> Tensor:
    """Fit the prediction of a pixel from its 8 neighbours, by constrained least squares.

    Parameters
    ----------
    patches : (n, size * size) tensor
        Flattened high-resolution patches. Only their central pixels are predicted.

    Returns
    -------
    (8,) tensor
        Coefficients that sum to 1, in the order of `NEIGHBOUR_OFFSETS`.
    """
    size = round(patches.shape[1] ** 0.5)
    patches, scale = patches.view(-1, size, size).double(), size // PATCH_SIZE

    def crop_centre(row: int, column: int) -> Tensor:
        return patches[:, scale + row - 1 :, scale + column - 1 :][:, :scale, :scale].flatten()

    centres = crop_centre(1, 1)
    differences = torch.stack([crop_centre(*offset) - centres for offset in NEIGHBOUR_OFFSETS])
    gram = differences @ differences.T
    gram += (1e-4 * gram.trace() + 1e-12) * torch.eye(8)
    coefficients = torch.linalg.solve(gram, gram.new_ones(8))
    return torch.as_tensor(coefficients / coefficients.sum()).float()


def _predict_globally(coder: SparseCoder, dictionaries: DictionarySet, features: Tensor) -> Tensor:
    """Predict the details with one global dictionary."""
    return coder(features, dictionaries["atoms"], dictionaries["partners"])


def _predict_by_cluster(dictionaries: DictionarySet, features: Tensor) -> Tensor:
    """Predict the details with a dictionary selected for each patch."""
    return code_patches(dictionaries, features)[0]


# The method registry refers to these by the name of their method.
yang = partial(_train_dictionaries, _fit_yang, partial(_predict_globally, code_lasso))
elad = partial(_train_dictionaries, _fit_elad, partial(_predict_globally, code_omp))
adpl = partial(_train_dictionaries, _fit_adpl, _predict_by_cluster)
adpl_ar = partial(_train_dictionaries, partial(_fit_adpl, autoregressive=True), _predict_by_cluster)
