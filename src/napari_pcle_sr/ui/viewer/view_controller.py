"""The connection between a session and a viewer: events in, displayed frames out."""

from collections.abc import Callable, Generator
from time import sleep
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.tasks import LatestTaskExecutor
from napari_pcle_sr.ui.state.view_state import ViewMode
from napari_pcle_sr.ui.viewer.canvas_layout import CanvasLayout
from napari_pcle_sr.ui.viewer.layer_manager import LayerManager
from napari_pcle_sr.ui.viewer.lazy_array import DisplayedFrame, displayed_frames
from napari_pcle_sr.ui.viewer.region_selector import RegionSelector
from napari_pcle_sr.ui.viewer.wipe import WipeDivider

STEP_INTERVAL_SECONDS = 0.02  # for Qt to draw and handle input between the steps of a new layout


class ViewController:
    """Keeps a viewer in step with a session. It needs no Qt: a `ViewerModel` is enough.

    Attributes
    ----------
    layer_manager : LayerManager
    layout : CanvasLayout
    wipe : WipeDivider
    region_selector : RegionSelector
    is_suspended : bool
        Whether the session's layers are hidden so that other layers can use the canvas.
    """

    canvas_claimed = Signal()  # the canvas is about to change owner: other layers should hide

    def __init__(self, viewer: ViewerModel, session: ReconstructionSession) -> None:
        self._viewer, self._session = viewer, session
        self.layer_manager = LayerManager(viewer, session)
        self.layout = CanvasLayout(viewer, session, self.layer_manager)
        self.wipe = WipeDivider(viewer, self.layer_manager)
        self.region_selector = RegionSelector(session)
        self.is_suspended = False
        self._displayed_source: object = None
        self._is_syncing = self._has_source_only = False
        self._delay_executor = session.tasks.create_executor()
        self._name_executor = session.tasks.create_executor()
        self._connections = [
            (session.changed, self._sync_viewer),
            (session.scheduler.frame_ready, self._on_frame_ready),
            (viewer.dims.events.point, self._on_slider_moved),
            (viewer.dims.events.ndisplay, self._on_axes_changed),
            (viewer.dims.events.order, self._on_axes_changed),
            (viewer.canvas.events.size, self.layout.on_canvas_resized),
        ]
        for signal, slot in self._connections:
            signal.connect(slot)
        viewer.mouse_drag_callbacks.append(self._on_mouse_drag)

    def close(self) -> None:
        """Disconnect from the viewer, remove our layers and restore its settings."""
        for signal, slot in self._connections:
            signal.disconnect(slot)
        self._viewer.mouse_drag_callbacks.remove(self._on_mouse_drag)
        self.layer_manager.close()
        self.layout.restore_settings()
        self._displayed_source = None

    def go_to_frame(self, index: int) -> None:
        """Move the viewer's slider to frame `index`."""
        manager = self.layer_manager
        if manager.layers:
            self._viewer.dims.set_point(-3, manager.transform.map_to_world((index, 0, 0))[0])

    def toggle_flicker(self) -> None:
        """Enter the flicker mode, or swap its two images."""
        if self._session.view.mode is not ViewMode.FLICKER or self.is_suspended:
            self._session.view.set_mode(ViewMode.FLICKER)
        else:
            self.layout.flicker_shows_first = not self.layout.flicker_shows_first
            self.layout.arrange_layers()

    def toggle_region(self) -> None:
        """Start a region selection, or clear the region."""
        if self.is_suspended:
            self.set_suspended(False)
        self.region_selector.toggle_selection()

    def set_suspended(self, suspended: bool) -> None:
        """Hide the session's layers, until this is undone or the session changes."""
        if suspended:
            self.canvas_claimed.emit()
            self.is_suspended = True
            self.layout.hide_layers()
        else:
            self._sync_viewer()

    def _sync_viewer(self) -> None:
        if self.is_suspended:
            self.is_suspended = False
            self.canvas_claimed.emit()
        self._is_syncing = True
        try:
            if self._session.comparison:
                self._show_comparison()
            else:
                self.layer_manager.sync_layers()
                self.layout.restore_settings()
                self._displayed_source, self._has_source_only = None, False
        finally:
            self._is_syncing = False

    def _show_comparison(self) -> None:
        session, manager, layout = self._session, self.layer_manager, self.layout
        layout.save_settings()
        # napari is slow to create layers, overlays and grids, so the source is displayed first.
        self._has_source_only = not manager.layers and not session.scheduler.current_frame
        manager.sync_layers(1 if self._has_source_only else None)
        is_new_source = session.loader.source is not self._displayed_source
        self._displayed_source = session.loader.source
        layout_changed = False
        if not self._has_source_only:
            layout_changed = layout.arrange_layers()
            layout.update_scale_bar()
        self.go_to_frame(session.scheduler.requested_index)
        if not self._viewer.layers.selection and manager.layers:
            self._viewer.layers.selection.active = [*manager.layers.values()][-1]
        layout.fit_camera(reset=is_new_source)
        if layout_changed and session.view.mode is ViewMode.WIPE:
            self.wipe.move_into_view()
        if layout_changed:
            self._schedule_next_name()
        self._update_displayed_frames()

    def _on_frame_ready(self) -> None:
        self._update_displayed_frames()
        if self._has_source_only and not self._delay_executor.task:
            _schedule_step(self._delay_executor, self._add_next_layer)

    def _add_next_layer(self) -> None:
        """Add one hidden layer in each step, and arrange them all in the last."""
        if not self._has_source_only or self.is_suspended:  # resuming adds the remaining layers
            return
        manager, layer_count = self.layer_manager, len(self.layer_manager.layers)
        manager.sync_layers(layer_count + 1)
        new_layers = list(manager.layers.values())[layer_count:]
        for layer in new_layers:
            layer.visible = False
        if new_layers:
            _schedule_step(self._delay_executor, self._add_next_layer)
        else:
            self._sync_viewer()

    def _schedule_next_name(self) -> None:
        def run_step() -> None:
            if self.layout.show_next_name():
                self._schedule_next_name()

        _schedule_step(self._name_executor, run_step)

    def _update_displayed_frames(self) -> None:
        """Display the scheduler's images. A layer whose image is not computed yet is blank."""
        manager, pair = self.layer_manager, self.layer_manager.pair
        wiped_label = pair[1] if pair and self._session.view.mode is ViewMode.WIPE else None
        for label, array in manager.arrays.items():
            layer, image = manager.layers[label], self._session.scheduler.images.get(label)
            is_blank = image is None
            if image is None:
                image = np.zeros(array.shape[1:], array.dtype)
            else:
                image = manager.channel_view.convert_image(image)
            line_width = self.layout.get_line_width(image)
            line_value = _clip_to_dtype(layer.contrast_limits[1], image.dtype)
            if not is_blank:
                image = self.region_selector.draw_outline(image, line_width, line_value)
            first_column = 0
            if label == wiped_label:
                image, first_column = self.wipe.draw_line(image, line_width, line_value)
            displayed_frames[layer] = DisplayedFrame(array, image, first_column)
            if layer.data is not array:
                layer.data = array
            else:
                layer.refresh(extent=False)

    def _on_slider_moved(self) -> None:
        manager, dims = self.layer_manager, self._viewer.dims
        if manager.layers and not self._is_syncing and dims.ndim >= 3:
            index = round(manager.transform.map_to_data(dims.point[-3:])[0])
            self._session.scheduler.request_frame(index)

    def _on_axes_changed(self) -> None:
        dims = self._viewer.dims
        if self.layer_manager.layers and dims.ndim - 3 in dims.displayed:
            self._session.tasks.show_message(
                "A recording shows one frame at a time: go back to the 2-D view."
            )

    def _on_mouse_drag(self, viewer: ViewerModel, event: Any) -> Generator[None]:
        if not self._session.comparison or event.button != 1 or self.is_suspended:
            return

        def get_relative_position() -> Array:
            return self.layer_manager.get_relative_position(event.position).clip(0, 1)

        start, selects_region = get_relative_position(), self.region_selector.is_active
        moves_divider = self._session.view.mode is ViewMode.WIPE and self.wipe.is_near(start[1])
        if not selects_region and not moves_divider:
            return
        event.handled = True  # so that the camera does not pan
        while event.type != "mouse_release":
            yield
            if selects_region:
                self.region_selector.update_drag(start, get_relative_position())
            else:
                self.wipe.position = float(get_relative_position()[1])
            self._update_displayed_frames()
        if selects_region:
            self.region_selector.finish_drag()
            self._update_displayed_frames()


def _schedule_step(executor: LatestTaskExecutor, step: Callable[[], None]) -> None:
    executor.submit("", lambda _: sleep(STEP_INTERVAL_SECONDS), lambda _: step())


def _clip_to_dtype(value: float, dtype: np.dtype[Any]) -> float:
    if dtype.kind not in "iu":
        return value
    return float(np.clip(value, np.iinfo(dtype).min, np.iinfo(dtype).max))
