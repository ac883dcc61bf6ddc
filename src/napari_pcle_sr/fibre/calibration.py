"""Flat-field calibration, and extraction of fibre signals from raw camera frames."""

import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from napari_pcle_sr.core.atomic import FilePaths, guarded_write
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import (
    Array,
    Frames,
    drop_alpha,
    has_channels,
    sample_frames_evenly,
    to_grey,
)
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.core.saturation import find_saturated_values
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.core_sampler import NO_DRIFT, Drift
from napari_pcle_sr.fibre.cores import find_cores, find_missing_cores, find_nearest_neighbours
from napari_pcle_sr.fibre.drift import CoreRegistrar
from napari_pcle_sr.fibre.drift_tracker import (
    MISMATCH_MESSAGE,
    DriftTracker,
    align_frame,
    estimate_drift,
)
from napari_pcle_sr.fibre.mesh import compute_edge_lengths

FORMAT_VERSION = 1
MAX_DEAD_BRIGHTNESS_RATIO = 0.35  # relative to the median of a core's neighbours
# Above this fraction, excluding the saturated cores costs more than their gain errors do.
MAX_EXCLUDED_SATURATED_FRACTION = 0.05
CHECKED_FRAME_COUNT, AVERAGED_FRAME_COUNT = 5, 16
# Without a flat field: a triangle with a longer edge spans cores that no frame lit.
MAX_LIT_EDGE_PITCHES, MAX_UNLIT_FRACTION = 3, 0.08
SET_FLAT_HINT = "Set flat to an image of the evenly lit bundle, or set calibration."


