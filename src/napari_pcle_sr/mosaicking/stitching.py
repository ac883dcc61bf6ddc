"""Mosaics of a whole recording: the live tracker and canvas, with loop closure between them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_pcle_sr.core import progress
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.core.limits import MAX_PIXELS
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.mosaicking.canvas import MAX_FRAME_COUNT, FrameFootprint, MosaicCanvas
from napari_pcle_sr.mosaicking.canvas import Mosaic as Mosaic
from napari_pcle_sr.mosaicking.pose_graph import PoseGraph
from napari_pcle_sr.mosaicking.registration import AffineRegistrar
from napari_pcle_sr.mosaicking.tracking import PoseTracker


def mosaic(
    recording: Recording,
    frames: range | None = None,
    method: str = "live",
    options: Options | None = None,
) -> list[Mosaic]:
    """Reconstruct, register and stitch the frames of a pCLE recording.

    A new mosaic starts wherever registration fails. A frame that registers with neither neighbour
    is omitted.

    Parameters
    ----------
    recording : Recording
        Fibre signals, raw frames or interpolated pCLE.
    frames : range | None
        Consecutive frame indices, by default all.
    method : str
        Reconstruction method applied to each frame, by default "live".
    options : Options | None
        Device and weights file.

    Returns
    -------
    list[Mosaic]
        In temporal order; empty if no two consecutive frames can be registered.
    """
    return list(iter_mosaics(recording, frames, method, options))


def iter_mosaics(
    recording: Recording, frames: range | None, method: str, options: Options | None
) -> Iterator[Mosaic]:
    """Yield the mosaics of `mosaic` one at a time, which bounds the memory used."""
    if not recording.modality.supports_mosaics:
        raise InputError("Mosaics need pCLE recordings: capsule frames are not planar views.")
    frames = range(len(recording)) if frames is None else frames
    if not 0 <= frames.start < frames.stop <= len(recording) or frames.step != 1:
        raise InputError(
            f"frames must be a non-empty range with step 1, from 0 to {len(recording) - 1}, "
            f"got {frames}."
        )
    result = Result(recording, method, options)
    if not recording.field.any():
        return
    footprint = FrameFootprint(recording.field)
    for frame_indices, graph in _iter_tracked_sequences(recording, frames):
        if len(frame_indices) > 1:
            poses = graph.optimise_poses()
            yield from _blend_frames(result, footprint, np.array(frame_indices), poses)


def _iter_tracked_sequences(
    recording: Recording, frames: range
) -> Iterator[tuple[list[int], PoseGraph]]:
    """Yield the frame indices and the pose graph of each sequence over which tracking holds."""
    images, registrar = _get_tracking_images(recording), AffineRegistrar(recording.field)
    tracker, graph, frame_indices = PoseTracker(registrar), PoseGraph(registrar), list[int]()
    for index in frames:
        progress.report_progress("Estimating motion", index - frames.start, len(frames))
        if recording.modality.merges_repeats:
            index = recording.repeats.find_first_occurrence(index)
            if index in frame_indices[-1:]:
                continue
        frame = tracker.track_frame(np.asarray(images[index], np.float32))
        if frame.frame_index in (0, MAX_FRAME_COUNT):
            yield frame_indices, graph
            frame = tracker.start_sequence(frame.features)
            graph, frame_indices = PoseGraph(registrar), []
        graph.add_frame(frame)
        frame_indices.append(index)
    yield frame_indices, graph


def _get_tracking_images(recording: Recording) -> Frames:
    """Return interpolated frames without the fixed pattern, so that no method affects the poses."""
    if not recording.modality.has_fibres:
        return recording.corrected_signals
    corrected = Recording(Kind.SIGNALS, recording.corrected_signals, layout=recording.bundle)
    return Result(corrected, "delaunay", Options("cpu"))


def _blend_frames(
    result: Result, footprint: FrameFootprint, frame_indices: Array, poses: Array
) -> Iterator[Mosaic]:
    """Blend frames into a mosaic, bisecting sequences over `MAX_PIXELS`."""
    if np.ptp(footprint.compute_bounds(poses), axis=0).prod() > MAX_PIXELS and len(poses) > 1:
        for half in np.array_split(np.arange(len(poses)), 2):
            yield from _blend_frames(result, footprint, frame_indices[half], poses[half])
        return
    canvas = MosaicCanvas(footprint)
    for frame_index, pose in zip(frame_indices.tolist(), poses, strict=True):
        progress.report_progress("Stitching", len(canvas), len(poses))
        canvas.blend_frame(result[frame_index], pose, frame_index)
    yield replace(canvas.render_mosaic(result.pixel_size), channels=result.recording.channels)
