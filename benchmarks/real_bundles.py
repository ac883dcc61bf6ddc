"""Real camera frames: how well left-out fibres are predicted, and timings against PyFibreBundle.

    pip install pyfibrebundle
    python benchmarks/real_bundles.py DIRECTORY [--picture OUT.png]

Each subdirectory holds `flat.tif`, and `frame.tif` or a directory `frames`. A recording of
several frames also goes to PyFibreBundle, whose image is saved to the left of ours.
"""

from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Annotated

import numpy as np
import pybundle
import tifffile
import typer
from common import print_header, print_row, to_uint8

import napari_pcle_sr as sr
from napari_pcle_sr.core.frames import Array, stack_frames

SIZE, CORE = 512, 3  # the output's side, and the core size that PyFibreBundle is told
METHODS = ("nw-gauss", "cart", "sparse", "nwnet", "live", "fusion")


def compute_relative_errors(recording: sr.Recording) -> list[str]:
    """Return each method's error relative to Delaunay's, on the middle frame."""

    def compute_error(method: str) -> float:
        return sr.HoldOut(sr.Result(recording, method)).prediction_error(len(recording) // 2)

    methods, baseline = METHODS[: None if len(recording) > 1 else -1], compute_error("delaunay")
    return [f"{compute_error(method) / baseline:.3f}" for method in methods]


def time_alternately(name: str, ours, theirs, rounds: int) -> list[Array]:
    """Time both functions in turn, after a warm-up call whose images are returned."""
    times, images = [[], []], [ours(), theirs()]
    for _ in range(rounds):
        for function, durations in zip((ours, theirs), times, strict=True):
            start = perf_counter()
            function()
            durations.append(1000 * (perf_counter() - start))
    own, peer = np.median(times, axis=1)
    print_row(name, own, peer, peer / own)
    return images


def compare_with_peer(flat: Array, frames: Array, image_path: Path | None) -> None:
    def reconstruct_frame(calibration: sr.Calibration, raw: Array) -> Array:
        return sr.reconstruct(calibration.read(raw), calibration.bundle, "delaunay")

    def calibrate_peer() -> object:
        return pybundle.calib_tri_interp(flat, CORE, SIZE, normalise=flat)

    def fuse_frames() -> Array:
        calibration = sr.calibrate(flat, size=SIZE)
        return sr.Result(sr.Recording(sr.Kind.RAW, frames, calibration=calibration), "fusion")[0]

    def fuse_frames_with_peer() -> Array:
        stack, peer = np.moveaxis(frames, 0, -1), pybundle.SuperRes
        calibration = peer.calib_multi_tri_interp(flat, stack, CORE, SIZE, normalise=flat)
        return peer.recon_multi_tri_interp(stack, calibration)

    ours, theirs, raws = sr.calibrate(flat, size=SIZE), calibrate_peer(), cycle(frames)
    print_header("Task", "Ours, ms", "PyFibreBundle, ms", "Times as fast")
    time_alternately(
        "Camera frame to Delaunay image",
        lambda: reconstruct_frame(ours, next(raws)),
        lambda: pybundle.recon_tri_interp(next(raws), theirs),
        500,
    )
    time_alternately(
        "Flat field to first image",
        lambda: reconstruct_frame(sr.calibrate(flat, size=SIZE), frames[0]),
        lambda: pybundle.recon_tri_interp(frames[0], calibrate_peer()),
        5,
    )
    pair = time_alternately(
        f"Flat field and {len(frames)} frames to one image", fuse_frames, fuse_frames_with_peer, 2
    )
    if image_path:
        panes = [to_uint8(pane / np.percentile(pane, 99.9)) for pane in reversed(pair)]
        sr.save(np.hstack(panes), image_path, overwrite=True)


def main(
    directory: Path, image_path: Annotated[Path | None, typer.Option("--picture")] = None
) -> None:
    sources = sorted([*directory.glob("*/frame.tif"), *directory.glob("*/frames")])
    recordings = {source: sr.open_recording(source) for source in sources}
    print_header("Error at left-out fibres, over Delaunay's", *METHODS)
    for source, recording in recordings.items():
        print_row(source.parent.name, *compute_relative_errors(recording))
    for source, recording in recordings.items():
        if len(recording) > 1:
            flat = tifffile.imread(source.with_name("flat.tif"))
            compare_with_peer(
                flat, stack_frames(recording.frames, range(len(recording))), image_path
            )


if __name__ == "__main__":
    typer.run(main)
