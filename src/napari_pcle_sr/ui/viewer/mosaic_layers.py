"""Mosaics as layers, shown instead of the session's layers."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Points
from psygnal import Signal

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.ui.viewer.layer_frames import fit_view
from napari_pcle_sr.ui.viewer.view_controller import ViewController

if TYPE_CHECKING:
    from napari_pcle_sr.mosaicking.stitching import Mosaic

CLICK_TOLERANCE_SCREEN_PIXELS = 4
MOSAIC_SPACING_PIXELS = 20
CAPTION_STYLE = {"string": "{frame_range}", "color": "#ffd84d", "size": 10, "anchor": "lower_left"}


class MosaicLayers:
    """One layer per mosaic. A click on a mosaic goes to the frame that covers that point best.

    Attributes
    ----------
    mosaics : dict of Image to Mosaic
    is_visible : bool
        Whether the mosaics are shown instead of the session's layers.
    """

    changed = Signal()

    def __init__(self, viewer: ViewerModel, view_controller: ViewController) -> None:
        self._viewer, self._view_controller = viewer, view_controller
        self.mosaics: dict[Image, Mosaic] = {}
        self.is_visible = False
        self._caption_layer: Points | None = None  # only with several mosaics
        self._saved_camera: tuple[Any, float] | None = None  # centre and zoom
        view_controller.canvas_claimed.connect(self._hide_layers)
        viewer.layers.events.removed.connect(self._on_layer_removed)
        viewer.mouse_drag_callbacks.append(self._on_mouse_press)

    def close(self) -> None:
        """Disconnect from the viewer and remove the layers."""
        self._viewer.layers.events.removed.disconnect(self._on_layer_removed)
        self._viewer.mouse_drag_callbacks.remove(self._on_mouse_press)
        self.remove_layers()

    def remove_layers(self) -> None:
        """Remove every mosaic from the viewer."""
        layers = self._list_layers()
        self.mosaics, self._caption_layer, self._saved_camera = {}, None, None
        if layers:
            with self._viewer.layers.batched_update():
                for layer in layers:
                    self._viewer.layers.remove(layer)
        self.changed.emit()

    def set_mosaics(
        self, mosaics: list[Mosaic], method: str, contrast_limits: tuple[float, float]
    ) -> None:
        """Replace the layers with one for each of the `mosaics` of `method`, and show them."""
        self.remove_layers()
        self._hide_layers()
        manager, (height, width) = self._view_controller.layer_manager, self._viewer.canvas.size
        scale, units = np.abs(manager.transform.scale[1:]), manager.transform.units[1:]
        shapes = [mosaic.image.shape[:2] for mosaic in mosaics]
        origins = _pack_rectangles(shapes, width / max(height, 1))
        with self._viewer.layers.batched_update():
            for mosaic, origin in zip(mosaics, origins, strict=True):
                image = manager.channel_view.convert_image(mosaic.image)
                layer = Image(
                    image,
                    name=f"mosaic {_format_frame_range(mosaic)}",
                    rgb=image.ndim == 3,
                    colormap=manager.colormap,
                    metadata=manager.create_metadata(method),
                    contrast_limits=contrast_limits,
                    scale=scale,
                    translate=origin * scale,
                    units=units,
                    interpolation2d="linear",
                    visible=False,
                )
                self.mosaics[layer] = mosaic
                self._viewer.layers.append(layer)
            if len(mosaics) == 1:
                layer.name_overlay.box = layer.name_overlay.visible = True
            else:
                self._caption_layer = Points(
                    origins,
                    name="mosaic names",
                    size=0,
                    canvas_size_limits=(0, 0),
                    features={"frame_range": list(map(_format_frame_range, mosaics))},
                    text=CAPTION_STYLE,
                    scale=scale,
                    units=units,
                    visible=False,
                )
                self._viewer.layers.append(self._caption_layer)
        self.show_layers()

    def show_layers(self) -> None:
        """Show the mosaics and hide the session's layers."""
        self._view_controller.set_suspended(True)
        for layer in self._list_layers():
            layer.visible = True
        self.is_visible = True
        self._viewer.layers.selection.active = next(iter(self.mosaics))
        self._view_controller.layout.update_scale_bar()
        camera = self._viewer.scene.camera
        if self._saved_camera:
            camera.center, camera.zoom = self._saved_camera
        else:
            corners = np.concatenate([layer.extent.world for layer in self.mosaics])
            fit_view(self._viewer, corners.min(0), np.ptp(corners, axis=0))
        self.changed.emit()

    def _list_layers(self) -> list[Image | Points]:
        return [layer for layer in (*self.mosaics, self._caption_layer) if layer is not None]

    def _hide_layers(self) -> None:
        if not self.is_visible:
            return
        self.is_visible, camera = False, self._viewer.scene.camera
        self._saved_camera = (camera.center, camera.zoom) if self.mosaics else None
        for layer in self._list_layers():
            layer.visible = False
        self._viewer.layers.selection.difference_update(self._list_layers())
        self.changed.emit()

    def _on_layer_removed(self, event: Any) -> None:
        if event.value is self._caption_layer:
            self._caption_layer = None
        elif mosaic := self.mosaics.pop(event.value, None):
            if (captions := self._caption_layer) is not None:
                is_match = captions.features.frame_range == _format_frame_range(mosaic)
                captions.remove(list(np.flatnonzero(is_match)))
            self.changed.emit()

    def _on_mouse_press(self, viewer: ViewerModel, event: Any) -> Generator[None]:
        if not self.is_visible or event.button != 1:
            return
        screen_start, world_position = np.array(event.pos), event.position
        while event.type != "mouse_release":
            yield
            if np.abs(event.pos - screen_start).max() > CLICK_TOLERANCE_SCREEN_PIXELS:
                return  # a drag pans the camera
        for layer, mosaic in self.mosaics.items():
            index = mosaic.frame_at(*layer.world_to_data(world_position)) if layer.visible else None
            if index is not None:
                self._view_controller.set_suspended(False)
                self._view_controller.go_to_frame(index)
                return


def _format_frame_range(mosaic: Mosaic) -> str:
    return f"{mosaic.frames[0]}-{mosaic.frames[-1]}"


def _pack_rectangles(shapes: list[tuple[int, ...]], aspect_ratio: float) -> Array:
    """Return top left corners by next-fit shelf packing, at the width that fits a canvas best."""
    sizes = np.add(shapes, MOSAIC_SPACING_PIXELS)

    def pack_rows(max_width: float) -> Array:
        origins, top, left, bottom = [], 0, 0, 0
        for height, width in sizes:
            if left and left + width > max_width:
                top, left = bottom, 0
            origins.append((top, left))
            left, bottom = left + width, max(bottom, top + height)
        return np.array(origins)

    max_widths = np.sqrt(aspect_ratio * sizes.prod(1).sum()) * np.linspace(1, 2, 11)
    return min(
        map(pack_rows, max_widths),
        key=lambda origins: ((origins + sizes).max(0) * [aspect_ratio, 1]).max(),
    )
