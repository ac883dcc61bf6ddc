"""Keeping napari's OpenGL calls in the canvas's own context."""

from typing import Any


def delete_in_own_context(viewer: Any) -> None:
    """Make the canvas's OpenGL context current before a layer's shaders are deleted.

    napari 0.10 deletes them in whichever context is current. That is often the one in which Qt
    composes the window, and Mesa may then crash at a later draw. No public API reaches the canvas.
    """
    try:
        make_current = viewer.window._qt_viewer.canvas._scene_canvas.set_current
    except AttributeError:
        return
    for event in (viewer.layers.events.removed, viewer.layers.events.end_batch):
        event.connect(make_current, position="first")  # napari ignores a duplicate connection
