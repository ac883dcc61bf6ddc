import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import ElasticNet, orthogonal_mp
from torch.nn.functional import normalize

from napari_pcle_sr.imaging.bicubic import build_bicubic_matrix, resize_bicubic
from napari_pcle_sr.methods.capsule.conjugate_gradient import (
    NEIGHBOUR_OFFSETS,
    AutoregressivePrior,
    solve_conjugate_gradient,
)
from napari_pcle_sr.methods.capsule.patches import build_patch_weights, overlap_add
from napari_pcle_sr.methods.capsule.sparse_coding import (
    ClusterUnionDictionary,
    FixedDictionary,
    solve_elastic_net,
    solve_omp,
    sum_weighted_rows,
)
from napari_pcle_sr.training.dictionary_learning import fit_autoregressive_model, k_means, k_svd


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def generate_unit_vectors(*shape):
    return normalize(torch.randn(shape, dtype=torch.float64), dim=-1)


def solve_reference_elastic_net(signal, atoms, l1_weight, l2_weight):
    alpha = (l1_weight + l2_weight) / len(signal)
    model = ElasticNet(
        alpha, l1_ratio=l1_weight / (l1_weight + l2_weight), fit_intercept=False, tol=1e-10
    )
    return model.set_params(max_iter=100_000).fit(atoms.T.numpy(), signal.numpy()).coef_


def test_matching_pursuit_agrees_with_scikit_learn():
    signals, atoms = generate_unit_vectors(50, 20), generate_unit_vectors(75, 20)
    codes = sum_weighted_rows(torch.eye(75).double(), *solve_omp(signals, atoms, 3))
    expected = orthogonal_mp(atoms.T.numpy(), signals.T.numpy(), n_nonzero_coefs=3).T
    np.testing.assert_allclose(codes, expected, atol=1e-10)


def test_matching_pursuit_handles_signals_sparser_than_requested():
    atoms = generate_unit_vectors(5, 8).float()
    signals = torch.stack([0 * atoms[0], 2 * atoms[3]])
    np.testing.assert_allclose(
        sum_weighted_rows(atoms, *solve_omp(signals, atoms, 3)), signals, atol=1e-5
    )


def test_elastic_net_agrees_with_scikit_learn():
    signals, atoms = generate_unit_vectors(8, 12), generate_unit_vectors(60, 12)
    codes = solve_elastic_net(
        signals, FixedDictionary(atoms), torch.eye(60).double(), 0.1, 0.1, iteration_count=500
    )
    expected = [solve_reference_elastic_net(signal, atoms, 0.1, 0.1) for signal in signals]
    np.testing.assert_allclose(codes, expected, atol=1e-4)
    assert (codes == 0).double().mean() > 0.6


def test_each_signal_is_coded_over_its_own_clusters():
    signals, clusters, detail_atoms = (
        generate_unit_vectors(40, 10),
        generate_unit_vectors(5, 6, 10),
        generate_unit_vectors(5, 6, 4),
    )
    cluster_indices, weights = torch.rand(40, 5).argsort()[:, :3], torch.rand(40, 3).double()
    actual = solve_elastic_net(
        signals,
        ClusterUnionDictionary(clusters, cluster_indices, weights),
        detail_atoms,
        0.02,
        0.1,
        iteration_count=200,
    )
    for signal, indices, weight, detail in zip(
        signals, cluster_indices, weights, actual, strict=True
    ):
        atoms_of_clusters, detail_of_clusters = (
            (x[indices] * weight[:, None, None]).flatten(0, 1) for x in (clusters, detail_atoms)
        )
        expected = (
            solve_reference_elastic_net(signal, atoms_of_clusters, 0.02, 0.1)
            @ detail_of_clusters.numpy()
        )
        np.testing.assert_allclose(detail, expected, atol=1e-4)


def test_conjugate_gradient_converges_to_least_squares_solution():
    luma, detail = torch.rand(4, 5).double(), torch.rand(8, 10).double()
    models = torch.rand(4, 5, 8).double().softmax(-1)
    errors = np.zeros((8, 10, 8, 10))
    for y, x in np.ndindex(6, 8):
        errors[y, x, y + 1, x + 1] = 1
        for model, (row, column) in zip(
            models[(y + 1) // 2, (x + 1) // 2], NEIGHBOUR_OFFSETS, strict=True
        ):
            errors[y, x, y + row, x + column] = -model
    downsampling = np.kron(
        build_bicubic_matrix(8, 4).toarray(), build_bicubic_matrix(10, 5).toarray()
    )
    bicubic = resize_bicubic(luma.numpy(), 8, 10)
    terms = np.vstack([2 * 3 * downsampling, np.eye(80), 2 * errors.reshape(80, 80)])
    targets = np.r_[2 * 3 * luma.numpy().ravel(), (bicubic + detail.numpy()).ravel(), np.zeros(80)]

    actual = solve_conjugate_gradient(
        luma, detail, data_weight=9, prior=AutoregressivePrior(models, 2, 4), iteration_count=60
    )
    expected = np.linalg.lstsq(terms, targets)[0].reshape(8, 10)
    np.testing.assert_allclose(bicubic + actual.numpy(), expected, atol=1e-5)


def test_autoregressive_model_follows_stripe_orientation():
    model = fit_autoregressive_model(torch.randn(200, 9, 1).expand(-1, -1, 9).flatten(1))
    horizontal_weight = (
        model[NEIGHBOUR_OFFSETS.index((1, 0))] + model[NEIGHBOUR_OFFSETS.index((1, 2))]
    )
    assert horizontal_weight == pytest.approx(1, abs=0.01)


def test_k_svd_recovers_generating_atoms():
    reference_atoms = generate_unit_vectors(20, 16).float()
    signals = sum_weighted_rows(
        reference_atoms, torch.rand(2000, 20).argsort()[:, :3], torch.randn(2000, 3)
    )
    atoms = k_svd(signals, normalize(reference_atoms + 0.2 * torch.randn(20, 16)))
    assert (atoms * reference_atoms).sum(1).abs().min() > 0.99


def test_k_means_is_sign_invariant():
    reference_atoms = generate_unit_vectors(4, 16).float()
    rows = normalize(
        torch.cat([reference_atoms, -reference_atoms]).repeat(100, 1) + 0.1 * torch.randn(800, 16)
    )
    assert (k_means(rows, rows[:4], 3) * reference_atoms).sum(1).min() > 0.995


@pytest.mark.parametrize("scale", [2, 3])
def test_overlap_add_reconstructs_image(scale):
    image = torch.rand(7 * scale, 8 * scale)
    patches = image.unfold(0, 3 * scale, scale).unfold(1, 3 * scale, scale).reshape(30, -1)
    assembled = overlap_add(patches * build_patch_weights(scale), (5, 6), scale)
    interior = np.s_[scale:-scale, scale:-scale]
    torch.testing.assert_close(assembled[interior], image[interior][interior])


@pytest.mark.parametrize("size", [(7, 11), (63, 99)])
def test_bicubic_resize_matches_pillow(size):
    image = torch.rand(21, 33).numpy()
    expected = Image.fromarray(image).resize(size[::-1], Image.Resampling.BICUBIC)
    np.testing.assert_allclose(resize_bicubic(image, *size), expected, atol=1e-5)
