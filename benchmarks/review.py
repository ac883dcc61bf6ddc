"""Playback, opening and seeking in the Review dock.

    python benchmarks/review.py [CLIP]      # under xvfb-run -a where there is no display

CLIP is a pCLE video. Default: a simulated one. Each row gets a fresh process, and a copy of its
input, so that no findings file is written beside CLIP.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import av
import numpy as np
from common import print_header, print_row, simulate_capsule, write_input
from PIL import Image

STUDY_FRAME_COUNT = 50_000
DISTINCT_FRAME_COUNT = 250  # repeated to make the study; one group of pictures of its video
JUMP_COUNT = 10


class ReviewTimer:
    """A Review dock that records each image that it paints, and when."""

    def __init__(self) -> None:
        from timed_viewer import TimedViewer

        from napari_pcle_sr.ui.docks.review.pane_view import PaneView

        self.paints: list[tuple[int, bool, float]] = []  # frame index, is enhanced, time
        paint_view = PaneView.paintEvent

        def record_paint(view: PaneView, event: object) -> None:
            paint_view(view, event)
            if scene := view.scene:
                is_enhanced = scene.panes[-1].caption == "Enhanced"
                self.paints.append((scene.key[0], is_enhanced, perf_counter()))

        PaneView.paintEvent = record_paint
        self.viewer = TimedViewer("Review")
        self.dock, self.player = self.viewer.dock, self.viewer.dock.session.player
        self.dock.hide_panels()
        self.viewer.run_for(0.3)

    def time_until_painted(
        self, start_time: float, index: int, is_enhanced: bool = False
    ) -> tuple[float, float]:
        """Return the seconds until that frame was painted, and the longest stall in ms."""

        def list_paint_times() -> list[float]:
            return [
                time
                for frame_index, has_enhanced, time in self.paints
                if frame_index == index and time > start_time and has_enhanced >= is_enhanced
            ]

        stall_ms = self.viewer.run_until(list_paint_times)
        return list_paint_times()[0] - start_time, stall_ms

    def open_path(self, path: Path) -> tuple[float, float, int]:
        """Return the seconds to the first original and enhanced frame, and the longest stall."""
        start_time = perf_counter()
        self.dock.handle_drop([path])
        original, enhanced = (self.time_until_painted(start_time, 0, flag) for flag in (0, 1))
        return original[0], enhanced[0], round(max(original[1], enhanced[1]))


def measure_playback(path: Path) -> None:
    """Play the clip once from a cold cache, so that the method runs throughout."""
    timer = ReviewTimer()
    opening, player = timer.open_path(path), timer.player
    timer.paints.clear()
    player.set_playing(True)
    timer.viewer.run_until(lambda: not player.is_playing)
    first_paints = {index: time for index, _, time in reversed(timer.paints) if index}
    times = np.sort(list(first_paints.values()))
    print_row(
        f"{path.name}, `{timer.dock.session.comparison.methods[-1]}`",
        *opening,
        float((len(player.times) - 1) / player.times[-1]),
        float((len(times) - 1) / np.ptp(times)),
        player.frame_count - 1 - len(times),
        round(1000 * np.diff(times).max()),
        f"{len(player.list_enhanced_indices())} of {player.frame_count}",
    )
    timer.viewer.viewer.close()


def measure_seeking(path: Path) -> None:
    timer = ReviewTimer()
    opening, jumps = timer.open_path(path), []
    assert timer.player.frame_count == STUDY_FRAME_COUNT
    for index in np.random.default_rng(0).choice(STUDY_FRAME_COUNT, JUMP_COUNT).tolist():
        start_time = perf_counter()
        timer.player.seek_frame(index)
        jumps.append([timer.time_until_painted(start_time, index, flag)[0] for flag in (0, 1)])
    print_row("Directory" if path.is_dir() else "Video", *opening, *np.max(jumps, 0).tolist())
    timer.viewer.viewer.close()


def write_study_video(directory: Path) -> Path:
    """Repeat the packets of a short H.264 clip, which is much faster than encoding them all."""
    path = directory / "study.mp4"
    clip_path = write_input(directory, "capsule-336", DISTINCT_FRAME_COUNT)
    with av.open(path, "w") as output:
        for repeat in range(STUDY_FRAME_COUNT // DISTINCT_FRAME_COUNT):
            with av.open(clip_path) as clip:
                source = clip.streams.video[0]
                stream = output.streams[0] if repeat else output.add_stream_from_template(source)
                for packet in filter(lambda packet: packet.size, clip.demux(source)):
                    packet.pts += repeat * source.duration
                    packet.dts += repeat * source.duration
                    packet.stream = stream
                    output.mux(packet)
    return path


def write_study_directory(directory: Path) -> Path:
    (directory := directory / "study").mkdir()
    frames = simulate_capsule(336, DISTINCT_FRAME_COUNT)
    for index in range(STUDY_FRAME_COUNT):
        path = directory / f"frame_{index}.jpg"
        if index < DISTINCT_FRAME_COUNT:
            Image.fromarray(frames[index]).save(path, quality=90)
        else:
            path.hardlink_to(directory / f"frame_{index % DISTINCT_FRAME_COUNT}.jpg")
    return directory


def run_benchmarks(clip_path: Path | None, directory: Path) -> None:
    opening = "First frame, s", "First enhanced frame, s", "Longest stall, ms"
    rates = "Frames a second: recorded", "played", "Skipped", "Longest interval, ms", "Enhanced"
    print_header("Clip", *opening, *rates)
    path = (
        shutil.copy(clip_path, directory)
        if clip_path
        else write_input(directory, "export-28k", 120)
    )
    subprocess.run([sys.executable, __file__, "--play", path], check=True)
    print_header(f"{STUDY_FRAME_COUNT:,} frames", *opening, "Slowest jump, s", "enhanced, s")
    for write_study in (write_study_video, write_study_directory):
        subprocess.run([sys.executable, __file__, "--seek", write_study(directory)], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--play", path]:
            measure_playback(Path(path))
        case ["--seek", path]:
            measure_seeking(Path(path))
        case arguments:
            with tempfile.TemporaryDirectory() as directory:
                run_benchmarks(Path(arguments[0]) if arguments else None, Path(directory))
