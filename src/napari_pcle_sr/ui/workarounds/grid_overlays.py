"""Drawing Shapes, Points and Labels over every pane of napari's grid.

napari 0.10 gives each layer one visual in one pane. Here the grid model puts those layers in the
first pane, and the canvas gets one more visual of each for every other pane. The layer list is
unchanged, and the mouse edits the layer in any pane.
"""

from collections.abc import Sequence
from typing import Any

from napari.components.grid import GridCanvas
from napari.layers import Labels, Layer, Points, Shapes, Tracks, Vectors


def is_annotation(layer: Layer) -> bool:
    """Return whether `layer` is drawn over the images, and takes no pane."""
    return isinstance(layer, Labels | Points | Shapes | Tracks | Vectors)


class _OverlayGrid(GridCanvas):  # type: ignore[misc]  # napari is untyped
    def _viewbox_groups(self, layers: Sequence[Layer]) -> tuple[dict[int, int], list[int]]:
        groups, occupied = super()._viewbox_groups(layers)
        image_groups = sorted(
            {
                groups[i]
                for i, layer in enumerate(layers)
                if layer.visible and not is_annotation(layer)
            }
        )
        if not image_groups:
            return groups, occupied
        overlaid = {i: image_groups[0] for i, layer in enumerate(layers) if is_annotation(layer)}
        return groups | overlaid, image_groups


class GridOverlays:
    """Switches the overlays of one viewer on and off. Do so while its grid is disabled."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._visuals: dict[tuple[Layer, int], Any] = {}  # by layer and pane index

    def enable(self) -> None:
        """Overlay the annotation layers from the next change of the grid."""
        object.__setattr__(self._viewer.canvas.grid, "__class__", _OverlayGrid)
        if canvas := self._find_canvas():
            for name in ("_reorder_layers", "_update_world_units"):
                self._sync_after(canvas, name)

    def disable(self) -> None:
        """Restore napari's own grid."""
        object.__setattr__(self._viewer.canvas.grid, "__class__", GridCanvas)
        if canvas := self._find_canvas():
            for name in ("_reorder_layers", "_update_world_units"):
                vars(canvas).pop(name, None)
        while self._visuals:
            self._visuals.popitem()[1].close()

    def _find_canvas(self) -> Any:
        try:
            return self._viewer.window._qt_viewer.canvas
        except AttributeError:
            return None

    def _sync_after(self, canvas: Any, method_name: str) -> None:
        def call_and_sync() -> None:
            getattr(type(canvas), method_name)(canvas)
            self._sync_visuals(canvas)

        setattr(canvas, method_name, call_and_sync)

    def _sync_visuals(self, canvas: Any) -> None:
        from napari._vispy import create_vispy_layer

        layers, grid = self._viewer.layers, self._viewer.canvas.grid
        panes = [indices for _, indices in grid.iter_viewboxes(layers) if indices]
        pane_count = min(len(panes), len(canvas.grid_views)) if grid.enabled else 0
        keys = [
            (layer, pane_index)
            for layer in layers
            if layer.visible and is_annotation(layer) and layer in canvas.layer_to_visual
            for pane_index in range(1, pane_count)
            if not all(is_annotation(layers[index]) for index in panes[0])
        ]
        for key in self._visuals.keys() - keys:
            self._visuals.pop(key).close()
        for layer, pane_index in keys:
            if (visual := self._visuals.get((layer, pane_index))) is None:
                visual = create_vispy_layer(layer, font_info=canvas.font_info())
                self._visuals[layer, pane_index] = visual
            visual.node.parent = canvas.grid_views[pane_index].scene
            visual.world_units = layers.extent.units
        for layer, pane_index in [*keys, *((layer, 0) for layer, _ in keys)]:
            visual = self._visuals.get((layer, pane_index)) or canvas.layer_to_visual[layer]
            visual.order, visual.first_visible = len(layers) + layers.index(layer), False
            visual._on_blending_change()
