"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.methods.registry import BUILTIN_METHODS

# Methods from other packages are left out, so that --help does not import those packages.
BUILTIN_METHOD_NAMES = ", ".join(dict.fromkeys(method.name for method in BUILTIN_METHODS))
METHOD_HELP = f"{BUILTIN_METHOD_NAMES}, or any other that 'pcle-sr methods' lists."

Source = Annotated[Path, typer.Argument(help="A recording: a file, or a directory of frames.")]
Methods = Annotated[
    list[str] | None, typer.Option("--method", "-m", help=f"{METHOD_HELP} May be repeated.")
]
MethodParameters = Annotated[
    list[str] | None,
    typer.Option(
        "--param",
        metavar="NAME=VALUE",
        help="A method's own parameter; METHOD.NAME sets it for one method. May be repeated.",
    ),
]
Device = Annotated[
    str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the fastest available.")
]
Weights = Annotated[
    Path | None, typer.Option(help="Weights from 'train'.", resolve_path=True, metavar="FILE")
]
Scale = Annotated[int, typer.Option(min=2, max=8, help="Upscaling factor for capsule frames.")]
Strength = Annotated[
    float, typer.Option(min=0, max=1, help="From 0, the source, to 1, the method's full result.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output files.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Distribute the work via this Dask scheduler.")
]
FrameRange = Annotated[
    str, typer.Option("--range", metavar="10-80", help="The frames to write. Default: all.")
]
KeepOutside = Annotated[
    bool, typer.Option("--keep-outside", help="Do not redact burnt-in names and dates.")
]
RedactionBoxes = Annotated[
    list[str] | None,
    typer.Option(
        "--redact",
        metavar="TOP,LEFT,BOTTOM,RIGHT",
        help="Also redact this box, in pixels of the frames. May be repeated.",
    ),
]


def parse_redaction(keep_outside: bool, box_texts: list[str] | None) -> RedactionOptions:
    """Convert the values of --keep-outside and --redact."""
    boxes = []
    for text in box_texts or ():
        try:
            top, left, bottom, right = map(int, text.replace(",", " ").split())
        except ValueError:
            raise typer.BadParameter(
                f"expected TOP,LEFT,BOTTOM,RIGHT in pixels, got {text!r}.", param_hint="--redact"
            ) from None
        boxes.append((top, left, bottom, right))
    return RedactionOptions(keep_outside=keep_outside, boxes=tuple(boxes))


def parse_method_parameters(assignments: list[str] | None) -> dict[str, str]:
    """Split the values of --param into a mapping. The method's own model validates them."""
    parameters = {}
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not name or not separator:
            raise typer.BadParameter(
                f"expected NAME=VALUE, got {assignment!r}.", param_hint="--param"
            )
        parameters[name] = value
    return parameters
