"""Copies of result layers, which outlive the recording and the dock."""

from collections.abc import Iterable
from copy import deepcopy
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Image


class KeptLayers:
    """Adds copies that stay hidden until `show_layers`, so that they take no pane."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._copies: WeakSet[Image] = WeakSet()

    def add_copies(self, layers: Iterable[Image]) -> list[Image]:
        """Insert a hidden copy of each of `layers` below it, and return the copies."""
        copies = []
        for layer in layers:
            data, attributes, _ = layer.as_layer_data_tuple()
            attributes |= {"name": f"{layer.name} (kept)", "visible": False}
            copies.append(Image(deepcopy(data), **attributes))
            self._viewer.layers.insert(self._viewer.layers.index(layer), copies[-1])
        self._copies.update(copies)
        return copies

    def show_layers(self) -> None:
        """Make the copies that are still in the viewer visible."""
        for layer in self._viewer.layers:
            if layer in self._copies:
                layer.visible = True
