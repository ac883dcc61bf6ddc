"""Extraction of traces from calibrated fibre signals, or from the pixels of images."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from math import prod
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.selection import validate_frame_indices
from napari_pcle_sr.io.reading import check_byte_count
from napari_pcle_sr.traces.motion import iter_transforms
from napari_pcle_sr.traces.regions import Regions, RegionsInput, load_regions

MIN_VISIBLE_FRACTION = 0.9  # of a region; the mean of a smaller part would be a false change


@dataclass(frozen=True, eq=False)
class Traces:
    """The traces of k fibres or regions in c channels. Grey data has one channel.

    Attributes
    ----------
    intensity : array of float32, (t, k, c)
        In the recording's units. NaN where a signal is missing, a region has left the field of
        view, or a frame could not be registered.
    baseline : array of float32, (k, c)
        F0: the median intensity over the baseline frames.
    numbers : array of int, (k,)
        The fibres' indices, the labels, or the polygons' positions from 1.
    positions : array, (k, 2)
        The mean row and column of each trace's fibres or pixels, on the results' grid.
    is_per_fibre : bool
    channel_names : tuple of str
    times : array, (t,), or None
        In seconds.
    notes : tuple of str
        Messages for the user about missing values.
    sources : tuple of Path
        The files that were read, which `save_traces` never replaces.
    """

    intensity: Array
    baseline: Array
    numbers: Array
    positions: Array
    is_per_fibre: bool
    channel_names: tuple[str, ...]
    times: Array | None
    notes: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()

    @cached_property
    def dff(self) -> Array:
        """ΔF/F, (t, k, c): (F - F0) / F0, and NaN unless F0 > 0."""
        return self.compute_dff(self.intensity)

    def compute_dff(self, intensity: Array) -> Array:
        """Return ΔF/F for some frames of `intensity`, (..., k, c)."""
        return np.asarray(intensity / np.where(self.baseline > 0, self.baseline, np.nan) - 1)


def extract_traces(
    recording: Recording,
    regions: RegionsInput | None = None,
    *,
    baseline_frames: Iterable[int] | None = None,
    correct_motion: bool = False,
    reference_frame: int = 0,
) -> Traces:
    """Measure intensity and ΔF/F over time in each channel.

    Fibre data is measured on its calibrated signals, so no reconstruction affects a trace.

    Parameters
    ----------
    recording : Recording
    regions : (h, w) array, sequence of (k, 2) arrays, or path, optional
        On the grid of `recording.field`: a label image or mask, polygons as rows and columns, or a
        file of a label image or of napari shapes (.csv). A region's trace is the mean of the fibres
        centred in it, or of its pixels if there are no fibres. Default: one trace per fibre.
    baseline_frames : iterable of int, optional
        The frames whose median is F0. Default: all, which suits activity in under half of them.
    correct_motion : bool, default False
        Follow the tissue by affine registration, and interpolate the signals linearly.
    reference_frame : int, default 0
        The frame in which the fibres and regions mark the tissue to follow.

    Returns
    -------
    Traces
    """
    frame_count, signals = len(recording), recording.signals
    baseline_indices = validate_frame_indices(
        range(frame_count) if baseline_frames is None else baseline_frames, frame_count
    )
    validate_frame_indices([reference_frame], frame_count)
    sampler = _RegionSampler(
        recording, None if regions is None else load_regions(regions, recording.field.shape)
    )
    channel_names = _get_channel_names(recording)
    shape = (frame_count, len(sampler.numbers), len(channel_names))
    check_byte_count(4 * prod(shape), "use regions, or fewer frames")

    intensity, unmatched_count = np.full(shape, np.nan, np.float32), 0
    transforms = iter_transforms(recording, reference_frame) if correct_motion else repeat(None)
    for index, transform in zip(range(frame_count), transforms, strict=False):
        report_progress("Extracting traces", index, frame_count)
        if correct_motion and transform is None:
            unmatched_count += 1
        else:
            intensity[index] = sampler.sample_frame(signals[index], transform)[:, : shape[2]]
    if correct_motion and unmatched_count >= max(frame_count - 1, 1):
        raise InputError(f"No other frame could be registered with frame {reference_frame}.")
    note = f"{unmatched_count:,} frames did not match frame {reference_frame}, and have no values."
    region_paths = (Path(regions),) if isinstance(regions, str | Path) else ()
    return Traces(
        intensity,
        _compute_baseline(intensity, baseline_indices),
        sampler.numbers,
        sampler.positions,
        regions is None,
        channel_names,
        recording.times,
        (note,) if unmatched_count else (),
        (*recording.sources, *region_paths),
    )


class _RegionSampler:
    """Averages the fibres or pixels of each region, optionally at transformed positions."""

    def __init__(self, recording: Recording, regions: Regions | None) -> None:
        self._recording, has_fibres = recording, recording.modality.has_fibres
        if regions is not None:
            self.numbers, members = regions.numbers, _find_members(recording, regions)
        elif has_fibres:
            self.numbers = np.arange(len(recording.bundle))
            members = list(self.numbers[:, None])
        else:
            raise InputError(f"{recording.name} has no fibre signals; set regions (--regions).")
        self._indices, columns = np.unique(np.concatenate(members), return_inverse=True)
        self._counts = np.array([len(each) for each in members])[:, None]
        row_starts = np.r_[0, self._counts.cumsum()]
        self._sum = sparse.csr_array((np.ones(len(columns)), columns, row_starts))
        self._points = (
            recording.bundle.positions[self._indices]
            if has_fibres
            else np.column_stack(np.unravel_index(self._indices, recording.field.shape))
        )
        self.positions = self._sum @ self._points / self._counts

    def sample_frame(self, frame: Array, transform: Array | None) -> Array:
        """Return each region's mean, (k, c), in signals (n[, c]) or an image (h, w[, c])."""
        is_visible: Array | bool = True
        if transform is None:
            spatial_ndim = 1 if self._recording.modality.has_fibres else 2
            values = frame.reshape(prod(frame.shape[:spatial_ndim]), -1)[self._indices]
        else:
            points = self._points @ transform[:2, :2].T + transform[:2, 2]
            values, is_inside = self._interpolate_frame(frame, points)
            is_visible = self._sum @ is_inside[:, None] >= MIN_VISIBLE_FRACTION * self._counts
        is_finite = np.isfinite(values)
        counts = self._sum @ is_finite
        sums = self._sum @ np.where(is_finite, values, 0)
        return np.asarray(sums / np.where(is_visible & (counts > 0), counts, np.nan))

    def _interpolate_frame(self, frame: Array, points: Array) -> tuple[Array, Array]:
        """Return the values, (m, c), at `points`, and the mask of those in the field of view."""
        recording = self._recording
        if recording.modality.has_fibres:
            values = LinearNDInterpolator(self._triangulation, frame.reshape(len(frame), -1))(
                points
            )
            return values, self._triangulation.find_simplex(points) >= 0
        planes = np.moveaxis(np.atleast_3d(frame), -1, 0)
        values = np.column_stack(
            [ndimage.map_coordinates(plane, points.T, float, 1, "nearest") for plane in planes]
        )
        is_inside = ndimage.map_coordinates(
            recording.field, points.T, order=0, mode="grid-constant"
        )
        return np.where(is_inside[:, None], values, np.nan), is_inside

    @cached_property
    def _triangulation(self) -> Delaunay:
        return Delaunay(self._recording.bundle.positions)


