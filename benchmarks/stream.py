"""Time per streamed frame against the paper's network and PyFibreBundle, on a real raw video.

    pip install pyfibrebundle
    python benchmarks/stream.py FLAT_FIELD VIDEO

The video is played forwards and backwards. Each pair is timed in turn, on the CPU, at 512 px.
"""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from time import perf_counter

import numpy as np
import pybundle
import tifffile
import torch
import typer
from common import print_header, print_row

import napari_pcle_sr as sr

SIZE, CORE_SIZE_PX = 512, 3
ROUND_COUNT, ROUND_SECONDS, WARM_UP_FRAMES = 3, 2, 13


def time_alternately(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    """Print the median and the mean milliseconds of both functions, and the medians' ratio."""
    for _ in range(WARM_UP_FRAMES):
        ours()
    theirs()
    times: list[list[float]] = [[], []]
    for _ in range(ROUND_COUNT):
        for function, durations in zip((ours, theirs), times, strict=True):
            stop = perf_counter() + ROUND_SECONDS
            while (start := perf_counter()) < stop:
                function()
                durations.append(1000 * (perf_counter() - start))
    own, other = map(np.median, times)
    print_row(name, own, np.mean(times[0]), other, np.mean(times[1]), other / own)


def create_paper_network() -> Callable[[], object]:
    """Return the eight convolutions of a 4-block, 32-filter CNNnetSR, in eager PyTorch."""
    layers = [(torch.nn.Conv2d(32, 32, 3, padding=1), torch.nn.ReLU(True)) for _ in range(8)]
    network = torch.nn.Sequential(*sum(layers, ()))
    features = torch.rand(1, 32, SIZE, SIZE)
    return torch.inference_mode()(lambda: network(features))


def main(flat_field: Path, video: Path) -> None:
    flat, source = tifffile.imread(flat_field), sr.open_video(video)
    frames = [source[index] for index in range(len(source))]
    frames += frames[-2:0:-1]
    calibration = sr.calibrate(flat, size=SIZE)

    def create_stream(method: str) -> Callable[[], np.ndarray]:
        stream, inputs = sr.StreamReconstructor(calibration, method, "cpu"), cycle(frames)
        return lambda: stream.process_frame(next(inputs))

    print_header("Task", "Median, ms", "mean", "The other's median", "mean", "Times as fast")
    for method in "live", "fusion":
        time_alternately(
            f"`{method}`, against CNNnetSR", create_stream(method), create_paper_network()
        )
    builder, reconstruct_next = sr.MosaicBuilder(), create_stream("delaunay")
    peer_calibration = pybundle.calib_tri_interp(flat, CORE_SIZE_PX, SIZE, normalise=flat)
    peer_mosaic, peer_inputs = pybundle.Mosaic(2000), cycle(frames)
    time_alternately(
        "Raw frame into a mosaic, against PyFibreBundle",
        lambda: builder.add_frame(reconstruct_next()),
        lambda: peer_mosaic.add(pybundle.recon_tri_interp(next(peer_inputs), peer_calibration)),
    )


if __name__ == "__main__":
    typer.run(main)
