"""PSNR of the capsule methods, on frames that were reduced and are enlarged again.

python benchmarks/capsule_quality.py SET14_DIRECTORY CAPSULE_DIRECTORY [--clip FILE_OR_DIRECTORY]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import print_header, print_row
from PIL import Image
from scipy.ndimage import binary_erosion

import napari_pcle_sr as sr
from napari_pcle_sr.benchmarking.formatting import format_markdown
from napari_pcle_sr.core.frames import stack_frames, to_grey
from napari_pcle_sr.imaging.compression import BLOCK_SIZE
from napari_pcle_sr.methods.registry import list_methods


def load_luminance(path, scale):
    """Load BT.601 luma (16 to 235), as published tables use. Grey images are unchanged."""
    image = Image.open(path)
    y = np.asarray(image)
    if image.mode != "L":
        y = (16 + 219 / 255 * to_grey(np.asarray(image.convert("RGB")))).round().astype(np.uint8)
    return y[: y.shape[0] // scale * scale, : y.shape[1] // scale * scale]


def load_recordings(directory, scale):
    paths = sorted(directory.iterdir())
    return [sr.Recording("capsule", load_luminance(path, scale)[None], path.stem) for path in paths]


def report_natural_images(directory, methods, scale):
    """Score whole images less a border of `scale` pixels, as published tables do."""
    recordings = [
        replace(recording, mask=np.ones(recording.frames.shape[1:], bool))
        for recording in load_recordings(directory, scale)
    ]
    options = sr.BenchmarkOptions(kind="capsule", scale=scale, margin=scale)
    table = sr.benchmark_methods(recordings, methods, options)
    print_header("Image", *methods)
    for number, recording in enumerate(recordings, 1):
        print_row(
            recording.name, *(row.scores["PSNR"] for row in table.rows if row.input == number)
        )
    print_row("Mean", *(row.scores["PSNR"].mean for row in table.summary))


def report_capsule_frames(directory, methods, scale):
    options = sr.BenchmarkOptions(kind="capsule", scale=scale, jpeg_quality=75)
    print(
        format_markdown(sr.benchmark_methods(load_recordings(directory, scale), methods, options))
    )


def report_real_clip(path, methods, scale):
    """Print reference-free measures on the first 12 frames of a clip, at their own size."""
    frames = sr.open_recording(path).frames
    frames = stack_frames(frames, range(min(len(frames), 12)))
    inside = (
        binary_erosion(sr.as_recording(frames, kind="capsule").field, iterations=12)
        .repeat(scale, 0)
        .repeat(scale, 1)
    )
    on_seam = np.arange(1, inside.shape[1]) % (BLOCK_SIZE * scale) == 0
    between_pixels = np.arange(1, inside.shape[1]) % scale == 0
    print_header("Method", "Step at seams", "Change between frames", "Flicker", "ms a frame")
    baseline = None
    for method in ("bicubic", *(name for name in methods if name != "bicubic")):
        images, seconds = [], []
        for frame in frames:
            start = time.perf_counter()
            images.append(sr.upscale(frame, scale, method))
            seconds.append(time.perf_counter() - start)
        luma = np.stack([to_grey(image) for image in images])
        baseline = luma if baseline is None else baseline
        steps = np.abs(np.diff(luma, axis=2)).mean(0)
        seams, others = (
            steps[inside[:, 1:] & columns].mean()
            for columns in (on_seam, between_pixels & ~on_seam)
        )
        change, plain_change = (
            np.abs(np.diff(x[:, inside], axis=0)).mean() for x in (luma, baseline)
        )
        flicker = np.abs(np.diff((luma - baseline)[:, inside].mean(1))).max()
        milliseconds = f"{1000 * np.median(seconds):.0f}"
        print_row(
            method,
            float(seams / others),
            f"{change / plain_change:.3f}",
            f"{flicker:.3f}",
            milliseconds,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("natural", type=Path, nargs="?", help="directory of photographs")
    parser.add_argument("capsule", type=Path, nargs="?", help="directory of capsule frames")
    parser.add_argument("--clip", type=Path, help="consecutive compressed capsule frames")
    parser.add_argument("--scale", type=int, default=3)
    parser.add_argument("--methods", nargs="+")
    args = parser.parse_args()
    names = args.methods or [method.name for method in list_methods(sr.Kind.CAPSULE)]
    for table, source in (
        (report_natural_images, args.natural),
        (report_capsule_frames, args.capsule),
        (report_real_clip, args.clip),
    ):
        if source:
            table(source, names, args.scale)
