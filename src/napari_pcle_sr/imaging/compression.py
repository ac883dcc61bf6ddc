"""Blind estimation of the strength and block grid of DCT compression.

A codec quantises the small DCT coefficients of its 8 x 8 blocks to zero. Blocks that straddle its
grid still have such coefficients, so their deficit on the grid indicates the quantisation step.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from napari_pcle_sr.core.frames import Array

BLOCK_SIZE = 8
MAX_CROP_PIXELS = 256  # side of the central crop that is analysed
_DCT_MATRIX = dct(np.eye(BLOCK_SIZE, dtype=np.float32), axis=0, norm="ortho")
_LOW_FREQUENCY_BASIS = np.array(  # without the DC term
    [np.outer(_DCT_MATRIX[u], _DCT_MATRIX[v]).ravel() for u in range(6) for v in range(6 - u)][1:]
)
_BIN_LOWER_EDGES = 2.0 ** np.arange(5)  # octave bins of coefficient magnitude, in grey levels
_MAX_UNCOMPRESSED_DEFICIT = 0.15


class CompressionEstimate(NamedTuple):
    """The estimated compression of one frame.

    Attributes
    ----------
    strength : float
        Approximately the smallest non-zero DCT coefficient, in grey levels; 0 if uncompressed.
    origin : (int, int)
        Row and column at which a block starts.
    """

    strength: float
    origin: tuple[int, int] = (0, 0)


def estimate_compression(luma: Array) -> CompressionEstimate:
    """Estimate the compression of a luminance image (h, w), given in 8-bit grey levels."""
    if min(luma.shape) < 3 * BLOCK_SIZE:
        return CompressionEstimate(0.0)
    top, left = (
        max(side - MAX_CROP_PIXELS, 0) // (2 * BLOCK_SIZE) * BLOCK_SIZE for side in luma.shape
    )
    luma = luma[top : top + MAX_CROP_PIXELS, left : left + MAX_CROP_PIXELS]
    # Cropping after compression shifts the grid.
    origins = {(0, 0), (_find_block_boundary(luma), _find_block_boundary(luma.T))}
    estimates = (
        CompressionEstimate(estimate_aligned_strength(luma[row:, column:]), (row, column))
        for row, column in sorted(origins)
    )
    return max(estimates, key=lambda estimate: estimate.strength)


def _find_block_boundary(luma: Array) -> int:
    """Find the row, modulo the block size, with the largest clipped third difference."""
    differences = np.minimum(np.abs(np.diff(luma, 3, axis=0)), 8).mean(1)
    row_count = len(differences) // BLOCK_SIZE * BLOCK_SIZE
    phase_means = differences[:row_count].reshape(-1, BLOCK_SIZE).mean(0)
    return int(phase_means.argmax() + 2) % BLOCK_SIZE


def estimate_aligned_strength(luma: Array) -> float:
    """Estimate `CompressionEstimate.strength` for a block grid that starts at pixel (0, 0)."""
    offset = BLOCK_SIZE // 2
    on_grid = _compute_coefficient_histogram(luma)
    off_grid = _compute_coefficient_histogram(luma[offset:, offset:])
    deficit = (off_grid - on_grid) / (off_grid + on_grid + 0.01)
    # Quantisation empties the lowest bins first, so the deficit must not increase with magnitude.
    deficit = np.minimum.accumulate(np.maximum(deficit - _MAX_UNCOMPRESSED_DEFICIT, 0))
    return float(deficit @ _BIN_LOWER_EDGES) * 2


def _compute_coefficient_histogram(luma: Array) -> Array:
    """Compute the fraction of the blocks' low-frequency DCT coefficients in each magnitude bin."""
    row_count, column_count = (side // BLOCK_SIZE for side in luma.shape)
    cropped = luma[: row_count * BLOCK_SIZE, : column_count * BLOCK_SIZE]
    blocks = cropped.reshape(row_count, BLOCK_SIZE, column_count, BLOCK_SIZE).swapaxes(1, 2)
    # One product per block row: a single large one starts BLAS threads that contend with torch's.
    block_vectors = blocks.reshape(row_count, column_count, BLOCK_SIZE**2)
    magnitudes = np.abs(block_vectors @ _LOW_FREQUENCY_BASIS.T)
    bin_edges = (*_BIN_LOWER_EDGES, 2 * _BIN_LOWER_EDGES[-1])
    counts_above = [np.count_nonzero(magnitudes >= edge) for edge in bin_edges]
    return np.asarray(-np.diff(counts_above) / magnitudes.size)
