"""A real viewer to time. Run it under `xvfb-run -a` where there is no display."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter, thread_time

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer

from napari_pcle_sr.ui.docks.lookup import PLUGIN_NAME
from napari_pcle_sr.ui.workarounds.process_tuning import enable_process_tuning


class TimedViewer:
    """Opens a dock and waits until it is idle, as it is before a user has chosen a file.

    `max_cpu_stall_ms` is the most CPU time that the GUI thread has used between two timer ticks.
    """

    def __init__(self, name: str = "Reconstruct") -> None:
        enable_process_tuning()  # as `pcle-sr view` does
        self.viewer, self.max_cpu_stall_ms = napari.Viewer(), 0.0
        self.viewer.window.resize(1366, 740)
        self.dock = self.viewer.window.add_plugin_dock_widget(PLUGIN_NAME, name)[1]
        self.run_for(0.5)
        self.wait_until_idle()

    def run_until(self, until: Callable[[], object], on_tick: Callable[[], object] = bool) -> float:
        """Run the event loop, and return the longest gap in ms between 5 ms timer ticks."""
        loop, timer, ticks = QEventLoop(), QTimer(), [perf_counter()]
        cpu_ticks = [thread_time()]

        def handle_timeout() -> None:
            ticks.append(perf_counter())
            cpu_ticks.append(thread_time())
            on_tick()
            if until() or self.dock.tasks.failed:
                loop.quit()

        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.timeout.connect(handle_timeout)
        timer.start(5)
        loop.exec()
        timer.stop()
        if self.dock.tasks.failed:
            raise SystemExit(self.dock.tasks.message)
        self.max_cpu_stall_ms = max(self.max_cpu_stall_ms, 1000 * np.diff(cpu_ticks).max())
        return 1000 * float(np.diff(ticks).max())

    def run_for(self, seconds: float, on_tick: Callable[[], object] = bool) -> float:
        end = perf_counter() + seconds
        return self.run_until(lambda: perf_counter() > end, on_tick)

    def wait_until_idle(self) -> float:
        return self.run_until(lambda: not self.dock.tasks.busy)

    def open_file(self, path: Path, methods: list[str] | None = None) -> float:
        """Wait until the recording's first frame has been drawn."""
        session = self.dock.session
        previous = session.comparison
        session.open_source(path, methods)
        stall = self.run_until(
            lambda: session.comparison is not previous and session.scheduler.current_frame
        )
        self.repaint_canvas()
        return stall

    def show_frame(self, index: int) -> None:
        """Wait until every selected method's image of that frame has been drawn."""
        scheduler = self.dock.session.scheduler
        self.dock.view_controller.go_to_frame(index)
        expected = index, set(scheduler.methods)
        self.run_until(
            lambda: (
                (scheduler.current_frame.index, set(scheduler.current_frame.outcomes)) == expected
            )
        )
        self.repaint_canvas()

    def repaint_canvas(self) -> None:
        self.viewer.window._qt_viewer.canvas.native.repaint()
