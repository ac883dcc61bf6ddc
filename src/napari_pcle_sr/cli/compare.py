"""pcle-sr compare: scores, timings, a side-by-side montage and a report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer
from rich.table import Table
from rich.text import Text

from napari_pcle_sr.cli.options import (
    Device,
    FrameRange,
    KeepOutside,
    MethodParameters,
    Methods,
    Overwrite,
    RedactionBoxes,
    Scale,
    Source,
    Strength,
    Weights,
    parse_method_parameters,
    parse_redaction,
)
from napari_pcle_sr.cli.terminal import (
    print_message,
    print_notes,
    print_recording_notes,
    show_progress_bars,
    stdout_console,
)
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import describe_redaction
from napari_pcle_sr.data.selection import parse_frame_range, parse_frames, select_frames_evenly
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.methods.registry import list_methods, list_runnable_methods

if TYPE_CHECKING:
    from napari_pcle_sr.evaluation.comparison import Comparison, Region


def run_compare(
    source: Source,
    load_options: LoadOptions,
    method_names: Methods = None,
    parameters: MethodParameters = None,
    self_test: Annotated[
        bool,
        typer.Option("--self-test", help="Downsample capsule frames; score against the originals."),
    ] = False,
    frame_count: Annotated[
        int, typer.Option("--frames", min=1, help="Number of evenly spaced frames to score.")
    ] = 5,
    frame_list: Annotated[
        str | None, typer.Option("--at", metavar="3,10-12", help="Score these frames instead.")
    ] = None,
    region: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="TOP LEFT BOTTOM RIGHT", help="Score only this region of the result."),
    ] = None,
    montage_path: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Side by side: a .png of one frame, or an .mp4."),
    ] = None,
    range_text: FrameRange = "",
    scores_path: Annotated[
        Path | None, typer.Option("--scores", help="A .csv of each frame's scores.")
    ] = None,
    report_path: Annotated[
        Path | None, typer.Option("--report", help="An .html with images, a wipe and the scores.")
    ] = None,
    title: Annotated[str, typer.Option(help="The report's heading.")] = "",
    note: Annotated[str, typer.Option(help="Text below the report's heading.")] = "",
    keep_names: Annotated[
        bool, typer.Option("--keep-names", help="Include file names in the report.")
    ] = False,
    keep_outside: KeepOutside = False,
    redaction_boxes: RedactionBoxes = None,
    scale: Scale = Options.scale,
    strength: Strength = 1,
    device: Device = None,
    weights: Weights = None,
    overwrite: Overwrite = False,
) -> None:
    """Score and time methods on one recording. Default: all that can run on it."""
    from napari_pcle_sr.core.atomic import check_output_path
    from napari_pcle_sr.evaluation.comparison import Comparison
    from napari_pcle_sr.io.load import load_recording
    from napari_pcle_sr.io.reading import prefix_errors
    from napari_pcle_sr.io.save import check_suffix, save, save_scores
    from napari_pcle_sr.pictures import side_by_side, side_by_side_clip
    from napari_pcle_sr.report import save_report

    if range_text and not (montage_path and montage_path.suffix.lower() == ".mp4"):
        raise InputError("--range needs an .mp4 for -o; select other frames with --at.")
    redaction = parse_redaction(keep_outside, redaction_boxes)
    options = Options(
        device, weights, scale, parse_method_parameters(parameters), strength=strength
    )
    with show_progress_bars():
        recording = load_recording(source, load_options)
        print_recording_notes(recording)
        input_paths = recording.sources
        for path, suffixes in (
            (montage_path, (".png", ".mp4")),
            (scores_path, (".csv",)),
            (report_path, (".html", ".htm")),
        ):
            if path:
                check_suffix(path, suffixes)
                check_output_path(path, overwrite, input_paths)
        with prefix_errors(recording.name):
            method_names = method_names or select_runnable_methods(recording, options)
            comparison = Comparison(recording, method_names, options, self_test=self_test)
            frame_range = parse_frame_range(range_text, len(recording)) if range_text else None
            if frame_list is None:
                frame_indices = select_frames_evenly(len(comparison), frame_count)
            else:
                frame_indices = parse_frames(frame_list, len(comparison))
            score_rows = [] if report_path else score_frames(comparison, frame_indices, region)
            if report_path:
                save_report(
                    comparison,
                    report_path,
                    frame_indices,
                    title=title,
                    note=note,
                    region=region,
                    keep_names=keep_names,
                    redaction=redaction,
                    overwrite=overwrite,
                    on_frame=lambda frame: score_rows.extend(frame.score_rows),
                )
        print_scores(comparison, score_rows)
        if report_path:
            print_message(report_path)
        if scores_path:
            save_scores(score_rows, scores_path, overwrite=overwrite, inputs=input_paths)
            print_message(scores_path)
        if montage_path:
            montage: Any
            if montage_path.suffix.lower() == ".mp4":
                montage = side_by_side_clip(comparison, region=region, redaction=redaction)
            else:
                candidate_indices = frame_indices if frame_list else range(len(comparison))
                middle_index = candidate_indices[len(candidate_indices) // 2]
                montage = side_by_side(comparison, middle_index, region=region, redaction=redaction)
            written_path = save(
                montage,
                montage_path,
                overwrite=overwrite,
                inputs=input_paths,
                times=recording.times,
                frame_range=frame_range,
            )
            print_message(written_path)
        if montage_path or report_path:
            print_notes(filter(None, [describe_redaction(recording, redaction)]))


def select_runnable_methods(recording: Recording, options: Options) -> list[str]:
    """Return the names of the methods that can run with `options`, and print those skipped."""
    names = [method.name for method in list_runnable_methods(recording.kind, options)]
    if skipped := [
        method.name for method in list_methods(recording.kind) if method.name not in names
    ]:
        print_notes([f"Skipped, as unavailable at scale {options.scale}: {', '.join(skipped)}."])
    return names


def score_frames(
    comparison: Comparison, frame_indices: list[int], region: Region | None = None
) -> list[dict[str, Any]]:
    """Return one row of scores per method and frame, and report progress."""
    score_rows = []
    for completed_count, frame_index in enumerate(frame_indices):
        report_progress("Comparing", completed_count, len(frame_indices))
        score_rows += comparison.compare_frame(frame_index, comparison.methods, region).score_rows
    report_progress("Comparing", len(frame_indices), len(frame_indices))
    return score_rows


def print_scores(comparison: Comparison, score_rows: list[dict[str, Any]]) -> None:
    """Print each method's mean scores and median time per frame."""
    from napari_pcle_sr.evaluation.comparison import SCORE_DESCRIPTIONS
    from napari_pcle_sr.pictures import format_score

    table = Table("Method", *comparison.score_names, "ms/frame", "Device", box=None)
    for column in table.columns[1:-1]:
        column.justify = "right"
    for method_name in comparison.methods:
        method_rows = [row for row in score_rows if row["method"] == method_name]
        mean_scores = (
            format_score(name, float(np.mean([row[name] for row in method_rows])))
            for name in comparison.score_names
        )
        median_ms = f"{np.median([row['ms'] for row in method_rows]):.1f}"
        table.add_row(Text(method_name), *mean_scores, median_ms, method_rows[0]["device"])
    stdout_console.print(table, soft_wrap=False)
    coverage = f"{len({row['frame'] for row in score_rows}):,} of {len(comparison):,} frames"
    if comparison.reference_name:
        print_message(f"Means over {coverage}, against {comparison.reference_name}.")
        print_message(f"Full scale: {comparison.data_range:.6g}.")
    else:
        option = (
            "--self-test" if comparison.recording.modality.supports_self_test else "--reference"
        )
        print_message(f"From {coverage}. PSNR and SSIM need a reference; see {option}.")
        for name in comparison.score_names:
            print_message(f"{name}: {SCORE_DESCRIPTIONS[name]}")
