"""Frame rates, latency and dropped frames."""

from collections import deque
from dataclasses import dataclass
from statistics import median
from time import perf_counter

WINDOW_FRAMES = 32


@dataclass(frozen=True)
class LiveStatistics:
    """The performance of a live session. Rates and latency cover the last 32 frames.

    Attributes
    ----------
    source_fps, result_fps : float
    latency : float
        Median seconds from a frame's arrival until its result is available, or is on screen.
    frame_count : int
        The frames that the source has delivered.
    dropped_count : int
        Of those, the frames that were skipped to keep up. A recording still has them.
    unreadable_count : int
        The frames that the source could not decode.
    """

    source_fps: float
    result_fps: float
    latency: float
    frame_count: int
    dropped_count: int
    unreadable_count: int

    def __str__(self) -> str:
        unreadable = f", {self.unreadable_count:,} unreadable" if self.unreadable_count else ""
        return (
            f"{self.result_fps:.1f} of {self.source_fps:.1f} frames/s,"
            f" latency {1000 * self.latency:.0f} ms,"
            f" {self.dropped_count:,} of {self.frame_count:,} frames dropped{unreadable}"
        )


class FrameMeter:
    """Measures one stage of the pipeline. One thread adds frames, and any may read."""

    def __init__(self) -> None:
        self._times = deque[float](maxlen=WINDOW_FRAMES)
        self._latencies = deque[float](maxlen=WINDOW_FRAMES)
        self.frame_count = self.skipped_count = 0

    def add_frame(self, index: int, arrival_time: float) -> None:
        """Record that the source's frame `index` has passed this stage."""
        self._times.append(perf_counter())
        self._latencies.append(self._times[-1] - arrival_time)
        self.frame_count += 1
        self.skipped_count = index + 1 - self.frame_count

    def compute_rate(self, end_time: float) -> float:
        """Return frames per second, which decays once the next frame is overdue at `end_time`."""
        times = tuple(self._times)
        if len(times) < 2 or times[-1] == times[0]:
            return 0.0
        rate = (len(times) - 1) / (times[-1] - times[0])
        return min(rate, len(times) / max(end_time - times[0], 1 / rate))

    def compute_latency(self) -> float:
        """Return the median latency in seconds, or 0 before the first frame."""
        return median(tuple(self._latencies) or [0.0])
