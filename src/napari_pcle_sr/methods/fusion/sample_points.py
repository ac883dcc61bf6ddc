"""Sample positions shared by all frames: fibre centres, or a lattice for interpolated pCLE."""

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.planes import dilate_3x3, downsample_by_4


class SamplePoints:
    """Fixed sample positions and field-of-view masks on the working grid.

    Parameters
    ----------
    positions : Array
        Row and column in pixels, shape (n, 2).
    fov_mask : Array
        Field-of-view mask, shape (h, w).
    footprint : int
        Width of a sample's point-spread function, in passes of `blur_binomial`.
    device : str
        Device that holds the tensors.
    """

    def __init__(self, positions: Array, fov_mask: Array, footprint: int, device: str) -> None:
        self.shape, self.footprint = fov_mask.shape, footprint
        coordinates = (2 * positions + 1) / self.shape - 1
        self.coordinates = torch.tensor(coordinates.T[::-1].astype(np.float32), device=device)[
            :, None
        ]
        self.fov_mask = torch.tensor(fov_mask, dtype=torch.float32, device=device)
        # Quarter-resolution masks: the whole field of view, and its eroded interior.
        coverage = downsample_by_4(self.fov_mask)
        self.coarse_fov_mask, self.interior_mask = (
            (coverage > 0).float(),
            1 - dilate_3x3((coverage < 1).float()),
        )
        self.interior_indices = (
            self.interior_mask.flatten() >= self.interior_mask.max()
        ).nonzero()[:, 0]

    def __len__(self) -> int:
        return self.coordinates.shape[-1]

    def to_pixel_indices(self, coordinates: Tensor) -> Tensor:
        """Convert normalised (x, y) coordinates (k, 2, ...) to flat pixel indices (k, ...)."""
        height, width = self.shape
        column: Tensor = ((coordinates[:, 0] + 1) * (width / 2)).clamp_(0, width - 1).int()
        row: Tensor = ((coordinates[:, 1] + 1) * (height / 2)).clamp_(0, height - 1).int()
        return column.add_(row, alpha=width)
