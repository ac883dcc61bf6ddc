"""The hold-out error: how well a method predicts unseen fibre signals. It needs no reference."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, LazyFrames
from napari_pcle_sr.core.transfer import ArrayOrTensor
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.quality.fibre_measurements import (
    UPPER_BAND_ORDER,
    FibreMeasurements,
    find_covered_fibres,
)

CANDIDATE_FRACTION = 0.15  # an independent set of these is held out: about 9% of the fibres
MIN_HELD_OUT_FIBRES = 10
PREDICTION_ERROR_WEIGHT = 0.1
PERTURBATION_SCALE = 0.3  # relative to the mean difference between a fibre and its neighbours


class HoldOut:
    """Scores one method on its own recording, in the signals' units. Lower is better.

    Parameters
    ----------
    result : Result
        Of fibre signals or raw frames.

    Attributes
    ----------
    left_out : array of bool, (n,)
        The held-out fibres, which are the same in every frame.
    """

    def __init__(self, result: Result) -> None:
        if not result.recording.modality.supports_hold_out:
            kind = result.recording.kind.phrase
            raise InputError(f"A hold-out score needs fibre signals or raw frames, not {kind}.")
        self._result, self._bundle = result, result.recording.bundle
        self.left_out = self._bundle.get_cached(select_held_out_fibres)

    def prediction_error(self, index: int = 0, mask: Array | None = None) -> float:
        """Return the RMS error at the held-out fibres of a reconstruction from the others.

        See `score` for `index` and `mask`.
        """
        measurements = self._read_measurements(index)
        fibre_mask = self._select_scored_fibres(measurements, mask) & self.left_out
        if np.count_nonzero(fibre_mask) < MIN_HELD_OUT_FIBRES:
            return np.nan
        predicted = measurements.sample_image(self._held_out_result.on_device(index))
        errors = (predicted - measurements.values)[:, fibre_mask]
        return float(np.sqrt(np.square(errors, dtype=float).mean()))

    def score(
        self, index: int = 0, mask: Array | None = None, image: ArrayOrTensor | None = None
    ) -> float:
        """Return the hold-out error, which is designed to rank methods as PSNR would.

        The prediction error alone favours smoothing, because it is measured only in gaps. It is
        therefore averaged with a Monte Carlo SURE estimate of the error on an independent
        measurement of every fibre: the residual, plus twice the noise variance times the
        method's divergence.

        Parameters
        ----------
        index : int, default 0
            The frame.
        mask : array of bool, (h, w), optional
            Score only the fibres on these pixels.
        image : array or tensor, optional
            `result[index]`, if it is already computed.

        Returns
        -------
        float
            In the signals' units; NaN with fewer than 10 held-out fibres.

        References
        ----------
        Ramani, Blu and Unser, "Monte-Carlo SURE: a black-box optimization of regularization
        parameters for general denoising algorithms", IEEE Transactions on Image Processing, 2008.
        """
        if np.isnan(prediction_error := self.prediction_error(index, mask)):
            return np.nan
        measurements = self._read_measurements(index)
        fibre_mask = self._select_scored_fibres(measurements, mask)
        image = self._result.on_device(index) if image is None else image
        fitted = measurements.sample_image(image)
        residual_mse = np.square((fitted - measurements.values)[:, fibre_mask], dtype=float).mean()

        perturbation = self._generate_perturbation(measurements)[:, fibre_mask].astype(float)
        perturbed = measurements.sample_image(self._perturbed_result.on_device(index))
        response = (perturbed - fitted)[:, fibre_mask]
        perturbation_energy = np.maximum((perturbation**2).sum(1), np.finfo(float).tiny)
        divergence = (perturbation * response).sum(1) / perturbation_energy
        noise = self._result.recording.noise
        variance = noise**2 if noise else measurements.estimate_noise_variance(fibre_mask)
        sure_mse = residual_mse + 2 * np.mean(variance * divergence.clip(0))
        weight = PREDICTION_ERROR_WEIGHT
        return float(np.sqrt(weight * prediction_error**2 + (1 - weight) * sure_mse))

    def _read_measurements(self, index: int) -> FibreMeasurements:
        return FibreMeasurements(self._result.recording.corrected_signals[index], self._bundle)

    def _select_scored_fibres(self, measurements: FibreMeasurements, mask: Array | None) -> Array:
        """Return the mask, (n,), of the usable fibres on the pixels of `mask`."""
        if mask is None:
            return measurements.usable_mask
        if np.shape(mask) != self._bundle.shape:
            raise InputError(
                f"mask.shape {np.shape(mask)} must equal the result's height and width "
                f"{self._bundle.shape}."
            )
        fibre_mask = np.asarray(mask, bool).ravel()[self._bundle.pixel_indices]
        return np.asarray(measurements.usable_mask & fibre_mask)

    def _generate_perturbation(self, measurements: FibreMeasurements) -> Array:
        """Return the (c, n) perturbation for the Monte Carlo SURE divergence estimate.

        It is the frame's own noise, permuted across the fibres, so that fixed-pattern noise stays
        constant over time. That matters to `fusion`.
        """
        permutation = self._bundle.get_cached(_generate_permutation)
        noise = measurements.apply_high_pass(UPPER_BAND_ORDER)[:, permutation]
        noise_amplitude, neighbour_difference = (
            np.abs(band).mean(1, keepdims=True) + np.finfo(np.float32).tiny
            for band in (noise, measurements.apply_high_pass())
        )
        unit_noise = (noise / noise_amplitude).clip(-2.5, 2.5)
        return np.asarray(unit_noise * (PERTURBATION_SCALE * neighbour_difference))

    @cached_property
    def _held_out_result(self) -> Result:
        def remove_held_out_fibres(signals: Array) -> None:
            signals[self.left_out] = np.nan

        return self._create_modified_result(remove_held_out_fibres)

    @cached_property
    def _perturbed_result(self) -> Result:
        def add_perturbation(signals: Array) -> None:
            perturbation = self._generate_perturbation(FibreMeasurements(signals, self._bundle))
            signals.reshape(len(signals), -1)[:, : len(perturbation)] += perturbation.T

        return self._create_modified_result(add_perturbation)

    def _create_modified_result(self, modify_in_place: Callable[[Array], None]) -> Result:
        """Apply the same method to a copy of the recording in which every frame is modified."""
        result, recording = self._result, self._result.recording
        inputs = recording.corrected_signals if result.method.removes_pattern else recording.signals

        def read_signals(index: int) -> Array:
            signals = np.array(inputs[index], np.float32, order="C")
            modify_in_place(signals)
            return signals

        frames = LazyFrames(read_signals, recording.signals.shape, np.float32)
        modified_recording = replace(
            recording,
            kind=Kind.SIGNALS,
            frames=frames,
            layout=self._bundle,
            calibration=None,
            remove_pattern=False,
        )
        return Result(modified_recording, result.method.name, result.options)


def select_held_out_fibres(bundle: Bundle) -> Array:
    """Return the mask, (n,), of a fixed random independent set of the mesh's interior fibres."""
    priorities = np.random.default_rng(0).random(len(bundle))
    selected = priorities < CANDIDATE_FRACTION
    fibres, neighbours = bundle.neighbour_mean.matrix.nonzero()
    selected[fibres[priorities[neighbours] < priorities[fibres]]] = False
    # Only an interior vertex has as many triangles as neighbours.
    triangle_counts = np.bincount(bundle.triangles.ravel(), minlength=len(bundle))
    is_interior = triangle_counts == np.bincount(fibres, minlength=len(bundle))
    return np.asarray(selected & is_interior & find_covered_fibres(bundle, bundle))


def _generate_permutation(bundle: Bundle) -> Array:
    return np.random.default_rng(1).permutation(len(bundle))
