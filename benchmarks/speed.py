"""Every method and feature through the API, the command line and the dock, and long recordings.

    python benchmarks/speed.py [methods] [features] [streams]    # under xvfb-run -a with no display

Each figure comes from a fresh process. Linux and macOS only.
"""

import os
import subprocess
import sys
import tempfile
from collections import deque
from functools import cache
from pathlib import Path
from time import perf_counter

from common import print_header, print_row, write_input
from single_task import build_command

import napari_pcle_sr as sr
from napari_pcle_sr.core.frames import LazyFrames, stack_frames
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.networks.loading import has_fast_bfloat16

# Inputs and their frames.
METHODS = {"1k": 13, "28k": 13, "100k": 2, "export-28k": 13, "capsule-336": 4, "capsule-680": 2}
FEATURES = {
    "open": [("1k", 1), ("100k", 8), ("export-28k", 500), ("capsule-680", 48)],
    "calibrate": [("flat-1k", 1), ("flat-28k", 1), ("flat-100k", 1)],
    "score": [("1k", 8), ("100k", 8)],
    "mosaic": [("1k", 8), ("28k", 200)],
    "export": [("1k", 1), ("100k", 8), ("capsule-336", 48)],
    "report": [("1k", 1), ("100k", 8)],
}
# Input, method, output, and the usual length.
STREAMS = [
    ("28k", "live", ".mp4", 200),
    ("28k", "delaunay", ".mp4", 1000),
    ("export-28k", "fusion", ".mp4", 100),
    ("capsule-336", "live", ".mp4", 100),
]
scratch = tempfile.TemporaryDirectory()


@cache
def get_input_path(name: str, frames: int) -> Path:
    return write_input(Path(scratch.name), name, frames)


def time_task(interface: str, task: str, path: Path) -> tuple[float, ...]:
    script = Path(__file__).with_name("single_task.py")
    printed = subprocess.check_output([sys.executable, script, interface, task, path])
    return tuple(map(float, printed.split()))


def measure_process(*arguments: object) -> tuple[float, int]:
    """Run a Python process, and return its wall time in seconds and peak memory in MB."""
    start, quiet = perf_counter(), subprocess.DEVNULL
    # The peak of a forked process starts at its parent's, so a small process is the parent.
    monitor_script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-S", "-c", monitor_script, sys.executable, *map(str, arguments)]
    peak = int(subprocess.check_output(line, stderr=quiet))
    return perf_counter() - start, peak // (2**20 if sys.platform == "darwin" else 2**10)


def time_command(task: str, path: Path) -> float | str:
    with tempfile.TemporaryDirectory() as directory:
        arguments = build_command(task, path, Path(directory, "out"))
        return measure_process("-m", "napari_pcle_sr.cli", *arguments)[0] if arguments else ""


def format_milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f}"


def benchmark_methods() -> None:
    warm = "API, ms a frame", "in float32"
    print_header(
        "Input", "Method", "API, first, s", *warm, "Command, s", "Dock, first, s", "next, ms"
    )
    for name, frames in METHODS.items():
        path = get_input_path(name, frames)
        dock_times = iter(time_task("dock", "methods", path))
        for method in list_methods(sr.open_recording(path).kind):
            cold, warm = time_task("api", method.name, path)
            reduced = method.origin == "this project" and has_fast_bfloat16("cpu")
            full = (
                format_milliseconds(time_task("float32", method.name, path)[1]) if reduced else ""
            )
            first, following = next(dock_times), next(dock_times)
            whole = time_command(method.name, path)
            label = f"{name} x {frames}"
            print_row(
                label,
                method.name,
                cold,
                format_milliseconds(warm),
                full,
                whole,
                first,
                format_milliseconds(following),
            )


def benchmark_features() -> None:
    print_header("Feature, s", "Input", "API, cold", "warm", "Command", "Dock, cold", "warm")
    for task, inputs in FEATURES.items():
        for name, frames in inputs:
            path = get_input_path(name, frames)
            api, dock = (time_task(interface, task, path) for interface in ("api", "dock"))
            print_row(task, f"{name} x {frames:,}", *api, time_command(task, path), *dock)


def time_stages(path: Path, method: str, suffix: str) -> list[float]:
    """Return seconds per frame of reading, reconstructing and writing, each timed alone."""

    def time_per_frame(function, count: int) -> float:
        start = perf_counter()
        function()
        return (perf_counter() - start) / count

    recording = sr.open_recording(path)
    count, read = min(len(recording), 200), []
    reading = time_per_frame(
        lambda: read.append(stack_frames(recording.frames, range(count))), count
    )
    in_memory = sr.Recording(recording.kind, read[0], layout=recording.layout)
    result = sr.Result(in_memory, method)
    images = stack_frames(result, range(min(count, 94)))
    work = time_per_frame(lambda: deque(sr.Result(in_memory, method), 0), count)
    if in_memory.kind is sr.Kind.PCLE:  # written as bytes, as its source is
        images = images.round().clip(0, 255).astype(in_memory.frames.dtype)
    frames = LazyFrames(lambda i: images[i % len(images)], result.shape, images.dtype)
    with tempfile.TemporaryDirectory() as directory:
        writing = time_per_frame(lambda: sr.save(frames, Path(directory, f"out{suffix}")), count)
    return [reading, work, writing]


def benchmark_streams() -> None:
    alone = "Alone, ms a frame: read", "work", "write"
    lengths = "Frames", "Command, ms a frame", "Peak, MB", "Share of the slowest stage's rate"
    print_header("Input", "Method", *alone, *lengths)
    for name, method, suffix, base_frame_count in STREAMS:
        times, runs = time_stages(get_input_path(name, base_frame_count), method, suffix), []
        for frames in (2, base_frame_count, 10 * base_frame_count):
            with tempfile.TemporaryDirectory() as directory:
                target = "-o", Path(directory, f"out{suffix}")
                arguments = "reconstruct", get_input_path(name, frames), "-m", method, *target
                runs.append((frames, *measure_process("-m", "napari_pcle_sr.cli", *arguments)))
        (baseline_frame_count, start, _), *runs = runs  # what starting up takes is not counted
        for frames, seconds, peak in runs:
            time_per_frame = (seconds - start) / (frames - baseline_frame_count)
            share = f"{max(times) / time_per_frame:.0%}"
            print_row(
                name,
                method,
                *map(format_milliseconds, times),
                f"{frames:,}",
                format_milliseconds(time_per_frame),
                peak,
                share,
            )


if __name__ == "__main__":
    bare, imported = (
        min(measure_process("-c", code)[0] for _ in range(5))
        for code in ("pass", "import napari_pcle_sr")
    )
    print(f"{os.cpu_count()} cores; the import takes {format_milliseconds(imported - bare)} ms.")
    tables = {
        "methods": benchmark_methods,
        "features": benchmark_features,
        "streams": benchmark_streams,
    }
    for name in sys.argv[1:] or tables:
        tables[name]()
