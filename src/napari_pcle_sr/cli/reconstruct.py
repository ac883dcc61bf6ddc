"""pcle-sr reconstruct: one recording to a file, or a batch to a directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from napari_pcle_sr.cli.command import Debug
from napari_pcle_sr.cli.options import (
    METHOD_HELP,
    Device,
    FrameRange,
    KeepOutside,
    MethodParameters,
    Overwrite,
    RedactionBoxes,
    Scale,
    Scheduler,
    Strength,
    Weights,
    parse_method_parameters,
    parse_redaction,
)
from napari_pcle_sr.cli.terminal import (
    print_error,
    print_message,
    print_notes,
    print_recording_notes,
    show_progress_bars,
)
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.redaction import describe_redaction, redact_recording
from napari_pcle_sr.data.selection import parse_frame_range
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.methods.registry import METHODS

if TYPE_CHECKING:
    from napari_pcle_sr.batch.conversion import ConversionResult
    from napari_pcle_sr.batch.options import ConversionOptions
    from napari_pcle_sr.batch.planning import ConversionJob


def run_reconstruct(
    inputs: Annotated[list[Path], typer.Argument(help="Files, or directories to search.")],
    output_path: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="A directory; for one recording, also a TIFF, .png or .mp4.",
        ),
    ],
    load_options: LoadOptions,
    method_name: Annotated[
        str | None,
        typer.Option("--method", "-m", help=f"{METHOD_HELP} Default: the best for the data."),
    ] = None,
    parameters: MethodParameters = None,
    output_format: Annotated[
        Literal["tif", "ome.tif", "png", "mp4"] | None,
        typer.Option("--format", help="For a directory. Default: mp4 for video, otherwise tif."),
    ] = None,
    range_text: FrameRange = "",
    keep_outside: KeepOutside = False,
    redaction_boxes: RedactionBoxes = None,
    scale: Scale = Options.scale,
    strength: Strength = 1,
    device: Device = None,
    weights: Weights = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    debug: Debug = False,
) -> None:
    """Reconstruct, enhance or upscale recordings. Run it again to resume."""
    from napari_pcle_sr.batch.options import ConversionOptions
    from napari_pcle_sr.batch.planning import plan_conversions
    from napari_pcle_sr.io.formats.images import IMAGE_SUFFIXES
    from napari_pcle_sr.io.readers import DICOM_READER, find_reader, list_suffixes

    known_names = dict.fromkeys(method.name for method in METHODS)
    if method_name and method_name not in known_names:
        raise typer.BadParameter(f"choose from {', '.join(known_names)}.", param_hint="--method")
    redaction = parse_redaction(keep_outside, redaction_boxes)
    options = Options(
        device, weights, scale, parse_method_parameters(parameters), strength=strength
    )
    conversion = ConversionOptions(method_name, options, load_options, redaction)
    if output_path.suffix.lower() in list_suffixes() and not output_path.is_dir():
        is_image_sequence = all(
            path.suffix.lower() in IMAGE_SUFFIXES or find_reader(path) is DICOM_READER
            for path in inputs
        )
        if (len(inputs) > 1 and not is_image_sequence) or scheduler or output_format:
            raise InputError(
                f"{output_path.name} is one file; several recordings, --format and --scheduler"
                " need a directory for -o."
            )
        _convert_to_file(inputs, output_path, conversion, range_text, overwrite)
    elif range_text:
        raise InputError("--range needs one recording, and a file for -o.")
    else:
        jobs = plan_conversions(inputs, output_path, output_format and f".{output_format}")
        results = _convert_batch(jobs, conversion, overwrite, scheduler, debug)
        _print_summary(results, inputs, output_path)


def _convert_to_file(
    input_paths: list[Path],
    output_path: Path,
    conversion: ConversionOptions,
    range_text: str,
    overwrite: bool,
) -> None:
    """Load `input_paths` as one recording, and write its reconstruction."""
    from napari_pcle_sr.core.atomic import remove_partial_files
    from napari_pcle_sr.io.load import load_recording
    from napari_pcle_sr.io.reading import prefix_errors
    from napari_pcle_sr.io.save import get_output_path, save
    from napari_pcle_sr.methods.result import Result

    with show_progress_bars():
        source = input_paths if len(input_paths) > 1 else input_paths[0]
        recording = load_recording(source, conversion.load_options)
        print_recording_notes(recording)
        with prefix_errors(recording.name):
            frame_range = parse_frame_range(range_text, len(recording))
            redacted = redact_recording(recording, conversion.redaction)
            result = Result(redacted, conversion.method, conversion.options)
        print_notes(filter(None, [describe_redaction(recording, conversion.redaction)]))
        print_notes([f"Running {result.method.name} on the {result.device}."])
        remove_partial_files([get_output_path(output_path, len(frame_range))])
        print_message(save(result, output_path, overwrite=overwrite, frame_range=frame_range))


def _convert_batch(
    jobs: list[ConversionJob],
    conversion: ConversionOptions,
    overwrite: bool,
    scheduler: str | None,
    debug: bool,
) -> list[ConversionResult]:
    """Run all jobs, and print each one's kind, notes and output as it finishes."""
    from napari_pcle_sr.batch.cluster import connect_to_cluster
    from napari_pcle_sr.batch.conversion import convert_recordings

    results = []
    with connect_to_cluster(scheduler) as executor, show_progress_bars():
        report_progress("Recordings", 0, len(jobs))
        for result in convert_recordings(jobs, conversion, overwrite, executor):
            results.append(result)
            report_progress("Recordings", len(results), len(jobs))
            kind_notes = [f"{result.kind.label}."] if result.kind else []
            print_notes(f"{result.job.label}: {note}" for note in (*kind_notes, *result.notes))
            if debug and result.traceback:
                print_notes(result.traceback.splitlines())
            if result.output_path and not result.resumed:
                print_message(result.output_path)
    return results


def _print_summary(
    results: list[ConversionResult], inputs: list[Path], output_directory: Path
) -> None:
    """Print the unused files, the counts and the failures. Exit with status 1 after a failure."""
    from napari_pcle_sr.batch.inventory import list_unused_files

    used_paths = (path for result in results for path in (*result.job.files, *result.sources))
    print_notes(
        f"{path}: Not converted, and not used as a companion."
        for path in list_unused_files(inputs, output_directory, used_paths)
    )
    error_messages = sorted(result.error for result in results if result.error)
    resumed_count = sum(result.resumed for result in results)
    written_count = sum(bool(result.output_path) for result in results) - resumed_count
    if len(results) > 1 or resumed_count:
        print_notes(
            [
                f"{written_count:,} written, {resumed_count:,} done already,"
                f" {len(error_messages):,} failed."
            ]
        )
    for message in error_messages:
        print_error(message)
    if error_messages:
        raise typer.Exit(1)
