"""Sparse-coding super-resolution with one fixed dictionary pair: `yang` and `elad`.

References
----------
Yang, Wright, Huang and Ma (2010), "Image super-resolution via sparse representation".
Zeyde, Elad and Protter (2012), "On single image scale-up using sparse-representations".
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from napari_pcle_sr.core.devices import scale_batch_size
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.methods.capsule.conjugate_gradient import solve_conjugate_gradient
from napari_pcle_sr.methods.capsule.dictionaries import (
    DictionarySet,
    create_dictionary_reconstructor,
)
from napari_pcle_sr.methods.capsule.sparse_coding import (
    FixedDictionary,
    solve_elastic_net,
    solve_omp,
    sum_weighted_rows,
)

PATCH_BATCH_SIZE = 4096  # patches per batch on a CPU


def code_lasso(features: Tensor, atoms: Tensor, detail_atoms: Tensor) -> Tensor:
    """Predict patch detail from an elastic-net code (Yang et al.).

    Parameters
    ----------
    features : Tensor
        Unit-norm patch features, shape (n, f).
    atoms, detail_atoms : Tensor
        The dictionary pair, shapes (m, f) and (m, b).

    Returns
    -------
    Tensor
        Detail coefficients, shape (n, b).
    """
    return solve_elastic_net(
        features,
        FixedDictionary(atoms),
        detail_atoms,
        l1_weight=0.05,
        l2_weight=0.3,
        iteration_count=15,
    )


def code_omp(features: Tensor, atoms: Tensor, detail_atoms: Tensor) -> Tensor:
    """Predict patch detail from a 3-atom orthogonal matching pursuit code (Zeyde et al.).

    Parameters
    ----------
    features : Tensor
        Unit-norm patch features, shape (n, f).
    atoms, detail_atoms : Tensor
        The dictionary pair, shapes (m, f) and (m, b).

    Returns
    -------
    Tensor
        Detail coefficients, shape (n, b).
    """
    return sum_weighted_rows(detail_atoms, *solve_omp(features, atoms, 3))


def _predict_detail(
    code_features: Callable[..., Tensor], dictionaries: DictionarySet, luma: Tensor
) -> Tensor:
    """Code every patch of `luma` with `code_features`, and overlap-add the predicted detail."""
    features, feature_norms = dictionaries.extract_features(luma)
    details, batch_size = [], scale_batch_size(PATCH_BATCH_SIZE, luma.device)
    for start in range(0, len(features), batch_size):
        report_progress("Coding patches", start, len(features))
        batch = features[start : start + batch_size]
        details.append(code_features(batch, dictionaries["atoms"], dictionaries["partners"]))
    return dictionaries.assemble_patches(torch.cat(details) * feature_norms, luma.shape)


def _solve_yang(dictionaries: DictionarySet, luma: Tensor, compression_strength: float) -> Tensor:
    """Predict a tile's detail by elastic-net coding, followed by back-projection."""
    return solve_conjugate_gradient(luma, _predict_detail(code_lasso, dictionaries, luma))


def _solve_elad(dictionaries: DictionarySet, luma: Tensor, compression_strength: float) -> Tensor:
    """Predict a tile's detail by orthogonal matching pursuit."""
    return _predict_detail(code_omp, dictionaries, luma)


create_yang_reconstructor = partial(
    create_dictionary_reconstructor, _solve_yang, "yang", ("atoms", "partners")
)
create_elad_reconstructor = partial(
    create_dictionary_reconstructor, _solve_elad, "elad", ("atoms", "partners")
)
