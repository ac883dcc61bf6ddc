"""A soak test of the viewer: seeded random actions, with periodic checks.

    python benchmarks/long_day.py [ACTIONS [SEED]]     # under xvfb-run -a with no display

It fails on a fault, a hang, a stale image or score, a leaked thread or growing memory.
"""

import faulthandler
import gc
import logging
import random
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from unittest import mock

import napari
import numpy as np
import psutil
import qtpy
from qtpy.QtCore import QEventLoop, QTimer

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core import devices
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.pictures import format_score
from napari_pcle_sr.ui.docks.lookup import show_reconstruct_dock
from napari_pcle_sr.ui.state import export_tasks as export_tasks
from napari_pcle_sr.ui.state import tasks as tasks
from napari_pcle_sr.ui.state.view_state import ViewMode
from napari_pcle_sr.ui.workarounds.process_tuning import enable_process_tuning

TIMEOUT_SECONDS = 120  # s
CHECK_INTERVAL = 10  # actions
MAX_GROWTH_MB = 100  # MB, over the second half of the run
ACTION_WEIGHTS = {
    "drop_file": 10,
    "move_slider": 25,
    "play_frames": 5,
    "switch_method": 14,
    "switch_view_mode": 8,
    "set_region": 3,
    "cancel_task": 6,
    "start_task": 4,
    "rename_layer": 4,
    "delete_layers": 5,
    "toggle_3d": 4,
    "reopen_dock": 2,
    "exhaust_memory": 3,
    "disable_torch": 3,
}


def write_inputs(directory: Path) -> list[Path]:
    probes = [
        sr.simulate(samples.tissue(), generate_layout(900, size), motion="path", frames=frames)
        for size, frames in ((96, 12), (112, 1))
    ]
    (directory / "damaged.mp4").write_bytes(b"not a video")
    return [
        sr.save_recording(probes[0], directory / "clip.pcle"),
        sr.save_recording(probes[1], directory / "still.npz"),
        sr.save(sr.Result(probes[0], "delaunay"), directory / "export.mp4"),
        sr.save(samples.capsule_clip(6).frames[:, ::5, ::5], directory / "capsule.tif"),
        directory / "damaged.mp4",
    ]


def process_events(seconds: float) -> None:
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def count_worker_threads() -> int:
    return sum(thread.name.startswith("pcle") for thread in threading.enumerate())


