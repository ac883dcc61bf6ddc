"""A data-consistency check: the residual of a result under the forward model, over the noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.forward_models import (
    CapsuleForwardModel,
    FibreForwardModel,
    ScannerForwardModel,
    apply_gaussian_blur,
)
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.source_frames import resize_nearest
from napari_pcle_sr.quality.fibre_measurements import FibreMeasurements, to_channels_first

LIMIT = 4  # noise standard deviations; a pixel above it is marked
MIN_RELATIVE_NOISE = 1 / 255  # of a frame's range

# Standard deviations of Gaussian blurs, in samples: fibre pitches, or a capsule frame's pixels.
HIGH_PASS_SIGMA_SAMPLES = 0.58  # what this blur removes from the data counts as noise
RESIDUAL_SIGMA_SAMPLES = 1  # the residual is pooled over about one tissue cell
NOISE_SIGMA_SAMPLES = 3  # the noise is pooled over a wider neighbourhood


@dataclass(frozen=True)
class _MeasurementPair:
    """The measured data and their prediction from a result, both with channels first."""

    measured: Array
    predicted: Array
    valid_mask: Array  # the samples at which both are reliable
    blur: Callable[[Array, float], Array]  # takes a standard deviation in samples
    noise_gain: float  # for white noise: its pooled deviation over its high-pass deviation
    to_output_grid: Callable[[Array], Array]
    pooled_noise: float | None = None  # if the user set the noise
    quantisation_step: float = 0


def disagreement(recording: Recording, image: ArrayLike, index: int = 0) -> Array:
    """Measure how far a result is from the data, after applying the forward model to it.

    The recording's fixed pattern is divided out of the data first.

    Parameters
    ----------
    recording : Recording
    image : array, (h, w[, c])
        A result for frame `index`.
    index : int, default 0

    Returns
    -------
    array of float32, (h, w)
        The locally pooled residual in standard deviations of the noise, and 0 outside the field
        of view. Above 4, the result shows something that was not measured, or lacks something
        that was.
    """
    image, modality = np.asarray(image), recording.modality
    unscaled_height = modality.get_result_shape_and_dtype(recording, 1)[0][1]
    scale = modality.get_scale(max(len(np.atleast_1d(image)) // unscaled_height, 1))
    if image.shape != (shape := modality.get_result_shape_and_dtype(recording, scale)[0][1:]):
        raise InputError(f"A result for this recording has shape {shape}, not {image.shape}.")
    forward_model = modality.create_forward_model(recording, scale)
    pair = _predict_measurements(forward_model, recording, image, index)
    return pair.to_output_grid(_compute_normalised_residual(pair))


def _compute_normalised_residual(pair: _MeasurementPair) -> Array:
    """Divide the pooled residual by the local noise, and take the maximum over the channels."""
    valid_mask, blur = pair.valid_mask, pair.blur
    if not valid_mask.any():
        return valid_mask.astype(np.float32)
    measured = np.where(valid_mask, pair.measured, 0)
    # Normalise by the peak, so that squares neither overflow nor underflow.
    peak = np.float32(np.abs(measured).max() or 1)
    measured = measured / peak
    residual = np.where(valid_mask, pair.predicted / peak - measured, 0)
    residual = blur(residual, RESIDUAL_SIGMA_SAMPLES)

    def compute_local_mean(values: Array, sigma: float) -> Array:
        weights = blur(valid_mask[None].astype(np.float32), sigma)
        return np.asarray(blur(values * valid_mask, sigma) / np.maximum(weights, 1e-6))

    # The noise is estimated from the data alone, so that a result's errors cannot inflate it.
    high_pass = measured - compute_local_mean(measured, HIGH_PASS_SIGMA_SAMPLES)
    noise = pair.noise_gain * np.sqrt(compute_local_mean(np.square(high_pass), NOISE_SIGMA_SAMPLES))
    if pair.pooled_noise:
        noise = np.full_like(noise, pair.pooled_noise / peak)
    min_noise = max(
        MIN_RELATIVE_NOISE * float(np.ptp(measured[:, valid_mask]) or 1),
        float(pair.quantisation_step / peak),
    )
    z_scores = np.abs(residual) / np.hypot(noise, min_noise)
    z_scores = np.nan_to_num(z_scores, nan=2 * LIMIT, posinf=2 * LIMIT)
    return np.asarray(z_scores.max(0) * valid_mask, np.float32)


@singledispatch
def _predict_measurements(
    model: object, recording: Recording, image: Array, index: int
) -> _MeasurementPair:
    """Apply the forward model to `image`, and pair the prediction with frame `index`."""
    raise NotImplementedError(type(model))


@_predict_measurements.register
def _predict_fibre_signals(
    model: FibreForwardModel, recording: Recording, image: Array, index: int
) -> _MeasurementPair:
    bundle = model.bundle
    measurements = FibreMeasurements(recording.corrected_signals[index], bundle)

    def blur_on_mesh(values: Array, sigma: float) -> Array:
        for _ in range(round(3 * sigma**2)):  # each step adds a variance of a third of a pitch²
            values = (values + 2 * bundle.neighbour_mean(values)) / 3
        return values

    return _MeasurementPair(
        measurements.values,
        measurements.sample_image(image),
        measurements.usable_mask,
        blur_on_mesh,
        noise_gain=0.36,
        to_output_grid=lambda values: bundle.interpolation(values[None]).reshape(bundle.shape),
        pooled_noise=recording.noise and 0.26 * recording.noise,
    )


@_predict_measurements.register
def _predict_interpolated_frame(
    model: ScannerForwardModel, recording: Recording, image: Array, index: int
) -> _MeasurementPair:
    measured = to_channels_first(recording.corrected_signals[index], 2)
    return _MeasurementPair(
        measured,
        model.apply(to_channels_first(image, 2)),
        _erode_valid_mask(measured, recording.field, model.pitch_px),
        lambda values, sigma: apply_gaussian_blur(values, sigma * model.pitch_px),
        noise_gain=0.58,
        to_output_grid=np.asarray,
        quantisation_step=_get_quantisation_step(recording),
    )


@_predict_measurements.register
def _predict_capsule_frame(
    model: CapsuleForwardModel, recording: Recording, image: Array, index: int
) -> _MeasurementPair:
    measured = to_channels_first(recording.frames[index], 2)[:3]  # without alpha
    return _MeasurementPair(
        measured,
        to_channels_first(model.apply(image), 2)[:3],
        _erode_valid_mask(measured, recording.field, 1),
        apply_gaussian_blur,
        noise_gain=0.5,
        to_output_grid=lambda values: resize_nearest(values, image.shape),
        quantisation_step=_get_quantisation_step(recording),
    )


def _get_quantisation_step(recording: Recording) -> int:
    return 1 if recording.frames.dtype.kind in "ui" else 0


def _erode_valid_mask(measured: Array, fov_mask: Array, sample_spacing_px: float) -> Array:
    """Erode the finite part of the field of view by two samples, which the border affects."""
    valid_mask = fov_mask & np.isfinite(measured).all(0)
    return np.asarray(ndimage.minimum_filter(valid_mask, 2 * round(2 * sample_spacing_px) + 1))