def _find_members(recording: Recording, regions: Regions) -> list[Array]:
    """Return the indices of each region's fibres, or of its pixels in the field of view."""
    fov_mask, members = recording.field.ravel(), []
    for number, pixels in zip(*regions, strict=True):
        if not (pixels := pixels[fov_mask[pixels]]).size:
            raise InputError(f"Region {number} has no pixel in the field of view.")
        if recording.modality.has_fibres:
            bundle = recording.bundle
            fibres = np.flatnonzero(np.isin(bundle.pixel_indices, pixels))
            if not fibres.size:  # the region lies between fibres, so take the nearest
                centroid = np.mean(np.unravel_index(pixels, bundle.shape), axis=1)
                fibres = bundle.kd_tree.query([centroid])[1]
            members.append(fibres)
        else:
            members.append(pixels)
    return members


def _get_channel_names(recording: Recording) -> tuple[str, ...]:
    if recording.channels:
        return tuple(channel.name for channel in recording.channels)
    return ("Red", "Green", "Blue") if recording.is_rgb else ("Grey",)


def _compute_baseline(intensity: Array, frame_indices: list[int]) -> Array:
    """Take the median of the finite values, in blocks of traces, which bounds the copies."""
    blocks = np.array_split(intensity, -(-intensity.shape[1] // 1024), axis=1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN traces
        return np.concatenate([np.nanmedian(block[frame_indices], axis=0) for block in blocks])
