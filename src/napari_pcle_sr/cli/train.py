"""The `train` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from napari_pcle_sr.cli.options import Overwrite, Scheduler
from napari_pcle_sr.cli.terminal import (
    print_message,
    show_progress_bars,
    stderr_console,
    stdout_console,
)
from napari_pcle_sr.data.recording import Kind


def run_train(
    output_path: Annotated[Path, typer.Option("--output", "-o", help="A .safetensors file.")],
    images: Annotated[list[Path] | None, typer.Argument(help="Images, or directories.")] = None,
    recipe_path: Annotated[
        Path | None, typer.Option("--recipe", help="A .toml of these options, which override it.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="The modality. Default: signals.")] = None,
    method: Annotated[str | None, typer.Option("--method", "-m", help="Default: live.")] = None,
    layout: Annotated[
        Path | None, typer.Option(help="Your probe: a file of positions, or a .pclecal.")
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(help="Weights to fine-tune; the method's name selects the shipped ones."),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Number of training steps.")] = None,
    batch: Annotated[int | None, typer.Option(help="Batch size.")] = None,
    rate: Annotated[float | None, typer.Option(help="The learning rate.")] = None,
    optimiser: Annotated[Literal["adam", "soap"] | None, typer.Option()] = None,
    members: Annotated[int | None, typer.Option(help="Population size.")] = None,
    scale: Annotated[int | None, typer.Option(help="Upscaling factor of dictionaries.")] = None,
    seed: Annotated[int | None, typer.Option(help="Random seed.")] = None,
    living: Annotated[
        bool | None, typer.Option("--living/--rigid", help="The simulated tissue. Default: living.")
    ] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Train a method, for use with --weights. Run it again to resume."""
    from napari_pcle_sr.batch.cluster import connect_to_cluster
    from napari_pcle_sr.core.devices import load_torch
    from napari_pcle_sr.io.save import check_suffix
    from napari_pcle_sr.training.recipe import LossPoint, Recipe, load_recipe

    options: dict[str, Any] = {"images": images or None, "kind": kind, "method": method}
    options |= {"layout": layout, "start": start, "steps": steps, "batch": batch, "rate": rate}
    options |= {"optimiser": optimiser, "members": members, "scale": scale, "seed": seed}
    options |= {"living": living}
    overrides = {name: value for name, value in options.items() if value is not None}
    recipe = replace(load_recipe(recipe_path) if recipe_path else Recipe(), **overrides)
    check_suffix(output_path, (".safetensors",))
    load_torch()
    from napari_pcle_sr.training import run

    with connect_to_cluster(scheduler) as executor, show_progress_bars() as set_description:

        def print_loss(point: LossPoint) -> None:
            line = f"step {point.step}  loss {point.loss:.6g}  validation {point.validation:.6g}"
            if stdout_console.is_terminal and stderr_console.is_terminal:
                set_description(line)
            else:
                print_message(line)

        print_message(run.train(recipe, output_path, print_loss, executor, overwrite=overwrite))
