"""pcle-sr study make, read and summarise: a blinded reader study."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.cli.command import wrap_command
from napari_pcle_sr.cli.options import (
    Device,
    KeepOutside,
    MethodParameters,
    Overwrite,
    RedactionBoxes,
    Scale,
    Strength,
    Weights,
    parse_method_parameters,
    parse_redaction,
)
from napari_pcle_sr.cli.terminal import (
    print_message,
    print_notes,
    show_progress_bars,
)
from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.redaction import describe_redaction
from napari_pcle_sr.data.selection import format_frames, parse_frames
from napari_pcle_sr.io.load_options import LoadOptions

study_app = typer.Typer(no_args_is_help=True, help="Run a blinded reader study.")


@study_app.command("make")
@wrap_command
def run_study_make(
    sources: Annotated[
        list[Path], typer.Argument(help="Recordings: files, or directories of frames.")
    ],
    output_path: Annotated[
        Path, typer.Option("--output", "-o", help="A .pclestudy, or an .html page for any browser.")
    ],
    load_options: LoadOptions,
    labels: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", help="A method, 'source' or 'reference'. May be repeated."),
    ] = None,
    parameters: MethodParameters = None,
    frame_count: Annotated[
        int | None,
        typer.Option("--frames", min=1, help="Evenly spaced frames per recording. Default: 10."),
    ] = None,
    frame_lists: Annotated[
        list[str] | None,
        typer.Option(
            "--at", metavar="3,10-12", help="Frame indices: once for all recordings, or for each."
        ),
    ] = None,
    question: Annotated[str | None, typer.Option(help="The question above the images.")] = None,
    diagnoses: Annotated[
        list[str] | None,
        typer.Option("--diagnosis", help="Ask for one of these, not for a preference. Repeat it."),
    ] = None,
    truths: Annotated[
        list[str] | None,
        typer.Option("--truth", help="The true diagnosis, once for each recording; '' if unknown."),
    ] = None,
    clip_length: Annotated[int, typer.Option(min=1, help="Images that play in a loop.")] = 1,
    seed: Annotated[int, typer.Option(help="With a reader's name, it sets the trial order.")] = 0,
    keep_outside: KeepOutside = False,
    redaction_boxes: RedactionBoxes = None,
    scale: Scale = Options.scale,
    strength: Strength = 1,
    device: Device = None,
    weights: Weights = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one file with all images of a study, without file names or burnt-in text."""
    from napari_pcle_sr.evaluation.comparison import Comparison
    from napari_pcle_sr.io.load import load_recording
    from napari_pcle_sr.io.reading import prefix_errors
    from napari_pcle_sr.study import make_study
    from napari_pcle_sr.study.plan import (
        DEFAULT_FRAME_COUNT,
        get_default_labels,
        select_clip_starts,
    )

    if frame_lists and (frame_count or len(frame_lists) not in (1, len(sources))):
        raise InputError("--at must be given once, or once for each recording, without --frames.")
    if len({source.resolve() for source in sources}) < len(sources):
        raise InputError("A recording is listed twice.")
    if load_options.reference is not None and len(sources) > 1:
        raise InputError(f"--reference applies to one recording, got {len(sources)}.")
    redaction = parse_redaction(keep_outside, redaction_boxes)
    options = Options(
        device, weights, scale, parse_method_parameters(parameters), strength=strength
    )
    selections = []
    with show_progress_bars():
        for index, source in enumerate(sources):
            recording = load_recording(source, load_options)
            with prefix_errors(recording.name):
                frame_indices = (
                    parse_frames(frame_lists[index % len(frame_lists)], len(recording))
                    if frame_lists
                    else select_clip_starts(
                        recording, frame_count or DEFAULT_FRAME_COUNT, clip_length
                    )
                )
                selections.append((Comparison(recording, options=options), frame_indices))
        study = make_study(
            output_path,
            selections,
            labels or get_default_labels(selections[0][0]),
            seed=seed,
            question=question,
            diagnoses=diagnoses or (),
            truths=truths,
            clip_length=clip_length,
            redactions=[redaction] * len(selections),
            overwrite=overwrite,
        )
    for number, (source, entry) in enumerate(zip(sources, study.plan.recordings, strict=True), 1):
        print_message(f"Recording {number} is {source}: frames {format_frames(entry.frames)}.")
    print_notes(
        sorted(
            {describe_redaction(comparison.recording, redaction) for comparison, _ in selections}
            - {""}
        )
    )
    print_message(
        f"{output_path}: {', '.join(study.plan.methods)}."
        f" Questions for each reader: {study.trial_count:,}."
    )
    if output_path.absolute() != study.path:
        print_message(f"Send the page to your readers. Keep {study.path.name}, which unblinds it.")


@study_app.command("read")
@wrap_command
def run_study_read(file: Annotated[Path, typer.Argument(help="A .pclestudy file.")]) -> None:
    """Open a study in napari. Each reader's answers are saved in the study's directory."""
    from napari_pcle_sr.cli.view import has_display
    from napari_pcle_sr.study import Study

    Study(file)  # raises for an unreadable file before napari starts
    if not has_display():
        raise PcleError("Reading needs a display and Qt (pip install 'napari-pcle-sr[qt]').")
    from napari_pcle_sr.ui import launch

    launch.read_study(file)


@study_app.command("summarise")
@wrap_command
def run_study_summarise(
    files: Annotated[
        list[Path],
        typer.Argument(help="Answer logs, directories of them, or the .pclestudy next to them."),
    ],
    output_path: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv. The plot is saved next to it.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compute each method's preference or accuracy, and the agreement between readers."""
    from napari_pcle_sr.cli.study_tables import print_study_summary
    from napari_pcle_sr.study import Study, answers_beside, merge, save_summary
    from napari_pcle_sr.study.answers import list_log_paths
    from napari_pcle_sr.study.header import PAGE_SUFFIX, STUDY_SUFFIX

    log_paths: list[Path] = []
    study = None
    for path in files:
        if path.suffix.lower() in (STUDY_SUFFIX, PAGE_SUFFIX):
            is_page = path.suffix.lower() == PAGE_SUFFIX
            log_paths += answers_beside(
                study := Study(path.with_suffix(STUDY_SUFFIX) if is_page else path)
            )
        else:
            log_paths += list_log_paths(path) if path.is_dir() else [path]
    logs = merge(log_paths, study)
    print_study_summary(logs)
    for log in logs:
        if (answer_count := len(log.answers)) < log.header.pairs:
            print_message(
                f"{log.header.reader} has answered {answer_count:,} of {log.header.pairs:,}."
            )
    for path in save_summary(logs, output_path, overwrite=overwrite) if output_path else ():
        print_message(path)
