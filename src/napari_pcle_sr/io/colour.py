"""Drop duplicated colour channels and alpha channels."""

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames, has_colour, sample_frames_evenly
from napari_pcle_sr.imaging.colour_overlays import compute_channel_range, outline_colour_overlay
from napari_pcle_sr.io.reading import ImageSequence

THUMBNAIL_SIDE_PX = 32
MAX_GREY_CHANNEL_RANGE = 6  # of 255: the channel difference that lossy coding adds to grey
MAX_FLAT_CURVATURE = 2  # of 255: the second difference on a plain or graded background
MAX_COLOUR_TEXTURE_FRACTION = 0.2  # of a title card's or a captioned frame's pixels


def drop_redundant_channels(sequence: ImageSequence, keep_colour: bool = False) -> Frames:
    """Reduce grey stored as RGB to (t, h, w) and drop alpha. Named channels are all kept.

    With `keep_colour`, only an alpha channel that is constant is dropped.
    """
    frames = sequence.frames
    if sequence.channels or not has_colour(frames.shape, 3):
        return frames
    sample = [frames[0]] if not _is_grey(frames[0]) else sample_frames_evenly(frames, 5)
    if not keep_colour and all(map(_is_grey, sample)):

        def read_grey_frame(index: int) -> Array:
            if _is_grey(frame := frames[index]):
                return np.array(frame[..., 1])
            frame, stride = np.asarray(frame)[..., :3], min(frame.shape[:2]) // THUMBNAIL_SIDE_PX
            thumbnail = frame[:: stride or 1, :: stride or 1]
            reject_colour_tissue(thumbnail * (255 / (np.nanmax(frame) or 1)))
            grey = np.asarray(frame.max(2))  # text of any hue stays bright enough to be redacted
            return outline_colour_overlay(grey, frame) if frame.dtype == np.uint8 else grey

        return CachedFrames(read_grey_frame, frames.shape[:3], frames.dtype)
    if frames.shape[3] == 4 and not (keep_colour and any(np.ptp(each[..., 3]) for each in sample)):
        shape = (*frames.shape[:3], 3)
        return LazyFrames(lambda index: np.array(frames[index][..., :3]), shape, frames.dtype)
    return frames


def reject_colour_tissue(thumbnail: Array) -> None:
    """Raise `InputError` unless a frame of a grey recording can be read as grey.

    `thumbnail` is (h, w, 3), from 0 to 255. The colour of a title card or a caption may be
    dropped, but not colour that has texture over much of the frame.
    """
    planes = thumbnail.astype(np.float32)
    is_tissue = compute_channel_range(planes) > MAX_GREY_CHANNEL_RANGE
    for axis in (0, 1):
        padded = np.pad(planes, [(int(axis == index),) * 2 for index in range(3)], "edge")
        is_tissue &= np.abs(np.diff(padded, 2, axis)).max(2) > MAX_FLAT_CURVATURE
    if is_tissue.mean() > MAX_COLOUR_TEXTURE_FRACTION:
        raise InputError("The frames change from grey to colour; set kind to 'capsule'.")


def _is_grey(frame: Array) -> bool:
    frame = np.asarray(frame)
    return all(
        np.array_equal(frame[..., 1], frame[..., channel], equal_nan=True) for channel in (0, 2)
    )
