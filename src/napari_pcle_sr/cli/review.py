"""pcle-sr review: the Review dock, in a window of its own."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pcle_sr.cli.view import has_display
from napari_pcle_sr.core.errors import InputError, PcleError


def run_review(
    source: Annotated[Path | None, typer.Argument(help="A clip, or a directory of clips.")] = None,
) -> None:
    """Play clips, mark and measure findings, and save a report."""
    if source and not source.exists():
        raise InputError(f"{source.name} does not exist.")
    if not has_display():
        raise PcleError("Reviewing needs a display and Qt (pip install 'napari-pcle-sr[qt]').")
    from napari_pcle_sr.ui import launch

    launch.review_clips(source)
