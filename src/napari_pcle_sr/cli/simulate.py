"""pcle-sr simulate: fibre signals from an image."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.cli.options import Overwrite
from napari_pcle_sr.cli.terminal import print_message, show_progress_bars
from napari_pcle_sr.simulation.options import SimulationOptions


def run_simulate(
    image: Annotated[Path, typer.Argument(help="Any image, such as histology.")],
    output_path: Annotated[Path, typer.Option("--output", "-o", help="A .pcle or .npz file.")],
    simulation_options: SimulationOptions,
    overwrite: Overwrite = False,
) -> None:
    """Sample an image with a simulated probe, and store it as the reference."""
    from napari_pcle_sr.api import simulate_recording
    from napari_pcle_sr.io.save import save_recording

    recording = simulate_recording(image, simulation_options)
    with show_progress_bars():
        save_recording(recording, output_path, overwrite=overwrite)
    print_message(f"{len(recording):,} frames of {len(recording.bundle):,} fibres.")
    print_message(output_path)
