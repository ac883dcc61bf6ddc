"""pcle-sr live: reconstruction, stitching and recording of frames as they arrive."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pcle_sr.cli.options import (
    Device,
    KeepOutside,
    MethodParameters,
    Overwrite,
    RedactionBoxes,
    Strength,
    Weights,
    parse_method_parameters,
    parse_redaction,
)
from napari_pcle_sr.cli.terminal import print_error, print_message, stderr_console
from napari_pcle_sr.cli.view import has_display
from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.live.options import LiveOptions

if TYPE_CHECKING:
    from napari_pcle_sr.live.session import LiveSession

SOURCE_HELP = (
    "'simulated'; camera:NAME; a directory that another program is filling; or a file, or"
    " replay:DIRECTORY, to replay at its own rate. 'cameras' lists the names."
)
STATUS_INTERVAL_SECONDS = 0.25


def run_live(
    source: Annotated[str, typer.Argument(help=SOURCE_HELP)],
    live_options: LiveOptions,
    load_options: LoadOptions,
    record_path: Annotated[
        Path | None, typer.Option("--record", help="Record every frame to a new .pclelive file.")
    ] = None,
    snapshot_path: Annotated[
        Path | None, typer.Option("--snap", help="Save the last result as .tif or .png.")
    ] = None,
    mosaic_path: Annotated[
        Path | None, typer.Option("--mosaic", help="Save the mosaics as .tif or .png at the end.")
    ] = None,
    window: Annotated[bool, typer.Option(help="Open the Live dock, if there is a display.")] = True,
    parameters: MethodParameters = None,
    strength: Strength = 1,
    device: Device = None,
    weights: Weights = None,
    keep_outside: KeepOutside = False,
    redaction_boxes: RedactionBoxes = None,
    overwrite: Overwrite = False,
) -> None:
    """Reconstruct frames as they arrive, until the source ends or Ctrl+C is pressed."""
    from napari_pcle_sr.core.atomic import check_output_path
    from napari_pcle_sr.io.save import check_suffix
    from napari_pcle_sr.live.session import LiveSession
    from napari_pcle_sr.mosaicking.save import MOSAIC_SUFFIXES

    if source == "cameras":
        _print_cameras()
        return
    options = Options(
        device, weights, parameters=parse_method_parameters(parameters), strength=strength
    )
    redaction = parse_redaction(keep_outside, redaction_boxes)
    for path in filter(None, (snapshot_path, mosaic_path)):
        check_suffix(path, MOSAIC_SUFFIXES)
        check_output_path(path, overwrite)
    session = LiveSession(source, live_options, load_options, options, redaction)
    recorder = session.start_recording(record_path) if record_path else None
    try:
        if window and has_display():
            from napari_pcle_sr.ui.launch import view_live

            view_live(session, source)
        else:
            _run_in_terminal(session)
    finally:
        session.stop()
    if session.frame:
        print_message(session.get_statistics(), console=stderr_console)
    for path in recorder.paths if recorder else ():
        print_message(path)
    if session.result and snapshot_path:
        print_message(session.save_snapshot(snapshot_path, overwrite=overwrite))
    if session.result and mosaic_path:
        for path in session.save_mosaics(mosaic_path, overwrite=overwrite):
            print_message(path)
    if error := session.error or session.reconstruction_error:
        raise error
    if not session.frame:
        raise PcleError("The source delivered no frames.")


def _print_cameras() -> None:
    from napari_pcle_sr.live.camera import list_cameras

    if not (cameras := list_cameras()):
        raise PcleError("No camera was found.")
    for name, description in cameras.items():
        print_message(f"camera:{name}  {description}")


def _run_in_terminal(session: "LiveSession") -> None:  # noqa: UP037
    """Show the statistics until the end. A recording outlasts a failure to reconstruct."""
    is_error_reported = False
    with suppress(KeyboardInterrupt), stderr_console.status("Waiting for frames") as status:
        session.start()
        while not session.wait_until_stopped(STATUS_INTERVAL_SECONDS) and not session.error:
            if session.frame:
                status.update(str(session.get_statistics()))
            if (error := session.reconstruction_error) and not session.recorder:
                return
            if error and not is_error_reported:
                print_error("There are no results, but the recording continues.")
                is_error_reported = True
