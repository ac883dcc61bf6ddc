"""One task through one interface, in a fresh process. `speed.py` runs this.

    python benchmarks/single_task.py api|float32|dock TASK FILE

TASK is a feature or a method; the dock takes all `methods` in turn. Prints the seconds that it
took cold, then warm. A cold time through the API includes the imports; a method's warm time is
for one frame.
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

START = perf_counter()
FEATURES = ("open", "calibrate", "score", "mosaic", "export", "report")
SCORED_FRAME_COUNT = 5  # frames


def run_api_task(task: str, path: Path, output_path: Path) -> None:
    import napari_pcle_sr as sr
    from napari_pcle_sr.evaluation.comparison import Comparison

    if task == "calibrate":
        import tifffile

        sr.calibrate(tifffile.imread(path)).save(output_path.with_suffix(".pclecal"))
        return
    recording = sr.open_recording(path)
    if task == "open":
        Comparison(recording, ())[0]
    elif task == "score":
        comparison = Comparison(recording, ["live"])
        for index in range(min(SCORED_FRAME_COUNT, len(comparison))):
            comparison[index]
    elif task == "mosaic":
        sr.save_mosaics(sr.mosaic(recording), output_path.with_suffix(".tif"))
    elif task == "export":
        sr.save(sr.Result(recording, "live"), output_path.with_suffix(".mp4"))
    elif task == "report":
        sr.save_report(Comparison(recording, ["live"]), output_path.with_suffix(".html"), [0])


def build_command(task: str, path: Path, output_path: Path) -> list[object] | None:
    """Return the `pcle-sr` arguments for `task`; None for "open", which has no command."""
    return {
        "open": None,
        "calibrate": ["calibrate", path, "-o", output_path.with_suffix(".pclecal")],
        "score": ["compare", path, "-m", "live", "--frames", SCORED_FRAME_COUNT],
        "mosaic": ["mosaic", path, "-o", output_path.with_suffix(".tif")],
        "export": ["reconstruct", path, "-m", "live", "-o", output_path.with_suffix(".mp4")],
        "report": [
            "compare",
            path,
            "-m",
            "live",
            "--at",
            0,
            "--report",
            output_path.with_suffix(".html"),
        ],
    }.get(task, ["reconstruct", path, "-m", task, "-o", output_path.with_suffix(".tif")])


def time_api_feature(task: str, path: Path, directory: Path) -> tuple[float, float]:
    run_api_task(task, path, directory / "cold")
    middle = perf_counter()
    run_api_task(task, path, directory / "warm")
    return middle - START, perf_counter() - middle


def time_api_method(name: str, path: Path, float32: bool) -> tuple[float, float]:
    import napari_pcle_sr as sr

    if float32:
        from napari_pcle_sr.networks import loading as inference

        inference.has_fast_bfloat16 = lambda device: False
    result = sr.Result(sr.open_recording(path), name)
    result[0]
    cold, timestamps = perf_counter() - START, [perf_counter()]
    for index in range(1, len(result)):
        result[index]
        timestamps.append(perf_counter())
        if timestamps[-1] - timestamps[0] > 1.5:
            break
    return cold, (timestamps[-1] - timestamps[0]) / (len(timestamps) - 1)


def time_dock_task(task: str, path: Path, directory: Path) -> list[float]:
    from timed_viewer import TimedViewer

    from napari_pcle_sr.ui.state import export_tasks as export_tasks

    timed_viewer = TimedViewer("Calibrate" if task == "calibrate" else "Reconstruct")
    dock = timed_viewer.dock

    def time_call(function, *arguments) -> float:
        start = perf_counter()
        function(*arguments)
        seconds = perf_counter() - start
        timed_viewer.wait_until_idle()
        return seconds

    def select_method(method: str) -> None:
        dock.session.view.select_methods([method])
        timed_viewer.show_frame(0)

    def run_feature(output_path: Path) -> None:
        if task == "calibrate":
            dock.handle_drop([path])
        elif task == "score":
            for index in range(min(SCORED_FRAME_COUNT, len(dock.session.comparison))):
                timed_viewer.show_frame(index)
                timed_viewer.wait_until_idle()
        elif task == "mosaic":
            dock.mosaic_bar.layers.remove_layers()
            dock.mosaic_bar.show_mosaics()
        elif task == "export":
            export_tasks.export_recording(dock.session, output_path.with_suffix(".mp4"), False)
        elif task == "report":
            dock.share_bar.export_report(output_path.with_suffix(".html"), False)
        timed_viewer.wait_until_idle()

    if task == "open":
        return [time_call(timed_viewer.open_file, path, ["live"]) for _ in range(2)]
    times = []
    if task == "methods":
        time_call(timed_viewer.open_file, path, [])
        for method in dock.session.view.available_methods:
            dock.session.view.select_methods([])
            time_call(timed_viewer.show_frame, 0)
            times += [time_call(select_method, method.name), time_call(timed_viewer.show_frame, 1)]
        return times
    for name in ("cold", "warm"):
        if task != "calibrate":
            time_call(timed_viewer.open_file, path, ["live"])
        times.append(time_call(run_feature, directory / name))
    return times


if __name__ == "__main__":
    interface, task, path = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    with tempfile.TemporaryDirectory() as directory:
        if interface == "dock":
            print(*time_dock_task(task, path, Path(directory)))
        elif task in FEATURES:
            print(*time_api_feature(task, path, Path(directory)))
        else:
            print(*time_api_method(task, path, interface == "float32"))
