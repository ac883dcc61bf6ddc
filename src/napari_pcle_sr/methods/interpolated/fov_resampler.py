"""Resampling of interpolated pCLE frames to the working grid and back."""

from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.core.transfer import (
    ArrayOrTensor,
    move_channels_last,
    to_device,
    to_device_float,
)
from napari_pcle_sr.methods.fibre.working_grid import WORKING_PITCH
from napari_pcle_sr.networks.film_residual import UNSHUFFLE_FACTOR
from napari_pcle_sr.weights import load_weights

PITCH_RANGE_PX = (2.4, 4)  # pitches that need no resampling
BORDER_PIXELS = 2  # edge pixels contaminated by the black border
FEATHER_PIXELS = 3  # width of the blend from input to reconstruction
# Networks that were not trained on living tissue turn real grain into ridges, so their result is
# blended with the input.
RIGID_TRAINING_BLEND_WEIGHT = 0.75


class FovResampler:
    """Converts frames with a given field of view to network input, and blends results back.

    Parameters
    ----------
    fov_mask : Array
        Boolean field-of-view mask, shape (h, w).
    pitch_px : float
        The fibre pitch in the frames.
    device : str
        Device that holds the tensors.
    """

    def __init__(self, fov_mask: Array, pitch_px: float, device: str) -> None:
        self.device, self._output_fov_mask = device, to_device(fov_mask, device)
        border_distance = (
            ndimage.distance_transform_edt(fov_mask)
            if not fov_mask.all()
            else np.full(fov_mask.shape, 99)
        )
        blend_weights = ((border_distance - BORDER_PIXELS) / FEATHER_PIXELS).clip(0, 1)
        self._blend_weights = to_device_float(blend_weights, device)
        interior_mask = border_distance > min(BORDER_PIXELS, border_distance.max() - 1)
        min_pitch, max_pitch = PITCH_RANGE_PX
        zoom = (WORKING_PITCH if pitch_px < min_pitch else min(pitch_px, max_pitch)) / pitch_px
        self.unpadded_shape = height, width = tuple(
            max(round(zoom * side), 1) for side in fov_mask.shape
        )
        check_pixel_count(height, width)
        self._padding = 0, -width % UNSHUFFLE_FACTOR, 0, -height % UNSHUFFLE_FACTOR

        # Pad the network input outside the field of view with the nearest interior pixel.
        nearest = ndimage.distance_transform_edt(
            ~interior_mask, return_distances=False, return_indices=True
        )
        self._nearest_indices = to_device(
            np.ravel_multi_index(nearest, fov_mask.shape).ravel(), device
        )
        mask = self._resample_planes(to_device_float(interior_mask[None, None], device))
        self.fov_mask = (functional.pad(mask[0, 0], self._padding) > 0.5).float()

    def upload_planes(self, frames: Array) -> Tensor:
        """Copy frames (k, h, w[, c]) to the device as float planes (k, c, h, w)."""
        planes = to_device_float(frames, self.device)
        return planes[:, None] if planes.ndim == 3 else planes.permute(0, 3, 1, 2).contiguous()

    def to_working_grid(self, planes: Tensor) -> Tensor:
        """Fill exterior and non-finite pixels, and resample to the working grid."""
        filled = (
            planes.flatten(0, 1).flatten(1).index_select(1, self._nearest_indices).view_as(planes)
        )
        if not filled.sum().isfinite():
            filled = filled.nan_to_num(torch.nan, torch.nan, torch.nan)
            means = filled.nanmean((2, 3), keepdim=True).nan_to_num()
            filled = torch.where(filled.isnan(), means, filled)
        return functional.pad(self._resample_planes(filled), self._padding, "replicate")

    def to_output_grid(self, images: Tensor, planes: Tensor, blend_weight: float) -> ArrayOrTensor:
        """Blend working-grid `images` into the input `planes`, giving frames (k, h, w[, c])."""
        images = _resize_planes(
            images[..., : self.unpadded_shape[0], : self.unpadded_shape[1]], planes.shape[2:]
        )
        planes = torch.where(
            self._blend_weights > 0, planes.lerp(images, blend_weight * self._blend_weights), planes
        )
        return planes[:, 0] if planes.shape[1] == 1 else move_channels_last(planes)

    def fill_outside_fov(self, image: Tensor, frame: Array) -> Tensor:
        """Return `image` inside the field of view, and `frame` outside it."""
        mask = self._output_fov_mask if image.ndim == 2 else self._output_fov_mask[..., None]
        return torch.where(mask, image, to_device_float(frame, self.device))

    def _resample_planes(self, planes: Tensor) -> Tensor:
        return _resize_planes(planes, self.unpadded_shape)


def get_blend_weight(key: str, weights_path: Path | None) -> float:
    """Return the network's share of the result, for the weights of the method `key`."""
    return 1 if load_weights(key, weights_path).is_living else RIGID_TRAINING_BLEND_WEIGHT


def _resize_planes(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Resize planes (k, c, h, w) by antialiased bicubic interpolation."""
    if planes.shape[2:] == shape:
        return planes
    return functional.interpolate(planes, shape, mode="bicubic", antialias=True)
