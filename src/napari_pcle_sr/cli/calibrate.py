"""pcle-sr calibrate: core positions and gains from a flat field."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.cli.options import Overwrite
from napari_pcle_sr.cli.terminal import print_message
from napari_pcle_sr.data.descriptions import describe_cores


def run_calibrate(
    flat: Annotated[Path, typer.Argument(help="A flat field: the uniformly illuminated bundle.")],
    output_path: Annotated[Path, typer.Option("--output", "-o", help="A .pclecal file.")],
    dark: Annotated[Path | None, typer.Option(help="A dark frame.")] = None,
    size: Annotated[int, typer.Option(min=8, help="Side of the output grid, in pixels.")] = 512,
    pitch: Annotated[
        float | None, typer.Option(help="Core pitch in camera pixels. Default: measured.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Detect a bundle's cores in a flat field, and measure the gain of each."""
    from napari_pcle_sr.core.atomic import check_output_path
    from napari_pcle_sr.io.camera import calibrate_files
    from napari_pcle_sr.io.save import check_suffix

    check_suffix(output_path, (".pclecal",))
    check_output_path(output_path, overwrite, filter(None, (flat, dark)))
    calibration = calibrate_files(flat, dark, size, pitch)
    calibration.save(output_path, overwrite=overwrite)
    print_message(f"{describe_cores(calibration)}.")
    print_message(output_path)