@dataclass(frozen=True, eq=False)
class Calibration:
    """The cores of one bundle on one camera. Positions are row and column, in camera pixels.

    Attributes
    ----------
    positions : ndarray, shape (n, 2)
        The cores that `read` samples.
    pitch : float
        Median distance between neighbouring cores, in camera pixels.
    gains : ndarray, shape (n,) or (n, c)
        Flat-field correction factors.
    offsets : ndarray, shape of `gains`
        Dark levels, in camera counts.
    dim : ndarray, shape (m, 2)
        Cores that were detected, but transmit too little light to be sampled.
    saturated : ndarray, shape (k, 2)
        Cores that clip in the flat field. They are sampled only if over 5% of cores clip.
    camera_shape : (int, int)
        Height and width of a raw frame.
    size : int
        Side of the output grid, in pixels.
    has_gains : bool
        False if the calibration was made without a flat field.
    """

    positions: Array
    pitch: float
    gains: Array
    offsets: Array
    dim: Array
    saturated: Array
    camera_shape: tuple[int, int]
    size: int
    has_gains: bool

    @property
    def bundle(self) -> Bundle:
        """The same cores on the output grid."""
        return self._grid_fit[0]

    @property
    def step(self) -> float:
        """Camera pixels per output pixel."""
        return self._grid_fit[1]

    @property
    def origin(self) -> Array:
        """The centre of output pixel (0, 0), in camera pixels."""
        return np.asarray(self.positions[0] - self.step * self.bundle.positions[0])

    @cached_property
    def dead(self) -> Array:
        """Positions (m, 2) of dim and missing cores. Detecting them requires a flat field."""
        if not self.has_gains:
            return self.dim
        missing_cores = find_missing_cores(self.bundle) * self.step + self.origin
        flagged_cores = KDTree(np.concatenate([self.dim, self.saturated]))
        is_flagged = flagged_cores.query(missing_cores)[0] < self.pitch
        return np.concatenate([self.dim, missing_cores[~is_flagged]])

    @cached_property
    def _grid_fit(self) -> tuple[Bundle, float]:
        return Bundle.fit(self.positions, self.size)

    @cached_property
    def registrar(self) -> CoreRegistrar:
        """What finds the drift of these cores in a frame."""
        return CoreRegistrar(self.positions, self.gains, self.pitch, self.camera_shape)

    @cached_property
    def _drift_tracker(self) -> DriftTracker:
        return DriftTracker(self.registrar)

    def check_frame(self, frame: Array) -> None:
        """Raise an `InputError` unless one frame, (h, w[, c]), has the camera's size."""
        _check_frame_shape("frame", frame, self.camera_shape)

    def read(self, raw: ArrayLike, drift: Drift | None = None) -> Array:
        """Extract dark- and gain-corrected fibre signals, where the cores lie in each frame.

        Parameters
        ----------
        raw : array_like, shape ([t,] h, w[, c])
            One camera frame, or a stack.
        drift : Drift, optional
            How the bundle has moved since its calibration. Default: measured in each frame,
            starting from the result of the previous call.

        Returns
        -------
        ndarray, shape ([t,] n[, c])
            float32 signals, in camera counts. NaN for a core that has drifted off the frame.

        Raises
        ------
        InputError
            If the frame has another size, or shows another bundle's cores.
        """
        raw = np.asarray(raw)
        if raw.ndim == 4 or (raw.ndim == 3 and raw.shape[1:] == self.camera_shape):
            return np.stack([self.read(frame, drift) for frame in raw])
        self.check_frame(raw)
        drift = drift or self._drift_tracker.track_frame(raw)
        signals = self.registrar.sampler.sample_image(raw, self.positions, drift)
        if raw.ndim == 3 and self.gains.shape[1:] != (4,) and drop_alpha(raw).shape != raw.shape:
            signals = signals[:, :3]
        signals -= _match_channels(self.offsets, signals)
        signals *= _match_channels(self.gains, signals)
        return signals

    def sample_centres(self, frame: Array, drift: Drift) -> Array:
        """Return the uncorrected pixels, (m[, c]), at the centres of up to 4,096 cores."""
        positions = drift.move_positions(self.positions[:: len(self.positions) // 4096 + 1])
        rows, columns = (positions + 0.5).astype(int).T
        pixels = frame.reshape(-1, *frame.shape[2:])
        return np.asarray(pixels.take(rows * frame.shape[1] + columns, axis=0, mode="clip"))

    def move_cores(self, drift: Drift) -> Calibration:
        """Return the calibration after a `drift`, without the cores that leave the frame."""
        if drift == NO_DRIFT:
            return self
        positions = drift.move_positions(self.positions)
        is_kept = ((positions > -0.5) & (positions < np.subtract(self.camera_shape, 0.5))).all(1)
        return replace(
            self,
            positions=positions[is_kept],
            gains=self.gains[is_kept],
            offsets=self.offsets[is_kept],
            dim=drift.move_positions(self.dim),
            saturated=drift.move_positions(self.saturated),
        )

    def save(self, path: str | Path, *, overwrite: bool = False, inputs: FilePaths = ()) -> None:
        """Write the calibration as an .npz archive.

        Parameters
        ----------
        path : str or Path
            The output file, by convention named .pclecal.
        overwrite : bool, default False
            Replace an existing file.
        inputs : iterable of paths, optional
            Files that are never replaced.
        """
        with (
            guarded_write(Path(path), overwrite, inputs) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            np.savez_compressed(file, **self.to_arrays())

    def to_arrays(self) -> dict[str, Any]:
        """Return the stored form. Its keys are part of the .pclecal and .pclelive formats."""
        return {
            "calibration_version": FORMAT_VERSION,
            "positions": self.positions,
            "pitch": self.pitch,
            "gains": self.gains,
            "offsets": self.offsets,
            "dim": self.dim,
            "saturated": self.saturated,
            "camera_shape": self.camera_shape,
            "size": self.size,
            "has_gains": self.has_gains,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Calibration:
        """Validate and convert the arrays of an archive that holds the values of `to_arrays`."""
        if arrays["calibration_version"] > FORMAT_VERSION:
            raise InputError("it was written by a newer version")
        calibration = cls(
            positions=arrays["positions"],
            pitch=arrays["pitch"].item(),
            gains=arrays["gains"],
            offsets=arrays["offsets"],
            dim=arrays["dim"],
            saturated=arrays["saturated"],
            camera_shape=tuple(arrays["camera_shape"].tolist()),
            size=arrays["size"].item(),
            has_gains=arrays["has_gains"].item(),
        )
        check_pixel_count(*calibration.camera_shape)
        for correction in (calibration.gains, calibration.offsets):
            calibration.bundle.check_signals(correction.shape)
        return calibration

    @classmethod
    def load(cls, path: str | Path) -> Calibration:
        """Read a file written by `save`.

        Raises
        ------
        InputError
            If the file is missing, damaged or of a newer format version.
        """
        path = Path(path)
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return cls.from_arrays(arrays)
        except (OSError, InputError) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise InputError(f"{path.name} cannot be read as a calibration: {cause}.") from error
        except (KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path.name} is damaged, or is not a calibration.") from error


def calibrate(
    flat: ArrayLike, dark: ArrayLike | None = None, size: int = 512, pitch: float | None = None
) -> Calibration:
    """Detect the cores in a flat field, and measure the gain and offset of each.

    Parameters
    ----------
    flat : array_like, shape ([t,] h, w[, c])
        The bundle under uniform illumination. A stack is averaged.
    dark : array_like, shape ([t,] h, w[, c]), optional
        The bundle without illumination. Default: zero.
    size : int, default 512
        Side of the output grid, in pixels.
    pitch : float, optional
        Distance between cores, in camera pixels. Default: measured from `flat`.

    Returns
    -------
    Calibration
    """
    flat = drop_alpha(np.asarray(flat))
    saturation_mask, flat_image = _find_saturated_pixels(flat), _average_frames(flat)
    shape = flat_image.shape[0], flat_image.shape[1]
    dark_image = np.zeros(shape, np.float32) if dark is None else _average_frames(np.asarray(dark))
    _check_frame_shape("dark frame", dark_image, shape)

    positions = find_cores(to_grey(flat_image) - to_grey(dark_image), pitch)
    distances, neighbour_indices = find_nearest_neighbours(positions, 13)
    pitch = _compute_median_pitch(distances)
    # Uneven light biases the registration. Measure the gains where it will put the cores.
    registrar = CoreRegistrar(positions, np.ones(len(positions)), pitch, shape)
    if (alignment := registrar.refine_drift(flat_image, NO_DRIFT)).is_exact:
        positions = alignment.drift.move_positions(positions).clip(0, np.subtract(shape, 1))
    cores = Bundle(positions, shape)
    levels = registrar.sampler.sample_image(flat_image, positions)
    dark_levels = _match_channels(registrar.sampler.sample_image(dark_image, positions), levels)
    offsets = np.broadcast_to(dark_levels, levels.shape)
    levels = levels - offsets

    brightness = levels.reshape(len(cores), -1).mean(1)
    local_brightness = np.median(brightness[neighbour_indices], axis=1)
    is_dead = brightness <= MAX_DEAD_BRIGHTNESS_RATIO * local_brightness.clip(0)
    is_saturated = saturation_mask.ravel()[cores.pixel_indices]
    is_valid = ~is_dead & (~is_saturated | (is_saturated.mean() > MAX_EXCLUDED_SATURATED_FRACTION))
    if is_valid.sum() < 3:
        raise InputError("The flat field is no brighter than the dark frame.")
    # Normalising each channel to its median preserves the input's units and colour balance.
    levels = levels[is_valid]
    median_level = np.median(levels, axis=0)
    has_signal = levels > 0.02 * median_level.clip(0)
    return Calibration(
        positions=cores.positions[is_valid],
        pitch=pitch,
        gains=np.divide(median_level, levels, out=np.ones_like(levels), where=has_signal),
        offsets=offsets[is_valid],
        dim=cores.positions[is_dead],
        saturated=cores.positions[is_saturated],
        camera_shape=shape,
        size=size,
        has_gains=True,
    )


def calibrate_from_frames(
    frames: Frames, size: int = 512, pitch: float | None = None
) -> Calibration:
    """Detect the cores in a recording that has no flat field.

    Parameters
    ----------
    frames : Frames, shape (t, h, w[, c])
        Raw frames, of which up to 16 are averaged.
    size, pitch
        As in `calibrate`.

    Returns
    -------
    Calibration
        With unit gains, because gain variation cannot be separated from tissue contrast.

    Raises
    ------
    InputError
        If the frames leave over 8% of the bundle's area unlit.
    """
    images = [
        to_grey(_average_frames(frame[None]))
        for frame in sample_frames_evenly(frames, AVERAGED_FRAME_COUNT)
    ]
    if len(images) > 1:
        with suppress(InputError):  # one frame may be too noisy to show the cores
            anchor = _calibrate_without_gains(max(images, key=np.std), size, pitch)
            images = [
                _undo_drift(image, estimate_drift(anchor.registrar, image)) for image in images
            ]
    try:
        calibration = _calibrate_without_gains(np.mean(images, axis=0), size, pitch)
    except InputError as error:
        raise InputError(f"{error} {SET_FLAT_HINT}") from error
    if (unlit_fraction := _measure_unlit_fraction(calibration.bundle)) > MAX_UNLIT_FRACTION:
        raise InputError(
            f"The frames are too dark to locate the cores in {unlit_fraction:.0%} of the bundle."
            f" {SET_FLAT_HINT}"
        )
    return calibration


def measure_recording_drift(calibration: Calibration, frames: Frames, name: str) -> Drift:
    """Register a calibration to a few frames of a recording, and return their median drift.

    Parameters
    ----------
    calibration : Calibration
    frames : Frames, shape (t, h, w[, c])
    name : str
        The calibration's source, for the error message.

    Raises
    ------
    InputError
        If a third or more of the frames that show cores show other ones.
    """
    registrar, samples = calibration.registrar, sample_frames_evenly(frames, CHECKED_FRAME_COUNT)
    alignments = [found for frame in samples if (found := align_frame(registrar, frame))]
    drifts = [alignment.drift for alignment in alignments if alignment.is_matched]
    if alignments and 3 * len(drifts) <= 2 * len(alignments):
        raise InputError(MISMATCH_MESSAGE.format(name))
    return min(
        drifts,
        key=lambda drift: sum(registrar.measure_step(drift, other) for other in drifts),
        default=NO_DRIFT,
    )


def _undo_drift(image: Array, drift: Drift) -> Array:
    """Resample an image so that its cores lie where they did before `drift`."""
    if drift == NO_DRIFT:
        return image
    (real, imaginary), offset = (drift.factor.real, drift.factor.imag), drift.offset
    matrix = [[real, -imaginary, offset.real], [imaginary, real, offset.imag]]
    return np.asarray(ndimage.affine_transform(image, matrix, order=1, mode="nearest"))


def _measure_unlit_fraction(bundle: Bundle) -> float:
    """Return the fraction of the convex hull that triangles of adjacent cores leave uncovered."""
    max_lengths = compute_edge_lengths(bundle.positions, bundle.triangles).max(1)
    vertices = bundle.positions[bundle.triangles[max_lengths < MAX_LIT_EDGE_PITCHES * bundle.pitch]]
    lit_area = np.abs(np.linalg.det(vertices[:, 1:] - vertices[:, :1])).sum() / 2
    return float(1 - lit_area / ConvexHull(bundle.positions).volume)


def _calibrate_without_gains(image: Array, size: int, pitch: float | None) -> Calibration:
    positions = find_cores(image, pitch, min_relative_contrast=0.02)
    return Calibration(
        positions=positions,
        pitch=_compute_median_pitch(find_nearest_neighbours(positions, 7)[0]),
        gains=np.ones(len(positions), np.float32),
        offsets=np.zeros(len(positions), np.float32),
        dim=np.empty((0, 2)),
        saturated=np.empty((0, 2)),
        camera_shape=(image.shape[0], image.shape[1]),
        size=size,
        has_gains=False,
    )


def _compute_median_pitch(neighbour_distances: Array) -> float:
    """Return the median distance to the six nearest neighbours. Column 0 is the core itself."""
    return float(np.median(neighbour_distances[:, 1:7]))


def _match_channels(correction: Array, signals: Array) -> Array:
    """Convert a per-core `correction` to the channels of `signals`, so that they broadcast."""
    if correction.ndim == signals.ndim:
        if correction.shape != signals.shape:
            raise InputError(
                "The frames, the flat field and the dark frame must be grey or have the same"
                f" number of channels, got {signals.shape[1]} and {correction.shape[1]}."
            )
        return correction
    return correction[:, None] if signals.ndim == 2 else np.asarray(correction.mean(1))


def _average_frames(frames: Array) -> Array:
    """Return the float32 mean of a stack, or a single frame as float32."""
    grey_ndim = frames.ndim - has_channels(frames.shape)
    if grey_ndim not in (2, 3) or not frames.size:
        raise InputError(f"Camera frames must have shape ([t,] h, w[, c]), got {frames.shape}.")
    frames = drop_alpha(frames)
    image = frames.mean(0, np.float32) if grey_ndim == 3 else frames.astype(np.float32)
    if not np.isfinite(image).all():
        raise InputError("Camera frames must be finite, got NaN or infinity.")
    return np.asarray(image)


def _find_saturated_pixels(flat: Array) -> Array:
    """Return the mask of pixels that reach the camera's full scale in any frame or channel."""
    if has_channels(flat.shape):
        flat = flat.max(-1)
    if flat.ndim == 3:
        flat = flat.max(0)
    return find_saturated_values(flat)


def _check_frame_shape(description: str, image: Array, shape: tuple[int, int]) -> None:
    if image.shape[:2] != shape:
        size = " x ".join(map(str, image.shape[1::-1]))
        raise InputError(
            f"The {description} is {size}, but the flat field is {shape[1]} x {shape[0]}."
        )
