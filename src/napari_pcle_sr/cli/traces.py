"""pcle-sr traces and pcle-sr signals: measurements from calibrated fibre signals."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.cli.options import (
    KeepOutside,
    Overwrite,
    RedactionBoxes,
    Source,
    parse_redaction,
)
from napari_pcle_sr.cli.terminal import (
    print_message,
    print_notes,
    print_recording_notes,
    show_progress_bars,
)
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.data.redaction import describe_redaction, redact_recording
from napari_pcle_sr.io.load_options import LoadOptions


def run_traces(
    source: Source,
    output_path: Annotated[Path, typer.Option("--output", "-o", help="A .csv file.")],
    load_options: LoadOptions,
    regions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A label image or napari shapes (.csv), in result pixels. Default: each fibre.",
        ),
    ] = None,
    baseline_frames: Annotated[
        str, typer.Option(metavar="0-19", help="The frames whose median is F0. Default: all.")
    ] = "",
    correct_motion: Annotated[
        bool, typer.Option("--correct-motion", help="Follow the tissue as it moves.")
    ] = False,
    reference_frame: Annotated[
        int, typer.Option(min=0, help="With --correct-motion, the frame that the regions mark.")
    ] = 0,
    keep_outside: KeepOutside = False,
    redaction_boxes: RedactionBoxes = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure intensity and dF/F over time, per fibre or region and per channel."""
    from napari_pcle_sr.core.atomic import check_output_path
    from napari_pcle_sr.data.selection import parse_frames
    from napari_pcle_sr.io.load import load_recording
    from napari_pcle_sr.io.save import check_suffix
    from napari_pcle_sr.traces.extraction import extract_traces
    from napari_pcle_sr.traces.redaction import extract_redacted_traces
    from napari_pcle_sr.traces.save import save_traces

    check_suffix(output_path, (".csv",))
    if regions and redaction_boxes:
        raise InputError("--redact applies to traces of each fibre; omit it, or omit --regions.")
    with show_progress_bars():
        recording = load_recording(source, load_options)
        print_recording_notes(recording)
        check_output_path(output_path, overwrite, recording.sources)
        extract = partial(
            extract_traces,
            regions=regions,
            baseline_frames=parse_frames(baseline_frames, len(recording))
            if baseline_frames
            else None,
            correct_motion=correct_motion,
            reference_frame=reference_frame,
        )
        redaction = parse_redaction(keep_outside, redaction_boxes)
        traces = (
            extract(recording)
            if regions
            else extract_redacted_traces(extract, recording, redaction)
        )
        print_notes(traces.notes)
        print_message(save_traces(traces, output_path, overwrite=overwrite))


def run_signals(
    source: Source,
    output_path: Annotated[Path, typer.Option("--output", "-o", help="A .pcle or .npz file.")],
    load_options: LoadOptions,
    keep_outside: KeepOutside = False,
    redaction_boxes: RedactionBoxes = None,
    overwrite: Overwrite = False,
) -> None:
    """Save the calibrated fibre signals of raw frames, with their positions, times and channels."""
    from napari_pcle_sr.io.load import load_recording
    from napari_pcle_sr.io.save import save_recording

    redaction = parse_redaction(keep_outside, redaction_boxes)
    with show_progress_bars():
        recording = load_recording(source, load_options)
        print_recording_notes(recording)
        redacted = redact_recording(recording, redaction)
        print_message(save_recording(redacted, output_path, overwrite=overwrite))
        print_notes(filter(None, [describe_redaction(recording, redaction)]))
