"""Training tasks of the methods that reconstruct one frame of fibre signals."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.planes import blur_binomial
from napari_pcle_sr.methods.fibre import edsr, live
from napari_pcle_sr.methods.fibre.working_grid import WORKING_PITCH_RANGE, standardise_signals
from napari_pcle_sr.networks.edsr import CNNnetSR, NWnetSR
from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.simulation.appearance import generate_dirt
from napari_pcle_sr.training.datasets.probes import TrainingProbe, add_random_noise, generate_probes
from napari_pcle_sr.training.datasets.scenes import SceneSampler, add_random_grain
from napari_pcle_sr.training.datasets.sequences import sample_sequence
from napari_pcle_sr.training.losses import compute_relative_mse_db, compute_ssim_l1_loss
from napari_pcle_sr.training.tasks.base import TrainingBatch, TrainingTask

KNOWN_NOISE_PROBABILITY = 0.1  # otherwise the method estimates the noise level
WEAK_NOISE_PROBABILITY = 0.08
DIRT_PROBABILITY = 0.04
RETAINED_NOISE_FRACTION = 0.38
RETAINED_NOISE_BLUR_PASSES = 3


class FibreTask(TrainingTask):
    """Base of the pCLE tasks. A batch's first item is the index of its probe in `probes`."""

    patch_size: ClassVar[int]  # in pixels
    pitch_range: ClassVar = WORKING_PITCH_RANGE
    correlated_noise_probability: ClassVar = 0.06
    grain_probability: ClassVar = 0.35

    def create_samplers(self, images: list[Array]) -> None:
        self.scene_sampler = SceneSampler(images)
        self.probes = generate_probes(self.recipe, self.patch_size, self.pitch_range, self.device)

    def sample_single_frames(self, rng: np.random.Generator) -> tuple[int, Array, Array, Array]:
        """Simulate a batch of independent frames with one random probe.

        Returns
        -------
        probe_index : int
        references : (b, h, w) array
        signals : (b, n) array
        noise : (b, n) array
            The error in the signals.
        """
        probe_index = int(rng.integers(len(self.probes)))
        probe = self.probes[probe_index]
        references = np.stack([self._sample_reference(rng) for _ in range(self.recipe.batch)])
        noiseless = np.concatenate([probe.sample_signals(rng, image[None]) for image in references])
        examples = [
            self.degrade_signals(rng, probe, reference, frame[None])
            for reference, frame in zip(references, noiseless, strict=True)
        ]
        references, signals, noise = map(np.stack, zip(*examples, strict=True))
        return probe_index, references, signals[:, 0], noise[:, 0]

    def add_retained_noise(self, probe_index: int, references: Array, noise: Array) -> Array:
        """Return the targets of `live`: the references, plus a fraction of the low-pass noise.

        A faint spot cannot be told from noise of its own size, so the estimate of least squared
        error erases both. With these targets, a network keeps at least that fraction of each.
        """
        if not self.recipe.living:
            return references
        noise_images = self.probes[probe_index].grid.interpolate_signals(torch.from_numpy(noise))
        low_pass = blur_binomial(noise_images, RETAINED_NOISE_BLUR_PASSES).numpy()
        return np.asarray(references + RETAINED_NOISE_FRACTION * low_pass)

    def _sample_reference(self, rng: np.random.Generator) -> Array:
        if not self.recipe.living:
            return self.scene_sampler.sample_scene(rng, self.patch_size)
        scene = self.scene_sampler.sample_living_scene(rng, self.patch_size)
        return add_random_grain(rng, scene) if rng.random() < self.grain_probability else scene

    def degrade_signals(
        self, rng: np.random.Generator, probe: TrainingProbe, reference: Array, signals: Array
    ) -> tuple[Array, Array, Array]:
        """Add noise at a random level to the (t, n) signals of one sequence.

        Return the first frame's (h, w) reference, the noisy signals, and their error.
        """
        noisy = add_random_noise(rng, signals)
        noise = noisy - signals
        if not self.recipe.living:
            return reference, noisy, noise
        if rng.random() < self.correlated_noise_probability:
            noise = probe.correlate_noise(rng, noise)
        if rng.random() < WEAK_NOISE_PROBABILITY:
            noise = noise * rng.uniform(0.15, 0.5)
        return reference, signals + noise, noise

    def sample_sequences(
        self, rng: np.random.Generator, frame_count: int
    ) -> tuple[int, Array, Array, Array]:
        """Simulate a batch of sequences of `frame_count` frames with one random probe.

        Returns
        -------
        probe_index : int
        references : (b, h, w) array
            The reference of each sequence's first frame.
        signals : (b, frame_count, n) array
        flows : (b, frame_count, 2, 3, 3) array
        """
        probe_index = int(rng.integers(len(self.probes)))
        probe, examples = self.probes[probe_index], []
        for _ in range(self.recipe.batch):
            frames, flows, is_rigid = sample_sequence(
                rng, self.scene_sampler, self.patch_size, frame_count, self.recipe.living
            )
            transmission: Array | float = 1
            if self.recipe.living and rng.random() < DIRT_PROBABILITY:
                transmission = generate_dirt(rng, frames.shape[1:], int(rng.integers(1, 4)))
            signals = probe.sample_signals(rng, frames * transmission)
            reference, signals, _ = self.degrade_signals(rng, probe, frames[0], signals)
            # Frames of rigid tissue tell its texture from noise, so no noise needs to be kept.
            examples.append((frames[0] if is_rigid else reference, signals, flows))
        references, signals, flows = map(np.stack, zip(*examples, strict=True))
        return probe_index, references, signals, flows


