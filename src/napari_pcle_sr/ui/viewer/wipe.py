"""The wipe: the upper layer of a pair, cropped at a draggable divider."""

import numpy as np
from napari.components import ViewerModel

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.ui.viewer.layer_manager import LayerManager

DRAG_TOLERANCE_SCREEN_PIXELS = 14  # on either side of the divider


class WipeDivider:
    """The divider of the wipe mode.

    Attributes
    ----------
    position : float
        The divider's position, as a fraction of the image width.
    """

    def __init__(self, viewer: ViewerModel, layer_manager: LayerManager) -> None:
        self._viewer, self._layer_manager = viewer, layer_manager
        self.position = 0.5

    def move_into_view(self) -> None:
        """Move the divider to the centre of the camera's view."""
        position = self._layer_manager.get_relative_position(self._viewer.scene.camera.center)
        self.position = float(np.clip(position[1], 0.05, 0.95))

    def is_near(self, position: float) -> bool:
        """Return whether a drag from `position`, a fraction of the width, grabs the divider."""
        distance = abs(position - self.position) * self._layer_manager.image_width
        return bool(distance * self._viewer.scene.camera.zoom < DRAG_TOLERANCE_SCREEN_PIXELS)

    def draw_line(self, image: Array, line_width: int, line_value: float) -> tuple[Array, int]:
        """Return a copy of `image` with the divider drawn on it, and the divider's column."""
        width = image.shape[1]
        column, image = min(round(self.position * width), width - 1), image.copy()
        image[:, column : column + line_width] = line_value
        return image, column
