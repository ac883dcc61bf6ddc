"""The pcle-sr command. Each subcommand defers its heavy imports, so that --help is fast."""

import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from napari_pcle_sr import __version__
from napari_pcle_sr.cli.benchmark import run_benchmark
from napari_pcle_sr.cli.calibrate import run_calibrate
from napari_pcle_sr.cli.command import wrap_command
from napari_pcle_sr.cli.compare import run_compare
from napari_pcle_sr.cli.doctor import run_doctor
from napari_pcle_sr.cli.live import run_live
from napari_pcle_sr.cli.methods import run_methods
from napari_pcle_sr.cli.mosaic import run_mosaic
from napari_pcle_sr.cli.reconstruct import run_reconstruct
from napari_pcle_sr.cli.review import run_review
from napari_pcle_sr.cli.simulate import run_simulate
from napari_pcle_sr.cli.study import study_app
from napari_pcle_sr.cli.traces import run_signals, run_traces
from napari_pcle_sr.cli.train import run_train
from napari_pcle_sr.cli.view import run_demo, run_view
from napari_pcle_sr.core.process import tune_allocator

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": run_demo,
    "review": run_review,
    "view": run_view,
    "live": run_live,
    "reconstruct": run_reconstruct,
    "compare": run_compare,
    "benchmark": run_benchmark,
    "mosaic": run_mosaic,
    "traces": run_traces,
    "signals": run_signals,
    "calibrate": run_calibrate,
    "simulate": run_simulate,
    "train": run_train,
    "methods": run_methods,
    "doctor": run_doctor,
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for name, function in COMMANDS.items():
    app.command(name)(wrap_command(function))
app.add_typer(study_app, name="study")


@app.callback(invoke_without_command=True)
def main(
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Reconstruct and super-resolve fibre-bundle and capsule endomicroscopy. Research use only."""
    if version:
        typer.echo(__version__)
        raise typer.Exit
    # Pillow's decompression-bomb warning duplicates the error from our own size limit.
    warnings.filterwarnings("ignore", "Image size .* exceeds")
    tune_allocator()
