"""Short random frame sequences of rigid or living tissue, with estimates of their motion."""

from dataclasses import replace

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.simulation.appearance import sample_log_uniform
from napari_pcle_sr.simulation.living_tissue import LivingTissue, TissueDynamics
from napari_pcle_sr.training.datasets.scenes import SceneSampler, add_random_grain

MAX_SHIFT_PX = 10
FLOW_NODE_COUNT = 3  # per side of a patch: about the resolution of the B-spline flow
RIGID_PROBABILITY = 0.42  # resolution targets and steady tissue must keep their large gain
PAST_ONLY_PROBABILITY = 0.3  # the windows of a live stream
CUT_PROBABILITY = 0.06  # to other tissue, which registration has wrongly accepted


def sample_sequence(
    rng: np.random.Generator, scene_sampler: SceneSampler, size: int, frame_count: int, living: bool
) -> tuple[Array, Array, bool]:
    """Simulate a fusion window: a target frame, and its nearest neighbours in time.

    Parameters
    ----------
    rng : numpy.random.Generator
    scene_sampler : SceneSampler
    size : int
        Width of a frame, in pixels; a multiple of `FLOW_NODE_COUNT`.
    frame_count : int
    living : bool
        If false, the tissue is always rigid.

    Returns
    -------
    frames : (frame_count, size, size) array
        The first is the target.
    flows : (frame_count, 2, FLOW_NODE_COUNT, FLOW_NODE_COUNT) float32 array
        Estimated flow to the target as (x, y), in units of half the frame width.
    is_rigid : bool
    """
    is_rigid = not living or rng.random() < RIGID_PROBABILITY
    looks_alive = living and rng.random() < (0.2 if is_rigid else 0.85)
    sample_scene = scene_sampler.sample_living_scene if looks_alive else scene_sampler.sample_scene
    scene = sample_scene(rng, size + 2 * MAX_SHIFT_PX)
    times = _sample_times(rng, frame_count)
    shifts = _sample_shifts(rng, times)
    tissue = LivingTissue(rng, scene, (size, size), _sample_dynamics(rng, scene, is_rigid))
    frames = tissue.render_frames(times, shifts + MAX_SHIFT_PX)
    if not is_rigid and rng.random() < 0.6:
        frames = add_random_grain(rng, frames)
    if rng.random() < 0.08:  # flicker
        frames *= 1 + rng.normal(0, 0.02, (frame_count, 1, 1)).astype(np.float32)
    if rng.random() < CUT_PROBABILITY:
        cut_time = rng.choice(times[1:])
        is_beyond_cut = times * cut_time >= cut_time**2
        frames[is_beyond_cut] = frames[is_beyond_cut, ::-1, ::-1]

    # The estimate follows a part of the deformation, and chaining accumulates its errors.
    block_shape = (FLOW_NODE_COUNT, size // FLOW_NODE_COUNT) * 2
    deformation = tissue.compute_deformation(times).reshape(-1, 2, *block_shape).mean((3, 5))
    deformation = deformation - rng.uniform(0, 0.6) * (
        deformation - deformation.mean((2, 3), keepdims=True)
    )
    error_px = sample_log_uniform(rng, *((0.025, 0.2) if is_rigid else (0.06, 0.6)))
    errors_px = rng.normal(size=deformation.shape) + rng.normal(0, 0.7, (frame_count, 2, 1, 1))
    errors_px *= error_px * np.sqrt(np.abs(times) / 2)[:, None, None, None]
    if rng.random() < 0.06:
        errors_px[rng.integers(frame_count)] *= 10
    flows_px = shifts[..., None, None] + deformation + errors_px
    return frames, np.asarray(flows_px[:, ::-1] * 2 / size, np.float32), is_rigid


def _sample_dynamics(rng: np.random.Generator, scene: Array, is_rigid: bool) -> TissueDynamics:
    """Sample the rates of change. Rigid tissue may still have cells that flash or pass."""

    def sample_rate(probability: float, low: float, high: float) -> float:
        return sample_log_uniform(rng, low, high) if rng.random() < probability else 0

    cell_probability = 0.12 if is_rigid else 0.25
    dynamics = TissueDynamics(
        transient_density=sample_rate(cell_probability, 3e-4, 2e-3),
        flowing_density=sample_rate(cell_probability, 1e-4, 1e-3),
        cell_contrast=sample_log_uniform(rng, 0.1, 0.8) * float(scene.mean()),
    )
    if is_rigid:
        return dynamics
    return replace(
        dynamics,
        depth_rate=sample_rate(0.92, 0.06, 0.7),
        depth_scale_px=sample_log_uniform(rng, 1.5, 7),
        deformation_px=sample_rate(0.9, 0.05, 0.8),
        brightness_drift=sample_rate(0.85, 0.005, 0.06),
        spacing_px=rng.uniform(22, 56),
    )


def _sample_times(rng: np.random.Generator, frame_count: int) -> Array:
    """Sample the frames' times relative to the target: centred, past-only or lopsided."""
    selector, past_count = rng.random(), frame_count // 2
    if selector < PAST_ONLY_PROBABILITY:
        past_count = frame_count - 1
    elif selector < PAST_ONLY_PROBABILITY + 0.2:
        past_count = int(rng.integers(frame_count))
    return np.roll(np.arange(frame_count) - past_count, -past_count)


def _sample_shifts(rng: np.random.Generator, times: Array) -> Array:
    """Sample (t, 2) shifts from the target: none, a random walk with drift, or independent ones.

    Independent shifts stand for fast motion, as only their remainder after a pitch matters.
    """
    selector, shape = rng.random(), (len(times), 2)
    if selector < 0.06:
        return np.zeros(shape)
    if selector < 0.28:
        increments = rng.normal(0, rng.uniform(0, 1), 2) + rng.normal(0, 0.5, shape)
        shifts = sample_log_uniform(rng, 0.15, 2) * increments.cumsum(0)[times - times.min()]
    else:
        shifts = rng.uniform(-0.6 * MAX_SHIFT_PX, 0.6 * MAX_SHIFT_PX, shape)
    return np.asarray((shifts - shifts[0]).clip(-MAX_SHIFT_PX, MAX_SHIFT_PX))
