"""EDSR-style networks for fibre signals: `cart` and `sparse` (CNNnetSR), and `nwnet` (NWnetSR).

References
----------
Szczotka et al., "Learning from irregularly sampled data for endomicroscopy super-resolution: a
comparative study of sparse and dense approaches".
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.fibre.single_frame import create_single_frame_reconstructor
from napari_pcle_sr.methods.fibre.working_grid import (
    WorkingGrid,
    create_grid_solver,
    standardise_signals,
)
from napari_pcle_sr.networks.edsr import NORMALISATION_SIGMAS, CNNnetSR, NWnetSR
from napari_pcle_sr.networks.loading import load_network
from napari_pcle_sr.networks.tiling import run_tiled


def _build_cartesian_input(signals: Tensor, grid: WorkingGrid) -> Tensor:
    """Interpolate signals (k, n) over the Delaunay triangulation, to shape (k, 1, h, w)."""
    return grid.interpolate_signals(signals - 0.5)[:, None] + 0.5


def _build_sparse_input(signals: Tensor, grid: WorkingGrid) -> Tensor:
    """Scatter signals (k, n) to their nearest pixels of a zero image, shape (k, 1, h, w)."""
    return grid.bundle.placement(signals).reshape(-1, 1, *grid.shape)


def _build_masked_sparse_input(signals: Tensor, grid: WorkingGrid) -> Tensor:
    """Stack the sparse image and its sampling mask, to shape (k, 2, h, w)."""
    return torch.cat(
        [
            _build_sparse_input(plane_values, grid)
            for plane_values in (signals, torch.ones_like(signals))
        ],
        dim=1,
    )


@dataclass(frozen=True)
class EdsrMethod:
    """A network architecture, its input representation and the key of its shipped weights."""

    key: str
    network: type[CNNnetSR | NWnetSR]
    build_input: Callable[[Tensor, WorkingGrid], Tensor]

    def create_reconstructor(self, recording: Recording, options: Options) -> Reconstructor:
        """Load the weights and create the reconstructor.

        Parameters
        ----------
        recording : Recording
            Input recording.
        options : Options
            Device and weights file.

        Returns
        -------
        Reconstructor
            Maps frame indices to reconstructed frames.
        """
        # These networks predict the whole image, not a residual, so bfloat16 quantisation would be
        # visible.
        network: Any = load_network(self.network, self.key, options, reduce=False)
        return create_single_frame_reconstructor(
            recording,
            create_grid_solver(partial(self.reconstruct_signals, network), options.device),
        )

    def reconstruct_signals(
        self, network: CNNnetSR | NWnetSR, signals: Tensor, grid: WorkingGrid
    ) -> Tensor:
        """Normalise the signals, run the network, and convert back to the input's units.

        Parameters
        ----------
        network : CNNnetSR | NWnetSR
            An instance of `self.network`.
        signals : Tensor
            Finite fibre signals, shape (k, n).
        grid : WorkingGrid
            Geometry of the fibres.

        Returns
        -------
        Tensor
            Images on the working grid, shape (k, h, w).
        """
        signals, mean, std = standardise_signals(signals)
        image = run_tiled(
            network, self.build_input(signals / NORMALISATION_SIGMAS + 0.5, grid), network.halo
        )[:, 0]
        return (image - 0.5) * (NORMALISATION_SIGMAS * std[..., None]) + mean[..., None]


cart = EdsrMethod("signals-cart", CNNnetSR, _build_cartesian_input)
sparse = EdsrMethod("signals-sparse", CNNnetSR, _build_sparse_input)
nwnet = EdsrMethod("signals-nwnet", NWnetSR, _build_masked_sparse_input)


create_cart_reconstructor = cart.create_reconstructor
create_sparse_reconstructor = sparse.create_reconstructor
create_nwnet_reconstructor = nwnet.create_reconstructor
