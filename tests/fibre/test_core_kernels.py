"""The compiled loops that find and sample cores."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from napari_pcle_sr.fibre.core_sampler import CoreSampler, Drift
from napari_pcle_sr.fibre.cores import compute_core_response, find_nearest_neighbours


@pytest.mark.parametrize("pitch", [5, 8, 17])
def test_grey_bytes_give_the_same_means_as_floats(pitch):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (60, 70), np.uint8)
    positions = np.concatenate([rng.uniform(12, 48, (512, 2)), rng.uniform(-3, 73, (300, 2))])
    sampler, drift = CoreSampler(pitch), Drift(1 + 0.01j, 0.3 - 0.2j)
    expected = sampler.sample_image(image.astype(np.float32), positions, drift)
    np.testing.assert_allclose(sampler.sample_image(image, positions, drift), expected, rtol=1e-5)


@pytest.mark.parametrize(("point_count", "scale"), [(1, 1), (5, 1), (900, 1), (50, (1, 0))])
def test_nearest_neighbours_equal_those_of_a_kd_tree(point_count, scale):
    points = 30 * np.random.default_rng(0).standard_cauchy((point_count, 2)) * scale
    for subset in (None, points[::3]):
        distances, indices = find_nearest_neighbours(points, 13, subset)
        queries = points if subset is None else subset
        expected = KDTree(points).query(queries, range(1, min(13, point_count) + 1))
        np.testing.assert_allclose(distances, expected[0], atol=1e-9)
        np.testing.assert_array_equal(indices, expected[1])


@pytest.mark.parametrize("pitch", [2, 5.3, 40])
def test_core_response_is_a_difference_of_gaussians(pitch):
    image = np.random.default_rng(0).random((30, 45), np.float32)
    smoothed = ndimage.gaussian_filter(image, 0.17 * pitch, truncate=3)
    expected = smoothed - ndimage.gaussian_filter(smoothed, 0.3 * pitch, truncate=3)
    np.testing.assert_allclose(compute_core_response(image, pitch), expected, atol=1e-6)
