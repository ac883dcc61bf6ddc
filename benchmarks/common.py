"""Simulated inputs and Markdown table output for the benchmarks."""

import io
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core.frames import Array, LazyFrames, stack_frames
from napari_pcle_sr.simulation.fibre import render_camera_frame

PROBE_SIZES = {"1k": (1_000, 256), "28k": (28_000, 512), "100k": (100_000, 2048)}  # fibres, pixels
CAPSULE_SIZES = {"capsule-336": 336, "capsule-680": 680}


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells), "|")


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def simulate_probe(name: str, frames: int) -> sr.Recording:
    """Simulate a moving probe whose path reverses every 48 frames, with fresh noise."""
    simulation = sr.simulate(
        samples.tissue(), sr.generate_layout(*PROBE_SIZES[name]), motion="path", frames=48
    )
    signals = stack_frames(simulation.frames, range(min(frames, 48)))

    def read_frame(index: int) -> Array:
        noise = np.random.default_rng(index).normal(0, 0.01, signals.shape[1])
        return np.float32(signals[47 - abs(47 - index % 94)] + noise)

    frames = LazyFrames(read_frame, (frames, signals.shape[1]), np.float32)
    return replace(simulation, frames=frames, reference=None, times=None)


def simulate_capsule(side: int, frames: int) -> LazyFrames:
    scene = data.retina()
    disc = np.hypot(*(np.indices((side, side)) - (side - 1) / 2))[..., None] < side / 2 - 2

    def read_frame(index: int) -> Array:
        top, left = (300 + 100 * np.sin([index / 7, index / 11])).astype(int)
        return scene[top : top + side, left : left + side] * disc

    return LazyFrames(read_frame, (frames, side, side, 3), np.uint8)


def write_input(directory: Path, name: str, frames: int) -> Path:
    """Write an input. `name` is a key of either size table; a probe's may follow a prefix.

    The prefix `export-` gives interpolated pCLE as MP4, and `flat-` a flat field.
    """
    kind, _, size = name.rpartition("-")
    path = directory / f"{name}-{frames}"
    if name in CAPSULE_SIZES:
        return sr.save(simulate_capsule(CAPSULE_SIZES[name], frames), path.with_suffix(".mp4"))
    recording = simulate_probe(size, frames)
    if kind == "export":
        return sr.save(sr.Result(recording, "delaunay"), path.with_suffix(".mp4"))
    if kind == "flat":
        bundle = recording.bundle
        flat = render_camera_frame(
            np.full(len(bundle), 200), bundle, max(round(5.5 / bundle.pitch), 1)
        )
        return sr.save(flat.astype(np.uint8), path.with_suffix(".tif"))
    return sr.save_recording(recording, path.with_suffix(".pcle"))


def to_uint8(images: Array) -> Array:
    return np.uint8(np.rint(255 * images).clip(0, 255))


def round_trip_mpeg(frames: Array) -> Array:
    file = io.BytesIO()
    with av.open(file, "w", "mpeg") as container:
        size = dict(zip(("height", "width"), frames.shape[1:], strict=True))
        stream = container.add_stream("mpeg1video", 25, {"qmin": "5", "qmax": "5"}, **size)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file) as container:
        return np.stack([frame.to_ndarray(format="gray") for frame in container.decode(video=0)])
