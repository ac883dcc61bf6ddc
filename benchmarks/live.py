"""Replay recordings into the Live dock at their own rates, and measure the display.

xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/live.py RECORDING... [--seconds 600]

Latency runs from the time at which a frame is due until its result has been painted. A stall is
the longest gap between the ticks of a 5 ms timer. Start-up, which lasts until the 12th result is on
screen, is reported separately. Memory is the resident size, after start-up and each fifth.
"""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil
from common import print_header, print_row
from timed_viewer import TimedViewer

START_UP_RESULTS, INTERVAL_COUNT = 12, 5


def measure_replay(viewer: TimedViewer, path: Path, seconds: float, record: bool) -> None:
    dock, process, latencies = viewer.dock, psutil.Process(), []
    start_time = perf_counter()
    dock.open_source(f"replay:{path}")
    session, meter = dock.session, dock.presenter.meter
    dock.presenter.result_drawn.connect(
        lambda result: latencies.append(1000 * (perf_counter() - result.frame.arrival_time))
    )
    start_up_stall = viewer.run_until(lambda: meter.frame_count >= START_UP_RESULTS)
    start_up_seconds, memory_sizes = perf_counter() - start_time, [process.memory_info().rss]
    before = session.get_statistics(meter)
    latencies.clear()
    with tempfile.TemporaryDirectory() as directory:
        if record:
            session.start_recording(Path(directory, "run.pclelive"))
        stall = 0.0
        for _ in range(INTERVAL_COUNT):
            stall = max(stall, viewer.run_for(seconds / INTERVAL_COUNT))
            memory_sizes.append(process.memory_info().rss)
        after = session.get_statistics(meter)
        session.stop()
    frame_count = after.frame_count - before.frame_count
    dropped_count = after.dropped_count - before.dropped_count
    print_row(
        path.name,
        session.result.method,
        f"{len(latencies) / seconds:.1f} of {frame_count / seconds:.1f}",
        "{:.0f} / {:.0f} / {:.0f}".format(*np.percentile(latencies, [50, 95, 100])),
        f"{dropped_count:,} of {frame_count:,}",
        f"{stall:.0f}",
        " / ".join(f"{size / 1e6:,.0f}" for size in memory_sizes),
        f"{start_up_seconds:.1f} s, stall {start_up_stall:.0f} ms",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=600, help="for each recording")
    parser.add_argument("--method", default="fusion")
    parser.add_argument("--no-stitch", action="store_true", help="grow no mosaic")
    parser.add_argument("--record", action="store_true", help="also record to a temporary file")
    arguments = parser.parse_args()
    viewer = TimedViewer("Live")
    print_header(
        "Recording",
        "Method",
        "Frames/s shown",
        "Latency (ms): median / 95% / max",
        "Dropped",
        "Longest stall (ms)",
        "Memory (MB)",
        "Start-up",
    )
    for path in arguments.recordings:
        viewer.dock.settings.values |= {"loop": True, "stitch": not arguments.no_stitch}
        viewer.dock.settings.values["method"] = arguments.method
        measure_replay(viewer, path, arguments.seconds, arguments.record)


if __name__ == "__main__":
    main()
