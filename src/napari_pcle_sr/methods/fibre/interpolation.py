"""Classical reconstruction: Delaunay interpolation and Gaussian Nadaraya-Watson regression.

References
----------
Szczotka et al., "Learning from irregularly sampled data for endomicroscopy super-resolution: a
comparative study of sparse and dense approaches".
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.transfer import ArrayOrTensor, to_device
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.operator import FixedWidthOperator, SparseOperator
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.fibre.single_frame import create_single_frame_reconstructor

GAUSSIAN_SIGMA = 0.4  # standard deviation, in pitches
NEIGHBOUR_COUNT = 9  # the next fibre is over 3.5 sigma away
QUERY_BATCH_PIXELS = 2**18


def create_delaunay_reconstructor(recording: Recording, options: Options) -> Reconstructor:
    """Create the `delaunay` reconstructor: linear interpolation over the fibre triangulation.

    Parameters
    ----------
    recording : Recording
        Fibre signals or raw frames.
    options : Options
        Only `device` is used.

    Returns
    -------
    Reconstructor
        Maps frame indices to reconstructed frames.
    """
    return _create_linear_reconstructor(recording, options, lambda bundle: bundle.interpolation)


def create_nw_gauss_reconstructor(recording: Recording, options: Options) -> Reconstructor:
    """Create the `nw-gauss` reconstructor: Nadaraya-Watson regression with a Gaussian kernel.

    Parameters
    ----------
    recording : Recording
        Fibre signals or raw frames.
    options : Options
        Only `device` is used.

    Returns
    -------
    Reconstructor
        Maps frame indices to reconstructed frames.
    """
    return _create_linear_reconstructor(
        recording, options, lambda bundle: bundle.get_cached(_build_nadaraya_watson_operator)
    )


def _build_nadaraya_watson_operator(bundle: Bundle) -> SparseOperator:
    """Build the operator that sets each pixel to a Gaussian-weighted mean of nearby fibres."""
    pixels = np.argwhere(bundle.field)
    neighbour_count = min(NEIGHBOUR_COUNT, len(bundle))
    weights, fibre_indices = (
        np.empty((len(pixels), neighbour_count), "f4"),
        np.empty((len(pixels), neighbour_count), "i4"),
    )
    for start in range(0, len(pixels), QUERY_BATCH_PIXELS):
        batch = np.s_[start : start + QUERY_BATCH_PIXELS]
        distance, fibre_indices[batch] = bundle.kd_tree.query(
            pixels[batch], neighbour_count, workers=-1
        )
        # Subtract the nearest fibre's distance, so that a gap cannot underflow to 0 / 0.
        squared_distance = (distance**2 - distance[:, :1] ** 2) / (
            GAUSSIAN_SIGMA * bundle.pitch
        ) ** 2
        kernel = np.exp(-0.5 * squared_distance)
        weights[batch] = kernel / kernel.sum(1, keepdims=True)
    return FixedWidthOperator(bundle.field.ravel(), fibre_indices, weights, len(bundle))


def _create_linear_reconstructor(
    recording: Recording, options: Options, get_operator: Callable[[Bundle], SparseOperator]
) -> Reconstructor:
    """Create a reconstructor that applies a sparse fibre-to-pixel operator."""

    def apply_operator(signals: Array, bundle: Bundle) -> ArrayOrTensor:
        device_signals: Any = (
            signals if options.device == "cpu" else to_device(signals, options.device)
        )
        images: ArrayOrTensor = get_operator(bundle)(device_signals)
        return images.reshape(-1, *bundle.shape)

    return create_single_frame_reconstructor(recording, apply_operator)
