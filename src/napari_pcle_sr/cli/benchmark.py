"""pcle-sr benchmark: methods scored over a test set."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.benchmarking.options import BenchmarkOptions
from napari_pcle_sr.cli.options import (
    MethodParameters,
    Overwrite,
    Scheduler,
    parse_method_parameters,
)
from napari_pcle_sr.cli.terminal import print_message, print_notes, show_progress_bars


def run_benchmark(
    inputs: Annotated[list[Path], typer.Argument(help="Images, recordings, or directories.")],
    test_options: BenchmarkOptions,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", help="A directory for the tables and plot.")
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            "-m",
            metavar="[LABEL=]METHOD[:WEIGHTS]",
            help="A row of the table. May be repeated. Default: every method.",
        ),
    ] = None,
    parameters: MethodParameters = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Score methods over a test set, with paired intervals against a baseline."""
    from napari_pcle_sr.batch.cluster import connect_to_cluster
    from napari_pcle_sr.benchmarking.formatting import format_markdown
    from napari_pcle_sr.benchmarking.run import benchmark_methods
    from napari_pcle_sr.benchmarking.save import check_output_directory, save_benchmark

    if output_directory:
        check_output_directory(output_directory, overwrite)
    values = parse_method_parameters(parameters)
    with connect_to_cluster(scheduler) as executor, show_progress_bars():
        table = benchmark_methods(
            inputs, methods or None, test_options, parameters=values, executor=executor
        )
    for line in format_markdown(table).splitlines():
        print_message(line)
    print_notes([f"pcle-sr benchmark {shlex.join(map(str, inputs))} {table.command_options}"])
    if output_directory:
        for path in save_benchmark(table, output_directory, overwrite=overwrite):
            print_message(path)
