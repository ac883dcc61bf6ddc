"""Redaction: a view of a recording from which burnt-in text is removed.

The measurements are redacted before any method runs, so text cannot reach a result through
temporal fusion, ringing or a mosaic. The command line imports this module at start-up, so SciPy
is imported on first use.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import model_validator

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.core.validation import ValidatedModel
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.source_frames import resize_nearest

Box = tuple[int, int, int, int]  # top, left, bottom, right, as slice bounds

_detections: WeakKeyDictionary[Recording, tuple[Array, tuple[Box, ...]]] = WeakKeyDictionary()


class RedactionOptions(ValidatedModel):
    """What is redacted in a file that is written.

    Parameters
    ----------
    keep_outside : bool, default False
        Keep burnt-in text: redact nothing except `boxes`.
    boxes : sequence of (top, left, bottom, right)
        More regions to redact, in pixels of the frames; for fibre data, of the results.
    """

    keep_outside: bool = False
    boxes: tuple[Box, ...] = ()

    @model_validator(mode="after")
    def _check_boxes(self) -> Self:
        for top, left, bottom, right in self.boxes:
            if not (0 <= top < bottom and 0 <= left < right):
                raise ValueError(
                    "A redaction box must have 0 <= top < bottom and 0 <= left < right,"
                    f" got {top} {left} {bottom} {right}."
                )
        return self


def resolve_redaction(options: RedactionOptions | None, keep_outside: bool) -> RedactionOptions:
    """Combine the `redaction` and `keep_outside` parameters of a function that takes both."""
    options = options or RedactionOptions()
    return options.model_copy(update={"keep_outside": True}) if keep_outside else options


@dataclass(frozen=True, eq=False, kw_only=True)
class RedactedRecording(Recording):
    """A recording whose measurements and reference are 0 wherever they are redacted.

    Attributes
    ----------
    redaction : RedactionOptions
    visible_mask : array of bool, (h, w)
        The pixels that are kept, on the grid of the original's `field`.
    """

    redaction: RedactionOptions
    visible_mask: Array


def detect_identifiers(recording: Recording) -> tuple[Array, tuple[Box, ...]]:
    """Return the field of view, (h, w), and the boxes of the text inside it. Both are cached.

    A `mask` that covers the whole frame is replaced by the detected field of view, so that it
    does not expose the surround.
    """
    if recording not in _detections:
        _detections[recording] = _run_detectors(recording)
    return _detections[recording]


def _run_detectors(recording: Recording) -> tuple[Array, tuple[Box, ...]]:
    modality = recording.modality
    if not modality.has_camera_frames:
        return recording.field, ()
    from napari_pcle_sr.imaging.overlays import detect_fixed_text, detect_saturated_text

    if modality.has_fibres:
        step, origin = modality.get_output_grid(recording, 1)
        camera_boxes = np.reshape(detect_saturated_text(recording.frames), (-1, 4))
        corners = np.rint((camera_boxes - 0.5 - np.tile(origin, 2)) / step + 0.5).clip(0)
        return recording.field, tuple(
            (top, left, bottom, right)
            for top, left, bottom, right in corners.astype(int).tolist()
            if recording.field[top:bottom, left:right].any()
        )
    is_whole_frame = recording.mask is not None and np.all(recording.mask)
    fov_mask = (replace(recording, mask=None) if is_whole_frame else recording).field
    return fov_mask, detect_fixed_text(recording.frames, fov_mask)


def compute_visible_mask(recording: Recording, options: RedactionOptions | None = None) -> Array:
    """Compute the mask of the pixels that may be shown.

    Parameters
    ----------
    recording : Recording
    options : RedactionOptions, optional

    Returns
    -------
    array of bool, (h, w)
        On the grid of `recording.field`: the field of view, less detected text and `boxes`.
    """
    options, shape = options or RedactionOptions(), recording.field.shape
    for top, left, bottom, right in options.boxes:
        if top >= shape[0] or left >= shape[1]:
            raise InputError(
                f"The redaction box {top} {left} {bottom} {right} lies outside the frame, which is"
                f" {shape[1]} px wide and {shape[0]} px high."
            )
    visible_mask = ~_rasterise_boxes(options.boxes, shape)
    if options.keep_outside:
        return visible_mask
    fov_mask, text_boxes = detect_identifiers(recording)
    return np.asarray(visible_mask & fov_mask & ~_rasterise_boxes(text_boxes, shape))


def redact_recording(
    recording: Recording, options: RedactionOptions | None = None
) -> RedactedRecording:
    """Return a lazy view of `recording` with burnt-in text set to 0.

    Parameters
    ----------
    recording : Recording
        If it is already redacted, only new boxes are applied.
    options : RedactionOptions, optional

    Returns
    -------
    RedactedRecording
        For images, the field of view excludes what is redacted, so methods and mosaics ignore it.
    """
    options = options or RedactionOptions()
    if not isinstance(recording, RedactedRecording):
        return _apply_redaction(recording, options)
    previous = recording.redaction
    if not (boxes := tuple(box for box in options.boxes if box not in previous.boxes)):
        return recording
    redacted = _apply_redaction(recording, RedactionOptions(keep_outside=True, boxes=boxes))
    return replace(
        redacted,
        redaction=previous.model_copy(update={"boxes": previous.boxes + boxes}),
        visible_mask=recording.visible_mask & redacted.visible_mask,
    )


def _apply_redaction(recording: Recording, options: RedactionOptions) -> RedactedRecording:
    """Mask the measurements and the reference."""
    visible_mask = compute_visible_mask(recording, options)
    if not (fov_mask := recording.field & visible_mask).any():
        raise InputError("The redaction covers the whole field of view; use smaller boxes.")
    values = {field.name: getattr(recording, field.name) for field in fields(Recording)}
    if not recording.modality.has_fibres:
        frames = mask_frames(recording.frames, visible_mask)
        values["frames"] = (
            frames if options.keep_outside else _redact_each_frame(frames, visible_mask)
        )
        values["mask"] = fov_mask
    elif boxes := options.boxes + (
        () if options.keep_outside else detect_identifiers(recording)[1]
    ):
        values["frames"] = _mask_fibre_frames(recording, boxes)
    if (
        recording.modality.has_fibres
        and recording.modality.has_camera_frames
        and not options.keep_outside
    ):
        values["frames"] = _redact_outlined_overlays(values["frames"])
    if recording.reference is not None and (options.boxes or not recording.modality.has_fibres):
        values["reference"] = mask_frames(recording.reference, visible_mask)
    return RedactedRecording(**values, redaction=options, visible_mask=visible_mask)


def compute_frame_mask(original: Recording, redacted: RedactedRecording, index: int) -> Array:
    """Return `visible_mask` less the text, such as a caption, that is redacted in one frame."""
    if original.modality.has_fibres:
        return redacted.visible_mask
    frame, redacted_frame = map(np.atleast_3d, (original.frames[index], redacted.frames[index]))
    return np.asarray(redacted.visible_mask & (redacted_frame.any(2) | ~frame.any(2)))


def describe_redaction(recording: Recording, options: RedactionOptions | None = None) -> str:
    """State what `redact_recording` removes; empty for signals, which hold no text."""
    options, parts = options or RedactionOptions(), []
    has_images = recording.modality.has_camera_frames
    if has_images and not options.keep_outside:
        fov_mask, text_boxes = detect_identifiers(recording)
        parts += ["everything outside the field of view"] * (not fov_mask.all())
        parts += ["text detected in the image"] * bool(text_boxes)
    if box_count := len(options.boxes):
        parts.append("1 selected box" if box_count == 1 else f"{box_count} selected boxes")
    statement = f"Redacted: {'; '.join(parts)}." if parts else ""
    if not has_images:
        return statement
    if options.keep_outside:
        return f"Burnt-in text is kept. {statement}".strip()
    return statement or "No surround or fixed text was detected in the image."


def mask_frames(frames: Frames, visible_mask: Array) -> Frames:
    """Return lazy frames, (t, h, w[, c]), that are 0 outside `visible_mask`, resized to (h, w)."""
    return _zero_values(frames, ~resize_nearest(visible_mask, frames.shape[1:3]))


def _zero_values(frames: Frames, hidden_mask: Array) -> Frames:
    """Return lazy frames that are 0 in `hidden_mask`, which spans a frame's leading axes."""
    if not hidden_mask.any():
        return frames
    # With a mask of the frame's full shape, `putmask` is several times faster than indexing.
    hidden_mask = hidden_mask.repeat(np.prod(frames.shape[1:]) // hidden_mask.size)

    def read_frame(index: int) -> Array:
        np.putmask(frame := np.array(frames[index], order="C"), hidden_mask, 0)
        return frame

    return LazyFrames(read_frame, tuple(frames.shape), frames.dtype)


def _redact_each_frame(frames: Frames, visible_mask: Array) -> Frames:
    """Return cached frames without the text that only some of them show."""
    from napari_pcle_sr.imaging.overlays import redact_frame_text

    def read_frame(index: int) -> Array:
        redact_frame_text(frame := np.array(frames[index]), visible_mask)
        return frame

    return CachedFrames(read_frame, tuple(frames.shape), frames.dtype)


def _redact_outlined_overlays(frames: Frames) -> Frames:
    """Return lazy raw frames without the coloured captions that some of them had."""
    from napari_pcle_sr.imaging.colour_overlays import find_outlined_overlay

    def read_frame(index: int) -> Array:
        mask = find_outlined_overlay(frame := np.asarray(frames[index]))
        return frame if mask is None else np.where(mask, 0, frame)

    return LazyFrames(read_frame, tuple(frames.shape), frames.dtype)


def _mask_fibre_frames(recording: Recording, boxes: tuple[Box, ...]) -> Frames:
    """Zero the signals, or the camera pixels, that lie in `boxes` of the output grid."""
    if recording.modality.has_camera_frames:
        step, origin = recording.modality.get_output_grid(recording, 1)
        corners = np.rint((np.array(boxes) - 0.5) * step + np.tile(origin, 2) + 0.5)
        hidden_mask = _rasterise_boxes(corners.clip(0).astype(int), recording.frames.shape[1:3])
    else:
        corners, positions = np.array(boxes)[:, None] - 0.5, recording.bundle.positions
        hidden_mask = ((positions >= corners[..., :2]) & (positions < corners[..., 2:])).all(2)
        hidden_mask = hidden_mask.any(0)
    return _zero_values(recording.frames, hidden_mask)


def _rasterise_boxes(boxes: Iterable[Box], shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    for top, left, bottom, right in boxes:
        mask[top:bottom, left:right] = True
    return mask
