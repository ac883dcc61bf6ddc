"""The training task of multi-frame fusion for signals."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.methods.fibre import live
from napari_pcle_sr.methods.fusion.merge import (
    INPUT_COUNTS,
    VERSION_1_INPUT_COUNTS,
    FrameWindow,
    merge_window,
)
from napari_pcle_sr.methods.fusion.robustness import compute_comparison_features
from napari_pcle_sr.methods.fusion.sample_points import SamplePoints
from napari_pcle_sr.methods.registry import find_method
from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.networks.fusion_net import FusionNet, get_live_weights_path
from napari_pcle_sr.networks.loading import load_network
from napari_pcle_sr.training.losses import compute_relative_mse_db
from napari_pcle_sr.training.recipe import Recipe
from napari_pcle_sr.training.tasks.base import TrainingBatch
from napari_pcle_sr.training.tasks.fibre import FibreTask

WINDOW_FRAME_COUNTS = (2, 3, 4, 5, 7, 7, 9, 11, 12, 13, 13)
TRUST_CHANNELS = 16
REGRESSION_WEIGHT = 2  # a result that is worse than `live` counts this many times


class FusionTask(FibreTask):
    """Base of the tasks that refine the output of the shipped `live` with neighbouring frames."""

    patch_size, network_class = 96, FusionNet
    architecture: ClassVar = VERSION_1_INPUT_COUNTS | {"channels": 48, "blocks": 2}

    @classmethod
    def extend_architecture(cls, architecture: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
        if not recipe.living:
            return architecture
        return {"trust": TRUST_CHANNELS} | architecture | INPUT_COUNTS

    def sample_batch(self, rng: np.random.Generator) -> TrainingBatch:
        frame_count = int(rng.choice(WINDOW_FRAME_COUNTS))
        sequences = self.sample_sequences(rng, frame_count)
        return *sequences, sample_occlusion_edges(rng, self.recipe.batch, frame_count)

    def load_live_network(self, network: FusionNet) -> FilmResidualNet:
        """Load the frozen single-frame network whose output `network` corrects."""
        key = find_method(self.recipe.kind, "live").key
        options = Options(self.device, get_live_weights_path(network, key))
        return load_network(FilmResidualNet, key, options)


class FibreFusionTask(FusionTask):
    """Train `fusion` for signals, on the MSE relative to that of `live`."""

    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        probe_index, references, signals, flows, occlusion_edges = batch
        probe = self.probes[probe_index]
        images = probe.grid.interpolate_signals(signals.flatten(0, 1))
        images = images.unflatten(0, signals.shape[:2])
        with torch.no_grad():
            live_network = self.load_live_network(network)
            live_images = live.reconstruct_signals(live_network, signals[:, 0], probe.grid, 0)
        window = build_window(signals, images, flows, occlusion_edges, probe.fibre_points)
        fused_images, _ = merge_window(network, live_images, window, probe.fibre_points)
        return compute_relative_mse_db(
            fused_images, references, live_images, probe.loss_mask, REGRESSION_WEIGHT
        )


def sample_occlusion_edges(rng: np.random.Generator, batch_size: int, frame_count: int) -> Array:
    """Sample half-planes that imitate neighbouring frames leaving the patch.

    Returns
    -------
    (batch_size, frame_count, 3) float32 array
        A point in normalised coordinates is occluded where ``(x, y, 1) @ edge > 0``.
        The first frame is never occluded.
    """
    angles = rng.uniform(0, 2 * np.pi, (batch_size, 1))
    offsets = rng.uniform(-1.2, 2, (batch_size, frame_count))
    offsets[:, 0] = offsets[rng.random(batch_size) < 0.7] = 2  # outside the patch
    coefficients = np.broadcast_arrays(np.sin(angles), np.cos(angles), -offsets)
    return np.stack(coefficients, 2, dtype=np.float32)


def build_window(
    values: Tensor, images: Tensor, flows: Tensor, occlusion_edges: Tensor, points: SamplePoints
) -> FrameWindow:
    """Assemble the input of `merge_window`, with NaN at the occluded samples.

    Parameters
    ----------
    values : (b, t, n) tensor
        Each frame's values at `points`.
    images : (b, t, h, w) tensor
    flows : (b, t, 2, 3, 3) tensor
    occlusion_edges : (b, t, 3) tensor
        From `sample_occlusion_edges`.
    points : SamplePoints

    Returns
    -------
    FrameWindow
    """
    blurred, downsampled = compute_comparison_features(images)
    normals, offsets = occlusion_edges[..., :2], occlusion_edges[..., 2:]
    is_occluded = normals @ points.coordinates[:, 0] + offsets > 0
    return FrameWindow(values.masked_fill(is_occluded, np.nan), blurred[:, 0], downsampled, flows)
