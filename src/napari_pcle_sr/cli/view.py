"""pcle-sr view and pcle-sr demo: the commands that launch napari."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_pcle_sr.cli.compare import print_scores, score_frames, select_runnable_methods
from napari_pcle_sr.cli.options import Methods
from napari_pcle_sr.cli.terminal import print_message, show_progress_bars
from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.selection import select_frames_evenly
from napari_pcle_sr.io.load_options import LoadOptions

DISPLAY_CHECK_SCRIPT = (
    "from qtpy.QtWidgets import QApplication;"
    "raise SystemExit(QApplication([]).platformName() in ('offscreen', 'minimal'))"
)
DEMO_FRAME_COUNT = 3


def run_demo(
    sample: Annotated[Literal["signals", "raw", "capsule"], typer.Argument()] = "signals",
    method_names: Methods = None,
    window: Annotated[bool, typer.Option(help="Open napari, if there is a display.")] = True,
) -> None:
    """Compare methods on a sample in napari. Without a display, write an image and print scores."""
    from napari_pcle_sr import samples
    from napari_pcle_sr.core.atomic import find_unused_path
    from napari_pcle_sr.evaluation.comparison import Comparison
    from napari_pcle_sr.io.save import save
    from napari_pcle_sr.pictures import side_by_side

    sample_factories = {"signals": samples.fibre_signals, "raw": samples.raw_frames}
    recording = sample_factories.get(sample, samples.capsule_clip)()
    if window and has_display():
        _launch_viewer(recording, method_names)
        return
    comparison = Comparison(
        recording,
        method_names or select_runnable_methods(recording, Options()),
        self_test=recording.modality.supports_self_test,
    )
    with show_progress_bars():
        frame_indices = select_frames_evenly(len(comparison), DEMO_FRAME_COUNT)
        print_scores(comparison, score_frames(comparison, frame_indices))
        montage = side_by_side(comparison, len(comparison) // 2)
        print_message(save(montage, find_unused_path(Path("pcle-sr-demo.png"))))


def run_view(
    source: Annotated[Path | None, typer.Argument(help="A file, or a directory of frames.")] = None,
    *,
    load_options: LoadOptions,
    method_names: Methods = None,
) -> None:
    """Open a recording in napari, next to its reconstruction."""
    from napari_pcle_sr.io.load import load_recording

    recording = load_recording(source, load_options) if source else None
    if not has_display():
        raise PcleError(
            "napari needs a display and Qt (pip install 'napari-pcle-sr[qt]'); without them,"
            " 'pcle-sr compare -o' writes an image."
        )
    _launch_viewer(recording, method_names)


def has_display() -> bool:
    """Return whether Qt can open a window. A subprocess checks, as Qt aborts if it cannot."""
    process = subprocess.run([sys.executable, "-c", DISPLAY_CHECK_SCRIPT], capture_output=True)
    return process.returncode == 0


def _launch_viewer(recording: Recording | None, method_names: list[str] | None) -> None:
    from napari_pcle_sr.ui import launch

    launch.view(recording, method_names, owns_process=True)
