"""The training task of the capsule network."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.bicubic import resize_bicubic
from napari_pcle_sr.imaging.compression import CompressionEstimate, estimate_aligned_strength
from napari_pcle_sr.networks.capsule_upscaler import SCALES, CapsuleUpscaler, build_input_planes
from napari_pcle_sr.training.datasets.capsule_patches import (
    PatchSampler,
    compress_patch,
    downsample_patch,
)
from napari_pcle_sr.training.tasks.base import TrainingBatch, TrainingTask

PATCH_SIZE_PX = 40  # at low resolution
SCALE_PROBABILITIES = (0.17, 0.66, 0.17)
COMPRESSION_PROBABILITY = 0.28
MSE_FLOOR = 6  # in squared grey levels; smaller errors leave little to gain


class CapsuleLiveTask(TrainingTask):
    """Predict the residual of bicubic upsampling. A batch is (scale, planes, residuals)."""

    network_class = CapsuleUpscaler
    architecture: ClassVar = {"channels": 32, "layers": 4}

    def create_samplers(self, images: list[Array]) -> None:
        self.patch_sampler = PatchSampler(
            images, self.recipe.seed, is_validation=self.is_validation
        )

    def sample_batch(self, rng: np.random.Generator) -> TrainingBatch:
        scale = int(rng.choice(SCALES, p=SCALE_PROBABILITIES))
        reference_size = PATCH_SIZE_PX * scale
        inputs, compression_estimates, residuals = [], [], []
        for _ in range(self.recipe.batch):
            reference = self.patch_sampler.sample_patch(rng, reference_size)
            low_resolution, compression_strength = downsample_patch(reference, scale), 0.0
            if rng.random() < COMPRESSION_PROBABILITY:
                low_resolution = compress_patch(rng, low_resolution)
                compression_strength = estimate_aligned_strength(low_resolution)
            inputs.append(low_resolution)
            compression_estimates.append(CompressionEstimate(compression_strength))
            residuals.append(reference - resize_bicubic(low_resolution, *reference.shape))
        planes = build_input_planes(torch.from_numpy(np.stack(inputs)), compression_estimates)
        return scale, planes.permute(0, 2, 3, 1), np.stack(residuals)

    def compute_loss(self, network: Any, batch: TrainingBatch) -> Tensor:
        """Return the MSE relative to bicubic's in dB, which weights faint tissue like text."""
        scale, planes, residuals = batch
        errors = network(planes.permute(0, 3, 1, 2), scale) - residuals
        network_mse = errors.square().mean((1, 2)) + MSE_FLOOR
        bicubic_mse = residuals.square().mean((1, 2)) + MSE_FLOOR
        return 10 * torch.log10(network_mse / bicubic_mse).mean()
