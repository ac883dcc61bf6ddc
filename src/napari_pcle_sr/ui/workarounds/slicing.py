"""Giving napari's slicing another array than the one that `layer.data` returns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from napari.utils.transforms import Affine


def redirect_slicing(layer: Any, get_display_data: Callable[[Any], Any]) -> None:
    """Make one image layer display `get_display_data(layer.data)`.

    napari 0.10 builds every slice request of a layer, synchronous or not, in one method of that
    layer's slicing state. This wraps the method on that instance alone, and only once.

    Parameters
    ----------
    layer : napari.layers.Image
    get_display_data : callable
        Maps the layer's data to the object that the slice request indexes.
    """
    try:
        state = layer._slicing_state
        create_request = state._make_slice_request_internal
    except AttributeError:
        return

    def create_redirected_request(**arguments: Any) -> Any:
        request = create_request(**arguments)
        return replace(request, data=get_display_data(request.data))

    if "_make_slice_request_internal" not in vars(state):
        state._make_slice_request_internal = create_redirected_request


def crop_slices(layer: Any, get_first_column: Callable[[], int]) -> None:
    """Make the canvas omit one image layer's columns before `get_first_column()`.

    napari 0.10 cannot clip a 2-D image. This crops the texture and offsets it as a multiscale
    tile, so the layer's data, transform, thumbnail and cursor value stay those of the whole image.
    """
    try:
        state = layer._slicing_state
        apply_response = state._update_slice_response
    except AttributeError:
        return

    def apply_cropped_response(response: Any) -> None:
        displayed_axes, column_axis = list(response.slice_input.displayed), layer.ndim - 1
        first_column = get_first_column()
        if not first_column or response.empty or sorted(displayed_axes) != [1, column_axis]:
            apply_response(response)
            return
        offset = Affine(translate=(0, 0, first_column), name="tile2data")
        apply_response(replace(response, tile_to_data=offset))
        image, leading_key = state._slice.image, [slice(None)] * displayed_axes.index(column_axis)
        view = image.view[*leading_key, first_column:].copy()
        state._slice = replace(state._slice, image=replace(image, view=view))

    if "_update_slice_response" not in vars(state):
        state._update_slice_response = apply_cropped_response


def call_before_insertion(layer_list: Any, callback: Callable[[Any], object]) -> None:
    """Call `callback(layer)` for each layer that is added, before napari slices it.

    In napari 0.10 the `inserting` event lacks the layer, and napari's own handler of `inserted`
    slices it before any plugin's runs. This wraps the type check that precedes both, on this one
    list. Later calls for the same list do nothing.
    """
    check_type = getattr(layer_list, "_type_check", None)
    if check_type is None or "_type_check" in vars(layer_list):
        return

    def check_and_notify(layer: Any) -> Any:
        checked_layer = check_type(layer)
        callback(checked_layer)
        return checked_layer

    layer_list._type_check = check_and_notify
