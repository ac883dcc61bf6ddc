"""Shared pipeline of the learned capsule methods: add luminance detail inside the field of view."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array, stack_frames, to_grey
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.core.transfer import ArrayOrTensor, to_device
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.imaging.compression import CompressionEstimate, estimate_compression
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.capsule.compositor import FrameCompositor
from napari_pcle_sr.methods.capsule.gpu_compositor import GpuFrameCompositor
from napari_pcle_sr.methods.deduplication import deduplicate_repeats

# Maps luminance (k, h, w) in 8-bit grey levels to its detail: the residual of bicubic upscaling.
DetailPredictor = Callable[[Tensor, list[CompressionEstimate]], Tensor]


def create_detail_reconstructor(
    predict_detail: DetailPredictor, recording: Recording, options: Options
) -> Reconstructor:
    """Create a reconstructor that adds predicted detail to bicubically upscaled frames.

    Parameters
    ----------
    predict_detail : Detail
        Called once for each batch of distinct frames.
    recording : Recording
        Capsule frames.
    options : Options
        Scale, device and weights file.

    Returns
    -------
    Reconstructor
        Maps frame indices to upscaled frames.
    """
    frames, device = recording.frames, options.device or "cpu"
    # Wider dtypes would lose precision in float32.
    use_gpu = device != "cpu" and frames.dtype in (np.uint8, np.uint16, np.float32)
    cpu_compositor = FrameCompositor(recording.field, options.scale)
    compositor = GpuFrameCompositor(cpu_compositor, device) if use_gpu else cpu_compositor
    grey_level_step = recording.effective_full_scale / 255

    @torch.inference_mode()
    def reconstruct_frames(indices: Sequence[int]) -> ArrayOrTensor:
        report_progress("Upscaling", indices[0], len(frames))
        batch = stack_frames(frames, indices)
        luma = np.stack([_compute_luma(frame) for frame in batch]) / np.float32(grey_level_step)
        luma[~np.isfinite(luma)] = 0
        compressions = [estimate_compression(image) for image in luma]
        return compositor.upscale_frames(
            batch, predict_detail(to_device(luma, device), compressions), grey_level_step
        )

    return deduplicate_repeats(
        reconstruct_frames,
        recording.repeats,
        lambda index, image: compositor.fill_outside_fov(image, frames[index]),
    )


def _compute_luma(frame: Array) -> Array:
    return to_grey(frame if frame.ndim == 2 else frame[..., :3])