class RandomUser:
    """Each key of `ACTION_WEIGHTS` is one of its actions."""

    def __init__(self, viewer: napari.Viewer, directory: Path, seed: int) -> None:
        self.viewer, self.directory, self.random = viewer, directory, random.Random(seed)
        self.files = write_inputs(directory)
        self.dock = show_reconstruct_dock(viewer)
        self.faults = ExitStack()  # they last until the next check
        self.compared = 0

    def drop_file(self) -> None:
        self.dock.handle_drop([self.random.choice(self.files)])

    def move_slider(self) -> None:
        dims = self.viewer.dims
        for _ in range(self.random.randint(1, 4) * (dims.ndim > 2)):
            dims.set_current_step(0, self.random.randrange(dims.nsteps[0]))

    def play_frames(self) -> None:
        dims = self.viewer.dims
        if dims.ndim > 2 and dims.ndisplay == 2 and dims.nsteps[0] > 1:
            slider = self.viewer.window._qt_viewer.dims
            slider.play(0, fps=30)
            process_events(0.3)
            slider.stop()

    def switch_method(self) -> None:
        if self.dock.session.comparison and (
            ticks := list(self.dock.score_table.checkboxes.values())
        ):
            self.random.choice(ticks).click()

    def switch_view_mode(self) -> None:
        self.dock.view_mode_bar.buttons[self.random.choice(list(ViewMode))].click()

    def set_region(self) -> None:
        self.dock.session.set_region(self.random.choice([None, (30, 30, 70, 80), (0, 0, 2, 2)]))

    def cancel_task(self) -> None:
        self.dock.cancel.click()

    def start_task(self) -> None:
        if self.dock.session.methods and self.random.random() < 0.5:
            export_tasks.export_recording(self.dock.session, self.directory / "out.tif", True)
        else:
            self.dock.session.scores.score_all_frames()

    def rename_layer(self) -> None:
        if layers := list(self.viewer.layers):
            self.random.choice(layers).name = self.random.choice(["source", "live", "mine"])

    def delete_layers(self) -> None:
        if layers := list(self.viewer.layers):
            self.viewer.layers.selection = self.random.sample(
                layers, self.random.randint(1, len(layers))
            )
            self.viewer.layers.remove_selected()

    def toggle_3d(self) -> None:
        self.viewer.dims.ndisplay = 5 - self.viewer.dims.ndisplay

    def reopen_dock(self) -> None:
        self.viewer.window.remove_dock_widget(self.dock)
        assert not self.viewer.layers
        self.dock = show_reconstruct_dock(self.viewer)
        self.drop_file()

    def exhaust_memory(self) -> None:
        self.faults.enter_context(
            mock.patch.object(sr.Result, "on_device", side_effect=MemoryError)
        )
        self.move_slider()

    def disable_torch(self) -> None:
        failure = sr.PcleError("This method needs PyTorch, which did not load.")
        self.faults.enter_context(mock.patch.object(devices, "load_torch", side_effect=failure))
        devices.list_devices.cache_clear()
        self.drop_file()

    def wait_until_idle(self) -> None:
        start = monotonic()
        process_events(0.03)
        while self.dock.tasks.busy:
            assert monotonic() - start < TIMEOUT_SECONDS, "The dock hangs."
            process_events(0.02)

    def check_display(self) -> None:
        """Assert that each layer and score is empty, or matches a recomputed slider frame."""
        self.viewer.dims.ndisplay = 2
        self.wait_until_idle()
        self.faults.close()
        session = self.dock.session
        if not (comparison := session.comparison):
            assert not self.viewer.layers
            return
        if not self.viewer.layers:  # the source's is deleted, and with no layer there is no slider
            assert not session.methods
            return
        index, frame = self.viewer.dims.current_step[0], session.scheduler.current_frame
        assert frame.index == index, f"Frame {frame.index} is shown for frame {index}."
        for name in session.methods:
            layer, cells = (
                self.dock.view_controller.layer_manager.layers[name],
                self.dock.score_table.cells[name],
            )
            shown = layer._data_view
            if cells["ms"].text() in ("failed", "stopped"):
                assert not (layer.visible and shown.any()) or session.view.mode is ViewMode.WIPE
                continue
            image = sr.Result(comparison.recording, name)[index]
            for score, value in comparison.compute_scores(
                image, index, session.view.region
            ).items():
                assert cells[score].text() == format_score(score, value)
            if layer.visible:  # but for the lines of a wipe or a region
                part = image[:, -shown.shape[1] :]
                assert np.isclose(shown, part, atol=1e-4).mean() > 0.9, f"{name} is stale."
                self.compared += 1


def run(viewer: napari.Viewer, actions: int, seed: int) -> dict[str, float]:
    errors, memory, done = [], [], Counter()
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(sys, "excepthook", side_effect=lambda *error: errors.append(error[1])),
        mock.patch.object(
            logging.getLogger(tasks.__name__),
            "error",
            side_effect=lambda *_: errors.append(sys.exception()),
        ),
    ):
        user = RandomUser(viewer, Path(directory), seed)
        user.drop_file()
        with user.faults:
            for count in range(1, actions + 1):
                action = user.random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()))[0]
                getattr(user, action)()
                done[action] += 1
                process_events(user.random.choice([0, 0.01, 0.05]))
                if count % CHECK_INTERVAL == 0 and not errors:
                    user.check_display()
                    memory.append(psutil.Process().memory_info().rss / 2**20)
                if count % 100 == 0:
                    print(
                        f"{count}: {memory[-1]:.0f} MB, {count_worker_threads()} threads",
                        flush=True,
                    )
                if errors:
                    raise AssertionError(f"After action {count}, {action}.") from errors[0]
        viewer.window.remove_dock_widget(user.dock)
        start = monotonic()
        while count_worker_threads():
            assert monotonic() - start < TIMEOUT_SECONDS, "A thread has leaked."
            process_events(0.05)
    gc.collect()
    quarters = [float(np.median(part)) for part in np.array_split(memory, 4)]
    return {
        "kinds of action": len(done),
        "pictures checked": user.compared,
        **{f"MB in quarter {n}": round(size) for n, size in enumerate(quarters, 1)},
    }


if __name__ == "__main__":
    actions, seed = (*map(int, sys.argv[1:]), *(1000, 0)[len(sys.argv) - 1 :])
    faulthandler.enable()
    enable_process_tuning()  # as `pcle-sr view` does
    viewer = napari.Viewer()
    viewer.window.resize(1000, 600)
    figures = run(viewer, actions, seed)
    viewer.close()
    print(f"{actions} actions, seed {seed}, {qtpy.API_NAME}: {figures}")
    if figures["MB in quarter 4"] - figures["MB in quarter 2"] > MAX_GROWTH_MB:
        sys.exit("Memory grows.")
