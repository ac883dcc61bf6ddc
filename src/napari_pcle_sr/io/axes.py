"""Select and order the axes of an N-dimensional stack, lazily, to give (t, h, w[, c]) frames."""

from dataclasses import dataclass
from math import prod

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, has_channels

Index = tuple[int | slice, ...]
UNKNOWN_AXIS = "Q"  # tifffile's code


@dataclass(frozen=True)
class StackSelection:
    """The `LoadOptions` fields that select frames from a stack."""

    axes: str | None = None
    plane: int | None = None
    series: int | None = None


class AxesError(InputError):
    """The stack does not determine which frames to read, or the `StackSelection` does not fit."""


def infer_axes(shape: tuple[int, ...]) -> str:
    """Return the axes of an unlabelled array: ([t,] h, w[, c]), ignoring leading lengths of 1."""
    has_channel_axis = has_channels(shape) and shape[-1] <= max(min(shape[-3:-1]), 4)
    image_axes = ("YXS" if shape[-1] in (3, 4) else "YXC") if has_channel_axis else "YX"
    return image_axes.rjust(len(shape), UNKNOWN_AXIS)


class StackLayout:
    """The position of each frame in a stack.

    Parameters
    ----------
    shape : tuple of int
    axes : str
        One letter per axis: T time, Z depth, C channels, S colour samples, Y rows, X columns.
        One axis with any other letter is time, if there is no T. Several T axes are flattened.
    selection : StackSelection

    Attributes
    ----------
    frames_shape : tuple of int
        (t, h, w[, c]).
    has_channels : bool
        Whether the last axis holds independent channels, as opposed to colour samples.
    is_identity : bool
        Whether the stack is (t, h, w[, c]) already.

    Raises
    ------
    AxesError
        If an axis is ambiguous, naming the option that resolves it.
    """

    def __init__(self, shape: tuple[int, ...], axes: str, selection: StackSelection) -> None:
        if selection.axes:
            axes = _match_axes(selection.axes, shape)
        # An axis of length 1 needs no interpretation.
        axes = "".join(
            axis if size > 1 or axis in "YX" else "-"
            for axis, size in zip(axes, shape, strict=True)
        )
        unknown_axes = [axis for axis in axes if axis not in "TZCSYX-"]
        if len(unknown_axes) == 1 and "T" not in axes:
            axes = axes.replace(unknown_axes.pop(), "T")
        is_unique = all(axes.count(axis) <= 1 for axis in "ZYX") and {"Y", "X"} <= set(axes)
        if unknown_axes or not is_unique or axes.count("C") + axes.count("S") > 1:
            raise AxesError(
                f"The axes of shape {shape} are ambiguous; set axes (--axes) to one letter for"
                " each, such as TCYX or TZYX."
            )
        self._axes = axes
        self._plane = _validate_plane(selection.plane, shape, axes)
        self._time_shape = [size for axis, size in zip(axes, shape, strict=True) if axis == "T"]
        kept_axes = [axis for axis in axes if axis in "YXCS"]
        self._order = [kept_axes.index(axis) for axis in "YXCS" if axis in axes]
        frame_shape = (shape[axes.index(axis)] for axis in "YXCS" if axis in axes)
        self.frames_shape = (prod(self._time_shape), *frame_shape)
        self.has_channels = "C" in axes
        self.is_identity = self.frames_shape == shape and axes[1:] in ("YX", "YXC", "YXS")

    def get_index(self, frame_index: int) -> Index:
        """Return the index into the stack that selects one frame."""
        times = map(int, np.unravel_index(frame_index, self._time_shape or 1))
        fixed: dict[str, int | slice] = {"Z": self._plane, "-": 0}
        return tuple(
            next(times) if axis == "T" else fixed.get(axis, slice(None)) for axis in self._axes
        )

    def order_axes(self, block: Array) -> Array:
        """Transpose what `get_index` selects to (h, w[, c])."""
        return block.transpose(self._order)


def _match_axes(axes: str, shape: tuple[int, ...]) -> str:
    """Return one letter per axis of `shape`; `axes` may leave out all those of length 1."""
    if len(axes) == len(shape):
        return axes
    if len(axes) != sum(size > 1 for size in shape):
        raise AxesError(f"axes must have one letter for each axis of shape {shape}, got {axes!r}.")
    letters = iter(axes)
    return "".join(next(letters) if size > 1 else UNKNOWN_AXIS for size in shape)


def _validate_plane(plane: int | None, shape: tuple[int, ...], axes: str) -> int:
    """Return the index along Z, which must be given if there are several planes."""
    plane_count = shape[axes.index("Z")] if "Z" in axes else 1
    if plane is None and plane_count > 1:
        as_time = axes.replace("-", "").replace("Z", "T")
        hint = "" if "T" in axes else f", or axes (--axes) to {as_time} if they are time points"
        raise AxesError(
            f"The stack has {plane_count:,} Z planes; set plane (--plane) to one of 0 to"
            f" {plane_count - 1}{hint}."
        )
    if (plane or 0) >= plane_count:
        raise AxesError(f"plane must be less than the {plane_count:,} Z planes, got {plane}.")
    return plane or 0
