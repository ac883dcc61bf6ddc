"""Opening the viewer and its docks."""

from collections.abc import Iterable
from pathlib import Path

import napari

from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.live.session import LiveSession
from napari_pcle_sr.ui.docks.lookup import (
    PLUGIN_NAME,
    show_reconstruct_dock,
)
from napari_pcle_sr.ui.workarounds.process_tuning import enable_process_tuning


def view(
    source: Recording | Path | str | None = None,
    methods: Iterable[str] | None = None,
    *,
    owns_process: bool = False,
) -> None:
    """Open napari with the Reconstruct dock, and block until it is closed.

    Parameters
    ----------
    source : Recording, path or str, optional
        The recording to open.
    methods : iterable of str, optional
        The methods to select. Default: the baseline and the default method.
    owns_process : bool, default False
        Whether the process exists only to run this viewer, as with ``pcle-sr view``. If so, the
        garbage collector and the allocator are tuned for shorter pauses and less memory.
    """
    if owns_process:
        enable_process_tuning()
    viewer = napari.Viewer(title="pCLE super-resolution")
    dock = show_reconstruct_dock(viewer)
    if source is not None:
        dock.session.open_source(Path(source) if isinstance(source, str) else source, methods)
    napari.run()


def review_clips(source: Path | None = None) -> None:
    """Open a window with only the Review dock, on a clip or a directory, and block until closed."""
    enable_process_tuning()
    viewer = napari.Viewer(title="Review")
    dock = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, "Review")[1]
    dock.hide_panels()
    dock.window().showMaximized()
    if source:
        dock.handle_drop([source])
    napari.run()


def view_live(session: LiveSession, source: str) -> None:
    """Open napari with `session`, which was created for `source`, and block until it is closed."""
    enable_process_tuning()
    viewer = napari.Viewer(title="Live pCLE")
    viewer.window.add_plugin_dock_widget(PLUGIN_NAME, "Live")[1].adopt_session(session, source)
    napari.run()


def read_study(path: Path) -> None:
    """Open napari with the study at `path` in the Reader study dock, and block until closed."""
    viewer = napari.Viewer(title="Reader study")
    viewer.window.add_plugin_dock_widget(PLUGIN_NAME, "Reader study")[1].open(path)
    napari.run()
