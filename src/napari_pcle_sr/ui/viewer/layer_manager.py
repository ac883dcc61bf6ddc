"""A session's images as napari layers. Only layers created or passed in here are changed."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_pcle_sr.core.frames import Array, Frames, LazyFrames, has_colour
from napari_pcle_sr.evaluation.comparison import REFERENCE, SOURCE, Comparison
from napari_pcle_sr.evaluation.derived_maps import DerivedMap
from napari_pcle_sr.ui.state.layer_transform import LayerTransform
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.settings import LayerFrames
from napari_pcle_sr.ui.viewer.channel_view import ChannelView
from napari_pcle_sr.ui.viewer.layer_frames import get_layer_frames, get_layer_transform
from napari_pcle_sr.ui.viewer.layer_metadata import create_layer_metadata
from napari_pcle_sr.ui.viewer.lazy_array import (
    DisplayedFrame,
    LazyArray,
    displayed_frames,
    limit_layer_slicing,
    limit_viewer_slicing,
)
from napari_pcle_sr.ui.workarounds.grid_overlays import is_annotation


class LayerManager:
    """One layer per image, all with the same world coordinates and contrast limits.

    Attributes
    ----------
    layers, arrays : dict
        The layers and their data, by label.
    transform : LayerTransform
        That of the result grid.
    channel_index : int or None
        The channel that the layers hold, or None for the composite. See `ChannelView`.
    """

    def __init__(self, viewer: ViewerModel, session: ReconstructionSession) -> None:
        self._viewer, self._session = viewer, session
        self.layers: dict[str, Image] = {}
        self.arrays: dict[str, LazyArray] = {}
        self._comparison: Comparison | None = None
        self.channel_index: int | None = None
        self._user_deleted_labels: set[str] = set()
        self._user_layers: WeakKeyDictionary[LayerFrames, Image] = WeakKeyDictionary()
        self._hidden_user_layers: list[Image] = []
        self._is_contrast_sync_blocked = False
        self.transform = LayerTransform()
        self._source_colormap: Any = None
        limit_viewer_slicing(viewer)
        viewer.layers.events.removed.connect(self._on_layer_removed)

    @property
    def world_bounds(self) -> tuple[Array, Array]:
        """The top left corner and the size of the images' bounding box in world coordinates."""
        assert self._comparison
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self._comparison.shape - 0.5
        points = self.transform.map_to_world(np.c_[np.zeros(4), corners])[:, 1:]
        return points.min(0), np.ptp(points, axis=0)

    @property
    def image_width(self) -> float:
        """The length of an image row in world coordinates."""
        assert self._comparison
        return self.transform.column_width * self._comparison.shape[1]

    @property
    def colormap(self) -> Any:
        """The colormap of the displayed channel, or else that of the source layer, or else grey."""
        return self.channel_view.colormap or self._source_colormap or "gray"

    @property
    def pair(self) -> list[str]:
        """The view's pair of labels, lower layer first; empty unless both have a layer."""
        labels = {label for label in self._session.view.pair or () if label in self.layers}
        if len(labels) < 2:
            return []
        return sorted(labels, key=lambda label: self._viewer.layers.index(self.layers[label]))

    @property
    def channel_view(self) -> ChannelView:
        """The conversion from the session's images to the layers' data."""
        assert self._comparison
        return ChannelView(self._comparison, self.channel_index)

    def select_channel(self, index: int | None) -> None:
        """Make the next `sync_layers` show one channel, or the composite for None."""
        self.channel_index, self.arrays = index, {}

    def adopt_layer(self, layer: Image) -> None:
        """Use a layer from our reader as the source layer, so that it is not shown twice."""
        limit_layer_slicing(layer)
        with self._block_contrast_sync():
            self._remove_layer(SOURCE)
            self._register_layer(SOURCE, layer)

    def wrap_user_layer(self, layer: Image) -> LayerFrames:
        """Return a user's layer as frames. The layer is hidden while the session uses them."""
        layer_frames = get_layer_frames(layer)
        self._user_layers[layer_frames] = layer
        return layer_frames

    def sync_layers(self, max_count: int | None = None) -> None:
        """Add, update and remove layers to match the session, or its first `max_count` images."""
        session = self._session
        self._hide_user_layers([session.loader.source, *session.loader.settings.layers.values()])
        if is_new_comparison := session.comparison is not self._comparison:
            self._reset_channel_if_absent(session.comparison)
            self._comparison, self._user_deleted_labels, self.arrays = session.comparison, set(), {}
        derived_maps = {derived.label: derived for derived in session.scheduler.derived_maps}
        requested_labels = (*session.view.labels, *derived_maps)
        self._user_deleted_labels &= set(requested_labels)  # selecting it again restores a layer
        labels = [label for label in requested_labels if label not in self._user_deleted_labels]
        labels = labels[:max_count]
        with self._block_contrast_sync(), self._batch_updates(set(self.layers) ^ set(labels)):
            for label in set(self.layers) - set(labels):
                self._remove_layer(label)
            if comparison := self._comparison:
                if is_new_comparison:
                    self._update_world_transform(comparison)
                    self._inherit_colormap()
                for label in labels:
                    if label not in self.arrays:
                        self._set_layer_data(label, comparison, derived_maps.get(label), labels)

    def get_relative_position(self, world_position: Sequence[float]) -> Array:
        """Return a world position's row and column as fractions of the image height and width."""
        assert self._comparison
        position = self.transform.map_to_data((0, *world_position[-2:]))[1:]
        return np.asarray((position + 0.5) / self._comparison.shape)

    def create_metadata(self, label: str) -> dict[str, Any]:
        """Return the `metadata` of a layer that holds the images of `label`."""
        assert self._comparison
        load_options = self._session.loader.settings.load_options
        return create_layer_metadata(self._comparison, label, load_options)

    def close(self) -> None:
        """Remove our layers and show the user's again."""
        self._viewer.layers.events.removed.disconnect(self._on_layer_removed)
        self._hide_user_layers([])
        with self._block_contrast_sync(), self._batch_updates(set(self.layers)):
            for label in list(self.layers):
                self._remove_layer(label)

    def _reset_channel_if_absent(self, comparison: Comparison | None) -> None:
        """Return to the composite, and to grey, unless `comparison` has the same channels."""
        old, new = (each and each.recording.channels for each in (self._comparison, comparison))
        if self.channel_index is not None and old != new:
            self.channel_index = None
            for layer in self._get_linked_layers():
                layer.colormap = "gray"

    def _hide_user_layers(self, sources_in_use: list[object]) -> None:
        hidden_layers = [
            layer
            for layer_frames, layer in self._user_layers.items()
            if layer_frames in sources_in_use and layer not in self.layers.values()
        ]
        for layer in set(hidden_layers) ^ set(self._hidden_user_layers):
            layer.visible = layer not in hidden_layers
        self._hidden_user_layers = hidden_layers

    def _update_world_transform(self, comparison: Comparison) -> None:
        loader, transform = self._session.loader, LayerTransform()
        if isinstance(loader.source, LayerFrames) and not loader.settings.get_value("pixel_size"):
            transform = loader.source.transform
        elif comparison.pixel_size:
            size_um = comparison.pixel_size / comparison.step
            transform = LayerTransform(np.array([1, size_um, size_um]), units=("pixel", "µm", "µm"))
        self.transform = transform.resample(comparison.step, comparison.origin)

    def _inherit_colormap(self) -> None:
        """Apply the source layer's colormap. The user's choice stays until that one changes."""
        source = self._session.loader.source
        colormap = source.colormap if isinstance(source, LayerFrames) else None
        if colormap is not self._source_colormap:
            self._source_colormap = colormap
            for label in self.layers.keys() & self._session.view.labels:
                self.layers[label].colormap = self.colormap

    def _set_layer_data(
        self, label: str, comparison: Comparison, derived_map: DerivedMap | None, labels: list[str]
    ) -> None:
        """Give the layer for `label` a new array, creating the layer if necessary."""
        if derived_map:
            array = LazyArray(_create_derived_frames(comparison, derived_map), comparison)
        else:
            frames = self.channel_view.convert_frames(comparison.get_frames(label))
            array = LazyArray(frames, comparison, label)
        image_shape = array.shape[1:]
        blank_frame = DisplayedFrame(array, np.zeros(image_shape, array.dtype))
        step = np.divide(comparison.shape, image_shape[:2])
        transform = vars(self.transform.resample(step, (step - 1) / 2))
        contrast_limits = (derived_map or self.channel_view).contrast_limits

        layer = self.layers.get(label)
        if layer is not None and layer.rgb == has_colour(image_shape):
            displayed_frames[layer] = blank_frame
            layer.data = array
            for name, value in vars(get_layer_transform(layer)).items():
                if not np.array_equal(value, transform[name]):  # each assignment slices the layer
                    setattr(layer, name, transform[name])
            layer.contrast_limits_range = layer.contrast_limits = contrast_limits
        else:
            self._remove_layer(label)
            layer = _create_layer(label, blank_frame, contrast_limits, transform, derived_map)
            if not derived_map:
                layer.colormap = self.colormap
            if not derived_map and (linked_layers := self._get_linked_layers()):
                peer = linked_layers[0]
                layer.contrast_limits, layer.gamma = peer.contrast_limits, peer.gamma
            self._insert_layer(label, layer, labels)
        if not derived_map and (colormap := self.channel_view.colormap):
            layer.colormap = colormap
        if not derived_map:
            layer.metadata = self.create_metadata(label)
        # A camera frame has more pixels than its viewbox, and its core pattern would alias.
        layer.interpolation2d = "linear" if image_shape[1] > comparison.shape[1] else "nearest"
        self.arrays[label] = array

    def _insert_layer(self, label: str, layer: Image, labels: list[str]) -> None:
        """Insert `layer` below the layers of the labels that follow `label`, and annotations."""
        layer_list = self._viewer.layers
        later_indices = [
            layer_list.index(self.layers[later_label])
            for later_label in labels[labels.index(label) :]
            if later_label in self.layers
        ]
        top_index = len(layer_list)
        while top_index and is_annotation(layer_list[top_index - 1]):
            top_index -= 1
        self._register_layer(label, layer)
        layer_list.insert(min(later_indices, default=top_index), layer)

    def _register_layer(self, label: str, layer: Image) -> None:
        self.layers[label] = layer
        layer.axis_labels = ("frame", *layer.axis_labels[1:])
        layer.events.contrast_limits.connect(self._sync_contrast)
        layer.events.gamma.connect(self._sync_contrast)

    def _remove_layer(self, label: str) -> None:
        self.arrays.pop(label, None)
        if (layer := self.layers.pop(label, None)) is not None:
            self._viewer.layers.remove(layer)
            displayed_frames.pop(layer, None)

    def _get_linked_layers(self) -> list[Image]:
        return [self.layers[label] for label in self._session.view.labels if label in self.arrays]

    def _sync_contrast(self, event: Any) -> None:
        linked_layers = self._get_linked_layers()
        if not self._is_contrast_sync_blocked and event.source in linked_layers:
            with self._block_contrast_sync():
                for layer in linked_layers:
                    setattr(layer, event.type, getattr(event.source, event.type))

    def _on_layer_removed(self, event: Any) -> None:
        """Deselect the method of a deleted layer, and close the recording with the last layer."""
        label = next((label for label in self.layers if self.layers[label] is event.value), None)
        if label is None:
            return
        displayed_frames.pop(self.layers.pop(label), None)
        self.arrays.pop(label, None)
        session, view = self._session, self._session.view
        if label not in view.methods:
            self._user_deleted_labels.add(label)
        if not self.layers:
            session.close()
        else:
            # Defer the change event: napari may be part way through removing several layers.
            view.methods = tuple(method for method in view.methods if method != label)
            session.tasks.call_on_gui_thread(lambda: view.select_methods(view.methods))

    @contextmanager
    def _block_contrast_sync(self) -> Iterator[None]:
        was_blocked, self._is_contrast_sync_blocked = self._is_contrast_sync_blocked, True
        try:
            yield
        finally:
            self._is_contrast_sync_blocked = was_blocked

    def _batch_updates(self, changed_labels: set[str]) -> AbstractContextManager[Any]:
        """Make napari collect garbage and lay out its grid once, not after each layer."""
        return self._viewer.layers.batched_update() if changed_labels else nullcontext()


def _create_layer(
    name: str,
    displayed: DisplayedFrame,
    contrast_limits: tuple[float, float],
    transform: dict[str, Any],
    derived_map: DerivedMap | None,
) -> Image:
    style: dict[str, Any] = {}
    if derived_map:
        style["colormap"] = {"colors": list(derived_map.colours), "name": derived_map.colormap_name}
    layer = Image(
        displayed.array,
        name=name,
        rgb=has_colour(displayed.image.shape),
        contrast_limits=contrast_limits,
        multiscale=False,
        projection_mode="none",
        visible=False,  # a visible layer slices its data in the constructor
        **transform,
        **style,
    )
    displayed_frames[layer] = displayed
    limit_layer_slicing(layer)
    layer.visible = True
    if derived_map:
        layer.colorbar.size, layer.colorbar.position = (8, 70), "bottom_left"
        layer.colorbar.visible = True
    return layer


def _create_derived_frames(comparison: Comparison, derived_map: DerivedMap) -> Frames:
    methods = [label for label in derived_map.input_labels if label not in (SOURCE, REFERENCE)]
    return LazyFrames(
        lambda index: derived_map.compute(comparison.compare_frame(index, methods, hold_out=False)),
        (len(comparison), *comparison.shape),
        np.float32,
    )
