"""Training tasks for interpolated pCLE: signals that are interpolated and then compressed."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.planes import downsample_by_2
from napari_pcle_sr.methods.fusion.merge import merge_window
from napari_pcle_sr.methods.interpolated import live, single_frame
from napari_pcle_sr.networks.edsr import CNNnetSR
from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.simulation.appearance import sample_log_uniform
from napari_pcle_sr.training.datasets.codecs import simulate_codec
from napari_pcle_sr.training.datasets.probes import TrainingProbe
from napari_pcle_sr.training.losses import compute_relative_mse_db, compute_ssim_l1_loss
from napari_pcle_sr.training.recipe import Recipe
from napari_pcle_sr.training.tasks import fusion
from napari_pcle_sr.training.tasks.base import TrainingBatch
from napari_pcle_sr.training.tasks.fibre import FibreTask

SEQUENCES_PER_CODEC = 8  # so that a large batch contains several codecs
SPECKLE_PROBABILITIES = (0.2, 0.45)  # for scenes without and with dark parts
RETAINED_SPECKLE_FRACTION, RETAINED_GRAIN_FRACTION = 0.5, 0.2
WINDOW_SIGMA_PX = 20


class InterpolatedTask(FibreTask):
    """Base of the tasks for interpolated pCLE."""

    pitch_range = (2.4, 4.6)  # wide, because interpolated pCLE does not record its pitch
    correlated_noise_probability = 0.15  # scanners filter their images
    grain_probability = 0.12

    def degrade_signals(
        self, rng: np.random.Generator, probe: TrainingProbe, reference: Array, signals: Array
    ) -> tuple[Array, Array, Array]:
        """Add either the usual noise, or speckle: correlated noise proportional to the signal.

        In a scanner's images the dark parts are almost free of noise. Noise cannot be told from
        the finest tissue, which looks waxy without it, so the reference keeps a part of it.
        """
        if not self.recipe.living:
            return super().degrade_signals(rng, probe, reference, signals)
        has_dark_parts = np.quantile(signals[0], 0.1) < 0.4 * np.quantile(signals[0], 0.9)
        if rng.random() < SPECKLE_PROBABILITIES[int(has_dark_parts)]:
            noise, fraction = _sample_speckle(rng, probe, signals), RETAINED_SPECKLE_FRACTION
        else:
            noise = super().degrade_signals(rng, probe, reference, signals)[2]
            fraction = RETAINED_GRAIN_FRACTION
        retained = probe.grid.interpolate_signals(torch.from_numpy(noise[:1]))[0].numpy()
        return reference + fraction * retained, signals + noise, (1 - fraction) * noise

    def compress_sequences(
        self, rng: np.random.Generator, probe_index: int, references: Array, signals: Array
    ) -> tuple[Array, Array]:
        """Interpolate, attenuate and compress signals, as a scanner does.

        Parameters
        ----------
        rng : numpy.random.Generator
        probe_index : int
        references : (b, h, w) array
        signals : (b, t, n) array

        Returns
        -------
        references : (b, h, w) array
            Attenuated as the frames are.
        frames : (b, t, h, w) array
        """
        grid = self.probes[probe_index].grid
        images = grid.interpolate_signals(torch.from_numpy(signals).flatten(0, 1)).numpy()
        exposures = [
            sample_log_uniform(rng, 0.08, 1) if rng.random() < 0.25 else 1 for _ in references
        ]
        gains = (np.array(exposures, np.float32) / references.max((1, 2)).clip(1))[:, None, None]
        sequences = images.reshape(*signals.shape[:2], *references.shape[1:]) * gains[:, None]
        frames = [
            simulate_codec(rng, sequences[start : start + SEQUENCES_PER_CODEC])
            for start in range(0, len(sequences), SEQUENCES_PER_CODEC)
        ]
        return references * gains, np.concatenate(frames)

    def sample_batch(self, rng: np.random.Generator) -> TrainingBatch:
        probe_index, references, signals, noise = self.sample_single_frames(rng)
        targets = self.add_retained_noise(probe_index, references, noise)
        # A second frame lets the codec predict the first: the same image, or one with other noise.
        other_signals = signals if rng.random() < 0.5 else signals - 2 * noise
        targets, frames = self.compress_sequences(
            rng, probe_index, targets, np.stack([signals, other_signals], 1)
        )
        return probe_index, targets, frames[:, 0]


class InterpolatedCartTask(InterpolatedTask):
    """Train CNNnetSR with the SSIM + L1 loss of Szczotka et al."""

    patch_size, network_class, default_optimiser = 64, CNNnetSR, "adam"
    architecture: ClassVar = {"channels": 32, "blocks": 4, "empty": 0.5}

    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        probe_index, references, frames = batch
        loss_mask = self.probes[probe_index].loss_mask
        _, mean, std = live.standardise_images(frames, loss_mask)
        images = single_frame.reconstruct_cart(network, frames, loss_mask)
        return compute_ssim_l1_loss(images, references, mean, std, loss_mask)


class InterpolatedLiveTask(InterpolatedTask):
    """Train `live` on the MSE relative to the input frame's."""

    patch_size, network_class = 96, FilmResidualNet
    architecture: ClassVar = {
        "planes": 2,
        "conditions": live.CONDITION_COUNT,
        "channels": 64,
        "blocks": 2,
    }

    @classmethod
    def extend_architecture(cls, architecture: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
        return {"window_sigma": WINDOW_SIGMA_PX} | architecture if recipe.living else architecture

    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        probe_index, references, frames = batch
        loss_mask = self.probes[probe_index].loss_mask
        images = live.reconstruct_live(network, frames, loss_mask)
        return compute_relative_mse_db(images, references, frames, loss_mask)


class InterpolatedFusionTask(InterpolatedTask, fusion.FusionTask):
    """Train `fusion` for interpolated pCLE, on the MSE relative to that of `live`."""

    def sample_batch(self, rng: np.random.Generator) -> TrainingBatch:
        probe_index, references, signals, *motion = fusion.FusionTask.sample_batch(self, rng)
        return probe_index, *self.compress_sequences(rng, probe_index, references, signals), *motion

    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        probe_index, references, frames, flows, occlusion_edges = batch
        probe = self.probes[probe_index]
        points, pixel_indices = probe.sample_lattice
        with torch.no_grad():
            live_network = self.load_live_network(network)
            live_images = live.reconstruct_live(live_network, frames[:, 0], probe.loss_mask)
        values = downsample_by_2(frames).flatten(2)[..., pixel_indices]
        window = fusion.build_window(values, frames, flows, occlusion_edges, points)
        fused_images, _ = merge_window(network, live_images, window, points)
        return compute_relative_mse_db(
            fused_images, references, live_images, probe.loss_mask, fusion.REGRESSION_WEIGHT
        )


def _sample_speckle(rng: np.random.Generator, probe: TrainingProbe, signals: Array) -> Array:
    """Sample (t, n) noise that grows with the signal, and is partly fixed."""
    speckle = rng.standard_normal(signals.shape, np.float32)
    speckle += rng.uniform(0, 0.7) * rng.standard_normal(signals.shape[1], np.float32)
    if rng.random() < 0.7:
        speckle = probe.correlate_noise(rng, speckle)
    speckle *= sample_log_uniform(rng, 0.01, 0.06) * np.abs(signals) ** rng.uniform(0.6, 1.1)
    return speckle
