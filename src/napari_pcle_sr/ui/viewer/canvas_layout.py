"""Layer visibility, the grid, the scale bar and the camera, for each view mode."""

from math import ceil
from typing import Any

import numpy as np
from napari.components import ViewerModel

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.view_state import ViewMode
from napari_pcle_sr.ui.viewer.layer_frames import fit_view
from napari_pcle_sr.ui.viewer.layer_manager import LayerManager
from napari_pcle_sr.ui.workarounds.grid_overlays import GridOverlays, is_annotation

MIN_LINE_WIDTH_SCREEN_PIXELS = 1.5


class CanvasLayout:
    """Arranges the session's layers on the canvas, and restores the user's settings afterwards.

    Attributes
    ----------
    flicker_shows_first : bool
        Whether the flicker mode shows the lower layer of the pair.
    """

    def __init__(
        self, viewer: ViewerModel, session: ReconstructionSession, layer_manager: LayerManager
    ) -> None:
        self._viewer, self._session, self._layer_manager = viewer, session, layer_manager
        self.flicker_shows_first = False
        self._applied_layout: object = None
        self._fitted_extent: Array | None = None
        self._fit_zoom = 1.0  # the zoom at which an image fills its viewbox
        self._saved_settings: tuple[Any, ...] | None = None
        self._grid_overlays = GridOverlays(viewer)

    @property
    def is_fitted(self) -> bool:
        """Whether the camera has been fitted to the current images."""
        return self._fitted_extent is not None

    def save_settings(self) -> None:
        """Save the viewer's grid and scale bar settings, unless they are saved already."""
        if self._saved_settings is None:
            grid, scale_bar = self._viewer.canvas.grid, self._viewer.canvas.overlays.scale_bar
            self._saved_settings = grid.enabled, grid.shape, grid.stride, scale_bar.visible
            grid.enabled = False
            self._grid_overlays.enable()

    def restore_settings(self) -> None:
        """Restore what `save_settings` saved."""
        if self._saved_settings:
            grid, scale_bar = self._viewer.canvas.grid, self._viewer.canvas.overlays.scale_bar
            grid.enabled = False
            self._grid_overlays.disable()
            grid.enabled, grid.shape, grid.stride, scale_bar.visible = self._saved_settings
        self._saved_settings = self._applied_layout = self._fitted_extent = None

    def hide_layers(self) -> None:
        """Hide the session's layers, the grid and the scale bar."""
        if self._saved_settings:
            canvas = self._viewer.canvas
            canvas.grid.enabled = canvas.overlays.scale_bar.visible = False
        self._applied_layout = self._fitted_extent = None
        for layer in self._layer_manager.layers.values():
            layer.visible = False

    def arrange_layers(self) -> bool:
        """Show the layers that the view mode needs, and return whether the layout changed.

        While the layout is unchanged, the user's own visibility settings are kept.
        """
        layers, pair = self._layer_manager.layers, self._layer_manager.pair
        mode = self._session.view.mode if pair else ViewMode.GRID
        layout = (mode, pair, self.flicker_shows_first, [id(layer) for layer in layers.values()])
        if layout == self._applied_layout:
            return False
        self._applied_layout = layout
        derived_labels = [derived.label for derived in self._session.scheduler.derived_maps]
        visible_labels = {
            ViewMode.GRID: list(layers),
            ViewMode.WIPE: pair,
            ViewMode.FLICKER: pair[:1] if self.flicker_shows_first else pair[1:],
            ViewMode.DIFFERENCE: pair + derived_labels,
        }[mode]
        grid = self._viewer.canvas.grid
        if not (uses_grid := mode in (ViewMode.GRID, ViewMode.DIFFERENCE)):
            grid.enabled = False
        for label, layer in layers.items():
            is_right_side = mode is ViewMode.WIPE and label == pair[1]
            layer.name_overlay.position = "top_right" if is_right_side else "top_left"
            if layer.visible != (label in visible_labels):
                layer.visible = label in visible_labels
        if uses_grid:
            grid.stride, grid.shape = 1, self._choose_grid_shape()
            grid.enabled = True
        return True

    def show_next_name(self) -> bool:
        """Label one more layer's pane, which takes 0.1 s, and return whether there was one."""
        for layer in self._layer_manager.layers.values():
            if not layer.name_overlay.visible:
                layer.name_overlay.visible = True
                return True
        return False

    def update_scale_bar(self) -> None:
        """Show the scale bar if the pixel size is known."""
        unit = self._layer_manager.transform.units[-1]
        self._viewer.canvas.overlays.scale_bar.visible = unit != "pixel"

    def fit_camera(self, reset: bool = False) -> None:
        """Fit the camera to a new extent, or on `reset`. Otherwise keep the same area in view."""
        viewer, (origin, extent) = self._viewer, self._layer_manager.world_bounds
        fit_zoom = float(np.min(viewer.canvas.viewbox_size(viewer.layers) / extent))
        if (
            reset
            or self._fitted_extent is None
            or not np.allclose(extent, self._fitted_extent, rtol=0.02)
        ):
            fit_view(viewer, origin, extent)
        elif fit_zoom != self._fit_zoom:
            viewer.scene.camera.zoom *= fit_zoom / self._fit_zoom
        self._fitted_extent, self._fit_zoom = extent, fit_zoom

    def on_canvas_resized(self) -> None:
        """Choose the grid shape and the zoom again."""
        canvas = self._viewer.canvas
        if self.is_fitted and self._layer_manager.layers and min(canvas.size) > 0:
            if canvas.grid.enabled:
                canvas.grid.shape = self._choose_grid_shape()
            self.fit_camera()

    def get_line_width(self, image: Array) -> int:
        """Return the width, in pixels of `image`, of a line that is visible when zoomed to fit."""
        pixel_size = self._layer_manager.image_width / image.shape[1]
        return max(ceil(MIN_LINE_WIDTH_SCREEN_PIXELS / (pixel_size * self._fit_zoom)), 1)

    def _choose_grid_shape(self) -> tuple[int, int]:
        """Choose the column count that maximises the zoom; a near tie goes to more columns."""
        images = [layer for layer in self._viewer.layers if not is_annotation(layer)]
        layer_count = max(sum(layer.visible for layer in images), 1)
        height, width = self._viewer.canvas.size / self._layer_manager.world_bounds[1]
        zooms = {
            column_count: min(width / column_count, height / ceil(layer_count / column_count))
            for column_count in range(layer_count, 0, -1)
        }
        return -1, max(zooms, key=lambda column_count: zooms[column_count] * column_count**0.15)
