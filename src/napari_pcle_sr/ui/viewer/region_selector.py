"""Selection of the scored region by dragging, and its outline."""

import numpy as np
from psygnal import Signal

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.evaluation.comparison import Region
from napari_pcle_sr.ui.state.session import ReconstructionSession


class RegionSelector:
    """Turns a drag into the session's region.

    Attributes
    ----------
    is_active : bool
        Whether the next drag selects a region.
    """

    changed = Signal()

    def __init__(self, session: ReconstructionSession) -> None:
        self._session = session
        self.is_active = False
        self._dragged_region: Region | None = None

    def toggle_selection(self) -> None:
        """Start a selection, or clear one that is started or complete."""
        session = self._session
        self.is_active = not self.is_active and session.view.region is None
        if session.view.region:
            session.set_region(None)
        session.tasks.show_message("Drag over an image to mark a region." if self.is_active else "")
        self.changed.emit()

    def update_drag(self, start: Array, end: Array) -> None:
        """Set two opposite corners, each as fractions of the image height and width."""
        assert self._session.comparison
        corners = np.rint(np.sort([start, end], 0) * self._session.comparison.shape)
        top, left, bottom, right = map(int, corners.ravel())
        self._dragged_region = top, left, bottom, right

    def finish_drag(self) -> None:
        """Apply the dragged region, unless it is empty."""
        region, self._dragged_region = self._dragged_region, None
        if region and region[0] < region[2] and region[1] < region[3]:
            self.is_active = False
            self._session.tasks.show_message("")
            self._session.set_region(region)
        self.changed.emit()

    def draw_outline(self, image: Array, line_width: int, line_value: float) -> Array:
        """Return a copy of `image` with the region outlined, or `image` if there is no region."""
        region, comparison = (
            self._dragged_region or self._session.view.region,
            self._session.comparison,
        )
        if not region or not comparison:
            return image
        zoom = np.tile(np.divide(image.shape[:2], comparison.shape), 2)
        top, left, bottom, right = np.rint(region * zoom).astype(int)
        rows = slice(max(top - line_width, 0), bottom + line_width)
        columns = slice(max(left - line_width, 0), right + line_width)
        outlined = image.copy()
        outlined[rows, columns] = line_value
        outlined[top:bottom, left:right] = image[top:bottom, left:right]
        return outlined
