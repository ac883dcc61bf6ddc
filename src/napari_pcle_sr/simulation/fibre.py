"""Synthetic pCLE from any image, after Szczotka et al., section 3.1."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames, to_grey
from napari_pcle_sr.data.forward_models import FibreForwardModel
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.simulation.appearance import (
    add_grain,
    add_puncta,
    apply_fluorescence,
    generate_dirt,
)
from napari_pcle_sr.simulation.options import Motion, SimulationOptions

FRAME_RATE_HZ = 12
PATH_SPEED_FOV_PER_FRAME = 1 / 64
CORE_SIGMA_PITCHES = 0.24
SPLINE_MARGIN_PX = 4
CUT_INTERVAL_FRAMES = 77  # skipped at each cut


def simulate(
    image: ArrayLike,
    bundle: Bundle | None = None,
    *,
    motion: Motion = "grid",
    frames: int = 24,
    gain: float = 0.05,
    noise: float = 0.03,
    seed: int = 0,
    fluorescence: bool = False,
    puncta: float = 0,
    grain: float = 0,
    dirt: int = 0,
    cuts: int = 0,
) -> Recording:
    """Simulate the fibre signals of a probe that moves over `image`.

    Each fibre averages its Voronoi cell, with a fixed gain error and additive Gaussian noise.

    Parameters
    ----------
    image : array, (h, w[, c])
        Converted to grey in [0, 1], and upscaled if it is too small for the field of view.
    bundle : Bundle, optional
        The probe. Default: 28,000 generated fibres on a grid of 512 px.
    motion, frames, gain, noise, seed, fluorescence, puncta, grain, dirt, cuts
        See `SimulationOptions`.

    Returns
    -------
    Recording
        Lazy signals, (t, n), with the noiseless image of each frame as the reference.

    References
    ----------
    Szczotka et al., "Learning from irregularly sampled data for endomicroscopy
    super-resolution: a comparative study of sparse and dense approaches", section 3.1.
    """
    options = SimulationOptions(
        motion=motion,
        frames=frames,
        gain=gain,
        noise=noise,
        seed=seed,
        fluorescence=fluorescence,
        puncta=puncta,
        grain=grain,
        dirt=dirt,
        cuts=cuts,
    )
    layout = generate_layout(seed=options.seed) if bundle is None else bundle
    scene = to_unit_grey(np.asarray(image))
    min_scene_shape = np.multiply(layout.shape, 1 if motion == "grid" else 1.25)
    if (zoom := (min_scene_shape / scene.shape).max()) > 1:
        scene = ndimage.zoom(scene, zoom, mode="nearest").clip(0, 1)

    rng = np.random.default_rng(options.seed)
    fibre_gains = 1 + options.gain * rng.standard_normal(len(layout))
    if options.dirt:
        transmission = generate_dirt(
            np.random.default_rng([options.seed, 2]), layout.shape, options.dirt
        )
        fibre_gains *= FibreForwardModel(layout).apply(transmission)
    references = _render_references(scene, layout.shape, options, rng)
    return record_references(references, layout, fibre_gains, options.noise, options.seed)


def record_references(
    references: Frames, bundle: Bundle, fibre_gains: Array, noise: float, seed: int
) -> Recording:
    """Simulate the signals of a probe that sees a given image in each frame.

    Parameters
    ----------
    references : Frames, (t, h, w)
        Grey images in [0, 1], on the bundle's grid.
    bundle : Bundle
    fibre_gains : array, (n,)
        Each fibre's fixed relative gain.
    noise : float
        The standard deviation of the additive noise.
    seed : int
        Seeds the noise.

    Returns
    -------
    Recording
        Lazy signals, (t, n), with `references` as the reference.
    """
    forward_model = FibreForwardModel(bundle)

    def measure_signals(index: int) -> Array:
        unit_noise = np.random.default_rng([seed, index, 1]).standard_normal(len(bundle))
        noiseless = forward_model.apply(references[index])
        return np.asarray(noiseless * fibre_gains + noise * unit_noise, np.float32)

    return Recording(
        Kind.SIGNALS,
        LazyFrames(measure_signals, (len(references), len(bundle)), np.float32),
        name="simulation",
        layout=bundle,
        reference=references,
        reference_name="the simulated scene",
        times=np.arange(len(references)) / FRAME_RATE_HZ,
    )


def render_camera_frame(signals: Array, bundle: Bundle, zoom: int = 2) -> Array:
    """Render a raw frame, with a Gaussian spot for each core.

    Parameters
    ----------
    signals : array, (n,)
    bundle : Bundle
    zoom : int, default 2
        Camera pixels per pixel of the bundle's grid.

    Returns
    -------
    array of float32, (zoom * h, zoom * w)
    """
    return create_camera_renderer(bundle, zoom)(signals)


def create_camera_renderer(bundle: Bundle, zoom: int = 2) -> Callable[[Array], Array]:
    """Create `render_camera_frame` as a function of the signals, with the geometry precomputed."""
    shape = [length * zoom for length in bundle.shape]
    coordinates = (np.moveaxis(np.indices(shape), 0, -1) + 0.5) / zoom - 0.5
    distances, cores = bundle.kd_tree.query(coordinates, 3, distance_upper_bound=bundle.pitch)
    weights = np.exp(-0.5 * (distances / (CORE_SIGMA_PITCHES * bundle.pitch)) ** 2)

    def render_frame(signals: Array) -> Array:
        return np.asarray(
            np.einsum("hwk,hwk->hw", np.append(signals, 0)[cores], weights), np.float32
        )

    return render_frame


def to_unit_grey(image: Array) -> Array:
    """Convert an image to grey in [0, 1]: uint8 by 255, others by their range if it is wider."""
    grey = to_grey(image)
    if grey.ndim != 2 or min(grey.shape) < 2 or not np.isfinite(grey).all():
        raise InputError(f"An array of shape {image.shape} is not one image of finite values.")
    if image.dtype == np.uint8:
        return grey / 255
    lower, upper = min(float(grey.min()), 0), max(float(grey.max()), 1)
    return (grey - lower) / (upper - lower)


def _render_references(
    scene: Array, shape: tuple[int, int], options: SimulationOptions, rng: np.random.Generator
) -> LazyFrames:
    """Create the noiseless frames, (t, h, w), that a probe sees of `scene`."""
    tissue_rng = np.random.default_rng([options.seed, 3])
    if options.fluorescence:
        scene = apply_fluorescence(tissue_rng, scene)
    if options.puncta:
        scene = add_puncta(tissue_rng, scene, options.puncta)
    times = np.arange(options.frames)
    times += CUT_INTERVAL_FRAMES * (times * (options.cuts + 1) // options.frames)
    if options.motion == "grid":
        offsets = _generate_grid_offsets(scene.shape, shape)
    else:
        offsets = _generate_path_offsets(scene.shape, shape, times, rng)
    if options.motion == "living":
        # It imports torch, which takes seconds.
        from napari_pcle_sr.simulation.living_tissue import IN_VIVO_DYNAMICS, LivingTissue

        tissue = LivingTissue(tissue_rng, scene, shape, IN_VIVO_DYNAMICS)

        def render_frame(index: int) -> Array:
            return np.asarray(tissue.render_frames(times[[index]], offsets[[index]])[0])

        render_tissue: Callable[[int], Array] = render_frame
    else:
        render_tissue = _create_crop_function(scene, offsets, shape)

    @lru_cache(maxsize=4)
    def render_reference(index: int) -> Array:
        frame = render_tissue(index)
        if options.grain:
            frame = add_grain(np.random.default_rng([options.seed, index, 4]), frame, options.grain)
        return frame.clip(0, 1)

    return LazyFrames(render_reference, (len(offsets), *shape), np.float32)


def _generate_grid_offsets(scene_shape: tuple[int, ...], fov_shape: tuple[int, int]) -> Array:
    """Generate crop offsets, (t, 2), that tile the scene with a stride of half the crop."""
    axis_offsets = [
        np.arange(0, scene_length - fov_length + 1, max(fov_length // 2, 1))
        for scene_length, fov_length in zip(scene_shape, fov_shape, strict=True)
    ]
    return np.stack(np.meshgrid(*axis_offsets, indexing="ij"), -1).reshape(-1, 2)


def _generate_path_offsets(
    scene_shape: tuple[int, ...],
    fov_shape: tuple[int, int],
    times: Array,
    rng: np.random.Generator,
) -> Array:
    """Generate crop offsets, (t, 2), along an ellipse with a sinusoidally modulated radius."""
    semi_axes = np.subtract(scene_shape, fov_shape) / 2
    distances = times * PATH_SPEED_FOV_PER_FRAME * max(fov_shape)
    angles = rng.uniform(0, 2 * np.pi) + distances / semi_axes.max()
    radii = 0.85 + 0.15 * np.sin(2.3 * angles + rng.uniform(0, 2 * np.pi))
    directions = np.stack([np.sin(angles), np.cos(angles)], 1)
    return np.asarray(semi_axes * (1 + radii[:, None] * directions))


def _create_crop_function(
    scene: Array, offsets: Array, shape: tuple[int, int]
) -> Callable[[int], Array]:
    """Create a function that crops the scene at a subpixel offset, by cubic splines."""
    margin = SPLINE_MARGIN_PX
    padded_scene = np.pad(scene, margin, mode="edge")

    def crop_scene(index: int) -> Array:
        (row, column), fraction = np.divmod(offsets[index], 1)
        crop = padded_scene[int(row) :, int(column) :]
        crop = crop[: shape[0] + 2 * margin, : shape[1] + 2 * margin]
        if fraction.any():
            crop = ndimage.shift(crop, -fraction, mode="nearest")
        return crop[margin:-margin, margin:-margin]

    return crop_scene
