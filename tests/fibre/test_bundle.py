import numpy as np
import pytest
import torch
from scipy.interpolate import LinearNDInterpolator
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

import napari_pcle_sr as sr
from napari_pcle_sr.fibre.mesh import compute_voronoi_labels
from napari_pcle_sr.fibre.signals import estimate_noise
from napari_pcle_sr.methods.fibre.interpolation import GAUSSIAN_SIGMA

BUNDLE = sr.generate_layout(900, 96)
SIGNALS = np.random.default_rng(0).random(len(BUNDLE), np.float32)
PIXEL_COORDINATES = np.moveaxis(np.indices(BUNDLE.shape), 0, -1)


def test_delaunay_equals_scipy():
    expected = LinearNDInterpolator(BUNDLE.positions, SIGNALS)(PIXEL_COORDINATES)
    image = sr.reconstruct(SIGNALS, BUNDLE, "delaunay")
    assert BUNDLE.field.sum() > 0.98 * np.isfinite(expected).sum()
    np.testing.assert_allclose(image[BUNDLE.field], expected[BUNDLE.field], atol=1e-5)


def test_nw_gauss_equals_gaussian_weighted_mean():
    squared_distances = ((PIXEL_COORDINATES[40:56, 40:56, None] - BUNDLE.positions) ** 2).sum(-1)
    kernel = np.exp(-0.5 * squared_distances / (GAUSSIAN_SIGMA * BUNDLE.pitch) ** 2)
    image = sr.reconstruct(SIGNALS, BUNDLE, "nw-gauss")
    np.testing.assert_allclose(image[40:56, 40:56], kernel @ SIGNALS / kernel.sum(-1), atol=2e-3)


def test_operator_gradient_equals_adjoint():
    signals = torch.tensor(SIGNALS[None], dtype=torch.float32, requires_grad=True)
    image = torch.rand(1, BUNDLE.field.size, generator=torch.Generator().manual_seed(0))
    (BUNDLE.interpolation(signals) * image).sum().backward()
    np.testing.assert_allclose(signals.grad, image.numpy() @ BUNDLE.interpolation.matrix, 1e-4)


@pytest.mark.parametrize("method", [m.name for m in sr.METHODS if m.kind is sr.Kind.SIGNALS])
def test_non_finite_signals_are_excluded(method):
    signals = np.full((3, len(BUNDLE)), 7.0)
    signals[0, ::9], signals[0, 5], signals[1] = np.nan, np.inf, np.nan
    images = sr.reconstruct(signals, BUNDLE, method)
    interior = binary_erosion(BUNDLE.field, iterations=4)
    np.testing.assert_allclose(images[::2, interior], 7, rtol=1e-4)
    assert not images[1].any()


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        ([[0, 0], [1, 1]], "at least 3"),
        ([[0, 0], [1, 1], [2, 2], [3, 3]], "one line"),
        ([[0, 0], [1, np.nan], [2, 5]], "must be finite"),
        (np.ones((5, 3)), r"shape \(n, 2\)"),
        (np.broadcast_to(0.0, (2_000_000, 2)), "limit"),
        (BUNDLE.positions + 500, "No fibre lies on the grid"),
    ],
)
def test_invalid_positions_raise_input_error(positions, message):
    with pytest.raises(sr.InputError, match=message):
        sr.Bundle(positions, (64, 64))


def test_signal_count_mismatch_raises_input_error():
    with pytest.raises(sr.InputError, match=f"10 signals per frame for {len(BUNDLE)} fibres"):
        sr.reconstruct(np.ones(10), BUNDLE)


def test_estimate_noise_recovers_standard_deviation():
    noise = np.random.default_rng(1).normal(0, 0.05, len(BUNDLE))
    assert estimate_noise(BUNDLE.positions[:, 0] / 96 + noise, BUNDLE) == pytest.approx(
        0.05, rel=0.1
    )


@pytest.mark.parametrize(("point_count", "max_distance"), [(400, 2.5), (400, 0.4), (5, 90)])
def test_voronoi_labels_equal_kd_tree_query(point_count, max_distance):
    points = np.random.default_rng(0).uniform(-10, 60, (point_count, 2))
    pixels = np.moveaxis(np.indices((40, 51)), 0, -1)
    _, expected = KDTree(points).query(pixels, distance_upper_bound=max_distance)
    expected[expected == point_count] = -1
    np.testing.assert_array_equal(compute_voronoi_labels(points, max_distance, (40, 51)), expected)
