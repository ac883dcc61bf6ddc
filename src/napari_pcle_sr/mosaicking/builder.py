"""A mosaic that grows as frames arrive."""

from math import ceil

import numpy as np
from numpy.typing import ArrayLike
from skimage.morphology import convex_hull_image

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.fov import detect_fov
from napari_pcle_sr.mosaicking.canvas import MAX_FRAME_COUNT, FrameFootprint, Mosaic, MosaicCanvas
from napari_pcle_sr.mosaicking.registration import AffineRegistrar
from napari_pcle_sr.mosaicking.tracking import PoseTracker

MAX_LIVE_PIXELS = 4096**2
MIN_FRAME_PIXELS = 16  # per side
BLEND_SPACING = 0.08  # between blended frames, in field-of-view widths


class MosaicBuilder:
    """Registers each image as it arrives, and blends it into a growing mosaic. Not thread-safe.

    Every image is tracked. One is blended whenever the probe has moved by 8% of the field of view,
    and the newest is always shown. A new mosaic starts when tracking is lost, when the images
    change shape, after 2,000 blended images, and at `max_pixels`.

    Parameters
    ----------
    fov_mask : array of bool, (h, w), optional
        The field of view, such as `StreamReconstructor.fov_mask`. Default: detected.
    max_pixels : int, default 4096 ** 2
        The limit on a mosaic's height times its width, which bounds the memory used.

    Attributes
    ----------
    frame_count : int
        The number of images in the current mosaic.
    """

    def __init__(self, fov_mask: Array | None = None, max_pixels: int = MAX_LIVE_PIXELS) -> None:
        self._given_mask = None if fov_mask is None else np.array(fov_mask, bool)
        self._max_pixels = max_pixels
        self.reset_state()

    @property
    def previous_mosaic(self) -> Mosaic | None:
        """The last finished mosaic of two or more images, if any."""
        return self._previous_canvas.render_mosaic() if self._previous_canvas else None

    @property
    def position(self) -> Array:
        """The row and column of the last image's centre in `render_image()`."""
        start = self._get_canvas().compute_bounds(self._last_pose)[0]
        return np.asarray((self._last_pose @ self._registrar.centre)[:2] - start)

    def reset_state(self) -> None:
        """Discard every mosaic."""
        self._canvas: MosaicCanvas | None = None
        self._previous_canvas: MosaicCanvas | None = None
        self._unblended_image: Array | None = None
        self._image_shape: tuple[int, ...] = ()
        self._last_pose = self._blended_pose = np.eye(3)
        self._last_index, self.frame_count = -1, 0
        self._is_mask_provisional = False

    def add_frame(self, image: ArrayLike) -> bool:
        """Add the next image.

        Parameters
        ----------
        image : array, (h, w[, c])
            A reconstruction. Its buffer may be reused afterwards.

        Returns
        -------
        bool
            False if the current mosaic was finished, and this image starts the next.
        """
        image = self._validate_image(image)
        is_first = self._canvas is None
        if image.shape != self._image_shape:
            self._set_geometry(image)
        frame = self._tracker.track_frame(image)
        is_continued = frame.frame_index > 0 and self._has_capacity(frame.pose)
        if not is_continued:
            self._finish_mosaic()
            if self._is_mask_provisional and not is_first:
                self._set_geometry(image)
            frame = self._tracker.start_sequence(self._registrar.compute_features(image))
            self._canvas = MosaicCanvas(self._footprint)
        else:
            self._is_mask_provisional = False
        self.frame_count += 1
        self._last_index, self._last_pose = self._last_index + 1, frame.pose
        distance = self._registrar.measure_distance(frame.pose, self._blended_pose)
        if is_continued and distance < BLEND_SPACING:
            self._unblended_image = image.copy()
        else:
            self._get_canvas().blend_frame(image, frame.pose, self._last_index)
            self._unblended_image, self._blended_pose = None, frame.pose
        return is_continued or is_first

    def render_image(self, max_size: int | None = None) -> Array:
        """Return the current mosaic.

        Parameters
        ----------
        max_size : int, optional
            Subsample by the smallest whole factor that leaves no side longer than this.

        Returns
        -------
        array of float32, (h, w[, c])
            In the images' units, and 0 where no image contributes.
        """
        if max_size is not None and max_size < 1:
            raise InputError(f"max_size must be >= 1, got {max_size}.")
        canvas = self._include_last_image()
        stride = ceil(np.ptp(canvas.bounds, axis=0).max() / max_size) if max_size else 1
        return canvas.render_mosaic(stride=stride).image

    def render_mosaic(self, pixel_size: float | None = None) -> Mosaic:
        """Return the current mosaic, with the poses of its blended images and µm per pixel."""
        return self._include_last_image().render_mosaic(pixel_size)

    def _validate_image(self, image: ArrayLike) -> Array:
        image = np.asarray(image)
        if (
            image.ndim not in (2, 3)
            or min(image.shape[:2]) < MIN_FRAME_PIXELS
            or not image.size
            or image.dtype.kind not in "uif"
        ):
            raise InputError(
                f"image must be a numeric array of shape (h, w[, c]), with h and w >= "
                f"{MIN_FRAME_PIXELS}, got {image.dtype} {image.shape}."
            )
        if (mask := self._given_mask) is not None and mask.shape != image.shape[:2]:
            raise InputError(
                f"fov_mask.shape {mask.shape} must equal the image shape {image.shape[:2]}."
            )
        return image.astype(np.float32, copy=False)

    def _set_geometry(self, image: Array) -> None:
        fov_mask = _detect_image_fov(image) if self._given_mask is None else self._given_mask
        fov_mask = fov_mask if fov_mask.any() else np.ones_like(fov_mask)
        self._registrar, self._footprint = AffineRegistrar(fov_mask), FrameFootprint(fov_mask)
        self._tracker, self._image_shape = PoseTracker(self._registrar), image.shape
        self._is_mask_provisional = self._given_mask is None  # until two images match

    def _has_capacity(self, pose: Array) -> bool:
        canvas = self._get_canvas()
        height, width = np.ptp(canvas.compute_bounds(pose), axis=0)
        return len(canvas) < MAX_FRAME_COUNT and height * width <= self._max_pixels

    def _finish_mosaic(self) -> None:
        if self.frame_count > 1:
            self._previous_canvas = self._include_last_image()
        self.frame_count = 0

    def _get_canvas(self) -> MosaicCanvas:
        if self._canvas is None:
            raise InputError("There is no mosaic before the first call of add_frame.")
        return self._canvas

    def _include_last_image(self) -> MosaicCanvas:
        """Return the canvas with the last image blended in, leaving the stored one unchanged."""
        canvas = self._get_canvas()
        if self._unblended_image is not None:
            canvas = canvas.create_overlay()
            canvas.blend_frame(self._unblended_image, self._last_pose, self._last_index)
        return canvas


def _detect_image_fov(image: Array) -> Array:
    """Detect the field of view. Reconstructions of fibre data are exactly 0 outside it."""
    image = np.atleast_3d(np.nan_to_num(image, posinf=0, neginf=0))
    is_nonzero = image.any(2)
    if not is_nonzero.any():
        return np.asarray(is_nonzero)
    hull = convex_hull_image(is_nonzero, offset_coordinates=False)
    return np.asarray(detect_fov(image.mean(2)[None]) & hull)
