"""A common view of fibre signals and interpolated pCLE as samples at fixed points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array, stack_frames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.transfer import (
    ArrayOrTensor,
    move_channels_last,
    to_device,
    to_device_float,
    to_numpy,
)
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.signals import select_valid_fibres
from napari_pcle_sr.imaging.planes import downsample_by_2
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.colour_axes import estimate_colour_axes, mix_channels
from napari_pcle_sr.methods.fibre import live
from napari_pcle_sr.methods.fibre.working_grid import WorkingGrid
from napari_pcle_sr.methods.fusion.sample_points import SamplePoints
from napari_pcle_sr.methods.interpolated import single_frame
from napari_pcle_sr.methods.interpolated.fov_resampler import get_blend_weight
from napari_pcle_sr.methods.interpolated.live import reconstruct_live
from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.networks.loading import load_network


class SampleSource(ABC):
    """A recording on the working grid, as used by fusion and mosaicking.

    Tensors always have a channel axis c, of length 1 for greyscale. They are free of the fixed
    pattern, and correlated RGB is rotated onto its principal axes.
    """

    points: SamplePoints
    extent: tuple[int, ...]  # shape of the working grid without its padding

    def __init__(
        self, recording: Recording, options: Options, live_weights: Path | None = None
    ) -> None:
        self.recording, self._live_options = recording, Options(options.device, live_weights)
        self.device = options.device or "cpu"
        self._signals = recording.corrected_signals
        self._colour_axes = axes = estimate_colour_axes(recording)
        self._inverse_axes = None if axes is None else axes.T

    @abstractmethod
    def read_frames(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return the frames' samples (k, c, n) and interpolated images (k, c, h, w)."""

    @abstractmethod
    def reconstruct_single_frames(self, values: Tensor, images: Tensor) -> Tensor:
        """Apply the `live` method to the output of `read_frames`, giving (k, c, h, w)."""

    @abstractmethod
    def to_output_grid(self, indices: Sequence[int], images: Tensor) -> ArrayOrTensor:
        """Convert working-grid images (k, c, h, w) to the output frames at `indices`."""

    def deduplicate_reconstructor(self, reconstruct: Reconstructor) -> Reconstructor:
        """Wrap `reconstruct` so that it is called only with first occurrences."""
        return reconstruct

    def find_first_occurrence(self, index: int) -> int:
        """Return the index of the first frame with the same image as frame `index`."""
        return index

    def find_adjacent_frame(self, index: int, step: int) -> int | None:
        """Return the next (`step` 1) or previous (-1) distinct frame's index, or None."""
        return index + step if 0 <= index + step < len(self.recording) else None


