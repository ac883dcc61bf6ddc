"""Feathered blending of frames into a tiled canvas, which grows in any direction."""

from copy import copy
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from napari_pcle_sr.core.channels import Channels
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.mosaicking.kernels import blend_into_tile

MAX_FRAME_COUNT = 2000  # blended into one mosaic
TILE_PIXELS = 128
BLEND_EXPONENT = 6  # blend weight = border distance ** exponent; a high value keeps seams narrow
BORDER_PIXELS = 2  # of the field of view, which are not blended


@dataclass(frozen=True, eq=False)
class Mosaic:
    """A wide image stitched from consecutive frames.

    Attributes
    ----------
    image : Array
        Shape (h, w[, c]), float32, in the recording's units; 0 where no frame contributes.
    frames : Array
        Indices of the k stitched frames, excluding repeats.
    poses : Array
        Shape (k, 2, 3). Each maps its frame's (row, column, 1) to the image's (row, column).
    seen_by : Array
        Shape (h, w). Index of the frame with the largest blend weight at each pixel, or -1.
    pixel_size : float | None
        µm per pixel, if known.
    channels : tuple of Channel or None
        The recording's, or None for grey and RGB.
    """

    image: Array
    frames: Array
    poses: Array
    seen_by: Array
    pixel_size: float | None
    channels: Channels | None = None

    def frame_at(self, row: float, column: float) -> int | None:
        """Return the index of the frame with the largest weight at a pixel, or None."""
        (height, width), row, column = self.seen_by.shape, round(row), round(column)
        is_inside = 0 <= row < height and 0 <= column < width
        return (
            int(self.seen_by[row, column]) if is_inside and self.seen_by[row, column] >= 0 else None
        )


class FrameFootprint:
    """The blend weights and the bounding box of a field of view, `fov_mask` (h, w)."""

    def __init__(self, fov_mask: Array) -> None:
        distance = ndimage.distance_transform_edt(np.pad(fov_mask, 1))[1:-1, 1:-1]
        weights = ((distance - BORDER_PIXELS).clip(0) / distance.max()) ** BLEND_EXPONENT
        self.blend_weights = weights.astype(np.float32)
        rows, columns = (np.flatnonzero(fov_mask.any(axis))[[0, -1]] for axis in (1, 0))
        self._corners = np.array([rows.repeat(2), np.tile(columns, 2), np.ones(4)])

    def compute_bounds(self, poses: Array) -> Array:
        """Return the start and stop, (2, 2), of the rows and columns that `poses` cover."""
        corners = (poses @ self._corners)[..., :2, :].reshape(-1, 2, 4)
        return np.array([np.floor(corners.min((0, 2))), np.ceil(corners.max((0, 2))) + 1], int)


class MosaicCanvas:
    """Weighted sums of warped frames. Memory is allocated only where frames lie.

    Attributes
    ----------
    bounds : ndarray, (2, 2)
        The start and the stop of the rows and columns that the frames cover.
    """

    def __init__(self, footprint: FrameFootprint) -> None:
        self._footprint = footprint
        self._tiles: dict[tuple[int, ...], tuple[Array, Array]] = {}
        self._shared_keys: set[tuple[int, ...]] = set()
        self._frame_indices: list[int] = []
        self._poses: list[Array] = []
        self._channel_shape: tuple[int, ...] = ()
        self.bounds = np.zeros((2, 2), int)

    def __len__(self) -> int:
        return len(self._poses)

    def create_overlay(self) -> MosaicCanvas:
        """Return a temporary copy, which shares each tile until it blends a frame into it."""
        overlay = copy(self)
        overlay._tiles, overlay._shared_keys = dict(self._tiles), set(self._tiles)
        overlay._frame_indices, overlay._poses = list(self._frame_indices), list(self._poses)
        return overlay

    def compute_bounds(self, pose: Array) -> Array:
        """Return what `bounds` would be after blending a frame at `pose`."""
        start, stop = bounds = self._footprint.compute_bounds(pose)
        if not self._poses:
            return bounds
        return np.array([np.minimum(start, self.bounds[0]), np.maximum(stop, self.bounds[1])])

    def blend_frame(self, image: Array, pose: Array, frame_index: int) -> None:
        """Add a float32 image, (h, w[, c]), whose `pose` (3, 3) maps it to the canvas."""
        if not np.isfinite(image.sum()):
            image = np.nan_to_num(image, posinf=0, neginf=0)
        planes = np.ascontiguousarray(np.moveaxis(np.atleast_3d(image), 2, 0))
        start, stop = self._footprint.compute_bounds(pose)
        inverse, tile_shape = np.linalg.inv(pose), (TILE_PIXELS, TILE_PIXELS)
        for key in product(
            *map(range, start // TILE_PIXELS, (stop - 1) // TILE_PIXELS + 1, strict=True)
        ):
            if key not in self._tiles:
                sums = np.zeros((len(planes) + 2, *tile_shape), np.float32)
                self._tiles[key] = sums, np.full(tile_shape, -1, np.int32)
            elif key in self._shared_keys:
                self._tiles[key] = self._tiles[key][0].copy(), self._tiles[key][1].copy()
                self._shared_keys.remove(key)
            transform = inverse.copy()
            transform[:, 2] = inverse @ (key[0] * TILE_PIXELS, key[1] * TILE_PIXELS, 1)
            blend_into_tile(
                planes, self._footprint.blend_weights, transform, frame_index, *self._tiles[key]
            )
        self.bounds, self._channel_shape = self.compute_bounds(pose), image.shape[2:]
        self._frame_indices.append(frame_index)
        self._poses.append(pose)

    def render_mosaic(self, pixel_size: float | None = None, stride: int = 1) -> Mosaic:
        """Normalise the sums at every `stride`-th row and column."""
        start, stop = self.bounds
        shape = -((start - stop) // stride)
        image = np.zeros((*shape, *self._channel_shape), np.float32)
        seen_by = np.full(shape, -1, np.int32)
        planes = np.moveaxis(np.atleast_3d(image), 2, 0)
        for key, (sums, tile_seen_by) in self._tiles.items():
            corner = np.multiply(key, TILE_PIXELS) - start
            first = (-(-corner // stride)).clip(0)
            last = np.minimum(-(-(corner + TILE_PIXELS) // stride), shape)
            if (first >= last).any():
                continue
            target = tuple(map(slice, first, last, strict=True))
            source = tuple(
                map(
                    slice,
                    first * stride - corner,
                    last * stride - corner,
                    [stride] * 2,
                    strict=True,
                )
            )
            weights = sums[-2][source]
            np.divide(
                sums[:-2, source[0], source[1]],
                weights,
                out=planes[:, target[0], target[1]],
                where=weights > 0,
            )
            seen_by[target] = tile_seen_by[source]
        poses = (np.array(self._poses)[:, :2] - np.c_[np.zeros((2, 2)), start]) / stride
        return Mosaic(image, np.array(self._frame_indices), poses, seen_by, pixel_size)
