"""Detection of fibre cores in a camera image of a bundle."""

import numpy as np
from scipy import fft, ndimage
from scipy.spatial import KDTree

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, to_grey
from napari_pcle_sr.fibre.bundle import Bundle

MIN_PITCH_PIXELS, MAX_PITCH_PIXELS = 2.6, 40  # the search range, in camera pixels
MIN_RING_POWER_RATIO = 4  # spectral power at the core frequency, over that at lower frequencies
MIN_CORE_COUNT = 50
NO_CORES_MESSAGE = "The image shows no fibre cores."


def has_core_pattern(image: Array) -> bool:
    """Return whether `image` (h, w[, c]) shows the honeycomb pattern of a raw bundle frame."""
    image = to_grey(image)
    return measure_pitch(image) is not None and not (
        _has_repeated_rows(image) and _has_repeated_rows(image.T)
    )


def _has_repeated_rows(image: Array) -> bool:
    """Detect nearest-neighbour upscaling, which also produces a ring in the spectrum."""
    central_rows = image[len(image) // 3 : -len(image) // 3]
    differences = np.abs(np.diff(central_rows, axis=0)).mean(1)
    return bool(np.percentile(differences, 40) < 0.3 * np.percentile(differences, 85))


def measure_pitch(image: Array) -> float | None:
    """Measure the core spacing from the peak of the radially averaged power spectrum.

    Parameters
    ----------
    image : ndarray, shape (h, w)

    Returns
    -------
    float or None
        The pitch in pixels, or None if the spectrum has no ring.
    """
    crop_size = min(*image.shape, 512)
    if crop_size < 32:
        return None
    # Crop around the intensity centroid, as the bundle may be off centre.
    energy = (image[::4, ::4] - image[::4, ::4].min()) ** 2
    if not energy.any():
        return None
    centroid = 4 * np.array(ndimage.center_of_mass(energy))
    top, left = (centroid - crop_size / 2).clip(0, np.subtract(image.shape, crop_size)).astype(int)
    crop = image[top : top + crop_size, left : left + crop_size]
    window = np.hanning(crop_size).astype(np.float32)
    power = np.abs(fft.rfft2((crop - crop.mean()) * window * window[:, None])) ** 2

    bin_count = min(crop_size // 2, 128)
    frequencies = np.hypot(fft.fftfreq(crop_size)[:, None], fft.rfftfreq(crop_size))
    bin_indices = (bin_count * frequencies).round().astype(int).ravel()
    profile = np.bincount(bin_indices, power.ravel()) / np.bincount(bin_indices).clip(1)
    # The rows of a hexagonal lattice are sqrt(3) / 2 pitches apart.
    first_bin, last_bin = (
        round(bin_count / (pitch * np.sqrt(3) / 2))
        for pitch in (MAX_PITCH_PIXELS, MIN_PITCH_PIXELS)
    )
    search_bins = np.arange(max(first_bin, 3), last_bin + 1)
    baseline = np.array([profile[index // 2 : index].min() for index in search_bins])
    ring_bins = search_bins[profile[search_bins] > MIN_RING_POWER_RATIO * baseline]
    if not ring_bins.size:
        return None
    peak_bin = ring_bins[np.argmax(profile[ring_bins])]
    peak_bins = np.arange(peak_bin - 1, peak_bin + 2)
    return float(bin_count / np.average(peak_bins, weights=profile[peak_bins]) / (np.sqrt(3) / 2))


def find_cores(
    image: Array, pitch: float | None = None, min_relative_contrast: float = 0.1
) -> Array:
    """Detect cores as sub-pixel maxima of a difference of Gaussians.

    Parameters
    ----------
    image : ndarray, shape (h, w)
    pitch : float, optional
        Core spacing, in pixels. Default: from `measure_pitch`.
    min_relative_contrast : float, default 0.1
        Peaks below this fraction of the typical peak height are outside the bundle.

    Returns
    -------
    ndarray, shape (n, 2)
        Row and column of each core.
    """
    pitch = pitch or measure_pitch(image)
    if pitch is None:
        raise InputError(NO_CORES_MESSAGE)
    if not 2 <= pitch <= 2 * MAX_PITCH_PIXELS:
        raise InputError(f"pitch must be from 2 to {2 * MAX_PITCH_PIXELS} pixels, got {pitch:g}.")
    points, heights = _find_subpixel_peaks(compute_core_response(image, pitch))
    _check_core_count(points)

    # Weight the median by power: noise contributes many peaks, but little power.
    sorted_heights = np.sort(heights)
    cumulative_power = np.cumsum(sorted_heights**2, dtype=float)
    median_index = np.searchsorted(cumulative_power, cumulative_power[-1] / 2)
    typical_height = min(sorted_heights[median_index], sorted_heights[-MIN_CORE_COUNT])
    noise_height = _estimate_noise_height(image, points, heights, pitch, typical_height)
    is_core = heights > max(min_relative_contrast * typical_height, 1.5 * noise_height)
    points, heights = points[is_core], heights[is_core]
    _check_core_count(points)

    # Non-maximum suppression, with ties broken by index.
    distances, neighbours = find_nearest_neighbours(points, 10)
    is_stronger = (heights[neighbours] > heights[:, None]) | (
        (heights[neighbours] == heights[:, None]) & (neighbours < np.arange(len(points))[:, None])
    )
    is_core = ~(is_stronger & (distances < 0.55 * pitch)).any(1)
    # A weak peak among strong ones is glare or cladding.
    is_core &= heights > 0.2 * np.median(heights[neighbours], axis=1)
    for _ in range(3):  # remove isolated peaks, such as dust
        is_core &= (is_core[neighbours] & (distances < 1.9 * pitch)).sum(1) >= 4
    points = points[is_core]
    _check_core_count(points)
    return np.asarray(points)


def compute_core_response(image: Array, pitch: float) -> Array:
    """Filter an image (h, w) by the difference of Gaussians that matches cores at `pitch` px."""
    smoothed = _blur_gaussian(image, 0.17 * pitch)
    return np.asarray(smoothed - _blur_gaussian(smoothed, 0.3 * pitch))


def _blur_gaussian(image: Array, sigma: float) -> Array:
    """Apply `ndimage.gaussian_filter` with `truncate=3`, in a vectorised loop."""
    from napari_pcle_sr.fibre.core_kernels import convolve_separable

    radius = int(3 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    padded = np.pad(image.astype(np.float32, order="C", copy=False), radius, "symmetric")
    blurred = np.empty(image.shape, np.float32)
    convolve_separable(padded, weights / weights.sum(), blurred)
    return blurred


def find_nearest_neighbours(
    points: Array, count: int, subset: Array | None = None
) -> tuple[Array, Array]:
    """Return the distances and indices, each (n, count), of every point's nearest points.

    Column 0 is the point itself. With `subset` (m, 2), only those points are queried.
    """
    from napari_pcle_sr.fibre.neighbour_kernel import query_grid

    points = np.asarray_chkfinite(points, np.float64)
    queries = points if subset is None else np.asarray_chkfinite(subset, np.float64)
    # Cores are evenly spaced, so a grid is several times faster than a k-d tree.
    origin, extent = points.min(0), np.ptp(points, axis=0)
    cell_size = max(np.sqrt(2 * extent.prod() / len(points)), extent.max() / len(points), 1e-9)
    rows, columns = ((points - origin) / cell_size).astype(np.intp).T
    grid_shape = rows.max() + 1, columns.max() + 1
    cells = rows * grid_shape[1] + columns
    order = np.argsort(cells, kind="stable")
    cell_starts = np.r_[0, np.bincount(cells, minlength=np.prod(grid_shape)).cumsum()]
    shape = len(queries), min(count, len(points))
    squared_distances, indices = np.empty(shape), np.empty(shape, np.intp)
    sorted_points, queries = (np.ascontiguousarray(p - origin) for p in (points[order], queries))
    query_grid(
        sorted_points, cell_starts, grid_shape, cell_size, queries, squared_distances, indices
    )
    return np.sqrt(squared_distances), order[indices]


def find_missing_cores(bundle: Bundle) -> Array:
    """Return the positions (m, 2) of lattice vacancies inside `bundle`, in its pixels."""
    vertices = bundle.positions[bundle.triangles]
    adjacent_vertices = np.roll(vertices, 1, axis=1)
    edge_lengths = np.linalg.norm(vertices - adjacent_vertices, axis=-1).ravel()
    midpoints = ((vertices + adjacent_vertices) / 2).reshape(-1, 2)
    midpoints = midpoints[edge_lengths > 1.5 * bundle.pitch]
    distances, neighbours = bundle.kd_tree.query(midpoints, 6)
    centroids = bundle.positions[neighbours].mean(1)
    is_enclosed = np.linalg.norm(centroids - midpoints, axis=1) < 0.6 * bundle.pitch
    is_vacant = bundle.kd_tree.query(centroids)[0] > 0.78 * bundle.pitch
    vacancies = centroids[is_enclosed & is_vacant & (distances[:, -1] < 2 * bundle.pitch)]
    duplicates = KDTree(vacancies).query_pairs(0.8 * bundle.pitch, output_type="ndarray")
    return np.asarray(np.delete(vacancies, duplicates[:, 1], axis=0))


def _check_core_count(points: Array) -> None:
    if len(points) < MIN_CORE_COUNT:
        raise InputError(NO_CORES_MESSAGE)


def _find_subpixel_peaks(response: Array) -> tuple[Array, Array]:
    """Return positive local maxima, refined by a parabolic fit per axis, and their heights."""
    interior = response[1:-1, 1:-1]
    row_maxima = np.maximum(np.maximum(response[:, :-2], response[:, 1:-1]), response[:, 2:])
    maxima = np.maximum(np.maximum(row_maxima[:-2], row_maxima[1:-1]), row_maxima[2:])
    rows, columns = np.add(np.nonzero((interior == maxima) & (interior > 0)), 1)
    heights = response[rows, columns]
    preceding = np.stack([response[rows - 1, columns], response[rows, columns - 1]])
    following = np.stack([response[rows + 1, columns], response[rows, columns + 1]])
    offsets = (following - preceding) / (2 * (2 * heights - preceding - following)).clip(1e-20)
    return (np.stack([rows, columns]) + offsets).T, heights


def _estimate_noise_height(
    image: Array, points: Array, heights: Array, pitch: float, typical_height: float
) -> float:
    """Estimate the peak height in the background; 0 if the bundle fills the image."""
    cell_size = max(round(3 * pitch), 1)
    rows, columns = (points // cell_size).astype(int).T
    cell_maxima = np.zeros(np.floor_divide(image.shape, cell_size) + 1)
    np.maximum.at(cell_maxima, (rows, columns), heights)
    background = cell_maxima[(cell_maxima < 0.3 * typical_height) & (cell_maxima > 0)]
    return float(np.median(background)) if background.size > 0.03 * cell_maxima.size else 0.0
