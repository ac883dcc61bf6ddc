"""pcle-sr mosaic: a pCLE recording stitched into wide-field images."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.cli.options import (
    Device,
    KeepOutside,
    MethodParameters,
    Overwrite,
    RedactionBoxes,
    Source,
    Strength,
    Weights,
    parse_method_parameters,
    parse_redaction,
)
from napari_pcle_sr.cli.terminal import print_message, print_recording_notes, show_progress_bars
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.redaction import redact_recording
from napari_pcle_sr.io.load_options import LoadOptions


def run_mosaic(
    source: Source,
    output_path: Annotated[
        Path,
        typer.Option("--output", "-o", help="A .tif or .png. Several mosaics get frame indices."),
    ],
    load_options: LoadOptions,
    frames: Annotated[str, typer.Option(help="A range such as 10-80. Default: all.")] = "",
    method_name: Annotated[
        str, typer.Option("--method", "-m", help="The method that reconstructs each frame.")
    ] = "live",
    parameters: MethodParameters = None,
    keep_outside: KeepOutside = False,
    redaction_boxes: RedactionBoxes = None,
    strength: Strength = 1,
    device: Device = None,
    weights: Weights = None,
    overwrite: Overwrite = False,
) -> None:
    """Stitch a pCLE recording into mosaics. A new one starts wherever tracking is lost."""
    from napari_pcle_sr.core.atomic import check_output_path
    from napari_pcle_sr.data.selection import parse_frame_range
    from napari_pcle_sr.io.load import load_recording
    from napari_pcle_sr.io.reading import prefix_errors
    from napari_pcle_sr.io.save import check_suffix
    from napari_pcle_sr.mosaicking.save import MOSAIC_SUFFIXES, NO_MOSAIC_MESSAGE, save_mosaics
    from napari_pcle_sr.mosaicking.stitching import iter_mosaics

    redaction = parse_redaction(keep_outside, redaction_boxes)
    options = Options(
        device, weights, parameters=parse_method_parameters(parameters), strength=strength
    )
    check_suffix(output_path, MOSAIC_SUFFIXES)
    with show_progress_bars():
        recording = load_recording(source, load_options)
        print_recording_notes(recording)
        check_output_path(output_path, overwrite, recording.sources)
        with prefix_errors(recording.name):
            frame_range = parse_frame_range(frames, len(recording))
            mosaics = iter_mosaics(
                redact_recording(recording, redaction), frame_range, method_name, options
            )
            written_paths = save_mosaics(
                mosaics, output_path, overwrite=overwrite, inputs=recording.sources
            )
            if not written_paths:
                raise InputError(NO_MOSAIC_MESSAGE)
        for path in written_paths:
            print_message(path)
