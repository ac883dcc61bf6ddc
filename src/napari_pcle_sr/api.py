"""Functions from arrays to arrays, and simulation from files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, drop_alpha, has_channels
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.simulation.fibre import simulate
from napari_pcle_sr.simulation.options import SimulationOptions


def reconstruct(
    signals: ArrayLike,
    bundle: Bundle,
    method: str | None = None,
    *,
    device: str | None = None,
    weights: str | Path | None = None,
    noise: float | None = None,
    parameters: dict[str, Any] | None = None,
    strength: float = 1,
    remove_pattern: bool = True,
) -> Array:
    """Reconstruct images from fibre signals.

    Parameters
    ----------
    signals : array, (n[, c]) or (t, n[, c])
        One value per fibre. NaN marks a missing value.
    bundle : Bundle
        The positions of the n fibres on the output grid.
    method : str, optional
        Default: "fusion" for several frames, else "live".
    device, weights, parameters, strength : optional
        See `Options`.
    noise : float, optional
        The standard deviation of a signal, in its units. Default: estimated.
    remove_pattern : bool, default True
        Whether "live" and "fusion" remove the probe's fixed pattern.

    Returns
    -------
    array of float32, (h, w[, c]) or (t, h, w[, c])
        In the signals' units, and 0 outside the field of view.
    """
    signals = np.asarray(signals)
    is_single = signals.ndim == 1 or (
        signals.ndim == 2 and signals.shape[0] == len(bundle) != signals.shape[1]
    )
    frames = signals[None] if is_single else signals
    recording = Recording(
        Kind.SIGNALS, frames, layout=bundle, noise=noise, remove_pattern=remove_pattern
    )
    return _run_method(recording, is_single, method, device, weights, parameters, strength)


def enhance(
    frames: ArrayLike,
    method: str | None = None,
    *,
    device: str | None = None,
    weights: str | Path | None = None,
    mask: Array | None = None,
    parameters: dict[str, Any] | None = None,
    strength: float = 1,
    remove_pattern: bool = True,
    pitch: float | None = None,
) -> Array:
    """Reconstruct images from pCLE that a scanner has interpolated.

    Parameters
    ----------
    frames : array, (h, w[, c]) or (t, h, w[, c])
    method : str, optional
        Default: "fusion" for several frames, else "live".
    device, weights, parameters, strength : optional
        See `Options`.
    mask : array of bool, (h, w), optional
        The field of view. Default: detected.
    remove_pattern : bool, default True
        Whether "live" and "fusion" remove the probe's fixed pattern.
    pitch : float, optional
        The distance between fibres, in pixels. Default: measured.

    Returns
    -------
    array of float32
        With the shape and units of `frames`, and equal to them outside the field of view.
    """
    stack, is_single = _add_time_axis(frames)
    colour = drop_alpha(stack) if stack.ndim == 4 else stack
    recording = Recording(Kind.PCLE, colour, mask=mask, remove_pattern=remove_pattern, pitch=pitch)
    images = _run_method(recording, is_single, method, device, weights, parameters, strength)
    if colour.shape == stack.shape:
        return images
    return np.concatenate([images, np.asarray(frames)[..., 3:]], axis=-1, dtype=np.float32)


def upscale(
    frames: ArrayLike,
    scale: int = 3,
    method: str | None = None,
    *,
    device: str | None = None,
    weights: str | Path | None = None,
    mask: Array | None = None,
    parameters: dict[str, Any] | None = None,
    strength: float = 1,
) -> Array:
    """Upscale capsule frames.

    Parameters
    ----------
    frames : array, (h, w[, c]) or (t, h, w[, c])
    scale : int, default 3
    method : str, optional
        Default: "live".
    device, weights, parameters, strength : optional
        See `Options`.
    mask : array of bool, (h, w), optional
        The field of view, outside which the result is bicubic. Default: detected.

    Returns
    -------
    array, ([t,] scale * h, scale * w[, c])
        With the dtype of `frames`.
    """
    stack, is_single = _add_time_axis(frames)
    recording = Recording(Kind.CAPSULE, stack, mask=mask)
    return _run_method(recording, is_single, method, device, weights, parameters, strength, scale)


def simulate_recording(
    image: str | Path | Frames, options: SimulationOptions | None = None, name: str | None = None
) -> Recording:
    """Simulate a fibre probe over an image, as `pcle-sr simulate` and the Simulate dock do.

    Parameters
    ----------
    image : path, or array of shape (h, w[, c]) or (1, h, w[, c])
    options : SimulationOptions, optional
    name : str, optional
        The image's name in error messages and in the recording's name. Default: its file name.

    Returns
    -------
    Recording
        Lazy signals with a reference. Its `sources` are the image and layout files.
    """
    # The readers take long to import, and the functions above need none of them.
    from napari_pcle_sr.io.reading import prefix_errors
    from napari_pcle_sr.io.sequences import as_frames, open_frames
    from napari_pcle_sr.io.signals import resolve_layout

    options = options or SimulationOptions()
    if isinstance(image, str | Path):
        frames, name = open_frames(image), name or Path(image).name
    else:
        frames, name = as_frames(image), name or "the image"
    if len(frames) > 1:
        raise InputError(f"{name} has {len(frames):,} frames; a simulation takes one image.")
    layout = options.layout
    bundle = resolve_layout(layout, options.fibres, options.size, options.seed)
    arguments = options.model_dump(exclude={"layout", "fibres", "size"})
    with prefix_errors(name):
        recording = simulate(frames[0], bundle, **arguments)
    sources = tuple(Path(source) for source in (image, layout) if isinstance(source, str | Path))
    return replace(recording, name=f"Simulation of {name}", sources=sources)


def _add_time_axis(frames: ArrayLike) -> tuple[Array, bool]:
    """Return the images as (t, h, w[, c]), and whether the time axis was added."""
    frames = np.asarray(frames)
    axis_count = frames.ndim - has_channels(frames.shape)
    if axis_count not in (2, 3) or not frames.size or frames.dtype.kind not in "uif":
        raise InputError(f"An array of {frames.dtype} {frames.shape} is not an image or a clip.")
    return (frames[None], True) if axis_count == 2 else (frames, False)


def _run_method(
    recording: Recording,
    is_single: bool,
    method: str | None,
    device: str | None,
    weights: str | Path | None,
    parameters: dict[str, Any] | None,
    strength: float,
    scale: int = 1,
) -> Array:
    """Compute every frame into one array, without the time axis if `is_single`."""
    options = Options(device, Path(weights) if weights else None, scale, parameters or {}, strength)
    result = Result(recording, method, options)
    if is_single:
        return result[0]
    return np.fromiter(result, np.dtype((result.dtype, result.shape[1:])), len(result))