class FibreLiveTask(FibreTask):
    """Train `live` for signals, on the MSE relative to linear interpolation's."""

    patch_size = 96
    network_class = FilmResidualNet
    architecture: ClassVar = {
        "planes": 2,
        "conditions": live.CONDITION_COUNT,
        "channels": 48,
        "blocks": 2,
        "wide": 64,
    }

    def sample_batch(self, rng: np.random.Generator) -> TrainingBatch:
        probe_index, references, signals, noise = self.sample_single_frames(rng)
        is_noise_known = rng.random(self.recipe.batch) < KNOWN_NOISE_PROBABILITY
        targets = self.add_retained_noise(probe_index, references, noise)
        return probe_index, targets, signals, (noise.std(1) * is_noise_known)[:, None]

    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        probe_index, references, signals, noise_sigmas = batch
        probe = self.probes[probe_index]
        images = live.reconstruct_signals(network, signals, probe.grid, noise_sigmas)
        baselines = probe.grid.interpolate_signals(signals)
        return compute_relative_mse_db(images, references, baselines, probe.loss_mask)


class EdsrTask(FibreTask):
    """Base of the tasks for the EDSR networks of Szczotka et al., with their SSIM + L1 loss."""

    patch_size = 64
    default_optimiser = "adam"
    method: ClassVar[edsr.EdsrMethod]

    def sample_batch(self, rng: np.random.Generator) -> TrainingBatch:
        return self.sample_single_frames(rng)

    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        probe_index, references, signals, _ = batch
        probe = self.probes[probe_index]
        images = self.method.reconstruct_signals(network, signals, probe.grid)
        _, mean, std = (tensor[..., None] for tensor in standardise_signals(signals))
        return compute_ssim_l1_loss(images, references, mean, std, probe.loss_mask)


class CartTask(EdsrTask):
    """Train CNNnetSR on linearly interpolated signals."""

    method, network_class = edsr.cart, CNNnetSR
    architecture: ClassVar = {"channels": 32, "blocks": 4, "empty": 0.5}


class SparseTask(EdsrTask):
    """Train CNNnetSR on sparse images, which are zero between the fibres."""

    method, network_class = edsr.sparse, CNNnetSR
    architecture: ClassVar = {"channels": 32, "blocks": 4, "empty": 0}


class NWnetTask(EdsrTask):
    """Train NWnetSR, whose first layers are Nadaraya-Watson regressions."""

    method, network_class = edsr.nwnet, NWnetSR
    architecture: ClassVar = {"channels": 32, "blocks": 3, "layers": 2}
