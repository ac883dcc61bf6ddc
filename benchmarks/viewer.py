"""Time to the first frame of a dropped recording, and the longest stalls of the GUI thread.

    python benchmarks/viewer.py [FILE]      # under xvfb-run -a where there is no display

Each input gets a fresh process.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from common import print_header, print_row, write_input


def measure_responsiveness(path: Path) -> None:
    from timed_viewer import TimedViewer

    from napari_pcle_sr.ui.state import export_tasks as export_tasks

    timed_viewer, first_frame_seconds, stalls = TimedViewer(), [], []
    dock = timed_viewer.dock
    cpu_stalls_ms, timed_viewer.max_cpu_stall_ms = [], 0
    for _ in range(2):
        start = perf_counter()
        stalls.append(timed_viewer.open_file(path))
        first_frame_seconds.append(perf_counter() - start)
        stalls.append(timed_viewer.wait_until_idle())
        cpu_stalls_ms.append(round(timed_viewer.max_cpu_stall_ms))

    def move_slider() -> None:
        dock.view_controller.go_to_frame(
            int(10 * perf_counter()) * 7 % len(dock.session.comparison)
        )

    stalls.append(timed_viewer.run_for(3, move_slider))
    timed_viewer.wait_until_idle()
    with tempfile.TemporaryDirectory() as directory:
        export_tasks.export_recording(dock.session, Path(directory, "out.tif"), False)
        stalls.append(timed_viewer.run_for(3))
        dock.tasks.cancel()
        timed_viewer.wait_until_idle()
    opening, building, *rest = map(round, stalls)
    print_row(path.stem, *first_frame_seconds, max(opening, building), *rest, cpu_stalls_ms[0])
    timed_viewer.viewer.close()


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_responsiveness(Path(sys.argv[1]))
    else:
        stalls = "Stall, ms: first drop", "later drop", "methods running", "scrubbing", "exporting"
        print_header("Input", "First frame, s", "Later drop, s", *stalls, "first drop, GUI CPU")
        with tempfile.TemporaryDirectory() as directory:
            for name in ("export-28k", "capsule-336", "28k"):
                path = write_input(Path(directory), name, 120)
                subprocess.run([sys.executable, __file__, path], check=True)
