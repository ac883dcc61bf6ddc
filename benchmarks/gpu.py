"""Every method on a GPU: its rate, and the difference of its PSNR from the CPU's.

python benchmarks/gpu.py [--device mps]
"""

from collections.abc import Callable
from dataclasses import replace
from statistics import median
from time import perf_counter

import numpy as np
import typer
from common import print_header, print_row, simulate_capsule, to_uint8

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.methods.registry import list_methods

FRAME_COUNT, TARGET_SECONDS = 48, 0.6


def simulate_recordings() -> list[sr.Recording]:
    """Simulate 28,000 fibres on 512 px, their interpolation, and 336 px capsule frames."""
    layout = sr.generate_layout(28_000, 512, seed=1)
    simulation = sr.simulate(samples.tissue(), layout, motion="path", frames=FRAME_COUNT)
    signals, references = (
        stack_frames(frames, range(FRAME_COUNT))
        for frames in (simulation.frames, simulation.reference)
    )
    images = to_uint8(sr.reconstruct(signals, layout, "delaunay", device="cpu"))
    large = sr.Recording(
        sr.Kind.CAPSULE, stack_frames(simulate_capsule(1008, FRAME_COUNT), range(FRAME_COUNT))
    )
    small = sr.Comparison(large, (), self_test=True).recording
    return [
        sr.Recording(sr.Kind.SIGNALS, signals, layout=layout, reference=references),
        sr.Recording(sr.Kind.PCLE, images, reference=to_uint8(references)),
        replace(small, frames=stack_frames(small.frames, range(FRAME_COUNT)), merge_repeats=True),
    ]


def time_call(function: Callable[..., object], *arguments: object) -> float:
    start = perf_counter()
    function(*arguments)
    return perf_counter() - start


def measure_frame_rate(recording: sr.Recording, method: str, device: str) -> float:
    """Return frames per second, array to array, with the recording played back and forth."""

    def time_batches(count: int) -> float:
        order = FRAME_COUNT - 1 - abs(FRAME_COUNT - 1 - np.arange(count) % (2 * FRAME_COUNT - 2))
        long = replace(recording, frames=recording.frames[order], mask=mask, reference=None)
        return count / time_call(
            lambda: sum(map(len, sr.Result(long, method, options).iter_batches()))
        )

    options, mask = sr.Options(device), None if recording.kind.has_fibres else recording.field
    time_batches(5)
    count = 64 * round(min(time_batches(10) * TARGET_SECONDS / 32, 16)) or 10
    time_batches(count)
    return median(time_batches(count) for _ in range(3))


def main(device: str = "cuda") -> None:
    print_header(
        "Input", "Method", "Frames a second", "One frame, ms", "Scored, ms", "PSNR less CPU's"
    )
    for recording in simulate_recordings():
        for method in list_methods(recording.kind):
            on_device, on_cpu = (
                sr.Comparison(recording, (), sr.Options(on)) for on in (device, "cpu")
            )
            name, result = method.name, on_device.get_result(method.name)
            if result.device == "cpu":
                continue
            psnr_difference = (
                on_device.run_method(name, 6).scores["PSNR"]
                - on_cpu.run_method(name, 6).scores["PSNR"]
            )
            single_frame = median(time_call(result.__getitem__, index) for index in range(7, 12))
            scored = median(time_call(on_device.run_method, name, index) for index in range(12, 17))
            times = (f"{1000 * time:.1f}" for time in (single_frame, scored))
            batched = f"{measure_frame_rate(recording, name, device):,.0f}"
            print_row(recording.kind.label, name, batched, *times, f"{psnr_difference:+.3f}")


if __name__ == "__main__":
    typer.run(main)
