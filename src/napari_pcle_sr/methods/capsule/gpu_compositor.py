"""GPU compositing of capsule frames, with tensor operations in place of the Numba kernels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.transfer import move_channels_last, to_device, to_device_float
from napari_pcle_sr.imaging.planes import dilate_3x3
from napari_pcle_sr.methods.capsule.compositor import FrameCompositor


class GpuFrameCompositor:
    """Applies a `FrameCompositor`'s taps and masks on a device.

    The output is uint8 for uint8 frames, and float32 otherwise.
    """

    def __init__(self, compositor: FrameCompositor, device: str) -> None:
        self._device, self._scale = device, compositor.scale
        masks = to_device_float(
            np.stack([compositor.detail_weights, compositor.rim_mask, compositor.fov_mask])[None],
            device,
        )
        self._detail_weights, rim_mask, fov_mask = self._upscale_nearest(masks)[0]
        self._rim_mask, self._fov_mask = rim_mask > 0, fov_mask > 0
        self._taps = [
            (to_device(taps.astype(np.int64), device), to_device(weights, device))
            for taps, weights in (compositor.column_taps, compositor.row_taps)
        ]

    def upscale_frames(self, frames: Array, details: Tensor, gain: float) -> Tensor:
        """Upscale frames and add detail; see `FrameCompositor.upscale_frames`."""
        planes = to_device_float(frames, self._device)
        upscaled = planes = planes.reshape(*frames.shape[:3], -1).permute(0, 3, 1, 2)
        for taps, weights in self._taps:
            upscaled = (upscaled[..., taps] * weights).sum(-1).mT
        upscaled[:, :3] += (gain * self._detail_weights * details)[:, None]
        if frames.dtype.kind == "u":
            upscaled = upscaled.round().clamp(0, np.iinfo(frames.dtype).max)
        clamped = upscaled.clamp(
            self._upscale_nearest(-dilate_3x3(-planes)), self._upscale_nearest(dilate_3x3(planes))
        )
        upscaled = torch.where(self._rim_mask, clamped, upscaled)
        upscaled = upscaled.to(torch.uint8) if frames.dtype == np.uint8 else upscaled
        return move_channels_last(upscaled) if frames.ndim == 4 else upscaled[:, 0]

    def fill_outside_fov(self, image: Tensor, frame: Array) -> Tensor:
        """Return `image` inside the field of view, and the upscaled `frame` outside it."""
        output = self.upscale_frames(frame[None], torch.zeros_like(self._detail_weights)[None], 0)[
            0
        ]
        if output.ndim == 2:
            return torch.where(self._fov_mask, image, output)
        output[..., :3] = torch.where(self._fov_mask[..., None], image[..., :3], output[..., :3])
        return output

    def _upscale_nearest(self, planes: Tensor) -> Tensor:
        """Upscale planes (k, c, h, w) by nearest-neighbour interpolation."""
        return functional.interpolate(planes, scale_factor=self._scale, mode="nearest-exact")
