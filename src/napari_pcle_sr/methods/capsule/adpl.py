"""Adaptive dictionary pair learning (`adpl`), and with an autoregressive prior (`adpl-ar`).

References
----------
Wang, Cai and Zou, "Single image super-resolution via adaptive dictionary pair learning for wireless
capsule endoscopy image".
"""

from functools import partial

from torch import Tensor

from napari_pcle_sr.core.devices import scale_batch_size
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.methods.capsule.conjugate_gradient import (
    AutoregressivePrior,
    solve_conjugate_gradient,
)
from napari_pcle_sr.methods.capsule.dictionaries import (
    DictionarySet,
    create_dictionary_reconstructor,
)
from napari_pcle_sr.methods.capsule.sparse_coding import (
    ClusterUnionDictionary,
    solve_elastic_net,
    solve_omp,
)

CLUSTERS_PER_PATCH = 3  # clusters in each patch's dictionary
PATCH_BATCH_SIZE = 16384  # patches per batch on a CPU
# The paper gives no regularisation weights. These were tuned on training images.
L1_WEIGHT, L2_WEIGHT, ELASTIC_NET_ITERATIONS = 0.004, 0.07, 3
DATA_WEIGHT, PRIOR_WEIGHT, CONJUGATE_GRADIENT_ITERATIONS = 15, 8, 8
ARTEFACT_FEATURE_NORM = 20  # feature norm of compression artefacts per unit of compression strength


def code_patches(dictionaries: DictionarySet, features: Tensor) -> tuple[Tensor, Tensor]:
    """Predict patch detail by sparse coding over a dictionary selected for each patch.

    Orthogonal matching pursuit over the centroids selects the clusters. The patch is then coded
    over the union of their atoms with an elastic net.

    Parameters
    ----------
    dictionaries : DictionarySet
        Must hold "centroids", "cluster_atoms" and "cluster_partners".
    features : Tensor
        Unit-norm patch features, shape (n, f).

    Returns
    -------
    details : Tensor
        Detail coefficients, shape (n, b).
    nearest_clusters : Tensor
        Index of each patch's nearest cluster, shape (n,).
    """
    cluster_indices, cluster_weights = solve_omp(
        features, dictionaries["centroids"], CLUSTERS_PER_PATCH
    )
    cluster_weights = cluster_weights.abs() / cluster_weights.abs().amax(1, keepdim=True).clamp(
        min=1e-6
    )
    atoms, detail_atoms = dictionaries["cluster_atoms"], dictionaries["cluster_partners"]
    details = features.new_empty(len(features), detail_atoms.shape[2])
    # Sorting by nearest cluster minimises the padding in ClusterUnionDictionary's groups.
    batch_size = scale_batch_size(PATCH_BATCH_SIZE, features.device)
    for batch_index, patch_indices in enumerate(
        cluster_indices[:, 0].argsort(stable=True).split(batch_size)
    ):
        report_progress("Coding patches", batch_index * batch_size, len(features))
        dictionary = ClusterUnionDictionary(
            atoms, cluster_indices[patch_indices], cluster_weights[patch_indices]
        )
        details[patch_indices] = solve_elastic_net(
            features[patch_indices],
            dictionary,
            detail_atoms,
            L1_WEIGHT,
            L2_WEIGHT,
            ELASTIC_NET_ITERATIONS,
        )
    return details, cluster_indices[:, 0]


def _solve_adpl(dictionaries: DictionarySet, luma: Tensor, compression_strength: float) -> Tensor:
    """Predict a tile's detail by ADPL, followed by back-projection."""
    features, feature_norms = dictionaries.extract_features(luma)
    details, _ = code_patches(dictionaries, features)
    return solve_conjugate_gradient(
        luma, dictionaries.assemble_patches(details * feature_norms, luma.shape)
    )


def _solve_adpl_ar(
    dictionaries: DictionarySet, luma: Tensor, compression_strength: float
) -> Tensor:
    """Predict a tile's detail by ADPL, regularised by per-cluster autoregressive models."""
    features, feature_norms = dictionaries.extract_features(luma)
    details, nearest_clusters = code_patches(dictionaries, features)
    # Stronger compression lowers the data weight and the confidence in low-norm features. A
    # low-confidence patch gets no detail, and its autoregressive model tends to the mean of the 8
    # neighbours, which attenuates blocking artefacts.
    confidence = feature_norms**2 / (
        feature_norms**2 + (ARTEFACT_FEATURE_NORM * compression_strength) ** 2 + 1e-12
    )
    estimate = dictionaries.assemble_patches(details * (feature_norms * confidence), luma.shape)
    coefficients = confidence * dictionaries["models"][nearest_clusters] + (1 - confidence) / 8
    prior = AutoregressivePrior(coefficients.view(*luma.shape, 8), dictionaries.scale, PRIOR_WEIGHT)
    return solve_conjugate_gradient(
        luma,
        estimate,
        DATA_WEIGHT / (1 + 3 * compression_strength),
        prior,
        CONJUGATE_GRADIENT_ITERATIONS,
    )


_CLUSTER_KEYS = ("centroids", "cluster_atoms", "cluster_partners")
create_adpl_reconstructor = partial(
    create_dictionary_reconstructor, _solve_adpl, "adpl", _CLUSTER_KEYS
)
create_adpl_ar_reconstructor = partial(
    create_dictionary_reconstructor, _solve_adpl_ar, "adpl-ar", (*_CLUSTER_KEYS, "models")
)
