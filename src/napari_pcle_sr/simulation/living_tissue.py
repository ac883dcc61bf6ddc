"""Tissue that changes over time: depth, deformation, brightness, transients and flowing cells."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.simulation.appearance import add_spots, create_spline_basis

MARGIN_PX = 8  # bounds the deformation, and covers the interpolation kernel
DEPTH_LAYER_COUNT = 4
ANGULAR_FREQUENCIES = np.geomspace(0.1, 2.5, 6)  # of the random fields, in radians per frame
TRANSIENT_PERIOD_FRAMES = 24


@dataclass(frozen=True)
class TissueDynamics:
    """Rates of change, as RMS values per frame. The defaults give a still image.

    Attributes
    ----------
    depth_rate : float
        Change of the focal depth. After a change of 1, fine structure is uncorrelated.
    depth_scale_px : float
        The Gaussian scale below which structure changes with depth.
    deformation_px : float
        Non-rigid displacement.
    brightness_drift : float
        Relative change of the local brightness.
    spacing_px : float
        The length scale over which these three vary.
    transient_density, flowing_density : float
        Cells per pixel that brighten and decay, and that flow through the tissue.
    cell_contrast : float
        Their typical peak intensity.
    """

    depth_rate: float = 0
    depth_scale_px: float = 2.5
    deformation_px: float = 0
    brightness_drift: float = 0
    spacing_px: float = 48
    transient_density: float = 0
    flowing_density: float = 0
    cell_contrast: float = 0.1


IN_VIVO_DYNAMICS = TissueDynamics(
    depth_rate=0.3,
    deformation_px=0.4,
    brightness_drift=0.02,
    transient_density=1e-4,
    flowing_density=5e-5,
)


class LivingTissue:
    """A scene that can be rendered at any time. Time 0 shows the scene itself, and its cells.

    Parameters
    ----------
    rng : numpy.random.Generator
    scene : array, (H, W)
    shape : (int, int)
        The shape of a frame.
    dynamics : TissueDynamics
    """

    def __init__(
        self,
        rng: np.random.Generator,
        scene: Array,
        shape: tuple[int, int],
        dynamics: TissueDynamics,
    ) -> None:
        self._shape, self._dynamics = shape, dynamics
        self._crop_shape = tuple(length + 2 * MARGIN_PX for length in shape)
        scene = np.pad(scene.astype(np.float32), MARGIN_PX, mode="edge")
        self._scene, self._depth_layers = scene, []
        if dynamics.depth_rate:
            self._scene = ndimage.gaussian_filter(scene, dynamics.depth_scale_px)
            self._depth_layers = _create_depth_layers(rng, scene - self._scene)
        self._depth, self._brightness, *self._displacements = (
            _RandomField(rng, field_shape, dynamics.spacing_px)
            for field_shape in (self._crop_shape, self._crop_shape, shape, shape)
        )
        transient_count, flowing_count = rng.poisson(
            np.multiply([dynamics.transient_density, dynamics.flowing_density], scene.size)
        )
        cell_count = transient_count + flowing_count
        self._is_flowing = np.arange(cell_count) >= transient_count
        self._cell_centres = rng.uniform(0, scene.shape, (cell_count, 2))
        self._cell_velocities = rng.normal(0, 8, (cell_count, 2)) * self._is_flowing[:, None]
        self._cell_sigmas_px = rng.uniform(1.5, 6, cell_count)
        self._cell_peaks = dynamics.cell_contrast * rng.uniform(0.4, 1.6, cell_count)
        self._cell_peaks[self._is_flowing] *= rng.choice([-1, 1])  # blood cells exclude the dye
        self._onsets = rng.integers(TRANSIENT_PERIOD_FRAMES, size=cell_count)
        self._decay_frames = rng.uniform(0.5, 5, cell_count)

    def render_frames(self, times: Array, offsets: Array) -> Array:
        """Render frames by bicubic interpolation.

        Parameters
        ----------
        times : array, (t,)
            In frames.
        offsets : array, (t, 2)
            Row and column of each frame's first pixel. The frame must lie inside the scene.

        Returns
        -------
        array of float32, (t, h, w)
        """
        corners, fractions = np.divmod(offsets, 1)
        crops = np.stack(list(map(self._render_crop, times, corners.astype(int), strict=True)))
        coordinates = self.compute_deformation(times) + np.indices(self._shape, np.float32)
        coordinates += fractions[..., None, None] + MARGIN_PX + 0.5
        coordinates *= 2 / np.array(self._crop_shape)[:, None, None]
        grid = torch.from_numpy(coordinates - 1).flip(1).movedim(1, 3)
        frames = functional.grid_sample(
            torch.from_numpy(crops)[:, None], grid, "bicubic", align_corners=False
        )
        return frames[:, 0].numpy()

    def compute_deformation(self, times: Array) -> Array:
        """Return the (t, 2, h, w) row and column displacements of the pixels in the scene."""
        deformation = np.stack([field.evaluate_field(times) for field in self._displacements], 1)
        limit_px = MARGIN_PX - 3
        return np.asarray((self._dynamics.deformation_px * deformation).clip(-limit_px, limit_px))

    def _render_crop(self, time: float, corner: Array) -> Array:
        """Render the undeformed tissue under one frame and its margin."""
        dynamics, (height, width) = self._dynamics, self._crop_shape
        window = np.s_[corner[0] : corner[0] + height, corner[1] : corner[1] + width]
        crop = self._scene[window].copy()
        if self._depth_layers:
            depth = dynamics.depth_rate * self._depth.evaluate_field(time)
            depth -= DEPTH_LAYER_COUNT * np.floor(depth / DEPTH_LAYER_COUNT)
            for index, layer in enumerate(self._depth_layers):
                distance = np.abs(depth - index)
                distance = np.minimum(distance, DEPTH_LAYER_COUNT - distance).clip(max=1)
                crop += np.cos(np.pi / 2 * distance) * layer[window]  # preserves the variance
        if len(self._cell_centres):
            centres = (self._cell_centres + time * self._cell_velocities) % self._scene.shape
            ages = (time - self._onsets) % TRANSIENT_PERIOD_FRAMES * ~self._is_flowing
            peaks = self._cell_peaks * np.exp(-ages / self._decay_frames)
            add_spots(crop, centres - corner, self._cell_sigmas_px, peaks, exponent=2)
        if dynamics.brightness_drift:
            crop *= np.exp(dynamics.brightness_drift * self._brightness.evaluate_field(time))
        return np.asarray(crop.clip(0))


class _RandomField:
    """A field that is smooth in space, 0 at time 0, and changes by 1 RMS per frame.

    It is a sum of sinusoids that resembles a random walk, but is bounded and has random access.
    """

    def __init__(self, rng: np.random.Generator, shape: tuple[int, ...], spacing_px: float) -> None:
        self._rows, self._columns = (create_spline_basis(length, spacing_px) for length in shape)
        mode_count = len(ANGULAR_FREQUENCIES)
        nodes = rng.normal(size=(mode_count, self._rows.shape[1], self._columns.shape[1]))
        nodes += rng.normal(size=(mode_count, 1, 1))
        amplitudes = 1 / (2 * np.sqrt(mode_count) * np.sin(ANGULAR_FREQUENCIES / 2))
        self._nodes = nodes * amplitudes[:, None, None]
        self._phases = rng.uniform(0, 2 * np.pi, mode_count)

    def evaluate_field(self, times: Array | float) -> Array:
        """Return the float32 field, with shape (..., h, w) for `times` of shape (...)."""
        angles = np.multiply.outer(times, ANGULAR_FREQUENCIES) + self._phases
        nodes = np.einsum("...m,mij->...ij", np.cos(angles) - np.cos(self._phases), self._nodes)
        return np.asarray(self._rows @ nodes.astype(np.float32) @ self._columns.T)


def _create_depth_layers(rng: np.random.Generator, detail: Array) -> list[Array]:
    """Return `detail`, and uncorrelated copies of it that have the same local variance."""
    amplitude = np.sqrt(ndimage.uniform_filter(detail**2, 17).clip(0) + 1e-8)
    texture = (detail / amplitude)[::-1]
    shifts = rng.integers(detail.shape, size=(DEPTH_LAYER_COUNT - 1, 2))
    return [detail, *(amplitude * np.roll(texture, shift, (0, 1)) for shift in shifts)]
