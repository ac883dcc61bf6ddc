"""One frame's fibre signals, and which of them a result can be checked against."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.transfer import ArrayOrTensor, to_numpy
from napari_pcle_sr.data.forward_models import FibreForwardModel
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.signals import select_valid_fibres

# Powers of the graph Laplacian that select two high-frequency bands.
LOWER_BAND_ORDER, UPPER_BAND_ORDER = 2, 8
EXTRAPOLATION_EXPONENT = 2.5  # chosen on training images


def to_channels_first(values: Array, spatial_ndim: int) -> Array:
    """Convert signals (1 spatial axis) or an image (2) to float32, channels first."""
    values = np.asarray(values, np.float32)
    return values[None] if values.ndim == spatial_ndim else np.moveaxis(values, -1, 0)


class FibreMeasurements:
    """One frame of `signals`, (n[, c]), on `bundle`.

    Attributes
    ----------
    values : array of float32, (c, n)
    usable_mask : array of bool, (n,)
        The fibres with a finite signal whose whole Voronoi cell lies in the field of view.
    """

    def __init__(self, signals: Array, bundle: Bundle) -> None:
        self.bundle, self.values = bundle, to_channels_first(signals, 1)
        self._finite_mask = np.asarray(np.isfinite(self.values).all(0))
        self._valid_bundle = select_valid_fibres(bundle, self._finite_mask)
        self.usable_mask: Array = self._finite_mask & (
            self._valid_bundle is not None and find_covered_fibres(bundle, self._valid_bundle)
        )

    def sample_image(self, image: ArrayOrTensor) -> Array:
        """Apply the forward model to a result, (h, w[, c]), and return its signals, (c, n)."""
        planes: Any = image.reshape(self.bundle.field.size, -1).T
        planes = planes.reshape(-1, *self.bundle.shape)
        return to_numpy(FibreForwardModel(self.bundle).apply(planes))

    def apply_high_pass(self, order: int = 1, values: Array | None = None) -> Array:
        """Apply the graph Laplacian `order` times to `values`, (c, n); 0 at missing fibres."""
        values = self.values if values is None else values
        filtered = np.zeros_like(values)
        if self._valid_bundle is not None:
            band = values[:, self._finite_mask]
            for _ in range(order):
                band = band - self._valid_bundle.neighbour_mean(band)
            filtered[:, self._finite_mask] = band
        return filtered

    def estimate_noise_variance(self, fibre_mask: Array) -> Array:
        """Estimate the noise variance of each channel, (c,), over the fibres in `fibre_mask`.

        White noise has equal power in both bands, while that of tissue decays. The ratio of the
        two is therefore extrapolated to a frequency at which noise dominates.
        """

        def compute_band_power(order: int) -> Array:
            amplitude = np.abs(self.apply_high_pass(order)[:, fibre_mask]).mean(1, dtype=float)
            return np.asarray(np.square(amplitude / self._white_noise_gains[order]))

        lower_power, upper_power = map(compute_band_power, (LOWER_BAND_ORDER, UPPER_BAND_ORDER))
        decay = np.minimum(upper_power / np.maximum(lower_power, np.finfo(float).tiny), 1)
        return np.asarray(upper_power * decay**EXTRAPOLATION_EXPONENT)

    @cached_property
    def _white_noise_gains(self) -> dict[int, float]:
        """The mean absolute response of each band to unit white noise."""
        noise = np.random.default_rng(0).standard_normal((4, len(self.bundle)), np.float32)
        return {
            order: float(np.abs(self.apply_high_pass(order, noise)[:, self.usable_mask]).mean())
            for order in (LOWER_BAND_ORDER, UPPER_BAND_ORDER)
        }


@lru_cache(maxsize=4)
def find_covered_fibres(bundle: Bundle, subset: Bundle) -> Array:
    """Return the mask, (n,), of fibres on the grid whose cells lie in `subset`'s field of view."""
    on_grid = ((bundle.positions > 0) & (bundle.positions < np.subtract(bundle.shape, 1))).all(1)
    return np.asarray(on_grid & (FibreForwardModel(bundle).apply(subset.field) > 0.9999))
