"""Releasing the grid widgets that napari's canvas leaks."""

from typing import Any

GRID_MODULE_PREFIXES = ("vispy.scene.widgets.", "vispy.scene.subscene", "vispy.scene.cameras.")


def drop_old_grids(viewer: Any) -> None:
    """Remove detached, empty grids from the canvas.

    napari 0.10 creates a grid for each grid shape and keeps every earlier one. No public API
    reaches them.
    """
    try:
        widgets = viewer.window._qt_viewer.canvas.central_widget._widgets
    except AttributeError:
        return
    widgets[:] = [widget for widget in widgets if widget.parent is not None or _has_visuals(widget)]


def _has_visuals(node: Any) -> bool:
    """Find a hidden layer or overlay, which stays in its old grid and fails without it."""
    return any(
        not type(child).__module__.startswith(GRID_MODULE_PREFIXES) or _has_visuals(child)
        for child in node.children
    )
