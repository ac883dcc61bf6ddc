"""Cached frame-to-frame flows and fusion windows. Results do not depend on the request order."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from napari_pcle_sr.core import progress
from napari_pcle_sr.core.batch_cache import BatchLRUCache
from napari_pcle_sr.imaging.planes import downsample_by_2
from napari_pcle_sr.methods.fusion import WINDOW_LENGTH
from napari_pcle_sr.methods.fusion.flow import (
    FLOW_GRID_SIZE,
    BidirectionalFlow,
    FlowEstimator,
    compose_flows,
)
from napari_pcle_sr.methods.fusion.merge import FrameWindow
from napari_pcle_sr.methods.fusion.robustness import compute_comparison_features
from napari_pcle_sr.methods.fusion.sample_source import SampleSource


class FrameFeatures(NamedTuple):
    """The per-frame tensors that are cached while a frame is in use."""

    values: Tensor  # (c, n) at the sample points
    images: Tensor  # (c, h, w) on the working grid
    half_resolution: Tensor  # see compute_comparison_features
    coarse_features: Tensor
    pyramid: tuple[Tensor, ...]  # see FlowEstimator.build_feature_pyramid


class WindowNeighbour(NamedTuple):
    """A frame in a window, and its flow to its parent: the adjacent frame nearer the target."""

    frame_index: int
    parent_index: int  # index in the window
    flow: Tensor


class FlowCache:
    """Estimates and caches the flows between the frames of a `SampleSource`."""

    def __init__(self, source: SampleSource) -> None:
        self.source = source
        self._estimator = FlowEstimator(downsample_by_2(source.points.fov_mask))
        self._feature_cache = BatchLRUCache[int, FrameFeatures](3)
        self._flow_cache = BatchLRUCache[tuple[int, int], BidirectionalFlow | None](256)

    def get_flow(self, first_index: int, second_index: int) -> BidirectionalFlow | None:
        """Return the cached flow between two frames, or None if they cannot be registered."""
        return self._flow_cache.get([(first_index, second_index)], self.estimate_flows)[0]

    def get_following_flows(
        self, index: int, count: int
    ) -> list[tuple[int, BidirectionalFlow | None]]:
        """Return up to `count` frame indices after `index`, each with its predecessor's flow."""
        indices = [index]
        while (
            len(indices) <= count
            and (next_index := self.source.find_adjacent_frame(indices[-1], 1)) is not None
        ):
            indices.append(next_index)
        flows = self._flow_cache.get(list(pairwise(indices)), self.estimate_flows)
        return list(zip(indices[1:], flows, strict=True))

    def estimate_flows(
        self, pairs: Sequence[tuple[int, int]], initial_flows: Tensor | None = None
    ) -> list[BidirectionalFlow | None]:
        """Register pairs of frame indices without caching; see `FlowEstimator.estimate_flows`."""
        features = self._get_features([index for pair in pairs for index in pair])
        pyramids = [frame.pyramid for frame in features]
        first_pyramid, second_pyramid = (
            [torch.stack(level) for level in zip(*side, strict=True)]
            for side in (pyramids[::2], pyramids[1::2])
        )
        return self._estimator.estimate_flows(first_pyramid, second_pyramid, initial_flows)

    def iter_windows(self, indices: Sequence[int]) -> Iterator[tuple[Tensor, Tensor, FrameWindow]]:
        """Yield fusion windows, batching consecutive targets whose windows have equal length.

        Parameters
        ----------
        indices : Sequence[int]
            Target frame indices, in ascending order.

        Yields
        ------
        values : Tensor
            The targets' samples, shape (k, c, n).
        images : Tensor
            The targets' interpolated images, shape (k, c, h, w).
        window : FrameWindow
            Its batch axis has length k * c.
        """
        if len(indices) > 1:
            self.get_following_flows(indices[0], len(indices) + WINDOW_LENGTH // 2 - 1)
        windows = [(index, self._find_neighbours(index)) for index in indices]
        neighbour_indices = {n.frame_index for _, neighbours in windows for n in neighbours}
        member_indices = sorted({*indices, *neighbour_indices})
        features = dict(zip(member_indices, self._get_features(member_indices), strict=True))
        for _, group in groupby(windows, lambda entry: len(entry[1])):
            target_indices, neighbour_lists = zip(*group, strict=True)
            targets = [features[index] for index in target_indices]
            members = []
            for target, neighbours in zip(targets, neighbour_lists, strict=True):
                members += [target, *(features[neighbour.frame_index] for neighbour in neighbours)]
            values, coarse_features = (
                torch.stack(tensors).unflatten(0, (len(targets), -1)).transpose(1, 2).flatten(0, 1)
                for tensors in (
                    [member.values for member in members],
                    [member.coarse_features for member in members],
                )
            )
            images = torch.stack([target.images for target in targets])
            half_resolution = torch.cat([target.half_resolution for target in targets])
            flows = self._compose_window_flows(neighbour_lists)
            flows = flows.repeat_interleave(images.shape[1], dim=0)
            window = FrameWindow(values, half_resolution, coarse_features, flows)
            yield values[:, 0].unflatten(0, images.shape[:2]), images, window

    def _find_neighbours(self, index: int) -> list[WindowNeighbour]:
        """Collect the nearest frames in time, stopping on each side where registration fails."""
        neighbours: list[WindowNeighbour] = []
        ends = {-1: (index, 0), 1: (index, 0)}  # direction: (frame index, index in the window)
        while ends and (remaining_count := WINDOW_LENGTH - 1 - len(neighbours)):
            for direction, (end_index, parent_index) in list(ends.items())[:remaining_count]:
                progress.report_progress("Estimating motion", len(neighbours) + 1, WINDOW_LENGTH)
                next_index = self.source.find_adjacent_frame(end_index, direction)
                if next_index is None or not (
                    flow := self.get_flow(min(end_index, next_index), max(end_index, next_index))
                ):
                    del ends[direction]
                    continue
                flow_to_parent = flow.backward if direction > 0 else flow.forward
                neighbours.append(WindowNeighbour(next_index, parent_index, flow_to_parent))
                ends[direction] = next_index, len(neighbours)
        return neighbours

    def _compose_window_flows(self, windows: Sequence[list[WindowNeighbour]]) -> Tensor:
        """Chain the frame-to-frame flows, giving each window member's flow to the target."""
        flows = [
            torch.zeros(len(windows), 2, FLOW_GRID_SIZE, FLOW_GRID_SIZE, device=self.source.device)
        ]
        member_flows = [flows[0].unbind()]
        for neighbours in zip(*windows, strict=True):
            parent_flows = torch.stack(
                [
                    member_flows[neighbour.parent_index][window_index]
                    for window_index, neighbour in enumerate(neighbours)
                ]
            )
            flows_to_parents = torch.stack([neighbour.flow for neighbour in neighbours])
            flows.append(compose_flows(flows_to_parents, parent_flows))
            member_flows.append(flows[-1].unbind())
        return torch.stack(flows, dim=1)

    def _get_features(self, indices: list[int]) -> list[FrameFeatures]:
        return self._feature_cache.get(indices, self._compute_features)

    def _compute_features(self, indices: list[int]) -> list[FrameFeatures]:
        """Read the frames at `indices` and compute their features."""
        values, images = self.source.read_frames(indices)
        half_resolution, coarse_features = compute_comparison_features(images)
        pyramids = zip(*self._estimator.build_feature_pyramid(half_resolution.mean(1)), strict=True)
        frames = zip(values, images, half_resolution, coarse_features, pyramids, strict=True)
        return [FrameFeatures(*tensors) for tensors in frames]
