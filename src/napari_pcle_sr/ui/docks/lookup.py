"""Find or open a dock of a viewer."""

import napari
from qtpy.QtCore import QTimer

from napari_pcle_sr.ui.docks.reconstruct.dock import ReconstructDock
from napari_pcle_sr.ui.viewer.lazy_array import LazyArray

PLUGIN_NAME = "napari-pcle-sr"


def show_reconstruct_dock(viewer: napari.Viewer) -> ReconstructDock:
    """Return the viewer's Reconstruct dock, after opening it if necessary and raising it."""
    dock_widget, dock = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, "Reconstruct")
    dock_widget.show()
    dock_widget.raise_()
    assert isinstance(dock, ReconstructDock)
    return dock


def find_reconstruct_dock(viewer: napari.Viewer) -> ReconstructDock | None:
    """Return the viewer's Reconstruct dock, or None if it is not open."""
    docks = viewer.window.dock_widgets.values()
    return next((dock for dock in docks if isinstance(dock, ReconstructDock)), None)


def schedule_layer_adoption(array: LazyArray) -> None:
    """Pass the layer that napari is about to create from `array` to the Reconstruct dock."""

    def adopt_layers() -> None:
        if viewer := napari.current_viewer():
            for layer in [layer for layer in viewer.layers if layer.data is array]:
                show_reconstruct_dock(viewer).adopt_layer(layer)

    QTimer.singleShot(0, adopt_layers)