class FibreSampleSource(SampleSource):
    """Samples at the fibre centres, for fibre signals and raw frames."""

    def __init__(
        self, recording: Recording, options: Options, live_weights: Path | None = None
    ) -> None:
        super().__init__(recording, options, live_weights)
        self._grid = grid = recording.bundle.get_cached(WorkingGrid)
        self.points = SamplePoints(grid.bundle.positions, grid.bundle.field, 1, self.device)
        self.extent = grid.unpadded_shape

    def read_frames(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        values = to_device_float(self._read_signals(indices), self.device).mT
        values = mix_channels(values.nan_to_num(torch.nan, torch.nan, torch.nan), self._colour_axes)
        return values, self._reconstruct_valid_fibres(
            values, lambda signals, grid: grid.interpolate_signals(signals)
        )

    def reconstruct_single_frames(self, values: Tensor, images: Tensor) -> Tensor:
        network = load_network(FilmResidualNet, "signals-live", self._live_options)
        return self._reconstruct_valid_fibres(
            values, partial(live.reconstruct_signals, network, noise=self.recording.noise or 0)
        )

    def to_output_grid(self, indices: Sequence[int], images: Tensor) -> ArrayOrTensor:
        images = mix_channels(images, self._inverse_axes)
        planes: Tensor = self._grid.to_output_grid(images.flatten(0, 1)).unflatten(
            0, images.shape[:2]
        )
        for plane, finite in zip(planes, np.isfinite(self._read_signals(indices)), strict=True):
            if not (is_valid := finite.all(1)).all():
                valid_bundle = select_valid_fibres(self.recording.bundle, is_valid)
                plane *= 0 if valid_bundle is None else to_device(valid_bundle.field, self.device)
        return (
            move_channels_last(planes) if len(self.recording.signals.shape) == 3 else planes[:, 0]
        )

    def _read_signals(self, indices: Sequence[int]) -> Array:
        return np.atleast_3d(stack_frames(self._signals, indices))

    def _reconstruct_valid_fibres(
        self, values: Tensor, reconstruct: Callable[[Tensor, WorkingGrid], Tensor]
    ) -> Tensor:
        """Apply `reconstruct` to the non-NaN fibres; a frame with too few gives zeros."""
        is_valid, grid = to_numpy(~values.isnan().any(1)), self._grid
        if (is_valid != is_valid[0]).any():
            return torch.cat(
                [self._reconstruct_valid_fibres(frame, reconstruct) for frame in values.split(1)]
            )
        if (valid_bundle := select_valid_fibres(grid.bundle, is_valid[0])) is None:
            values = torch.zeros_like(values)
        elif valid_bundle is not grid.bundle:
            grid, values = (
                valid_bundle.get_cached(_create_unscaled_grid),
                values[..., to_device(is_valid[0], self.device)],
            )
        return reconstruct(values.flatten(0, 1), grid).reshape(*values.shape[:2], *grid.shape)


class InterpolatedSampleSource(SampleSource):
    """Samples on a lattice of 2 x 2 pixel cells, as interpolated pCLE has no fibre positions."""

    def __init__(
        self, recording: Recording, options: Options, live_weights: Path | None = None
    ) -> None:
        super().__init__(recording, options, live_weights)
        self._resampler = single_frame.get_fov_resampler(recording, options)
        self.points, self._cell_indices = create_sample_lattice(self._resampler.fov_mask)
        self.extent = self._resampler.unpadded_shape
        self._blend_weight = get_blend_weight("pcle-fusion", options.weights)

    def read_frames(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        images = self._resampler.to_working_grid(self._upload_frames(indices))
        images = mix_channels(images, self._colour_axes)
        return downsample_by_2(images).flatten(2)[..., self._cell_indices], images

    def reconstruct_single_frames(self, values: Tensor, images: Tensor) -> Tensor:
        network = load_network(FilmResidualNet, "pcle-live", self._live_options)
        reconstructed = reconstruct_live(network, images.flatten(0, 1), self._resampler.fov_mask)
        return reconstructed.view_as(images)

    def to_output_grid(self, indices: Sequence[int], images: Tensor) -> ArrayOrTensor:
        images = mix_channels(images, self._inverse_axes)
        return self._resampler.to_output_grid(
            images, self._upload_frames(indices), self._blend_weight
        )

    def deduplicate_reconstructor(self, reconstruct: Reconstructor) -> Reconstructor:
        return single_frame.deduplicate_frames(self.recording, self._resampler, reconstruct)

    def find_first_occurrence(self, index: int) -> int:
        return self.recording.repeats.find_first_occurrence(index)

    def find_adjacent_frame(self, index: int, step: int) -> int | None:
        neighbours = self.recording.repeats.find_distinct_neighbours(
            index, int(step < 0), int(step > 0)
        )
        return None if len(neighbours) == 1 else neighbours[step > 0]

    def _upload_frames(self, indices: Sequence[int]) -> Tensor:
        return self._resampler.upload_planes(stack_frames(self._signals, indices))


def create_sample_source(
    recording: Recording, options: Options, live_weights: Path | None = None
) -> SampleSource:
    """Create the `SampleSource` for a pCLE recording, on `options.device`.

    `options.weights` are those of `fusion`, and `live_weights` those of the single-frame network.
    Both default to the shipped ones.
    """
    if recording.modality.has_fibres:
        return FibreSampleSource(recording, options, live_weights)
    return InterpolatedSampleSource(recording, options, live_weights)


def create_sample_lattice(fov_mask: Tensor) -> tuple[SamplePoints, Tensor]:
    """Create one sample point for each 2 x 2 pixel cell inside the field of view.

    Parameters
    ----------
    fov_mask : Tensor
        Float mask on the working grid, shape (h, w).

    Returns
    -------
    points : SamplePoints
        The cell centres.
    cell_indices : Tensor
        Flat index of each point in the (h / 2, w / 2) grid of cells.
    """
    cell_mask = downsample_by_2(fov_mask) == 1
    positions = 2 * cell_mask.nonzero().cpu().numpy() + 0.5
    points = SamplePoints(positions, fov_mask.cpu().numpy(), 4, str(fov_mask.device))
    return points, cell_mask.flatten().nonzero()[:, 0]


def _create_unscaled_grid(bundle: Bundle) -> WorkingGrid:
    return WorkingGrid(bundle, keep_pitch=True)
