"""A benchmark as files. None of them names an input, so they can be shared."""

from pathlib import Path

from napari_pcle_sr import __version__
from napari_pcle_sr.benchmarking.formatting import format_latex, format_markdown
from napari_pcle_sr.benchmarking.plot import render_gain_plot
from napari_pcle_sr.benchmarking.table import BenchmarkTable, ScoreRow, SummaryRow
from napari_pcle_sr.core.atomic import check_output_path, guarded_write
from napari_pcle_sr.io.save import save_scores

FILE_NAMES = ("summary.csv", "scores.csv", "table.md", "table.tex", "gains.png", "repeat.sh")


def check_output_directory(output_directory: Path, overwrite: bool) -> None:
    """Raise `InputError` if `save_benchmark` would replace a file without `overwrite`."""
    for name in FILE_NAMES:
        check_output_path(output_directory / name, overwrite)


def save_benchmark(
    table: BenchmarkTable, output_directory: str | Path, *, overwrite: bool = False
) -> list[Path]:
    """Write the table as CSV, Markdown and LaTeX, with a plot and a script that repeats the run.

    Parameters
    ----------
    table : BenchmarkTable
    output_directory : path
    overwrite : bool, default False

    Returns
    -------
    list of Path
        The files, named as in `FILE_NAMES`.
    """
    check_output_directory(directory := Path(output_directory), overwrite)
    summary_path, scores_path, *other_paths = paths = [directory / name for name in FILE_NAMES]
    save_scores(map(_flatten_summary, table.summary), summary_path, overwrite=overwrite)
    save_scores(map(_flatten_scores, table.rows), scores_path, overwrite=overwrite)
    script = (
        f"#!/bin/sh\n# napari-pcle-sr {__version__}. Usage: sh repeat.sh INPUT... -o DIRECTORY\n"
        f'exec pcle-sr benchmark "$@" {table.command_options}\n'
    )
    contents = [
        format_markdown(table).encode(),
        format_latex(table).encode(),
        render_gain_plot(table),
        script.encode(),
    ]
    for path, content in zip(other_paths, contents, strict=True):
        with guarded_write(path, overwrite) as partial_path:
            partial_path.write_bytes(content)
    return paths


def _flatten_summary(row: SummaryRow) -> dict[str, object]:
    statistics = {
        f"{name} {statistic}": value
        for name, score in row.scores.items()
        for statistic, value in score._asdict().items()
    }
    keys = {"condition": row.condition, "method": row.method, "inputs": row.input_count}
    return {**keys, **statistics, "ms": row.milliseconds}


def _flatten_scores(row: ScoreRow) -> dict[str, object]:
    keys = {"condition": row.condition, "method": row.method, "input": row.input}
    return {**keys, "frame": row.frame, **row.scores, "ms": row.milliseconds}
